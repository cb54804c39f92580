"""Ranges, through the ROCTx functions of the agent that `wavetap record` preloads."""

from __future__ import annotations

import functools
import os
import sys
from _thread import get_ident
from collections.abc import AsyncGenerator, Callable, Generator
from types import BuiltinFunctionType, FunctionType, MethodType
from typing import TYPE_CHECKING, Any, TypeVar, cast

if TYPE_CHECKING:
    import ctypes

Function = TypeVar("Function", bound=Callable[..., Any])


def _find_agent() -> ctypes.PyDLL | None:
    if "WAVETAP_COLLECTOR" not in os.environ:
        return None
    import ctypes

    # PyDLL keeps the interpreter's lock, which would take longer to release than these calls do.
    agent = ctypes.PyDLL(None)
    if not hasattr(agent, "roctxRangeStartA"):
        return None
    agent.roctxRangeStartA.restype = ctypes.c_uint64
    agent.roctxRangeStop.argtypes = [ctypes.c_uint64]
    return agent


_agent = _find_agent()


def _current_task() -> object | None:
    asyncio = sys.modules.get("asyncio")
    return asyncio.current_task() if asyncio and asyncio._get_running_loop() else None


class range:
    """A named stretch of the program, as `with range("step"):` or as `@range("step")`.

    The GPU work that is launched inside it is attributed to it. Outside `wavetap record` it does nothing.
    """

    __slots__ = ("_name", "_open")

    def __init__(self, name: str) -> None:
        if not isinstance(name, str):
            raise TypeError(f'a range needs a name, as in wavetap.range("step"), not {name!r}')
        if _agent is not None:
            self._name = name.encode(errors="backslashreplace").replace(b"\0", rb"\x00")
            # The thread or task of each entry, and its id if it was started and not pushed.
            self._open: list[tuple[object, int | None]] = []

    def __enter__(self) -> None:
        if _agent is None:
            return
        # Tasks take turns on a thread, so their ranges do not nest as pushed ones must.
        if task := _current_task():
            self._open.append((task, _agent.roctxRangeStartA(self._name)))
        else:
            self._open.append((get_ident(), None))
            _agent.roctxRangePushA(self._name)

    def __exit__(self, *_: object) -> None:
        if _agent is None:
            return
        owner = _current_task() or get_ident()
        # An abandoned coroutine is closed by whoever collects it, who has no entry.
        entries = self._open[::-1]
        for entry in entries:
            if entry[0] == owner:
                break
        self._open.remove(entry)
        if entry[1] is not None:
            _agent.roctxRangeStop(entry[1])
        elif entry[0] == get_ident():
            _agent.roctxRangePop()

    def __call__(self, function: Function) -> Function:
        """The range lasts for each call or, in a coroutine or generator, from its first step to its end."""
        if isinstance(function, staticmethod | classmethod):
            return cast(Function, type(function)(self(function.__func__)))
        # Even if not recorded, or a program would break only under `wavetap record`.
        if not isinstance(function, FunctionType | MethodType | BuiltinFunctionType):
            raise TypeError(f"wavetap.range decorates functions, not {function!r}. Use it in a `with` block")
        if _agent is None:
            return cast(Function, function)
        return cast(Function, functools.wraps(function)(self._around(function, _agent)))

    def _around(self, function: Callable[..., Any], agent: ctypes.PyDLL) -> Callable[..., Any]:
        import contextlib
        import inspect

        name = self._name

        @contextlib.contextmanager
        def started() -> Generator[None]:
            range_id = agent.roctxRangeStartA(name)
            try:
                yield
            finally:
                agent.roctxRangeStop(range_id)

        async def coroutine(*arguments: Any, **keywords: Any) -> Any:
            with started():
                return await function(*arguments, **keywords)

        def generator(*arguments: Any, **keywords: Any) -> Generator[Any, Any, Any]:
            with started():
                return (yield from function(*arguments, **keywords))

        async def async_generator(*arguments: Any, **keywords: Any) -> AsyncGenerator[Any, Any]:
            with started(), contextlib.suppress(StopAsyncIteration):
                async with contextlib.aclosing(function(*arguments, **keywords)) as inner:
                    step = inner.asend(None)
                    while True:
                        item = await step
                        try:
                            step = inner.asend((yield item))
                        except Exception as error:
                            step = inner.athrow(error)

        def plain(*arguments: Any, **keywords: Any) -> Any:
            agent.roctxRangePushA(name)
            try:
                return function(*arguments, **keywords)
            finally:
                agent.roctxRangePop()

        if inspect.iscoroutinefunction(function):
            return coroutine
        if inspect.isasyncgenfunction(function):
            return async_generator
        return generator if inspect.isgeneratorfunction(function) else plain
