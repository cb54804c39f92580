// Another tool's library: a preload that says that it was loaded, and a layer that counts clFinish.
#include "opencl.h"
#include <CL/cl_layer.h>
#include <errno.h>

static cl_icd_dispatch ours;
static const cl_icd_dispatch* next;

__attribute__((constructor)) static void loaded(void) { printf("loaded into %s\n", program_invocation_short_name); }

static cl_int finish(cl_command_queue queue) {
  puts("the other layer saw clFinish");
  return next->clFinish(queue);
}

cl_int clGetLayerInfo(cl_layer_info, size_t, void* value, size_t* size) {
  if (value) *(cl_uint*)value = CL_LAYER_API_VERSION_100;
  if (size) *size = sizeof(cl_uint);
  return CL_SUCCESS;
}

cl_int clInitLayer(cl_uint entries, const cl_icd_dispatch* target, cl_uint* our_entries, const cl_icd_dispatch** table) {
  next = target;
  ours.clFinish = finish;
  *our_entries = entries;
  *table = &ours;
  return CL_SUCCESS;
}
