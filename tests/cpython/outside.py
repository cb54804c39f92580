"""Checks of the sampler. Each forks a child to sample."""

import contextlib
import ctypes
import json
import os
import signal
import sys
import threading
import time

from probe import ask, code_destructor, frames_from, generate, nest, original_destructor, run

PR_SET_PDEATHSIG = 1
PR_SET_DUMPABLE = 4
NOBODY = 65534

prctl = ctypes.CDLL(None).prctl
target = json.dumps(ask("find")["target"]).encode()


def sample(pid, times=1, pause_us=0):
    return ask("sample", pid, target, times, pause_us)


@contextlib.contextmanager
def child(*works):
    """Runs each work on a thread, and gives the pid and a function that reads what the child says."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
            os.dup2(writing, 1)
            for work in works[1:]:
                threading.Thread(target=work).start()
            works[0]()
        finally:
            os._exit(1)
    os.close(writing)
    try:
        with open(reading) as pipe:
            yield pid, lambda: json.loads(pipe.readline())
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def say(value):
    os.write(1, json.dumps(value).encode() + b"\n")


def wait():
    """Says what the thread's stack will be while it sleeps."""
    say([threading.get_native_id(), frames_from(sys._getframe())]), time.sleep(100)


def sample_waiting(pid, threads):
    """A thread that has spoken may not yet have gone to sleep."""
    for _ in range(1000):
        found = sample(pid, times=3)
        if [(stack["frames"][0][0], stack["count"]) for stack in found["stacks"]] == [("wait", 3)] * threads:
            return found
        time.sleep(0.005)
    raise AssertionError(found)


def waiting_threads_match_by_tid():
    def in_generator():
        yield wait()

    async def in_coroutine():
        wait()

    def with_odd_names():
        scope = {}
        exec(compile("def 模型(then):\n    then()", "café/🚀.py", "exec"), scope)
        scope["模型"](wait)

    works = [wait, lambda: list(in_generator()), lambda: in_coroutine().send(None), with_odd_names]
    with child(*works) as (pid, hear):
        expected = dict(hear() for _ in works)
        found = sample_waiting(pid, len(works))
    assert {stack["tid"]: stack["frames"] for stack in found["stacks"]} == expected
    assert pid in expected and found["torn"] == 0
    assert not any(stack["lacks_inner_frames"] for stack in found["stacks"])


def deep_stack_keeps_both_ends():
    with child(lambda: nest(600, wait)) as (pid, hear):
        _, frames = hear()
        [stack] = sample_waiting(pid, 1)["stacks"]
    assert (stack["frames"], stack["gap_after"]) == (frames[:192] + frames[-64:], 192)


def churn_on_several_threads_never_gives_a_wrong_line():
    def churn(number):
        say("started")
        while True:
            number += 1
            generate(number)(lambda: time.sleep(0.001))

    seen = set()
    with child(*[lambda first=first: churn(first * 10**6) for first in range(3)]) as (pid, hear):
        for _ in range(3):
            hear()
        for _ in range(50):
            for stack in sample(pid, times=150, pause_us=200)["stacks"]:
                for function, file, line in stack["frames"]:
                    if file.startswith("file") and function != "<module>":
                        number = int(file[4:])
                        # The line of the `def` is right for a function that is just starting.
                        assert function == f"f{number:07}" and line in (1, 5 + number % 7), stack
                        seen.add((stack["tid"], number // 10**6, number))
            if len(seen) > 100:
                break
    assert len(seen) > 100
    assert len({(tid, churner) for tid, churner, _ in seen}) == 3


def sampling_stops_when_another_tool_takes_the_destructor():
    code_destructor.value = original_destructor
    with child(wait) as (pid, hear):
        hear()
        assert sample(pid) == "displaced"


def long_lived_code_replaced_at_one_address_is_never_stale():
    """Each function is called from a line of its own, so a name from the cache would show."""

    def alternate():
        say("started")
        pause = lambda: time.sleep(0.002)  # noqa: E731
        while True:
            generate(0)(pause)
            generate(1)(pause)

    with child(alternate) as (pid, hear):
        hear()
        stacks = sample(pid, times=200, pause_us=300)["stacks"]
    first_call = alternate.__code__.co_firstlineno + 4
    asleep = [stack["frames"] for stack in stacks if stack["frames"][0][0].endswith("<lambda>")]
    calls = {(frames[1][0], frames[2][2] - first_call) for frames in asleep}
    assert calls == {("f0000000", 0), ("f0000001", 1)}, calls


def busy_thread_keeps_its_lasting_frames():
    def brief():
        pass

    def busy():
        say(frames_from(sys._getframe())[1:])
        while True:
            brief()

    with child(lambda: nest(20, busy)) as (pid, hear):
        callers = hear()
        stacks = sample(pid, times=100, pause_us=100)["stacks"]
    assert sum(stack["count"] for stack in stacks) >= 50
    for stack in stacks:
        assert stack["frames"][-len(callers) :] == callers
        assert stack["frames"][-len(callers) - 1][0].endswith("busy")


def threads_may_come_and_go():
    def start_threads():
        say("started")
        while True:
            thread = threading.Thread(target=nest, args=(5, int))
            thread.start()
            thread.join()

    with child(start_threads) as (pid, hear):
        hear()
        stacks = sample(pid, times=200, pause_us=100)["stacks"]
    assert stacks
    for stack in stacks:
        is_main = any(function.endswith("start_threads") for function, _, _ in stack["frames"])
        assert is_main == (stack["tid"] == pid), stack


def ended_process_is_gone():
    with child(wait) as (pid, hear):
        hear()
        os.kill(pid, signal.SIGKILL)
        os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        assert sample(pid) == "gone"
    with child(lambda: os.execlp("sh", "sh", "-c", "echo 0; exec sleep 100")) as (pid, hear):
        hear()
        assert sample(pid) == "gone"


def protected_process_is_forbidden():
    if os.getuid() == 0:
        os.setuid(NOBODY)
    with child(lambda: (prctl(PR_SET_DUMPABLE, 0), wait())) as (pid, hear):
        hear()
        assert sample(pid) == "forbidden"


if __name__ == "__main__":
    run(globals())
