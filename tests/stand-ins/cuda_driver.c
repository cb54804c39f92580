// Stands in for NVIDIA's driver on a machine with two GPUs, on NVIDIA's header. Nothing really runs: each stream keeps
// a clock, which its work moves on by a known time. The second GPU is half as fast, and its events cost more.
// Using a handle with another context's, or after its context has gone, aborts.
#include "../programs/common.h"
#include <cuda.h>
#include <dlfcn.h>
#include <stdbool.h>

enum { DEVICES = 2, MOST_STREAMS = 64, MOST_NODES = 32, MOST_EDGES = 64, STAMP_NS = 1000, DEVICE_SHIFT = 56 };
static const long long EVENT_NS[DEVICES] = {2000, 7000};

struct CUctx_st {
  int device;
  // It changes when the device is reset, and the handle does not.
  unsigned long long id;
  CUstream default_stream;
};

// What every handle but a context and a library's kernel begins with.
struct owner {
  CUcontext context;
  unsigned long long id;
};

struct CUfunc_st {
  struct owner owner;
  const char* name;
};

// It belongs to no context.
struct CUkern_st {
  struct CUfunc_st function;
};

struct CUevent_st {
  struct owner owner;
  int queued;
  long long ns;
};

struct CUgraphNode_st {
  CUDA_KERNEL_NODE_PARAMS parameters;
  long long argument;
  CUgraphNode original;
};

struct CUgraph_st {
  int node_count, edge_count;
  struct CUgraphNode_st nodes[MOST_NODES];
  struct edge { int from, to; } edges[MOST_EDGES];
};

// One of: a wait for a word, an event, a graph, or a length.
struct work {
  struct work* next;
  long long not_before_ns, ns;
  volatile unsigned *word, value;
  CUevent event;
  CUgraph graph;
};

struct CUstream_st {
  struct owner owner;
  unsigned long long id;
  unsigned flags;
  long long busy_until_ns;
  struct work *first, *last;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[DEVICES];
static struct CUstream_st streams[MOST_STREAMS];
static _Atomic int stream_count;
static __thread CUcontext stack[8];
static __thread int depth;
static __thread CUstream own_streams[DEVICES];

#define NEW(type, ...) ((type*)memcpy(malloc(sizeof(type)), &(type){__VA_ARGS__}, sizeof(type)))
#define ANSWER(place, value) return *(place) = (value), CUDA_SUCCESS

static struct owner owned_by(CUcontext context) {
  REQUIRE(context);
  return (struct owner){context, context->id};
}

static CUcontext context_of(struct owner owner) {
  REQUIRE(owner.id == owner.context->id);
  return owner.context;
}

static CUstream new_stream(CUcontext context) {
  int index = stream_count++;
  REQUIRE(index < MOST_STREAMS);
  streams[index] = (struct CUstream_st){owned_by(context), .id = index + 1};
  return &streams[index];
}

static CUstream stream_of(CUstream given) {
  if (given > CU_STREAM_PER_THREAD) return context_of(given->owner), given;
  CUcontext context = owned_by(stack[depth]).context;
  if (given != CU_STREAM_PER_THREAD) return context->default_stream;
  return own_streams[context->device] = own_streams[context->device] ?: new_stream(context);
}

// A program's kernel is given its length on the first GPU as its argument.
static long long kernel_ns(CUfunction function, CUcontext context, unsigned blocks, long long argument) {
  if (!strcmp(function->name, "wavetap_nothing")) return blocks * 5 / 2;
  if (!strcmp(function->name, "wavetap_stamp")) return STAMP_NS;
  return argument * (1 + context->device);
}

// Runs a node after those that it depends on, unless it has run, and gives its end.
static long long run_node(CUgraph graph, int index, long long start_ns, long long* ends_ns) {
  if (ends_ns[index]) return ends_ns[index];
  long long ready_ns = start_ns;
  for (struct edge* edge = graph->edges; edge < graph->edges + graph->edge_count; edge++) {
    long long end_ns = edge->to == index ? run_node(graph, edge->from, start_ns, ends_ns) : 0;
    if (end_ns > ready_ns) ready_ns = end_ns;
  }
  CUgraphNode node = &graph->nodes[index];
  CUDA_KERNEL_NODE_PARAMS* kernel = &node->parameters;
  if (!strcmp(kernel->func->name, "wavetap_stamp")) *(long long*)node->argument = ready_ns;
  return ends_ns[index] = ready_ns + kernel_ns(kernel->func, kernel->ctx, kernel->gridDimX, node->argument);
}

// Gives its times to all of a stream's work up to the first closed gate. The lock must be held.
static void advance(CUstream stream) {
  for (struct work* work; (work = stream->first); stream->first = work->next, free(work)) {
    if (work->word && (int)(*work->word - work->value) < 0) return;
    long long ready_ns = work->word ? now_ns() : work->not_before_ns, ends_ns[MOST_NODES] = {0};
    long long start_ns = ready_ns > stream->busy_until_ns ? ready_ns : stream->busy_until_ns;
    stream->busy_until_ns = start_ns + work->ns;
    for (int index = 0; work->graph && index < work->graph->node_count; index++)
      if (run_node(work->graph, index, start_ns, ends_ns) > stream->busy_until_ns) stream->busy_until_ns = ends_ns[index];
    if (work->event) work->event->queued--, work->event->ns = stream->busy_until_ns;
  }
}

static void lock_and_advance(void) {
  pthread_mutex_lock(&lock);
  for (int index = 0; index < stream_count; index++) advance(&streams[index]);
}

static CUresult queue(CUstream stream, struct work work) {
  if (work.not_before_ns < now_ns()) work.not_before_ns = now_ns();
  struct work* queued = memcpy(malloc(sizeof work), &work, sizeof work);
  lock_and_advance();
  if (work.event) work.event->queued++;
  stream->last = *(stream->first ? &stream->last->next : &stream->first) = queued;
  advance(stream);
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

static bool is_idle(CUstream stream) {
  lock_and_advance();
  bool is_idle = !stream->first && stream->busy_until_ns <= now_ns();
  pthread_mutex_unlock(&lock);
  return is_idle;
}

static bool has_happened(CUevent event) {
  context_of(event->owner);
  lock_and_advance();
  bool has_happened = !event->queued && event->ns <= now_ns();
  pthread_mutex_unlock(&lock);
  return has_happened;
}

static CUresult wait_for(CUstream stream) {
  while (!is_idle(stream)) usleep(20);
  return CUDA_SUCCESS;
}

static void reset(int device) {
  static unsigned long long last_id;
  contexts[device] = (struct CUctx_st){device, ++last_id};
  contexts[device].default_stream = new_stream(&contexts[device]);
}

CUresult cuInit(unsigned flags) {
  for (int device = 0; device < DEVICES; device++) reset(device);
  const char* tool = getenv("CUDA_INJECTION64_PATH");
  if (tool) ((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) { ANSWER(count, DEVICES); }
CUresult cuDeviceGetName(char* name, int room, CUdevice device) { return snprintf(name, room, "Stand-in GPU %d", device), CUDA_SUCCESS; }
CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) { ANSWER(bytes, 1L << 36); }
CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) { ANSWER(value, 9); }
CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) { ANSWER(context, &contexts[device]); }
CUresult cuDevicePrimaryCtxReset(CUdevice device) { return reset(device), CUDA_SUCCESS; }

CUresult cuCtxSetCurrent(CUcontext context) { ANSWER(&stack[depth], context); }
CUresult cuCtxGetCurrent(CUcontext* context) { ANSWER(context, stack[depth]); }
CUresult cuCtxPushCurrent(CUcontext context) { ANSWER(&stack[++depth], context); }
CUresult cuCtxPopCurrent(CUcontext* context) { ANSWER(context, stack[depth--]); }
CUresult cuCtxGetDevice(CUdevice* device) { ANSWER(device, stack[depth]->device); }
CUresult cuCtxGetId(CUcontext context, unsigned long long* id) { ANSWER(id, context->id); }
CUresult cuCtxGetStreamPriorityRange(int* lowest, int* highest) { return CUDA_SUCCESS; }
CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) { return CUDA_SUCCESS; }

CUresult cuStreamCreateWithPriority(CUstream* stream, unsigned flags, int priority) { ANSWER(&(*stream = new_stream(stack[depth]))->flags, flags); }
CUresult cuStreamGetFlags(CUstream stream, unsigned* flags) { ANSWER(flags, stream_of(stream)->flags); }
CUresult cuStreamGetCtx(CUstream stream, CUcontext* context) { ANSWER(context, stream_of(stream)->owner.context); }
CUresult cuStreamGetId(CUstream stream, unsigned long long* id) { ANSWER(id, stream_of(stream)->id); }
CUresult cuStreamQuery(CUstream stream) { return is_idle(stream_of(stream)) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }
CUresult cuStreamSynchronize(CUstream stream) { return wait_for(stream_of(stream)); }

CUresult cuStreamWaitValue32(CUstream stream, CUdeviceptr word, cuuint32_t value, unsigned flags) {
  return queue(stream_of(stream), (struct work){.word = (unsigned*)word, .value = value});
}

CUresult cuEventCreate(CUevent* event, unsigned flags) { ANSWER(event, NEW(struct CUevent_st, owned_by(stack[depth]))); }
CUresult cuEventDestroy(CUevent event) { return context_of(event->owner), CUDA_SUCCESS; }
CUresult cuEventQuery(CUevent event) { return has_happened(event) ? CUDA_SUCCESS : CUDA_ERROR_NOT_READY; }

CUresult cuEventRecord(CUevent event, CUstream stream) {
  CUcontext context = context_of(event->owner);
  REQUIRE(context == stream_of(stream)->owner.context);
  return queue(stream_of(stream), (struct work){.ns = EVENT_NS[context->device], .event = event});
}

// Only for an event that is behind no gate.
CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
  lock_and_advance();
  REQUIRE(!event->queued);
  long long ns = event->ns;
  pthread_mutex_unlock(&lock);
  return queue(stream_of(stream), (struct work){.not_before_ns = ns});
}

CUresult cuEventSynchronize(CUevent event) {
  while (!has_happened(event)) usleep(20);
  return CUDA_SUCCESS;
}

CUresult cuCtxSynchronize(void) {
  for (int index = 0; index < stream_count; index++)
    if (streams[index].owner.id == stack[depth]->id) wait_for(&streams[index]);
  return CUDA_SUCCESS;
}

// Device memory is only an address, with its device in the top bits. Pinned memory has the same address on a device.
CUresult cuMemAlloc(CUdeviceptr* address, size_t bytes) { ANSWER(address, (stack[depth]->device + 1ULL) << DEVICE_SHIFT); }
CUresult cuMemGetInfo(size_t* free, size_t* total) { ANSWER(free, *total = 1L << 36); }
CUresult cuMemHostRegister(void* memory, size_t bytes, unsigned flags) { return CUDA_SUCCESS; }
CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* memory, unsigned flags) { ANSWER(address, (CUdeviceptr)memory); }

CUresult cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** answers, CUdeviceptr address) {
  for (unsigned index = 0; index < count && address >> DEVICE_SHIFT; index++) {
    if (attributes[index] == CU_POINTER_ATTRIBUTE_MEMORY_TYPE) *(int*)answers[index] = CU_MEMORYTYPE_DEVICE;
    if (attributes[index] == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL) *(int*)answers[index] = (address >> DEVICE_SHIFT) - 1;
  }
  return CUDA_SUCCESS;
}

// A copy moves a byte a nanosecond.
CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return queue(stream_of(stream), (struct work){.ns = bytes});
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t bytes, CUstream stream) {
  return queue(stream_of(stream), (struct work){.ns = bytes});
}

CUresult cuModuleLoadData(CUmodule* module, const void* image) { return CUDA_SUCCESS; }
CUresult cuModuleGetGlobal(CUdeviceptr* address, size_t* bytes, CUmodule module, const char* name) { return CUDA_SUCCESS; }
CUresult cuFuncLoad(CUfunction function) { return context_of(function->owner), CUDA_SUCCESS; }
CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) { ANSWER(value, 0); }
CUresult cuLibraryGetKernel(CUkernel* kernel, CUlibrary library, const char* name) { ANSWER(kernel, NEW(struct CUkern_st, {.name = name})); }
CUresult cuKernelGetName(const char** name, CUkernel kernel) { ANSWER(name, kernel->function.name); }

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
  ANSWER(function, NEW(struct CUfunc_st, owned_by(stack[depth]), name));
}

CUresult cuKernelGetFunction(CUfunction* function, CUkernel kernel) {
  ANSWER(function, NEW(struct CUfunc_st, owned_by(stack[depth]), kernel->function.name));
}

CUresult cuFuncGetName(const char** name, CUfunction function) {
  if (!function->owner.context) return CUDA_ERROR_INVALID_HANDLE;
  ANSWER(name, function->name);
}

static CUresult launch(CUfunction function, unsigned blocks, CUstream stream, void** arguments) {
  CUcontext context = stream->owner.context;
  REQUIRE(!function->owner.context || context_of(function->owner) == context);
  // As a real launch does when the queue is full.
  if (!strcmp(function->name, "blocking")) wait_for(stream);
  return queue(stream, (struct work){.ns = kernel_ns(function, context, blocks, arguments ? *(long long*)arguments[0] : 0)});
}

#define LAUNCH_PARAMETERS \
  CUfunction function, unsigned blocks, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream stream, void **arguments, void **

static CUresult launch_by_default(LAUNCH_PARAMETERS) { return launch(function, blocks, stream_of(stream), arguments); }
static CUresult launch_per_thread(LAUNCH_PARAMETERS) { return launch(function, blocks, stream_of(stream ?: CU_STREAM_PER_THREAD), arguments); }
CUresult cuLaunchKernel(LAUNCH_PARAMETERS) __attribute__((alias("launch_by_default")));
CUresult cuLaunchKernel_ptsz(LAUNCH_PARAMETERS) __attribute__((alias("launch_per_thread")));

// Like the real one, it gives the driver's own addresses, and does not read the symbol table.
CUresult cuGetProcAddress(const char* name, void** function, int version, cuuint64_t flags, CUdriverProcAddressQueryResult* status) {
  REQUIRE(!strcmp(name, "cuLaunchKernel"));
  ANSWER(function, flags & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM ? launch_per_thread : launch_by_default);
}

// A graph has only kernels. An executable graph is a copy of its graph.
static CUgraph copy_of(CUgraph graph) {
  CUgraph copy = memcpy(malloc(sizeof *graph), graph, sizeof *graph);
  for (int index = 0; index < graph->node_count; index++) copy->nodes[index].original = &graph->nodes[index];
  return copy;
}

static void add_edge(CUgraph graph, CUgraphNode from, CUgraphNode to) {
  REQUIRE(graph->edge_count < MOST_EDGES);
  graph->edges[graph->edge_count++] = (struct edge){from - graph->nodes, to - graph->nodes};
}

CUresult cuGraphCreate(CUgraph* graph, unsigned flags) { ANSWER(graph, calloc(1, sizeof **graph)); }
CUresult cuGraphClone(CUgraph* clone, CUgraph graph) { ANSWER(clone, copy_of(graph)); }
CUresult cuGraphDestroy(CUgraph graph) { return free(graph), CUDA_SUCCESS; }
CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType* type) { ANSWER(type, CU_GRAPH_NODE_TYPE_KERNEL); }
CUresult cuGraphKernelNodeGetParams(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* parameters) { ANSWER(parameters, node->parameters); }
CUresult cuGraphInstantiate(CUgraphExec* executable, CUgraph graph, unsigned long long flags) { ANSWER(executable, (CUgraphExec)copy_of(graph)); }
CUresult cuGraphExecGetFlags(CUgraphExec executable, cuuint64_t* flags) { ANSWER(flags, 0); }
CUresult cuGraphExecDestroy(CUgraphExec executable) { return CUDA_SUCCESS; }
CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) { return queue(stream_of(stream), (struct work){.graph = (CUgraph)executable}); }

CUresult cuGraphAddKernelNode(CUgraphNode* node, CUgraph graph, const CUgraphNode* after, size_t count, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  REQUIRE(graph->node_count < MOST_NODES);
  *node = &graph->nodes[graph->node_count++];
  **node = (struct CUgraphNode_st){*parameters, *(long long*)parameters->kernelParams[0]};
  (*node)->parameters.ctx = context_of(parameters->func->owner);
  while (count--) add_edge(graph, after[count], *node);
  return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode* nodes, size_t* count) {
  for (int index = 0; nodes && index < graph->node_count; index++) nodes[index] = &graph->nodes[index];
  ANSWER(count, graph->node_count);
}

CUresult cuGraphGetEdges(CUgraph graph, CUgraphNode* from, CUgraphNode* to, CUgraphEdgeData* data, size_t* count) {
  for (int index = 0; from && index < graph->edge_count; index++)
    from[index] = &graph->nodes[graph->edges[index].from], to[index] = &graph->nodes[graph->edges[index].to];
  ANSWER(count, graph->edge_count);
}

CUresult cuGraphNodeFindInClone(CUgraphNode* node, CUgraphNode original, CUgraph clone) {
  for (*node = clone->nodes; (*node)->original != original; ++*node) {}
  return CUDA_SUCCESS;
}

// The agent calls the first versions of these, which the header renames.
#undef cuDeviceGetUuid
#undef cuEventElapsedTime
#undef cuGraphAddDependencies
#undef cuGraphRemoveDependencies

CUresult cuDeviceGetUuid(CUuuid* uuid, CUdevice device) { ANSWER(uuid, (CUuuid){{device + 1}}); }

CUresult cuEventElapsedTime(float* ms, CUevent from, CUevent to) {
  REQUIRE(from->owner.context == to->owner.context);
  if (!has_happened(from) || !has_happened(to)) return CUDA_ERROR_NOT_READY;
  ANSWER(ms, (to->ns - from->ns) / 1e6);
}

CUresult cuGraphAddDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  while (count--) add_edge(graph, from[count], to[count]);
  return CUDA_SUCCESS;
}

CUresult cuGraphRemoveDependencies(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  REQUIRE(count == graph->edge_count);
  ANSWER(&graph->edge_count, 0);
}

// The agent needs these to be there, and has no cause to call them for the programs that run here.
#define UNUSED(name)                    \
  int unused_##name(void) __asm__(#name); \
  int unused_##name(void) { REQUIRE(!#name); }
UNUSED(cuCtxFromGreenCtx)
UNUSED(cuStreamIsCapturing)
UNUSED(cuStreamGetCaptureInfo_v3)
UNUSED(cuLaunchKernelEx)
UNUSED(cuMemcpyDtoHAsync_v2)
UNUSED(cuMemcpy3DAsync_v2)
UNUSED(cuMemsetD2D8Async)
UNUSED(cuMemsetD2D16Async)
UNUSED(cuMemsetD2D32Async)
UNUSED(cuGraphKernelNodeGetAttribute)
UNUSED(cuGraphEventRecordNodeGetEvent)
UNUSED(cuGraphEventWaitNodeGetEvent)
UNUSED(cuGraphMemcpyNodeGetParams)
UNUSED(cuGraphMemsetNodeGetParams)
UNUSED(cuGraphChildGraphNodeGetGraph)
