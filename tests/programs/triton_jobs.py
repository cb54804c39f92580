"""Triton kernels, through Triton's own compiler and launcher. Usage: triton_jobs.py JOB...

There is no PyTorch for ROCm to be had, so ctypes holds the memory. A job checks its own results, unless they
come from matrix instructions, which the stand-in for the GPU does not have.
"""

import ctypes
import sys

import numpy as np
import triton
import triton.language as tl
from triton.backends.amd import driver as amd

hip = ctypes.CDLL(amd._get_path_to_hip_runtime_dylib())
random = np.random.default_rng(0)


class Driver(amd.HIPDriver):
    def __init__(self):
        self.utils, self.launcher_cls = amd.HIPUtils(), amd.HIPLauncher
        self.get_current_device, self.get_current_stream = lambda: 0, lambda device: 0


class Tensor:
    def __init__(self, *shape, dtype="float32"):
        self.host, self.dtype = random.standard_normal(shape).astype(dtype), dtype
        self.address, self.bytes = ctypes.c_void_p(), ctypes.c_size_t(self.host.nbytes)
        assert hip.hipMalloc(ctypes.byref(self.address), self.bytes) == 0
        assert hip.hipMemcpy(self.address, self.host.ctypes, self.bytes, 1) == 0

    def data_ptr(self):
        return self.address.value

    def ptr_range(self):
        """Triton uses buffer instructions for a tensor that it knows to be small."""
        return self.host.nbytes

    def read(self):
        assert hip.hipMemcpy(self.host.ctypes, self.address, self.bytes, 2) == 0
        return self.host


@triton.jit
def gather(x, y, stride, BLOCK: tl.constexpr):
    i = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    values = tl.load(x + i * stride)  # gather
    tl.store(y + i, values * 2)


@triton.jit
def softmax(x, y, n, BLOCK: tl.constexpr):
    i = tl.arange(0, BLOCK)
    row = tl.program_id(0) * n
    values = tl.load(x + row + i, mask=i < n, other=-float("inf"))
    powers = tl.exp(values - tl.max(values, 0))
    tl.store(y + row + i, powers / tl.sum(powers, 0), mask=i < n)


@triton.jit
def matmul(a, b, c, N, K, TILE: tl.constexpr, DEPTH: tl.constexpr):
    rows = tl.program_id(0) * TILE + tl.arange(0, TILE)
    columns = tl.program_id(1) * TILE + tl.arange(0, TILE)
    total = tl.zeros((TILE, TILE), tl.float32)
    for start in range(0, K, DEPTH):
        inner = start + tl.arange(0, DEPTH)
        left = tl.load(a + rows[:, None] * K + inner[None, :])
        right = tl.load(b + inner[:, None] * N + columns[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * N + columns[None, :], total.to(tl.float16))


@triton.jit
def attention(q, k, v, out, length, WIDTH: tl.constexpr, TILE: tl.constexpr):
    head = tl.program_id(1) * length * WIDTH
    rows, across = tl.program_id(0) * TILE + tl.arange(0, TILE), tl.arange(0, WIDTH)
    queries = tl.load(q + head + rows[:, None] * WIDTH + across[None, :])
    most, weight = tl.full((TILE,), -float("inf"), tl.float32), tl.zeros((TILE,), tl.float32)
    total = tl.zeros((TILE, WIDTH), tl.float32)
    for start in range(0, (tl.program_id(0) + 1) * TILE, TILE):
        columns = start + tl.arange(0, TILE)
        scores = tl.dot(queries, tl.load(k + head + columns[None, :] * WIDTH + across[:, None]))
        scores = tl.where(rows[:, None] >= columns[None, :], scores, -float("inf"))
        new_most = tl.maximum(most, tl.max(scores, 1))
        powers, fade = tl.exp(scores - new_most[:, None]), tl.exp(most - new_most)
        values = tl.load(v + head + columns[:, None] * WIDTH + across[None, :])
        total = total * fade[:, None] + tl.dot(powers.to(tl.float16), values)
        most, weight = new_most, weight * fade + tl.sum(powers, 1)
    tl.store(out + head + rows[:, None] * WIDTH + across[None, :], (total / weight[:, None]).to(tl.float16))


def run_gather():
    x, y = Tensor(1 << 18), Tensor(8192)
    gather[(8,)](x, y, 32, BLOCK=1024)
    assert np.array_equal(y.read(), x.host[::32] * 2)
    return x, y


def run_softmax():
    x, y = Tensor(16, 1000), Tensor(16, 1000)
    softmax[(16,)](x, y, 1000, BLOCK=1024)
    powers = np.exp(x.host.astype(float))
    assert np.allclose(y.read(), powers / powers.sum(1, keepdims=True), rtol=1e-5, atol=0)
    return x, y


def run_matmul(size=128):
    tensors = [Tensor(size, size, dtype="float16") for _ in "abc"]
    matmul[(size // 64, size // 64)](*tensors, size, size, TILE=64, DEPTH=32)
    return tensors


def run_attention(length=128):
    tensors = [Tensor(2, length, 64, dtype="float16") for _ in "qkvo"]
    attention[(length // 64, 2)](*tensors, length, WIDTH=64, TILE=64)
    return tensors


if __name__ == "__main__":
    triton.runtime.driver.set_active(Driver())
    for job in sys.argv[1:]:
        name, *size = job.split("=")
        # The last is the one that the kernel writes.
        for tensor in globals()[f"run_{name}"](*map(int, size)):
            print(name, tensor.data_ptr(), tensor.host.nbytes)
    assert hip.hipDeviceSynchronize() == 0
