// Uses both GPUs of tests/stand-ins/cuda_driver.c. A kernel takes as long as its argument says on the first, and twice that on the second.
// Usage: two_gpus_cuda MODE ROUNDS
#include "common.h"
#include <cuda.h>
#include <dlfcn.h>

#define CHECK(call) REQUIRE((call) == CUDA_SUCCESS)
#define EACH_DEVICE for (int device = 0; device < 2 && !cuCtxSetCurrent(contexts[device]); device++)

static const long long SHORT_NS = 20'000, LONG_NS = 50'000, FOR_EVER_NS = 1LL << 50;
static CUcontext contexts[2];
static CUstream streams[2];
// As in the CUDA runtime, one handle serves both devices.
static CUkernel shared;

static CUfunction function(const char* name) {
  CUfunction function;
  CHECK(cuModuleGetFunction(&function, NULL, name));
  return function;
}

static void launch_by(typeof(cuLaunchKernel)* launch, void* kernel, CUstream stream, long long ns) {
  CHECK(launch(kernel, 1, 1, 1, 1, 1, 1, 0, stream, (void*[]){&ns}, NULL));
}

static void launch(void* kernel, CUstream stream, long long ns) { launch_by(cuLaunchKernel, kernel, stream, ns); }

// Nothing but the current context tells these launches apart.
static void turns(long rounds) {
  while (rounds--) {
    EACH_DEVICE launch(shared, NULL, SHORT_NS);
    EACH_DEVICE CHECK(cuStreamSynchronize(NULL));
  }
}

static void others_streams(long rounds) {
  while (rounds--) EACH_DEVICE launch(shared, streams[1 - device], SHORT_NS), cuStreamSynchronize(streams[1 - device]);
}

static void* on_own_streams(void* rounds) {
  typeof(cuLaunchKernel)* per_thread;
  CHECK(cuGetProcAddress("cuLaunchKernel", (void**)&per_thread, CUDA_VERSION, CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM, NULL));
  for (long round = 0; round < (long)rounds; round++) EACH_DEVICE launch_by(per_thread, shared, NULL, SHORT_NS);
  EACH_DEVICE CHECK(cuStreamSynchronize(CU_STREAM_PER_THREAD));
  return NULL;
}

static void threads(long rounds) { on_threads(4, on_own_streams, rounds / 4); }

static void looked_up(long rounds) {
  void* by_name = dlsym(dlopen("libcuda.so.1", RTLD_NOW), "cuLaunchKernel");
  while (rounds--) EACH_DEVICE launch_by(by_name, shared, NULL, SHORT_NS), cuStreamSynchronize(NULL);
}

static void reset(long rounds) {
  turns(rounds / 2);
  CHECK(cuDevicePrimaryCtxReset(1));
  turns(rounds / 2);
}

// Each device computes, and then sends its result to the other.
static void exchange(long rounds) {
  CUdeviceptr buffers[2];
  EACH_DEVICE CHECK(cuMemAlloc(&buffers[device], LONG_NS));
  while (rounds--) {
    EACH_DEVICE launch(shared, streams[device], SHORT_NS);
    CHECK(cuMemcpyAsync(buffers[1], buffers[0], LONG_NS, streams[0]));
    CHECK(cuMemcpyPeerAsync(buffers[0], contexts[0], buffers[1], contexts[1], LONG_NS, streams[1]));
    EACH_DEVICE CHECK(cuStreamSynchronize(streams[device]));
  }
}

// A kernel on the second device waits for one on the first, and the host then waits in each way that it can.
static void waits(long rounds) {
  CUevent produced;
  CUstream blocking;
  CHECK(cuStreamCreateWithPriority(&blocking, CU_STREAM_DEFAULT, 0));
  CHECK(cuCtxSetCurrent(contexts[0]) | cuEventCreate(&produced, 0));
  while (rounds--) {
    launch(shared, streams[0], SHORT_NS);
    CHECK(cuEventRecord(produced, streams[0]) | cuStreamWaitEvent(blocking, produced, 0));
    launch(shared, blocking, SHORT_NS);
    CHECK(cuEventSynchronize(produced) | cuStreamSynchronize(blocking) | cuCtxSynchronize());
    usleep(1000);
  }
}

// A short kernel on one device and then a long one on another, or on the same.
static CUgraphExec chain(int first, int second) {
  CUgraph graph;
  CUgraphNode nodes[2];
  CUgraphExec executable;
  CHECK(cuGraphCreate(&graph, 0));
  for (int index = 0; index < 2; index++) {
    long long ns = index ? LONG_NS : SHORT_NS;
    CHECK(cuCtxSetCurrent(contexts[index ? second : first]));
    CUDA_KERNEL_NODE_PARAMS kernel = {function(index ? "long" : "short"), 1, 1, 1, 1, 1, 1, .kernelParams = (void*[]){&ns}};
    CHECK(cuGraphAddKernelNode(&nodes[index], graph, nodes, index, &kernel));
  }
  CHECK(cuCtxSetCurrent(contexts[first]));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  CHECK(cuGraphDestroy(graph));
  return executable;
}

static void graphs(long rounds) {
  CUgraphExec executables[] = {chain(0, 0), chain(1, 1)};
  while (rounds--) EACH_DEVICE cuGraphLaunch(executables[device], streams[device]), cuStreamSynchronize(streams[device]);
}

static void spanning_graph(long rounds) {
  CUgraphExec executable = chain(0, 1);
  while (rounds--) cuGraphLaunch(executable, streams[0]), cuStreamSynchronize(streams[0]);
}

static void blocked(long rounds) {
  EACH_DEVICE {
    CUfunction blocking = function("blocking");
    for (long round = 0; round < rounds; round++) launch(blocking, NULL, SHORT_NS);
    CHECK(cuStreamSynchronize(NULL));
  }
}

static void hang(long rounds) {
  turns(rounds);
  launch(function("stuck"), NULL, FOR_EVER_NS);
  launch(shared, NULL, SHORT_NS);
  handshake("stuck");
}

int main(int argc, char** argv) {
  CHECK(cuInit(0));
  CHECK(cuLibraryGetKernel(&shared, NULL, "short"));
  for (int device = 0; device < 2; device++) CHECK(cuDevicePrimaryCtxRetain(&contexts[device], device));
  EACH_DEVICE CHECK(cuStreamCreateWithPriority(&streams[device], CU_STREAM_NON_BLOCKING, 0));
  return run_mode(argv, (struct mode[]){{"turns", turns}, {"others-streams", others_streams}, {"threads", threads},
                                        {"looked-up", looked_up}, {"reset", reset}, {"exchange", exchange}, {"graphs", graphs},
                                        {"spanning-graph", spanning_graph}, {"blocked", blocked}, {"hang", hang}, {"waits", waits}, {0}});
}
