// Graphs of every kind. Each kernel's step does not commute with another's, so the checksum shows order and parameters.
// Usage: graphs MODE LAUNCHES
#include <cuda_runtime.h>

#include <cstdlib>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "check.h"

constexpr int ELEMENTS = 1 << 16, BYTES = ELEMENTS * sizeof(unsigned), THREADS = 256, BLOCKS = ELEMENTS / THREADS;

__device__ int place() { return blockIdx.x * blockDim.x + threadIdx.x; }

extern "C" __global__ void stir(unsigned* data, unsigned by) { data[place()] = data[place()] * 31 + by; }
extern "C" __global__ void shake(unsigned* data, unsigned by) { data[place()] = (data[place()] ^ by) * 17; }
extern "C" __global__ void join(unsigned* data, const unsigned* other) { data[place()] = data[place()] * 7 + other[place() ^ 1]; }
extern "C" __global__ void dependent(unsigned* data) {
  cudaGridDependencySynchronize();
  data[place()] = data[place()] * 5 + 1;
}
extern "C" __global__ void clustered(unsigned* data) {
  unsigned blocks;
  asm("mov.u32 %0, %%cluster_nctarank;" : "=r"(blocks));
  data[place()] = data[place()] * 3 + blocks;
}

static unsigned *a, *b;
static int launches, host_calls;
static cudaStream_t stream, side;

static cudaGraph_t capture(const std::function<void()>& work) {
  cudaGraph_t graph;
  CHECK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  CHECK(cudaStreamEndCapture(stream, &graph));
  return graph;
}

static cudaGraphExec_t instantiate(cudaGraph_t graph) {
  cudaGraphExec_t executable;
  CHECK(cudaGraphInstantiate(&executable, graph));
  return executable;
}

// The graph is destroyed before it is launched, as PyTorch's are.
static void replay(cudaGraph_t graph) {
  const cudaGraphExec_t executable = instantiate(graph);
  CHECK(cudaGraphDestroy(graph));
  for (int i = 0; i < launches; i++) {
    CHECK(cudaGraphLaunch(executable, stream));
    if (i % 3 == 0) CHECK(cudaStreamSynchronize(stream));
  }
  CHECK(cudaGraphExecDestroy(executable));
}

static void chain(unsigned by = 1) {
  stir<<<BLOCKS, THREADS, 0, stream>>>(a, by);
  shake<<<BLOCKS, THREADS, 0, stream>>>(a, by + 1);
}

static void follow(cudaStream_t later, cudaStream_t earlier) {
  cudaEvent_t event;
  CHECK(cudaEventCreateWithFlags(&event, cudaEventDisableTiming));
  CHECK(cudaEventRecord(event, earlier));
  CHECK(cudaStreamWaitEvent(later, event));
}

static void branches() {
  CHECK(cudaMemcpyAsync(b, a, BYTES, cudaMemcpyDeviceToDevice, stream));
  follow(side, stream);
  CHECK(cudaMemsetAsync(b, 3, BYTES / 2, side));
  shake<<<BLOCKS, THREADS, 0, side>>>(b, 9);
  chain();
  follow(stream, side);
  join<<<BLOCKS, THREADS, 0, stream>>>(a, b);
}

static void launch_with(void (*kernel)(unsigned*), cudaLaunchAttribute attribute) {
  const cudaLaunchConfig_t config{BLOCKS, THREADS, 0, stream, &attribute, 1};
  CHECK(cudaLaunchKernelEx(&config, kernel, a));
}

// `change` alters the executable before each launch.
static void updated(const std::function<void(cudaGraphExec_t, cudaGraphNode_t, unsigned)>& change) {
  const cudaGraph_t graph = capture([] { chain(); });
  const cudaGraphExec_t executable = instantiate(graph);
  cudaGraphNode_t root;
  size_t roots = 1;
  CHECK(cudaGraphGetRootNodes(graph, &root, &roots));
  for (int i = 0; i < launches; i++) {
    change(executable, root, i);
    CHECK(cudaGraphLaunch(executable, stream));
    if (i % 3 == 0) CHECK(cudaStreamSynchronize(stream));
  }
}

static void set_parameters(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned turn) {
  void* given[] = {&a, &turn};
  const cudaKernelNodeParams parameters{(void*)(turn % 4 ? stir : shake), BLOCKS >> turn % 2, THREADS, 0, given, nullptr};
  CHECK(cudaGraphExecKernelNodeSetParams(executable, node, &parameters));
}

static void replace(cudaGraphExec_t executable, cudaGraphNode_t, unsigned turn) {
  const cudaGraph_t other = capture([=] { chain(turn); });
  cudaGraphExecUpdateResultInfo outcome;
  CHECK(cudaGraphExecUpdate(executable, other, &outcome));
  CHECK(cudaGraphDestroy(other));
}

static void toggle(cudaGraphExec_t executable, cudaGraphNode_t node, unsigned turn) {
  CHECK(cudaGraphNodeSetEnabled(executable, node, turn % 2));
}

// CUDA orders launches of one executable, whatever their streams.
static void two_streams() {
  const cudaGraphExec_t executable = instantiate(capture([] { for (int i = 0; i < 10; i++) chain(i); }));
  for (int i = 0; i < launches; i++) CHECK(cudaGraphLaunch(executable, i % 2 ? side : stream));
}

static void nested() {
  cudaGraph_t outer;
  cudaGraphNode_t first, second;
  CHECK(cudaGraphCreate(&outer, 0));
  CHECK(cudaGraphAddChildGraphNode(&first, outer, nullptr, 0, capture([] { chain(); })));
  CHECK(cudaGraphAddChildGraphNode(&second, outer, &first, 1, capture([] { chain(5); })));
  replay(outer);
}

static void allocating() {
  unsigned* scratch;
  CHECK(cudaMallocAsync(&scratch, BYTES, stream));
  CHECK(cudaMemcpyAsync(scratch, a, BYTES, cudaMemcpyDeviceToDevice, stream));
  join<<<BLOCKS, THREADS, 0, stream>>>(a, scratch);
  CHECK(cudaFreeAsync(scratch, stream));
}

static void calling_the_host() {
  chain();
  CHECK(cudaLaunchHostFunc(stream, [](void*) { host_calls++; }, nullptr));
}

int main(int, char** argv) {
  const cudaLaunchAttribute cluster{.id = cudaLaunchAttributeClusterDimension, .val = {.clusterDim = {4, 1, 1}}};
  const cudaLaunchAttribute early{.id = cudaLaunchAttributeProgrammaticStreamSerialization, .val = {.programmaticStreamSerializationAllowed = 1}};
  const std::map<std::string, std::function<void()>> modes{
      {"eager", [] { for (int i = 0; i < launches; i++) branches(); }},
      {"branches", [] { replay(capture(branches)); }},
      {"cluster", [=] { replay(capture([=] { chain(), launch_with(clustered, cluster); })); }},
      {"parameters", [] { updated(set_parameters); }},
      {"replaced", [] { updated(replace); }},
      {"toggled", [] { updated(toggle); }},
      {"two-streams", two_streams},
      {"nested", nested},
      {"programmatic", [=] { replay(capture([=] { chain(), launch_with(dependent, early); })); }},
      {"allocating", [] { replay(capture(allocating)); }},
      {"host", [] { replay(capture(calling_the_host)); }},
  };
  launches = atoi(argv[2]);
  for (unsigned** data : {&a, &b}) CHECK(cudaMalloc(data, BYTES));
  for (cudaStream_t* made : {&stream, &side}) CHECK(cudaStreamCreateWithFlags(made, cudaStreamNonBlocking));
  CHECK(cudaMemsetAsync(a, 1, BYTES, stream));
  CHECK(cudaStreamSynchronize(stream));
  modes.at(argv[1])();
  CHECK(cudaDeviceSynchronize());
  std::vector<unsigned> values(ELEMENTS);
  CHECK(cudaMemcpy(values.data(), a, BYTES, cudaMemcpyDeviceToHost));
  CHECK(cudaGetLastError());
  unsigned sum = host_calls;
  for (unsigned value : values) sum = sum * 33 + value;
  printf("checksum %u\n", sum);
}
