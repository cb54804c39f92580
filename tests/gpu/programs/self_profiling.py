"""Programs that profile themselves, and print what their profiler saw. Usage: self_profiling.py NAME"""

import collections
import faulthandler
import json
import sys
import tempfile
import threading
from pathlib import Path


def report(profile):
    print("profile", json.dumps(profile, sort_keys=True))


def spin_ms(torch):
    """Launches a kernel that takes about 2 ms."""
    torch.cuda._sleep(4_000_000)


def kineto_events(profile):
    """Counts by name, and whether each kernel has its call, on its operator's thread, and a likely length."""
    with tempfile.NamedTemporaryFile(suffix=".json") as file:
        profile.export_chrome_trace(file.name)
        events = json.loads(Path(file.name).read_text())["traceEvents"]
    of = collections.defaultdict(list)
    for event in events:
        of[event.get("cat")].append(event)
    calls = {call["args"]["correlation"]: call for call in of["cuda_runtime"] + of["cuda_driver"]}
    operators = {operator["args"]["External id"]: operator for operator in of["cpu_op"]}
    seen = collections.Counter(event["name"][:60] for event in [*of["kernel"], *of["gpu_memcpy"], *calls.values()])
    for kernel in of["kernel"]:
        call = calls[kernel["args"]["correlation"]]
        seen["kernels after their call"] += -100 < kernel["ts"] - call["ts"] < 2e6
        seen["spins of about 2 ms"] += "spin" in kernel["name"] and 1500 < kernel["dur"] < 3500
        if operator := operators.get(call["args"].get("External id")):
            is_inside = 0 <= call["ts"] - operator["ts"] <= operator["dur"]
            seen["calls inside their operator"] += is_inside and call["tid"] == operator["tid"]
    return seen


def torch_steps(start_early=False, **options):
    import torch

    profile = torch.profiler.profile(on_trace_ready=lambda done: report(kineto_events(done)), **options)
    if start_early:
        profile.start()
    ones = torch.ones(64, device="cuda", requires_grad=True)
    (-ones).sum().backward()
    spin_ms(torch)
    torch.cuda.synchronize()
    if not start_early:
        profile.start()
    for _ in range(8):
        (-ones).sum().backward()
        spin_ms(torch)
        ones.cpu()
        profile.step()
    profile.stop()
    spin_ms(torch)


def torch_early():
    torch_steps(start_early=True)


def torch_schedule():
    import torch

    torch_steps(schedule=torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2))


def torch_threads():
    """Profiles start and stop while other threads call CUDA. Their counts would differ from run to run."""
    import torch

    # If it hangs, this shows where.
    faulthandler.dump_traceback_later(60, exit=True)
    ones = torch.ones(64, device="cuda")
    stop = threading.Event()

    def work():
        with torch.cuda.stream(torch.cuda.Stream()):
            while not stop.is_set():
                ones.abs().sum().item()

    workers = [threading.Thread(target=work, daemon=True) for _ in range(4)]
    for worker in workers:
        worker.start()
    for _ in range(100):
        with torch.profiler.profile() as profile:
            spin_ms(torch)
        report(sum("spin" in event.name for event in profile.events()))
    stop.set()
    for worker in workers:
        worker.join()


def proton_sessions():
    import torch
    from triton import profiler as proton

    for _ in range(2):
        spin_ms(torch)
        torch.cuda.synchronize()
        with tempfile.TemporaryDirectory() as folder:
            proton.start(f"{folder}/profile")
            with proton.scope("scope"):
                for _ in range(4):
                    spin_ms(torch)
            proton.finalize()
            (scope,) = json.loads(Path(folder, "profile.hatchet").read_text())[0]["children"]
        for kernel in scope["children"]:
            report([kernel["frame"]["name"], kernel["metrics"]["count"], 6e6 < kernel["metrics"]["time (ns)"] < 14e6])
    spin_ms(torch)


def jax_sessions():
    import jax

    step = jax.jit(lambda x: jax.numpy.tanh(x).sum())
    square = jax.numpy.ones((256, 256))
    for _ in range(2):
        step(square).block_until_ready()
        with tempfile.TemporaryDirectory() as folder:
            with jax.profiler.trace(folder):
                for _ in range(4):
                    step(square).block_until_ready()
            planes = jax.profiler.ProfileData.from_file(str(next(Path(folder).rglob("*.xplane.pb")))).planes
        events = [event for plane in planes if "GPU" in plane.name for line in plane.lines for event in line.events]
        report(collections.Counter(event.name for event in events if 0 < event.duration_ns < 1e6))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
