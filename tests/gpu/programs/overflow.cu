// Keeps the GPU full for SECONDS, so that frequent PC samples overflow its buffer.
//   overflow SECONDS alone     one thread, which waits for the device
//   overflow SECONDS threads   three more threads launch and allocate meanwhile
//   overflow SECONDS held      a kernel on another stream runs until the host releases it at the end
#include <chrono>
#include <cstdlib>
#include <string>
#include <thread>
#include <vector>

#include "check.h"

extern "C" __global__ void busy(float* data) {
  float value = data[threadIdx.x];
  for (int i = 0; i < 2000; i++) value = __sinf(value) * value + 0.5f;
  data[threadIdx.x] = value;
}

extern "C" __global__ void held(volatile int* is_released) {
  while (!*is_released) __nanosleep(100000);
}

static void work(double seconds, bool waits_for_all, bool allocates) {
  cudaStream_t stream;
  float *data, *spare;
  CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  CHECK(cudaMalloc(&data, 1024));
  const auto end = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  do {
    for (int i = 0; i < 20; i++) busy<<<2048, 256, 0, stream>>>(data);
    if (allocates) CHECK(cudaMalloc(&spare, 1 << 20) ?: cudaFree(spare));
    CHECK(waits_for_all ? cudaDeviceSynchronize() : cudaStreamSynchronize(stream));
  } while (std::chrono::steady_clock::now() < end);
}

int main(int, char** argv) {
  const double seconds = atof(argv[1]);
  const std::string mode = argv[2];
  alarm(20);
  int* is_released;
  CHECK(cudaMallocHost(&is_released, sizeof *is_released));
  *is_released = 0;
  if (mode == "held") {
    // Loading a kernel may wait for the device, so this one is loaded first.
    cudaFuncAttributes attributes;
    CHECK(cudaFuncGetAttributes(&attributes, busy));
    held<<<1, 1>>>(is_released);
  }
  std::vector<std::thread> others;
  while (mode == "threads" && others.size() < 3) others.emplace_back(work, seconds, false, true);
  work(seconds, mode != "held", false);
  for (std::thread& other : others) other.join();
  *is_released = 1;
  CHECK(cudaDeviceSynchronize());
}
