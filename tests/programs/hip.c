// HIP programs whose work is known. Usage: hip MODE [COUNT]. Built as a library, its entry is `main`.
#include "common.h"
#define __HIP_PLATFORM_AMD__
#include <dlfcn.h>
#include <hip/hip_runtime_api.h>
#include <limits.h>
#include <roctracer/roctx.h>
#include <stdint.h>
#include <sys/param.h>

#define CHECK(call) REQUIRE((call) == 0)
#define TARGET "hipv4-amdgcn-amd-amdhsa--gfx90a"

int hiprtcCreateProgram(void**, const char*, const char*, int, void*, void*);
int hiprtcCompileProgram(void*, int, void*);
int hiprtcGetCodeSize(void*, size_t*);
int hiprtcGetCode(void*, char*);
void** __hipRegisterFatBinary(const void*);
void __hipRegisterFunction(void**, const void*, char*, const char*, int, void*, void*, void*, void*, void*);
void __hipUnregisterFatBinary(void**);
void hipRegisterTracerCallback(int (*)(int, int, void*));

// A code object inside a bundle, as hipcc embeds it.
static struct __attribute__((packed, aligned(4096))) {
  char magic[24];
  uint64_t entries, offset, size, target_length;
  char target[4096 - 56], code[1 << 16];
} bundle = {"__CLANG_OFFLOAD_BUNDLE__", 1, 4096, 0, sizeof TARGET - 1, TARGET, ""};

static hipModule_t module;
static hipFunction_t tick;

static void start(void) {
  void* program;
  size_t size;
  const char* source = "extern \"C\" __attribute__((global)) void tick() {}\n"
                       "template <int N> __attribute__((global)) void stage() {}"
                       "template __attribute__((global)) void stage<7>();";
  CHECK(hiprtcCreateProgram(&program, source, "kernels", 0, NULL, NULL));
  CHECK(hiprtcCompileProgram(program, 0, NULL));
  CHECK(hiprtcGetCodeSize(program, &size));
  REQUIRE((bundle.size = size) <= sizeof bundle.code);
  CHECK(hiprtcGetCode(program, bundle.code));
  CHECK(hipModuleLoadData(&module, bundle.code));
  CHECK(hipModuleGetFunction(&tick, module, "tick"));
}

static void launch(hipStream_t stream, long count, unsigned blocks) {
  for (long i = 0; i < count; i++) CHECK(hipModuleLaunchKernel(tick, blocks, 1, 1, 64, 1, 1, 0, stream, NULL, NULL));
}

static hipStream_t new_stream(void) {
  hipStream_t stream;
  CHECK(hipStreamCreate(&stream));
  return stream;
}

static void no_sync(long count) { start(), launch(NULL, count, 10); }
static void ticks(long count) { start(), launch(NULL, count, 1); CHECK(hipDeviceSynchronize()); }

static void rounds(long count) {
  start();
  for (int round = 0; round < 10; round++) {
    launch(NULL, count / 10, 1 + round % 3);
    CHECK(hipDeviceSynchronize());
    usleep(20000);
  }
}

// A kernel waits for a fill on another stream, and the host then waits in each way that it can.
static void waits(long count) {
  void* buffer;
  hipEvent_t filled;
  hipStream_t blocking = (start(), new_stream()), filling;
  CHECK(hipStreamCreateWithFlags(&filling, hipStreamNonBlocking) | hipEventCreate(&filled) | hipMalloc(&buffer, 4096));
  while (count--) {
    CHECK(hipMemsetAsync(buffer, 0, 4096, filling));
    CHECK(hipEventRecord(filled, filling));
    CHECK(hipStreamWaitEvent(blocking, filled, 0));
    launch(blocking, 1, 1), launch(NULL, 1, 2);
    CHECK(hipEventSynchronize(filled));
    CHECK(hipStreamSynchronize(blocking));
    CHECK(hipDeviceSynchronize());
    usleep(1000);
  }
}

static void stage_stub(void) {}
static void** fat_binary;
static void unregister(void) { __hipUnregisterFatBinary(fat_binary); }

static void register_stage(void) {
  static struct { uint32_t magic, version; void *bundle, *unused; } wrapper = {0x48495046, 1, &bundle, NULL};
  fat_binary = __hipRegisterFatBinary(&wrapper);
  __hipRegisterFunction(fat_binary, stage_stub, "_Z5stageILi7EEvv", "_Z5stageILi7EEvv", -1, NULL, NULL, NULL, NULL, NULL);
  atexit(unregister);
}

static void mixed(long) {
  start(), register_stage();
  void *a, *b, *pinned, *pageable = calloc(1, 1 << 20);
  hipStream_t stream = new_stream();
  CHECK(hipMalloc(&a, 1 << 20));
  CHECK(hipMalloc(&b, 1 << 20));
  CHECK(hipHostMalloc(&pinned, 1 << 20, 0));
  printf("%p %p %p\n", a, pageable, (void*)stream);
  roctxRangePushA("outer");
  CHECK(hipMemcpy(a, pageable, 1 << 20, hipMemcpyHostToDevice));
  CHECK(hipMemsetAsync(b, 0, 4096, stream));
  roctxRangePushA("inner");
  CHECK(hipLaunchKernel(stage_stub, (dim3){2, 3, 4}, (dim3){64, 2, 1}, NULL, 512, stream));
  roctxRangePop();
  CHECK(hipModuleLaunchKernel(tick, 5, 1, 1, 32, 1, 2, 0, stream, NULL, NULL));
  REQUIRE(hipModuleLaunchKernel(tick, 1, 1, 1, 4096, 1, 1, 0, stream, NULL, NULL) != hipSuccess);
  CHECK(hipMemcpyDtoDAsync(b, a, 1 << 19, stream));
  CHECK(hipMemcpyAsync((char*)pinned + 64, b, 1 << 18, hipMemcpyDeviceToHost, stream));
  roctxRangePop();
  CHECK(hipStreamSynchronize(stream));
}

static void graph(long replays) {
  start();
  hipGraph_t graph;
  hipGraphExec_t executable;
  hipStream_t stream = new_stream();
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launch(stream, 4, 1);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  for (long i = 0; i < replays; i++) CHECK(hipGraphLaunch(executable, stream));
}

#ifdef SLOW_COMPLETIONS
// Holds up the thread that handles completions, as a busy machine would, just as it looks at a signal.
int64_t hsa_signal_load_relaxed(uint64_t signal) {
  if (gettid() != getpid() && rand() % 8 == 0) usleep(100);
  return ((int64_t (*)(uint64_t))dlsym(RTLD_NEXT, "hsa_signal_load_relaxed"))(signal);
}
#endif

static void do_nothing(void*) {}

// Sixty of `tick` and thirty of `stage`, which is twice as long, with a host node every so many kernels if that is not 0.
static void long_graph(long between_host_nodes) {
  start();
  hipGraph_t graph;
  hipGraphExec_t executable;
  hipFunction_t stage;
  hipStream_t stream = new_stream();
  CHECK(hipModuleGetFunction(&stage, module, "_Z5stageILi7EEvv"));
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  for (int kernels = 3; kernels <= 90; kernels += 3) {
    launch(stream, 2, 1);
    CHECK(hipModuleLaunchKernel(stage, 2, 1, 1, 64, 1, 1, 0, stream, NULL, NULL));
    if (between_host_nodes && kernels % between_host_nodes == 0) CHECK(hipLaunchHostFunc(stream, do_nothing, NULL));
  }
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  long long quickest = LLONG_MAX;
  for (int i = 0; i < 10; i++) {
    const long long before = now_ns();
    CHECK(hipGraphLaunch(executable, stream));
    quickest = MIN(quickest, now_ns() - before);
    CHECK(hipStreamSynchronize(stream));
  }
  printf("node_ns %lld\n", quickest / 90);
}

// A fill, a kernel, two kernels on branches of their own, and a copy. Each kernel has a grid of its own.
static void branching_graph(long replays) {
  start();
  void *a, *b;
  hipGraph_t graph;
  hipGraphExec_t executable;
  hipEvent_t forked, joined;
  hipStream_t trunk = new_stream(), branch = new_stream();
  CHECK(hipMalloc(&a, 4096) | hipMalloc(&b, 4096) | hipEventCreate(&forked) | hipEventCreate(&joined));
  CHECK(hipStreamBeginCapture(trunk, hipStreamCaptureModeGlobal));
  CHECK(hipMemsetAsync(a, 0, 4096, trunk));
  launch(trunk, 1, 1);
  CHECK(hipEventRecord(forked, trunk));
  CHECK(hipStreamWaitEvent(branch, forked, 0));
  launch(trunk, 1, 2), launch(branch, 1, 3);
  CHECK(hipEventRecord(joined, branch));
  CHECK(hipStreamWaitEvent(trunk, joined, 0));
  CHECK(hipMemcpyAsync(b, a, 4096, hipMemcpyDeviceToDevice, trunk));
  CHECK(hipStreamEndCapture(trunk, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, NULL, NULL, 0));
  for (long i = 0; i < replays; i++) CHECK(hipGraphLaunch(executable, trunk));
  CHECK(hipStreamSynchronize(trunk));
}

static void readback(long count) {
  start();
  void *device, *pinned;
  hipStream_t stream = new_stream();
  CHECK(hipMalloc(&device, 1 << 20) | hipHostMalloc(&pinned, 1 << 20, 0));
  for (long i = 0; i < count; i++) {
    launch(stream, 1, 1);
    CHECK(hipMemcpyAsync(pinned, device, 1 << 20, hipMemcpyDeviceToHost, stream));
    CHECK(hipStreamSynchronize(stream));
  }
}

static void value_waits(long) {
  start();
  void* value;
  hipStream_t stream = new_stream();
  CHECK(hipExtMallocWithFlags(&value, 8, hipMallocSignalMemory));
  CHECK(hipStreamWriteValue32(stream, value, 1, 0));
  CHECK(hipStreamWaitValue32(stream, value, 1, hipStreamWaitValueEq, ~0u));
  launch(stream, 1, 1);
  CHECK(hipStreamSynchronize(stream));
}

// GPU N runs a grid of N + 1, and one copy goes between them.
static void peers(long) {
  void* memory[2];
  for (int gpu = 0; gpu < 2; gpu++) {
    CHECK(hipSetDevice(gpu));
    start(), launch(NULL, 1, gpu + 1);
    CHECK(hipMalloc(&memory[gpu], 1 << 20));
  }
  CHECK(hipMemcpyPeer(memory[1], 1, memory[0], 0, 1 << 20));
}

// HIP 6 lacks these two functions.
static void configured(long) {
  start(), register_stage();
  hipLaunchConfig_t config = {{2, 3, 4}, {64, 2, 1}, 512, new_stream()};
  HIP_LAUNCH_CONFIG driver_config = {5, 6, 7, 32, 1, 2, 256, config.stream};
  __typeof__(&hipLaunchKernelExC) by_runtime = dlsym(RTLD_DEFAULT, "hipLaunchKernelExC");
  __typeof__(&hipDrvLaunchKernelEx) by_driver = dlsym(RTLD_DEFAULT, "hipDrvLaunchKernelEx");
  CHECK(by_runtime(&config, stage_stub, NULL));
  CHECK(by_driver(&driver_config, tick, NULL, NULL));
  REQUIRE(by_driver(NULL, tick, NULL, NULL) != hipSuccess);
  CHECK(hipStreamSynchronize(config.stream));
}

static void* worker(void* count) {
  hipStream_t streams[2] = {new_stream(), new_stream()};
  for (long i = 0; i < (long)count; i++) launch(streams[i % 2], 1, 1 + i % 2);
  for (int i = 0; i < 2; i++) CHECK(hipStreamSynchronize(streams[i]));
  return NULL;
}

static void threads(long count) { start(), on_threads(3, worker, count); }
static void quick(long count) { no_sync(count), _exit(0); }
static void replaced(long count) { no_sync(count), execl("/bin/true", "true", NULL); }
static void killed(long count) { ticks(count), usleep(500000), launch(NULL, 7, 1), raise(SIGKILL); }
// One kernel of 4 s, on the stand-in driver, which outlasts the agent's own wait at the end.
static void slow(long count) { ticks(count), launch(NULL, 1, 6250000); }
static void hung(long count) { ticks(count), launch(NULL, 1, 62500000), _exit(0); }

// Step N has N kernels, which run long after it has ended.
static void steps(long count) {
  start();
  for (long step = 1; step <= count; step++, usleep(20000)) {
    launch(NULL, 1, 50000);
    roctxRangePushA("step"), launch(NULL, step, 2), roctxRangePop();
  }
}

static void profiled(long count) {
  ticks(3);
  ((int (*)(void))dlsym(RTLD_DEFAULT, "hipProfilerStart"))(), launch(NULL, count, 2);
  ((int (*)(void))dlsym(RTLD_DEFAULT, "hipProfilerStop"))(), launch(NULL, 3, 1);
}

static void stream_hangs(long count) {
  start();
  hipStream_t streams[2] = {new_stream(), new_stream()};
  for (int i = 0; i < 2; i++) launch(streams[i], count, 1), hipStreamSynchronize(streams[i]);
  launch(streams[1], 1, 62500000), launch(streams[1], 2, 1);
  handshake("launched");
}

static void forked(long count) {
  if (fork() == 0) no_sync(count / 2), exit(0);
  no_sync(count / 2);
  if (fork() == 0) _exit(0);
  wait_for_children();
}

static int unloads_late;

__attribute__((destructor)) static void unload(void) {
  if (!unloads_late) return;
  const long long before = now_ns();
  CHECK(hipModuleUnload(module));
  printf("%lld %lld\n", before, now_ns());
}

static void destructor(long count) { no_sync(count), unloads_late = 1; }

static int decline(int, int, void*) {
  static int said;
  if (!__sync_fetch_and_or(&said, 1)) puts("the other tool is called");
  return -1;
}

#ifdef HOLDS_HOOK
// Takes the hook before any library has started, as a tool with the agent's own trick would.
void __gmon_start__(void) {
  static int done;
  if (!done++) hipRegisterTracerCallback(decline);
}
#endif

static void rival(long count) { if (count) ticks(count); hipRegisterTracerCallback(decline), ticks(5), puts("survived"); }

// The cost of a call that does almost nothing, and of a range.
static void timed(long count) {
  int devices;
  CHECK(hipGetDeviceCount(&devices));
  long long times[4] = {now_ns()};
  for (long i = 0; i < count; i++) hipGetDeviceCount(&devices);
  times[1] = now_ns();
  usleep(500000);
  times[2] = now_ns();
  for (long i = 0; i < count; i++) roctxRangePushA("step"), roctxRangePop();
  times[3] = now_ns();
  printf("call_ns %.1f range_ns %.1f\n", (double)(times[1] - times[0]) / count, (double)(times[3] - times[2]) / count);
}

int main(int, char** argv) {
  return run_mode(argv, (struct mode[]){{"ticks", ticks}, {"no-sync", no_sync}, {"mixed", mixed}, {"graph", graph},
      {"threads", threads}, {"_exit", quick}, {"exec", replaced}, {"killed", killed}, {"hung", hung}, {"rounds", rounds}, {"slow", slow}, {"fork", forked},
      {"steps", steps}, {"waits", waits}, {"profiled", profiled}, {"stream-hangs", stream_hangs},
      {"branching-graph", branching_graph}, {"long-graph", long_graph},
      {"readback", readback}, {"value-waits", value_waits}, {"peers", peers},
      {"configured", configured}, {"destructor", destructor}, {"rival", rival}, {"timed", timed}, {NULL, NULL}});
}
