"""Small programs on the Python frameworks. Usage: frameworks.py NAME"""

import multiprocessing
import sys


def operators():
    import torch

    layer = torch.nn.Linear(256, 256).cuda()
    batch = torch.randn(64, 256, device="cuda")
    layer(batch).relu().sum().backward()
    with torch.autograd.profiler.emit_nvtx(record_shapes=True):
        for _ in range(10):
            with torch.cuda.nvtx.range("step"):
                layer(batch).relu().sum().backward()


def products():
    import torch

    for kind in (torch.half, torch.float):
        square = torch.randn(8192, 8192, device="cuda", dtype=kind)
        with torch.cuda.nvtx.range("gemm"):
            square @ square


def negate(times):
    import torch

    ones = torch.ones(64, device="cuda")
    for _ in range(times):
        ones.neg_()
    torch.cuda.synchronize()


def many_sizes():
    """More kernels' shapes and copies' sizes than --light remembers, each launched again and again, on two streams."""
    import torch

    ones = torch.ones(1500 << 12, device="cuda")
    sources = [torch.empty(1500), torch.empty(1500, pin_memory=True), torch.empty(1500, device="cuda")]
    for stream in [torch.cuda.default_stream(), torch.cuda.Stream()] * 2:
        with torch.cuda.stream(stream):
            for size in range(1, 1500):
                ones[: size << 12].neg_().abs_().neg_()
                for source in sources * 2:
                    ones[:size].copy_(source[:size], non_blocking=True)


def side_stream():
    """A second stream copies and sorts each batch. The host has work of its own, and waits only as a step ends."""
    import time

    import torch

    model = torch.nn.Sequential(*(torch.nn.Linear(2048, 2048) for _ in range(4))).cuda()
    source, side = torch.randn(2048, 2048).pin_memory(), torch.cuda.Stream()
    for _ in range(200):
        with torch.cuda.nvtx.range("step"):
            with torch.cuda.stream(side):
                batch = source.cuda(non_blocking=True).sort().values
            torch.cuda.current_stream().wait_stream(side)
            loss = model(batch).square().mean()
            loss.backward()
            time.sleep(0.006)
            loss.item()


def workers():
    import torch  # noqa: F401 (forked workers inherit it)

    started = [multiprocessing.get_context(how).Process(target=negate, args=(100,)) for how in ("fork", "spawn")]
    for worker in started:
        worker.start()
    for worker in started:
        worker.join()


def triton_kernel():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def double(data):
        index = tl.program_id(0) * 128 + tl.arange(0, 128)
        tl.store(data + index, tl.load(data + index) * 2)

    data = torch.ones(1024, device="cuda")
    for _ in range(7):
        double[(8,)](data)
    print("value", int(data[0]))


def triton_matmul():
    global tl
    import torch
    import triton
    import triton.language as tl

    @triton.jit
    def matmul(a, b, c, SIDE: tl.constexpr, TILE: tl.constexpr):  # noqa: N803
        steps = tl.arange(0, TILE)
        rows, columns = tl.program_id(0) * TILE + steps, tl.program_id(1) * TILE + steps
        total = tl.zeros((TILE, TILE), tl.float32)
        for k in range(0, SIDE, TILE):
            left = tl.load(a + rows[:, None] * SIDE + k + steps[None, :])
            right = tl.load(b + (k + steps[:, None]) * SIDE + columns[None, :])
            total += tl.dot(left, right)
        tl.store(c + rows[:, None] * SIDE + columns[None, :], total.to(tl.float16))

    a, b, c = (torch.ones(8192, 8192, device="cuda", dtype=torch.half) for _ in range(3))
    for _ in range(2):
        matmul[(128, 128)](a, b, c, 8192, 64)
    print("value", int(c[0, 0]))


def out_of_memory():
    import torch

    kept = []
    try:
        while True:
            kept.append(torch.empty(1 << (20 if len(kept) < 50 else 40), dtype=torch.uint8, device="cuda"))
    except torch.OutOfMemoryError:
        print("peak_bytes", torch.cuda.max_memory_allocated())


def jax_program():
    import jax

    step = jax.jit(lambda x: jax.numpy.tanh(x @ x).sum())
    square = jax.numpy.ones((256, 256))
    for _ in range(20):
        total = step(square).block_until_ready()
    print("value", int(total))


if __name__ == "__main__":
    globals()[sys.argv[1]]()
