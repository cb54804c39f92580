// Programs that a closed gate, or a stray call to the driver, would hang or spoil. Each prints how many kernels it ran.
// Usage: hazards MODE
#include <cuda.h>
#include <cuda_runtime.h>
#include <sys/time.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <map>
#include <string>
#include <thread>
#include <utility>

#include "check.h"

__device__ unsigned ran;

extern "C" __global__ void lasting(unsigned long long nanoseconds) {
  unsigned long long start, now;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
  do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now));
  while (now - start < nanoseconds);
  if (blockIdx.x == 0) atomicAdd(&ran, 1);
}

extern "C" __global__ void waiting(volatile int* flag) {
  while (!*flag) {}
  atomicAdd(&ran, 1);
}

// The first launch of each loads its code, and grows the stacks.
template <int N>
__global__ void fresh(int index) {
  volatile char stack[N * 512];
  stack[index] = 1;
  atomicAdd(&ran, stack[index]);
}

static unsigned earlier;

static unsigned count() {
  unsigned value;
  CHECK(cudaDeviceSynchronize());
  CHECK(cudaGetLastError());
  CHECK(cudaMemcpyFromSymbol(&value, ran, sizeof value));
  return earlier + value;
}

static void launch(int times, unsigned long long nanoseconds = 0, int blocks = 1) {
  for (int i = 0; i < times; i++) lasting<<<blocks, 1, 0, cudaStreamPerThread>>>(nanoseconds);
}

static void lengths() {
  for (int round = 0; round < 3000; round++) {
    launch(4, 5000, 1), launch(2, 40'000, 2), launch(round % 300 == 0, 5'000'000, 3);
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
  }
}

// A kernel of 1 block follows each copy out, and one of 2 each copy in. Both use the copy engine.
static void lengths_after_copies() {
  constexpr size_t kBytes = 1 << 20;
  void *host, *device;
  CHECK(cudaMallocHost(&host, kBytes));
  CHECK(cudaMalloc(&device, kBytes));
  for (int round = 0; round < 3000; round++) {
    CHECK(cudaMemcpyAsync(host, device, 4, cudaMemcpyDeviceToHost, cudaStreamPerThread));
    CHECK(cudaStreamSynchronize(cudaStreamPerThread));
    launch(1, 2000, 1);
    CHECK(cudaMemcpyAsync(device, host, kBytes, cudaMemcpyHostToDevice, cudaStreamPerThread));
    launch(1, 2000, 2);
  }
}

template <int... N>
static void lazy(std::integer_sequence<int, N...>) {
  ((launch(1, 100'000), fresh<N + 1><<<1, 1>>>(0)), ...);
}

static void released_by_host() {
  int* flag;
  CHECK(cudaMallocHost(&flag, sizeof *flag));
  *flag = 0;
  launch(1), count();
  waiting<<<1, 1, 0, cudaStreamPerThread>>>(flag);
  launch(50);
  *(volatile int*)flag = 1;
}

static void beside_captures() {
  std::atomic<bool> is_done{false};
  launch(1), count();
  std::thread capturing([&] {
    cudaStream_t stream;
    cudaGraph_t graph;
    CHECK(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    while (!is_done) {
      CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
      lasting<<<1, 1, 0, stream>>>(0);
      usleep(300);
      CHECK(cudaStreamEndCapture(stream, &graph));
      CHECK(cudaGraphDestroy(graph));
      usleep(300);
    }
  });
  launch(60'000);
  // With the queue full, launches block behind their gates while captures begin.
  for (int i = 0; i < 10; i++) launch(1, 50'000'000), launch(1500);
  is_done = true;
  capturing.join();
}

static void signals() {
  signal(SIGALRM, [](int) { usleep(50); });
  const itimerval often{{0, 400}, {0, 400}}, never{};
  launch(1);
  setitimer(ITIMER_REAL, &often, nullptr);
  launch(20'000);
  setitimer(ITIMER_REAL, &never, nullptr);
}

static void forks() {
  launch(1);
  std::thread forking([] {
    for (int i = 0; i < 20; i++) fork() ? (void)wait(nullptr) : _exit(0);
  });
  launch(30'000);
  forking.join();
}

static void threads() {
  std::thread workers[8];
  for (auto& worker : workers) worker = std::thread([] { launch(5000), cudaStreamSynchronize(cudaStreamPerThread); });
  for (auto& worker : workers) worker.join();
}

static void resets() {
  for (int i = 0; i < 2; i++) {
    launch(300);
    earlier = count();
    CHECK(cudaDeviceReset());
  }
  launch(300);
}

static void contexts() {
  std::thread workers[2];
  unsigned counts[2];
  cuInit(0);
  for (int i = 0; i < 2; i++)
    workers[i] = std::thread([&, i] {
      CUcontext context;
      CUctxCreateParams none{};
      CHECK((cudaError_t)cuCtxCreate_v4(&context, &none, 0, 0));
      launch(300);
      counts[i] = count();
      CHECK((cudaError_t)cuCtxDestroy(context));
    });
  for (auto& worker : workers) worker.join();
  earlier = counts[0] + counts[1];
}

int main(int, char** argv) {
  const std::map<std::string, void (*)()> modes{
      {"lengths", lengths},
      {"lengths-after-copies", lengths_after_copies},
      {"lazy", [] { lazy(std::make_integer_sequence<int, 24>{}); }},
      {"full-queue", [] { launch(1, 300'000'000), launch(5000); }},
      {"released", released_by_host},
      {"captures", beside_captures},
      {"signals", signals},
      {"forks", forks},
      {"threads", threads},
      {"resets", resets},
      {"contexts", contexts},
  };
  modes.at(argv[1])();
  printf("ran %u\n", count());
}
