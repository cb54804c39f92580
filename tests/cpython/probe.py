"""Loads the probe library, whose path is in PROBE, and gives Python's own answers to compare with it."""

import ctypes
import json
import os
import sys

# A call through the first releases the GIL, and one through the second keeps it.
library = ctypes.CDLL(os.environ["PROBE"])
library_with_gil = ctypes.PyDLL(os.environ["PROBE"])

# Writing here replaces the destructor of code objects, as another tool might.
code_destructor = ctypes.c_void_p.from_address(id(type((lambda: None).__code__)) + 48)
original_destructor = code_destructor.value


def ask(name, *arguments):
    function = getattr(library, f"probe_{name}")
    function.restype = ctypes.c_char_p
    return json.loads(function(*arguments))


def frames_from(frame):
    frames = []
    while frame:
        code = frame.f_code
        frames.append([getattr(code, "co_qualname", code.co_name), code.co_filename, frame.f_lineno])
        frame = frame.f_back
    return frames


def look(through=library):
    """The id of the stack, and the frames that Python says it has."""
    return through.probe_stack(), frames_from(sys._getframe())


def check(through=library):
    stack, expected = look(through)
    found = ask("describe", stack)
    assert found == {"frames": expected, "gap_after": None}, f"{found} is not {expected}"
    return stack


def generate(number):
    """A function that calls its argument. All are the same size, but their names and lines differ."""
    scope = {}
    source = f"def f{number:07}(then):\n" + "\n" * (3 + number % 7) + "    return then()"
    exec(compile(source, f"file{number:07}", "exec"), scope)
    return scope.pop(f"f{number:07}")


def nest(depth, then):
    return nest(depth - 1, then) if depth else then()


def run(checks):
    """Runs the check that the command line names."""
    checks[sys.argv[1]]()
    print("passed")
