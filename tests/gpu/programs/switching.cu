// Four threads call CUDA as PyTorch's do, while tracing is switched. It prints how many kernels they launched.
//   switching window            opens an NVTX range called "window"
//   switching LIBCUPTI CYCLES   starts and stops a profiler of its own, as torch.profiler does
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

#include <atomic>
#include <cstdlib>
#include <thread>
#include <vector>

#include "check.h"

static std::atomic<bool> is_done;
static std::atomic<long> launches;
static void* cupti;

__global__ void empty() {}

static void work() {
  cudaStream_t stream;
  CHECK(cudaStreamCreate(&stream));
  for (int device, count = 1; !is_done; count++, launches++) {
    for (int i = 0; i < 10; i++) CHECK(cudaGetDevice(&device));
    empty<<<1, 1, 0, stream>>>();
    CHECK(cudaGetLastError());
    if (count % 50 == 0) CHECK(cudaStreamSynchronize(stream));
  }
  CHECK(cudaStreamSynchronize(stream));
}

template <typename... Arguments>
static void call(const char* name, Arguments... arguments) {
  if (int status = ((int (*)(Arguments...))dlsym(cupti, name))(arguments...)) fprintf(stderr, "%s: %d\n", name, status), _exit(1);
}

static void request(void** buffer, size_t* size, size_t* most) { *buffer = malloc(*size = 1 << 20), *most = 0; }
static void complete(void*, unsigned, void* buffer, size_t, size_t) { free(buffer); }

static void profile() {
  constexpr int DRIVER = 4, RUNTIME = 5, CONCURRENT_KERNEL = 10, GET_DEVICE = 17, FORCED = 1;
  call("cuptiActivityRegisterCallbacks", request, complete);
  for (int kind : {CONCURRENT_KERNEL, RUNTIME, DRIVER}) call("cuptiActivityEnable", kind);
  call("cuptiActivityEnableRuntimeApi", GET_DEVICE, 0);
  usleep(2000);
  for (int kind : {CONCURRENT_KERNEL, RUNTIME, DRIVER}) call("cuptiActivityDisable", kind);
  call("cuptiActivityFlushAll", FORCED);
}

int main(int argc, char** argv) {
  if (argc > 2) cupti = dlopen(argv[1], RTLD_LAZY);
  std::vector<std::thread> threads;
  for (int i = 0; i < 4; i++) threads.emplace_back(work);
  while (launches < 2000) usleep(1000);
  if (cupti)
    for (int left = atoi(argv[2]); left--;) profile();
  else
    nvtxRangePushA("window");
  for (const long enough = launches + 2000; launches < enough;) usleep(1000);
  is_done = true;
  for (std::thread& thread : threads) thread.join();
  printf("launches %ld\n", launches.load());
}
