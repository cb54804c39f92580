// Bare CUPTI: kernels, copies, fills and the main calls, counted and thrown away. Load it with CUDA_INJECTION64_PATH.
// WHOLE_GRAPHS traces graphs, not their nodes. OWN_CLOCK stamps with the TSC, as wavetap does.
#include <cupti.h>
#include <unistd.h>
#include <x86intrin.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <initializer_list>
#include <thread>

static std::atomic<size_t> kernels;

static void request(uint8_t** buffer, size_t* size, size_t* max_records) {
  *size = 64 << 10;
  *buffer = static_cast<uint8_t*>(calloc(1, *size));
  *max_records = 0;
}

static void complete(CUcontext, uint32_t, uint8_t* buffer, size_t, size_t valid) {
  CUpti_Activity* record = nullptr;
  while (cuptiActivityGetNextRecord(buffer, valid, &record) == CUPTI_SUCCESS)
    kernels += record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
  free(buffer);
}

extern "C" int InitializeInjection() {
  uint8_t zeroed = 1;
  size_t size = sizeof zeroed;
  cuptiActivitySetAttribute(CUPTI_ACTIVITY_ATTR_ZEROED_OUT_ACTIVITY_BUFFER, &size, &zeroed);
  if (getenv("OWN_CLOCK")) cuptiActivityRegisterTimestampCallback([]() -> uint64_t { return __rdtsc(); });
  cuptiActivityRegisterCallbacks(request, complete);
  if (getenv("WHOLE_GRAPHS")) cuptiActivityEnable(CUPTI_ACTIVITY_KIND_GRAPH_TRACE);
  for (auto kind : {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_KIND_MEMSET})
    cuptiActivityEnable(kind);
  for (auto id : {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, CUPTI_DRIVER_TRACE_CBID_cuLaunchKernelEx})
    cuptiActivityEnableDriverApi(id, 1);
  for (auto id : {CUPTI_RUNTIME_TRACE_CBID_cudaMalloc_v3020, CUPTI_RUNTIME_TRACE_CBID_cudaFree_v3020,
                  CUPTI_RUNTIME_TRACE_CBID_cudaMemcpy_v3020, CUPTI_RUNTIME_TRACE_CBID_cudaMemcpyAsync_v3020,
                  CUPTI_RUNTIME_TRACE_CBID_cudaMemsetAsync_v3020, CUPTI_RUNTIME_TRACE_CBID_cudaStreamSynchronize_v3020,
                  CUPTI_RUNTIME_TRACE_CBID_cudaDeviceSynchronize_v3020, CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000})
    cuptiActivityEnableRuntimeApi(id, 1);
  std::thread([] {
    for (;;) {
      usleep(100000);
      cuptiActivityFlushAll(0);
    }
  }).detach();
  atexit([] {
    cuptiActivityFlushAll(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
    printf("kernels %zu\n", kernels.load());
  });
  return 1;
}
