"""Checks of a thread's own stack."""

import ctypes
import json
import os
import sys
import threading
import time
import types

from probe import (
    ask,
    check,
    code_destructor,
    generate,
    library,
    library_with_gil,
    look,
    nest,
    original_destructor,
    run,
)


def stacks_match_with_and_without_the_gil():
    class Model:
        def __init__(self):
            check()

        def __call__(self):
            return [check(through) for through in (library, library_with_gil)]

        @property
        def weight(self):
            return sorted([1], key=lambda _: check())

        def __del__(self):
            check()

    failures = []
    sys.unraisablehook = failures.append
    # Python specialises calls that it has made often, and then adds frames that it hides.
    for _ in range(70):
        model = Model()
        released, held = model()
        assert released == held and model.weight
        try:
            raise KeyError
        except KeyError:
            check()
    assert not failures, failures[0].exc_value


def generators_and_coroutines_match():
    import asyncio

    def inner():
        try:
            yield check()
        finally:
            check()

    def outer():
        yield from inner()

    async def numbers():
        await asyncio.sleep(0)
        yield check()

    async def task():
        return [stack async for stack in numbers()]

    async def main():
        return await asyncio.gather(task(), task())

    assert list(outer()) != list(stack for stack in inner())
    abandoned = outer()
    next(abandoned)
    abandoned.close()
    first, second = asyncio.run(main())
    assert first == second


def stacks_match_under_a_profiler():
    stacks = []
    sys.setprofile(lambda *_: stacks.append(check()))
    list(number for number in range(2))
    sys.setprofile(None)
    assert len(set(stacks)) >= 3


def names_need_not_be_ascii():
    class Subclass(str):
        pass

    for name in ["café", "模型", "launch🚀", Subclass("sub类"), Subclass("plain")]:
        function = generate(0)
        names = {"co_name": name, "co_filename": name} | ({"co_qualname": name} if sys.version_info >= (3, 11) else {})
        function.__code__ = function.__code__.replace(**names)
        function(check)
    function.__code__ = function.__code__.replace(co_filename=os.fsdecode(b"bad\xff.py"))
    assert ask("describe", function(library.probe_stack))["frames"][0][1] == "bad\ufffd.py"


def repeated_stack_keeps_its_id_and_allocates_nothing():
    assert len({check() for _ in range(3)}) == 1
    assert len({nest(depth, check) for depth in range(3)}) == 3
    assert nest(40, lambda: ask("repeat", 100))["allocations"] == 0
    ids = []
    for _ in range(2):
        thread = threading.Thread(target=lambda: ids.append(check()))
        thread.start()
        thread.join()
    assert ids[0] == ids[1]


def thread_unknown_to_python_has_no_stack():
    assert check() != 0
    assert library_with_gil.probe_stack_of_new_thread() == 0


def deep_stack_keeps_both_ends():
    sys.setrecursionlimit(10_000)
    for depth in [*range(248, 256), 317, 900, 5000]:
        stack, frames = nest(depth, look)
        expected = {"frames": frames, "gap_after": None}
        if len(frames) > 256:
            expected = {"frames": frames[:192] + (frames[-64:] if depth < 4096 else []), "gap_after": 192}
        assert ask("describe", stack) == expected, depth


def reused_address_gets_its_own_name_and_line():
    addresses = []
    for number in range(300):
        function = generate(number)
        addresses.append(id(function.__code__))
        function(check)
        del function
    assert len(set(addresses)) < 150


def reuse_is_noticed_after_another_tool_takes_the_destructor():
    assert code_destructor.value != original_destructor
    code_destructor.value = original_destructor
    reused_address_gets_its_own_name_and_line()


def churn_on_several_threads_never_gives_a_wrong_line():
    from concurrent.futures import ThreadPoolExecutor

    sys.setswitchinterval(1e-5)

    def churn(first):
        for number in range(first, first + 250):
            generate(number)(lambda number=number: generate(number + 1)(check))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(churn, range(0, 4000, 1000)))


def memory_is_flat_under_endless_new_code():
    library.probe_peak_bytes.restype = ctypes.c_size_t
    function = generate(0)
    template = function.__code__

    def peak_after(numbers):
        for number in numbers:
            function.__code__ = template.replace(co_filename=f"{number:4000}")
            last = function(library.probe_stack_unrecorded)
        assert last == numbers.stop
        return library.probe_peak_bytes()

    assert peak_after(range(2200)) * 1.2 > peak_after(range(2200, 4400))


def memory_is_flat_under_endless_new_stacks():
    library.probe_peak_bytes.restype = ctypes.c_size_t
    ids = set()

    def peak_after_more_stacks():
        scope = {"stack": library.probe_stack_unrecorded, "add": ids.add}
        code = compile("add(stack())\n" * 4200, f"after{len(ids)}", "exec")
        nest(240, lambda: exec(code, scope))
        return library.probe_peak_bytes()

    assert peak_after_more_stacks() * 1.2 > peak_after_more_stacks()
    assert ids == set(range(1, 8401))


def unexpected_code_objects_are_doubted_at_once():
    size = ctypes.c_ssize_t.from_address(id(types.CodeType) + 32)
    size.value += 8
    found = ask("find")
    size.value -= 8
    assert found == {"doubt": f"Python {sys.version.split()[0]} does not lay out its code objects as other builds do"}


def unexpected_thread_state_is_doubted_once():
    ctypes.pythonapi.PyThreadState_Get.restype = ctypes.POINTER(ctypes.c_uint64 * 24)
    words = ctypes.pythonapi.PyThreadState_Get().contents
    place = list(words).index(threading.get_ident())
    words[place] += 1
    assert library.probe_stack() == 0
    words[place] -= 1
    assert library.probe_stack() == 0
    assert ask("doubts") == [f"Python {sys.version.split()[0]} does not lay out its threads as other builds do"]


def forked_child_defines_its_stacks_again():
    def keep_the_lock_busy():
        while True:
            nest(30, lambda: generate(int(time.monotonic_ns() % 10**7))(library.probe_stack_unrecorded))

    def check_in_child():
        # The child has the very stack that its parent has just cached.
        for is_child in [False, True]:
            if is_child:
                if child := os.fork():
                    return os.waitpid(child, 0)[1]
                library.probe_reset()
            stack = check()
        os._exit(stack != 1)

    threading.Thread(target=keep_the_lock_busy, daemon=True).start()
    for _ in range(10):
        assert check_in_child() == 0


def shutting_down_is_survived():
    class Last:
        # Modules have been emptied by the time that this is deleted.
        kept = sys.is_finalizing, library.probe_stack, library.probe_describe, os.write

        def __del__(self):
            is_finalizing, stack, describe, write = self.kept
            if is_finalizing() and b"__del__" in describe(stack()):
                write(1, b"passed\n")

    library.probe_describe.restype = ctypes.c_char_p
    sys.last = Last()
    for depth in [0, 300]:
        threading.Thread(target=nest, args=(depth, library.probe_spin), daemon=True).start()
    time.sleep(0.05)
    sys.exit()


def every_line_of_a_large_module_matches():
    with open(threading.__file__) as file:
        codes = [compile("\n" * 70_000 + file.read(), "threading", "exec")]
    for code in codes:
        codes += [inner for inner in code.co_consts if isinstance(inner, types.CodeType)]
        expected = [line for start, end, line in code.co_lines() for _ in range(start, end, 2)]
        table = json.dumps(list(code.co_linetable)).encode()
        assert ask("lines", sys.version_info.minor, table, code.co_firstlineno, 2 * len(expected)) == expected, code
    assert len(codes) > 100


assert ask("find")["target"]["version"] == sys.version_info.minor
run(globals())
