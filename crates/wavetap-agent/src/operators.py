"""Turns on PyTorch's operator ranges and names its modules, for a few steps. The agent runs this in the program.

A step ends as an optimizer's step does or, where none is trained, as the outermost module is called again. No hook
is put on inner modules, since that would make torch.compile compile them again.
"""

import ctypes
import sys
from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any

# A module that is being trained ends steps only after this many calls with no optimizer in sight.
MOST_ACCUMULATED = 64
MOST_ROOTS = 16
STARTERS_OF_PROFILERS = ("_prepare_profiler", "_enable_profiler")


class Operators:
    def __init__(self, first_step: int, steps: int, push: int, pop: int, warn: int) -> None:
        # These keep the GIL, so that no other thread runs in the middle of a hook.
        self.push = ctypes.PYFUNCTYPE(None, ctypes.c_bool, ctypes.c_char_p)(push)
        self.pop = ctypes.PYFUNCTYPE(None, ctypes.c_bool)(pop)
        self.warn = ctypes.PYFUNCTYPE(None, ctypes.c_char_p)(warn)
        self.first_step, self.steps_left = first_step, steps
        self.torch: Any = None
        self.hooks: list[Any] = []
        self.roots: set[int] = set()
        self.ends: Counter[int] = Counter()
        # The optimizer or module whose steps are being traced.
        self.clock: int | None = None
        self.session: Any = None
        self.starters: dict[str, Any] = {}
        self.names: dict[int, bytes] = {}
        self.open_frames: list[FrameType] = []

    def poll(self) -> bool:
        """Looks for what ends a step. Says whether there is no need to look again."""
        torch = sys.modules.get("torch")
        if self.torch is None and hasattr(torch, "compile") and hasattr(torch, "optim"):
            self.torch = torch
            watch = sys.modules["torch.optim.optimizer"].register_optimizer_step_post_hook
            self.hooks.append(watch(self.guarded(lambda optimizer: self.end_step(id(optimizer)))))
        if self.torch and self.clock is None:
            for root in filter(None, map(self.outermost_module, sys._current_frames().values())):
                if id(root[0]) not in self.roots and len(self.roots) < MOST_ROOTS:
                    self.roots.add(id(root[0]))
                    self.hooks.append(root[0].register_forward_pre_hook(self.guarded(self.enter_root)))
        return self.clock is not None

    def guarded(self, action: Callable[[Any], None]) -> Callable[..., None]:
        def hook(subject: Any, *_: Any) -> None:
            if self.torch.compiler.is_compiling():
                return
            try:
                action(subject)
            except Exception as error:
                self.warn(f"PyTorch's operators were not traced: {error!r}.".encode())
                self.clock, self.steps_left = 0, 0

        return hook

    def outermost_module(self, frame: FrameType | None) -> tuple[Any] | None:
        """In a tuple, since an empty container is false."""
        found = None
        while frame:
            if frame.f_code is self.torch.nn.Module._call_impl.__code__:
                found = (frame.f_locals["self"],)
            frame = frame.f_back
        return found

    def enter_root(self, module: Any) -> None:
        is_trained = module.training and self.torch.is_grad_enabled()
        self.end_step(id(module), MOST_ACCUMULATED if is_trained else 0)

    def end_step(self, subject: int, patience: int = 0) -> None:
        self.ends[subject] += 1
        if self.clock is None:
            if self.ends[subject] + 1 >= self.first_step + patience and not self.torch.autograd._profiler_enabled():
                self.clock = subject
                self.start()
        elif self.clock == subject:
            self.steps_left -= 1
            if self.steps_left == 0:
                self.fall_silent()
            elif self.steps_left < 0:
                self.stop()

    def start(self) -> None:
        profiler = self.torch.autograd.profiler
        self.session = profiler.emit_nvtx(record_shapes=True)
        self.session.__enter__()
        self.push(False, b"operators on")
        # A thread has one profiler at a time, and the program's comes first.
        for name in STARTERS_OF_PROFILERS:
            self.starters[name] = getattr(profiler, name)
            setattr(profiler, name, self.giving_way(self.starters[name]))
        if sys.getprofile() is None:
            sys.setprofile(self.follow_calls)

    def giving_way(self, starter: Callable[..., Any]) -> Callable[..., Any]:
        def start_theirs(*arguments: Any, **options: Any) -> Any:
            self.stop()
            return starter(*arguments, **options)

        return start_theirs

    def fall_silent(self) -> None:
        """Ranges that are open must end before the session does, so it lasts for one more step."""
        if sys.getprofile() == self.follow_calls:
            sys.setprofile(None)
        while self.open_frames:
            self.open_frames.pop()
            self.pop(True)
        self.torch.autograd._enable_record_function(False)
        self.pop(False)

    def stop(self) -> None:
        if self.session is None:
            return
        if self.steps_left > 0:
            self.fall_silent()
        for name, starter in self.starters.items():
            setattr(self.torch.autograd.profiler, name, starter)
        self.torch.autograd._enable_record_function(True)
        self.torch.autograd._disable_profiler()
        self.session, self.clock = None, 0
        # PyTorch is going through the optimizer's hooks, so that one has to stay.
        for hook in self.hooks[1:]:
            hook.remove()

    def follow_calls(self, frame: FrameType, event: str, _: Any) -> None:
        if event == "call" and frame.f_code is self.torch.nn.Module._call_impl.__code__:
            module = frame.f_locals["self"]
            if not self.open_frames and id(module) not in self.names:
                for path, inner in module.named_modules():
                    self.names.setdefault(id(inner), f"{path} ({type(inner).__name__})".strip().encode())
            self.push(True, self.names.get(id(module)) or f"({type(module).__name__})".encode())
            self.open_frames.append(frame)
        elif event == "return" and self.open_frames and frame is self.open_frames[-1]:
            self.open_frames.pop()
            self.pop(True)
