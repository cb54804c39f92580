// Kernels that keep every core busy for about a second each. Usage: spin alone | together
#include "opencl.h"
#include <nvtx3/nvToolsExt.h>

static struct opencl cl;

// It runs until the host says to stop, which it can since a processor's buffers are the host's memory.
static void enqueue(cl_command_queue queue, const char* name, size_t items, volatile int* stop) {
  cl_kernel kernel = make_kernel(&cl, name);
  cl_mem flag = clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR | CL_MEM_READ_ONLY, 4096, (void*)stop, NULL);
  CHECK(clSetKernelArg(kernel, 0, sizeof flag, &flag));
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &items, &(size_t){1}, 0, NULL, NULL));
  CHECK(clFlush(queue));
}

static void spin(int together) {
  static volatile int stop[1024] __attribute__((aligned(4096)));
  const char* source =
      "kernel void spin(volatile global const int* stop) { atomic_or((global int*)stop + 1, 1); while (!*stop); }"
      "kernel void rival(volatile global const int* stop) { atomic_or((global int*)stop + 1, 2); while (!*stop); }";
  cl = open_opencl(0);
  launch(cl.queue, make_kernel(&cl, "tick"), 1);
  REQUIRE(cl.program = clCreateProgramWithSource(cl.context, 1, &source, NULL, NULL));
  CHECK(clBuildProgram(cl.program, 0, NULL, NULL, NULL, NULL));
  cl_command_queue other = clCreateCommandQueue(cl.context, cl.device, 0, NULL);
  nvtxRangePushA("busy");
  enqueue(cl.queue, "spin", together ? 1 : sysconf(_SC_NPROCESSORS_ONLN), stop);
  nvtxRangePop();
  if (together) enqueue(other, "rival", 1, stop);
  while (stop[1] != (together ? 3 : 1)) usleep(1000);
  sleep(1), *stop = 1;
  CHECK(clFinish(cl.queue));
  CHECK(clFinish(other));
}

int main(int, char** argv) { spin(!strcmp(argv[1], "together")); }
