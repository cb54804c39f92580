// The host's cost of launching empty kernels.
//   launch N [stream|graph]   1,000 launches to warm up, then five timed runs of N
//   launch N windows          what a capture window adds, from 100 pairs of runs of N with one open and closed
//   launch N turns            five timed runs of N for each line of input, as a process of bench/turns.py
//   launch N kill MS          N launches and a sync, then SIGKILL after MS milliseconds
//   launch US busy            SIGKILL after 3 s, with a full queue of kernels that last US microseconds
#include <cuda_runtime.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

// Their header is in a package of its own.
extern "C" cudaError_t cudaProfilerStart();
extern "C" cudaError_t cudaProfilerStop();

constexpr int kGraphNodes = 100;

__global__ void empty_kernel() {}

__global__ void spin_kernel(long long cycles, volatile int* finished) {
  for (long long start = clock64(); clock64() - start < cycles;) {}
  *finished = *finished + 1;
}

static double now_us() {
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

static void launch(int count, cudaStream_t stream) {
  for (int i = 0; i < count; i++) empty_kernel<<<1, 32, 0, stream>>>();
}

static void compare_windows(int count, cudaStream_t stream) {
  double added[100];
  for (int pair = 0; pair < 100; pair++) {
    added[pair] = 0;
    for (const bool is_open : {pair % 2 == 0, pair % 2 == 1}) {
      is_open ? cudaProfilerStart() : cudaProfilerStop();
      // The agent goes on recording until wavetap has seen that the window is closed. It looks every 5 ms.
      for (const double switched = now_us(); now_us() - switched < 12e3;) launch(100, stream);
      cudaStreamSynchronize(stream);
      const double start = now_us();
      launch(count, stream);
      cudaStreamSynchronize(stream);
      added[pair] += (now_us() - start) / count * (is_open ? 1 : -1);
    }
  }
  // These two ranks hold the true median 19 times in 20.
  std::sort(std::begin(added), std::end(added));
  printf("an open window adds %.3f us (%.3f to %.3f)\n", added[50], added[39], added[60]);
}

static double median_us(int count, cudaStream_t stream, cudaGraphExec_t executable) {
  double times[5];
  for (double& time : times) {
    const double start = now_us();
    if (executable)
      for (int i = 0; i < count / kGraphNodes; i++) cudaGraphLaunch(executable, stream);
    else
      launch(count, stream);
    cudaStreamSynchronize(stream);
    time = (now_us() - start) / count;
  }
  std::sort(std::begin(times), std::end(times));
  return times[2];
}

// Cores differ in speed by more than a tracer costs, so every process launches from the same one.
static void take_turns(int count, cudaStream_t stream) {
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  for (int core = 0; CPU_COUNT(&cores) > 1; core++) CPU_CLR(core, &cores);
  sched_setaffinity(0, sizeof cores, &cores);
  do dprintf(STDOUT_FILENO, "turn_ms %.7f\n", median_us(count, stream, nullptr) / 1e3);
  while (getchar() != EOF);
}

int main(int argc, char** argv) {
  const int count = argc > 1 ? atoi(argv[1]) : 0;
  const std::string mode = argc > 2 ? argv[2] : "stream";
  cudaStream_t stream;
  cudaStreamCreate(&stream);

  if (mode == "busy") {
    int *finished, kilohertz;
    cudaMallocHost(&finished, sizeof *finished);
    cudaDeviceGetAttribute(&kilohertz, cudaDevAttrClockRate, 0);
    *finished = 0;
    for (double start = now_us(); now_us() - start < 3e6;)
      spin_kernel<<<1, 1, 0, stream>>>(1LL * count * kilohertz / 1000, finished);
    dprintf(STDOUT_FILENO, "finished %d\n", *finished);
    raise(SIGKILL);
  }
  launch(mode == "kill" ? count : 1000, stream);
  cudaStreamSynchronize(stream);
  if (mode == "kill") {
    usleep(argc > 3 ? atoi(argv[3]) * 1000 : 0);
    raise(SIGKILL);
  }

  if (mode == "windows") return compare_windows(count, stream), cudaGetLastError();
  if (mode == "turns") return take_turns(count, stream), cudaGetLastError();

  cudaGraphExec_t executable{};
  if (mode == "graph") {
    cudaGraph_t graph;
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    launch(kGraphNodes, stream);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&executable, graph);
  }
  printf("%s us/op median %.3f\n", mode.c_str(), median_us(count, stream, executable));
  return cudaGetLastError();
}
