// An OpenCL context on the first device, with the test kernels built.
#pragma once
#include "common.h"
#define CL_TARGET_OPENCL_VERSION 300
#define CL_USE_DEPRECATED_OPENCL_1_2_APIS
#include <CL/cl.h>

#define CHECK(call) REQUIRE((call) == CL_SUCCESS)

struct opencl {
  cl_device_id device;
  cl_context context;
  cl_program program;
  cl_command_queue queue;
};

static inline struct opencl open_opencl(cl_command_queue_properties properties) {
  const char* source =
      "kernel void tick() {}"
      "kernel void tock() {}"
      "kernel void stage(global int* data, local int* tile) {"
      "  tile[get_local_id(0)] = data[get_local_id(0)];"
      "}";
  struct opencl cl;
  cl_platform_id platform;
  CHECK(clGetPlatformIDs(1, &platform, NULL));
  CHECK(clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &cl.device, NULL));
  REQUIRE(cl.context = clCreateContext(NULL, 1, &cl.device, NULL, NULL, NULL));
  REQUIRE(cl.queue = clCreateCommandQueue(cl.context, cl.device, properties, NULL));
  REQUIRE(cl.program = clCreateProgramWithSource(cl.context, 1, &source, NULL, NULL));
  CHECK(clBuildProgram(cl.program, 0, NULL, NULL, NULL, NULL));
  return cl;
}

static inline cl_kernel make_kernel(struct opencl* cl, const char* name) {
  cl_kernel kernel = clCreateKernel(cl->program, name, NULL);
  REQUIRE(kernel);
  return kernel;
}

static inline void launch(cl_command_queue queue, cl_kernel kernel, long count) {
  const size_t one = 1;
  for (long i = 0; i < count; i++) CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &one, &one, 0, NULL, NULL));
}
