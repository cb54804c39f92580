// A random job on up to four streams, which wait for each other and are waited for. Usage: streams SEED
// With an odd seed they are blocking streams and the default stream, which also wait for each other unasked.
#include <cuda_runtime.h>
#include <nvtx3/nvToolsExt.h>

#include <chrono>
#include <cmath>
#include <functional>
#include <random>
#include <utility>
#include <vector>

#include "check.h"

constexpr int kMostActions = 24;
constexpr std::chrono::milliseconds kLength{1000};

__device__ long long now_ns() {
  long long ns;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(ns));
  return ns;
}

template <int>
__global__ void spin(long long ns) {
  for (long long start = now_ns(); now_ns() - start < ns;) {}
}

template <int... Numbers>
static std::vector<void (*)(long long)> kernels(std::integer_sequence<int, Numbers...>) {
  return {spin<Numbers>...};
}

static void work_for(std::chrono::nanoseconds length, std::function<void()> work) {
  for (auto end = std::chrono::steady_clock::now() + length; std::chrono::steady_clock::now() < end;) work();
}

int main(int, char** argv) {
  const int seed = atoi(argv[1]);
  std::mt19937 random(seed);
  const auto between = [&](double low, double high) { return std::uniform_real_distribution<>(low, high)(random); };
  std::vector<cudaStream_t> streams(2 + random() % 3);
  for (size_t index = seed % 2; index < streams.size(); index++)
    CHECK(cudaStreamCreateWithFlags(&streams[index], seed % 2 ? cudaStreamDefault : cudaStreamNonBlocking));
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));

  std::vector<std::function<void()>> actions;
  for (const auto kernel : kernels(std::make_integer_sequence<int, kMostActions>())) {
    const cudaStream_t stream = streams[random() % streams.size()], other = streams[random() % streams.size()];
    const long long ns = std::pow(10, between(4, 5.7));
    const std::function<void()> choices[] = {
        [=, &between] { kernel<<<1, 1, 0, stream>>>(ns * between(0.9, 1.1)); },
        [=] { cudaEventRecord(event, other), cudaStreamWaitEvent(stream, event); },
        [=] { work_for(std::chrono::nanoseconds(3 * ns), [] {}); },
        [=] { cudaStreamSynchronize(stream); },
        [=] { cudaEventSynchronize(event); },
    };
    actions.push_back(choices[actions.empty() ? 0 : std::discrete_distribution<>({12, 4, 3, 1, 1})(random)]);
  }
  work_for(kLength, [&] {
    nvtxRangePushA("step");
    for (const auto& action : actions) action();
    CHECK(cudaDeviceSynchronize());
    nvtxRangePop();
  });
  CHECK(cudaGetLastError());
}
