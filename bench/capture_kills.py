#!/usr/bin/env python3
"""Kills recorded jobs at random moments, and fills a disk under others. Every recording must then open.

It needs PoCL, the headers that scripts/test installs, and for the full disk user namespaces.
"""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

from harness import ROOT, Command, Harness, parser, run, words

LONGEST_DELAY = 3.0
SCRIPT = "opencl repeat=1000000 push=step tick=5 ranges=300 finish pop sleep=5".split()
FLAGS = [
    "",
    "--keep-last 1s --range-limit step=0 --max-snapshots 1",
    "--keep-last 64K --duration 20ms --period 50ms",
    "--capture-range step --range-limit step=0",
]
REPEATED = "SELECT count(*) - count(DISTINCT range_id) FROM ranges"
NO_STACK = "SELECT count(*) FROM kernels WHERE stack_id NOT IN (SELECT stack_id FROM range_stacks)"


def check(harness: Harness, recording: Path) -> int:
    """Opens the recording and its snapshots, and says how many there were."""
    whole = harness.recording
    folders = [recording, *recording.glob("snapshots/[!.]*")]
    for harness.recording in folders:
        run([harness.wavetap, "summary", harness.recording])
        if harness.query(f"{REPEATED} UNION {NO_STACK}") != [(0,)]:
            raise RuntimeError(f"{harness.recording} has repeated ranges or lacks stacks")
    harness.recording = whole
    return len(folders)


def kill(harness: Harness, program: Command) -> int:
    command = words(harness.under_wavetap(program, *random.choice(FLAGS).split()))
    env = {**os.environ, "TMPDIR": str(harness.scratch)}
    job = subprocess.Popen(command, env=env, stderr=subprocess.DEVNULL, start_new_session=True)
    while not (harness.recording / "manifest.json").exists() and job.poll() is None:
        time.sleep(0.001)
    time.sleep(random.uniform(0, LONGEST_DELAY))
    if random.random() < 0.25:
        # wavetap alone, and then the program that ran on.
        job.kill()
        time.sleep(0.05)
    os.killpg(job.pid, signal.SIGKILL)
    job.wait()
    return check(harness, harness.recording)


def fill_disk(harness: Harness, program: Command, flags: str) -> int:
    disk, copy = harness.scratch / "disk", harness.scratch / f"copy of {flags}"
    disk.mkdir(exist_ok=True)
    script = f"""mount -t tmpfs -o size=2m none "$DISK"
        (sleep {random.uniform(1, LONGEST_DELAY)}; cat /dev/zero > "$DISK/ballast") &
        timeout 6 "$0" record -o "$DISK/rec" {flags} -- "$@"; cp -r "$DISK/rec" "$COPY" """
    command: Command = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, harness.wavetap, *program]
    if "The disk is full" not in run(command, {"DISK": str(disk), "COPY": str(copy)}):
        raise RuntimeError("the disk never filled")
    return check(harness, copy)


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("--kills", type=int, default=200)
    options = arguments.parse_args()
    harness = Harness(options)
    flags = ["-std=gnu2x", f"-I{ROOT}/target/test-tools/cuda-include", "-lOpenCL"]
    program: Command = [harness.build(ROOT / "tests/programs/scripted.c", *flags), *SCRIPT]
    opened = sum(kill(harness, program) for _ in range(options.kills))
    print(f"{options.kills} kills: all {opened} recordings and snapshots opened", flush=True)
    opened = sum(fill_disk(harness, program, flags) for flags in FLAGS)
    print(f"{len(FLAGS)} full disks: all {opened} recordings and snapshots opened")


if __name__ == "__main__":
    main()
