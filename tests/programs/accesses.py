"""Runs kernels through PyOpenCL, which has an OpenCL loader and a cache of binaries of its own."""

import sys

import pyopencl as cl

SOURCE = """#include "pick.h"
kernel void included(global const int* in, global int* out) {
  out[get_global_id(0)] = pick(in, get_global_id(0));
}
kernel void product(global const int* in, global int* out) {
  int x = get_global_id(0), y = get_global_id(1), sum = 0;
  for (int k = 0; k < 32; k++) sum += in[y * 32 + k] * in[k * 32 + x];
  out[y * 32 + x] = sum;
}
"""

context = cl.create_some_context(interactive=False)
queue = cl.CommandQueue(context)
program = cl.Program(context, SOURCE).build(["-I", sys.argv[1]])
buffers = [cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 15) for _ in range(2)]
program.included(queue, (256,), None, *buffers)
program.product(queue, (32, 32), (16, 16), *buffers)
queue.finish()
