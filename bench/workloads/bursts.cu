// Copies of a known size, for the device counters' benchmarks and checks.
// Usage: bursts spaced COUNT, for one every 50 ms; bursts timed, for a timed turn at each line of input.
#include <nvtx3/nvToolsExt.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>

constexpr size_t BYTES = 4ull << 30;
constexpr unsigned THREADS = 256, BLOCKS = BYTES / sizeof(float4) / THREADS;

__global__ void copy(const float4* from, float4* to) {
  const size_t index = size_t(blockIdx.x) * blockDim.x + threadIdx.x;
  to[index] = from[index];
}

template <typename Launch>
static double milliseconds(int launches, Launch launch) {
  const auto start = std::chrono::steady_clock::now();
  for (int i = 0; i < launches; i++) launch();
  cudaDeviceSynchronize();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

int main(int, char** argv) {
  float4 *from, *to;
  if (cudaMalloc(&from, BYTES) || cudaMalloc(&to, BYTES)) return 1;
  const auto large = [&] { copy<<<BLOCKS, THREADS>>>(from, to); };
  const auto small = [&] { copy<<<BLOCKS / 256, THREADS>>>(from, to); };
  if (!strcmp(argv[1], "timed")) {
    while (getchar() != EOF) {
      printf("large_ms %.3f small_ms %.3f\n", milliseconds(100, large), milliseconds(20000, small));
      fflush(stdout);
    }
    return cudaGetLastError();
  }
  for (int i = 0; i < atoi(argv[2]); i++) {
    nvtxRangePushA("burst");
    const double taken = milliseconds(1, large);
    nvtxRangePop();
    usleep(taken < 50 ? (50 - taken) * 1000 : 0);
  }
  printf("bytes %zu\n", BYTES * atoi(argv[2]));
  return cudaGetLastError();
}
