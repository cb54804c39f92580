"""Forty steps on OpenCL. Each waits for its input, copies it in, and launches twelve kernels."""

import time

import pyopencl as cl

import wavetap

SOURCE = """
kernel void forward(global float* x) { x[get_global_id(0)] = sin(x[get_global_id(0)]); }
kernel void update(global float* x) { x[get_global_id(0)] *= 0.9f; }
"""
SIZE = 4096

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
memory = cl.Buffer(context, cl.mem_flags.READ_WRITE, 4 * SIZE)
program = cl.Program(context, SOURCE).build()
kernels = [program.forward] * 8 + [program.update] * 4
for _ in range(40):
    time.sleep(0.005)
    with wavetap.range("step"):
        cl.enqueue_copy(queue, memory, bytes(4 * SIZE))
        for kernel in kernels:
            kernel(queue, (SIZE,), None, memory)
        queue.finish()
