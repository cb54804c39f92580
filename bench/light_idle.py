"""Compares the busy time that a light recording estimates with a full trace's, on simulated jobs with several streams.

  steady   a kernel's length varies by up to 10% between launches
  varying  it varies by up to 60%

A job's step is a random series of launches, waits between streams, waits of the host and pauses. Its trace is
imported, and a copy is thinned to what `--light` would know: each kernel's first 8 launches, and 1 in 100 of the rest.
"""

import json
import random
import shutil
import sqlite3
import statistics
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from harness import Harness, parser, run

SPREADS = {"steady": 0.1, "varying": 0.6}
STEPS = 400
ALWAYS_TIMED = 8
SAMPLE_EVERY = 100
CALL_US = 4
START_US = 1000.0


class Job:
    """A host and the streams of one GPU. Times are microseconds."""

    def __init__(self, seed: int, spread: float) -> None:
        self.random, self.spread = random.Random(seed), spread
        self.host = START_US
        self.free = [0.0] * self.random.randint(1, 4)
        self.events: list[dict[str, Any]] = []
        # As --light would record them: the kind, the stream, the start and the end.
        self.waits: list[tuple[str, int | None, float, float]] = []
        actions = [self.choose_action(place) for place in range(self.random.randint(6, 30))]
        for _ in range(STEPS):
            start = self.host
            self.launch("first", 0, 50)
            for action in actions:
                action()
            self.synchronize(None)
            self.add("user_annotation", "step", start, self.host)
            self.host += 1

    def choose_action(self, place: int) -> Callable[[], None]:
        stream, other = self.random.choices(range(len(self.free)), k=2)
        length = 10 ** self.random.uniform(1, 3)
        weights: dict[Callable[[], None], int] = {
            partial(self.launch, f"kernel_{place}", stream, length): 12,
            partial(self.follow, stream, other): 4,
            partial(self.pause, length): 2,
            partial(self.synchronize, stream): 1,
        }
        return self.random.choices(list(weights), list(weights.values()))[0]

    def add(self, category: str, name: str, start: float, end: float, **arguments: int) -> None:
        track = {"pid": 0, "tid": arguments["stream"]} if "stream" in arguments else {"pid": 9, "tid": 9}
        times = {"ts": round(start, 3), "dur": round(end - start, 3)}
        self.events.append({"ph": "X", "cat": category, "name": name, **track, **times, "args": arguments})

    def launch(self, name: str, stream: int, length: float) -> None:
        start, correlation = max(self.host + CALL_US, self.free[stream] + 1), len(self.events)
        self.free[stream] = start + length * (1 + self.random.uniform(-self.spread, self.spread))
        self.add("kernel", name, start, self.free[stream], device=0, stream=stream, correlation=correlation)
        self.add("cuda_runtime", "cudaLaunchKernel", self.host, self.host + CALL_US, correlation=correlation)
        self.host += CALL_US + 1

    def follow(self, stream: int, other: int) -> None:
        self.free[stream] = max(self.free[stream], self.free[other])
        for kind, queue in (("event_recorded", other), ("queue_for_event", stream)):
            self.waits.append((kind, queue, self.host, self.host))
            self.host += 0.01

    def pause(self, length: float) -> None:
        self.host += length

    def synchronize(self, stream: int | None) -> None:
        name = "cudaDeviceSynchronize" if stream is None else "cudaStreamSynchronize"
        end = max(self.host, max(self.free) if stream is None else self.free[stream]) + 2
        self.add("cuda_runtime", name, self.host, end, correlation=len(self.events))
        self.waits.append(("host_for_device" if stream is None else "host_for_queue", stream, self.host, end))
        self.host = end + 1


def thin(database: Path, job: Job) -> None:
    with closing(sqlite3.connect(database)) as connection, connection:
        launches = "SELECT rowid, row_number() OVER (PARTITION BY name ORDER BY start_ns) FROM kernels"
        weights = [
            (1 if number <= ALWAYS_TIMED else SAMPLE_EVERY if job.random.randrange(SAMPLE_EVERY) == 0 else None, row)
            for row, number in connection.execute(launches)
        ]
        connection.executemany("UPDATE kernels SET timing = 'sampled', weight = ? WHERE rowid = ?", weights)
        process, first_ns = connection.execute("SELECT process, min(start_ns) FROM api_calls").fetchone()
        connection.executemany(
            "INSERT INTO waits (process, device, event, kind, queue, start_ns, end_ns) VALUES (?, 0, 1, ?, ?, ?, ?)",
            (
                (process, kind, queue, *(first_ns + round((time - START_US) * 1000) for time in times))
                for kind, queue, *times in job.waits
            ),
        )
        connection.executescript("""
            UPDATE runs SET json = json_set(json, '$.light', json('true'));
            UPDATE kernels SET timing = 'untimed', start_ns = call.start_ns, end_ns = call.start_ns
            FROM api_calls call WHERE call.correlation_id = kernels.correlation_id AND weight IS NULL;
        """)


def compare(harness: Harness, job: Job) -> tuple[float, set[str], set[str]]:
    """The error of the busy time, in percent of a step, then the advice that was added and that was left out."""
    trace, light = harness.scratch / "trace.json", harness.scratch / "light.db"
    trace.write_text(json.dumps({"schemaVersion": 1, "traceEvents": job.events}))
    shutil.rmtree(harness.recording, ignore_errors=True)
    light.unlink(missing_ok=True)
    run([harness.wavetap, "import", trace, "-o", harness.recording])
    run([harness.wavetap, "export", harness.recording, "--to", "sqlite", "-o", light])
    thin(light, job)
    full, estimated = harness.json("summary"), harness.json("summary", of=light)
    error = (estimated["steady"]["busy_ns"] - full["steady"]["busy_ns"]) / full["steady"]["step_ns"] * 100
    right, given = ({advice["id"] for advice in summary["advice"]} for summary in (full, estimated))
    return error, given - right, right - given


def main() -> None:
    options = parser(__doc__)
    options.add_argument("--jobs", type=int, default=100)
    options.add_argument("--first-seed", type=int, default=1000)
    arguments = options.parse_args()
    harness = Harness(arguments)
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.jobs)
    for name in arguments.names or SPREADS:
        results = {seed: compare(harness, Job(seed, SPREADS[name])) for seed in seeds}
        errors = {seed: abs(error) for seed, (error, _, _) in results.items()}
        worst = max(errors, key=errors.__getitem__)
        print(f"{name}: busy time is off by a median of {statistics.median(errors.values()):.1f}% of a step,", end=" ")
        print(f"by over 5% in {sum(error > 5 for error in errors.values())} of {len(seeds)} jobs,", end=" ")
        print(f"and by {errors[worst]:.1f}% at most (seed {worst})")
        for seed, (_, added, missed) in results.items():
            if added or missed:
                print(f"  seed {seed}: advice added {sorted(added)}, left out {sorted(missed)}")


if __name__ == "__main__":
    main()
