// Runs the kernels of hip_kernels.h. Usage: hip_memory MODE [COUNT]
// hipcc builds them in. Any other compiler leaves them to hiprtc, with the options in $OPTIMISE.
#define __HIP_PLATFORM_AMD__ 1
#include <dlfcn.h>
#include <fenv.h>
#include <hip/hip_runtime_api.h>

#include <random>

#include "hiprtc.h"
#ifdef __HIP__
#include <hip/hip_runtime.h>

#include "hip_kernels.h"
#else
#include "arithmetic.h"
#endif

#define CHECK(call) REQUIRE((call) == 0)

enum { ELEMENTS = 8192 };

static void launch(const char* name, int* in, int* out, hipStream_t stream = nullptr, unsigned blocks = 4, dim3 block = 64) {
  void* given[] = {&in, &out};
#ifdef __HIP__
  CHECK(hipLaunchKernel(dlsym(RTLD_DEFAULT, name), blocks, block, given, 0, stream));
#else
  // The image is freed once it is loaded, as a program may do.
  static hipModule_t module = [] {
    hipModule_t loaded;
    auto image = compile("hip_kernels.h", {"-g", "-ffp-contract=off", getenv("OPTIMISE") ?: "-O2"});
    CHECK(hipModuleLoadData(&loaded, image.data()));
    return loaded;
  }();
  hipFunction_t function;
  CHECK(hipModuleGetFunction(&function, module, name));
  CHECK(hipModuleLaunchKernel(function, blocks, 1, 1, block.x, block.y, 1, 0, stream, given, nullptr));
#endif
}

static int* filled(int step, int elements = ELEMENTS) {
  std::vector<int> values(elements);
  int* buffer;
  for (int i = 0; i < elements; i++) values[i] = i * step;
  CHECK(hipMalloc(&buffer, 4 * elements));
  CHECK(hipMemcpy(buffer, values.data(), 4 * elements, hipMemcpyHostToDevice));
  return buffer;
}

static std::vector<unsigned> read_back(int* buffer, int elements = ELEMENTS) {
  std::vector<unsigned> values(elements);
  CHECK(hipMemcpy(values.data(), buffer, 4 * elements, hipMemcpyDeviceToHost));
  return values;
}

static hipStream_t new_stream() {
  hipStream_t stream;
  CHECK(hipStreamCreateWithFlags(&stream, hipStreamNonBlocking));
  return stream;
}

static int* pinned_zeros() {
  int* memory;
  CHECK(hipHostMalloc(&memory, 4 * ELEMENTS, hipHostMallocCoherent));
  return (int*)memset(memory, 0, 4 * ELEMENTS);
}

// The same kernels and checksums as `accesses patterns`.
static void patterns(long) {
  int* in = filled(1);
  for (const char* name : {"unit", "strided", "misaligned", "broadcast", "scattered", "wide", "partly_active", "branch_in_loop",
                           "unequal_trips", "called", "atomics", "own_array", "copied", "transpose", "transpose_padded", "any_group"}) {
    int* out = filled(0);
    strstr(name, "transpose") ? launch(name, in, out, nullptr, 1, {32, 32}) : launch(name, in, out);
    unsigned sum = 0;
    for (unsigned value : read_back(out)) sum = sum * 31 + value;
    printf("%s %u\n", name, sum);
  }
}

static void formulas(long seed) {
  // At -O0 the kernel needs more stack than the 1 KB that HIP gives by default.
  CHECK(hipDeviceSetLimit(hipLimitStackSize, 4096));
  std::mt19937_64 random(seed);
  std::vector<u64> given(512), results(FORMULAS * 256);
  for (u64& value : given) value = random();
  int *in = filled(0), *out = filled(0, 2 * results.size());
  CHECK(hipMemcpy(in, given.data(), 8 * given.size(), hipMemcpyHostToDevice));
  launch("arithmetic", in, out);
  CHECK(hipMemcpy(results.data(), out, 8 * results.size(), hipMemcpyDeviceToHost));
  for (int which = 0; which < FORMULAS; which++)
    for (int i = 0; i < 256; i++)
      if (u64 wanted = formula(which, given[i], given[256 + i]), got = results[which * 256 + i]; got != wanted) {
        printf("formula %d of %llx and %llx is %llx, not %llx\n", which, given[i], given[256 + i], got, wanted);
        break;
      }
  puts("checked");
}

// Each launch of `gather` and `by_variable` has a stride of 32 only if it reads memory as it will be when it runs.
static void dependent(long) {
  int *out = filled(0, 2 * ELEMENTS), *from_kernel = filled(0), *from_copy = filled(0), *pinned = pinned_zeros(), *managed;
  hipStream_t first = new_stream(), second = new_stream();
  hipEvent_t made;
  CHECK(hipEventCreate(&made));
  launch("make_indices", nullptr, from_kernel, first);
  CHECK(hipEventRecord(made, first));
  CHECK(hipStreamWaitEvent(second, made, 0));
  launch("gather", from_kernel, out, second);

  // ROCm 7.2 needs shared virtual memory for this, which the stand-in driver lacks.
  if (hipMallocManaged(&managed, 4 * ELEMENTS)) managed = pinned_zeros();
  for (int i = 0; i < 256; i++) managed[i] = pinned[i] = i * 32;
  CHECK(hipMemcpyAsync(from_copy, pinned, 4 * ELEMENTS, hipMemcpyHostToDevice, second));
  for (int* indices : {from_copy, pinned, managed}) launch("gather", indices, out, second);
  launch("set_step", nullptr, nullptr, second), launch("by_variable", out, from_copy, second);
  CHECK(hipDeviceSynchronize());
}

// It ends with `count` in each element only if the inspections' stores stayed their own.
static void increments(long count) {
  int* out = filled(0);
  hipStream_t stream = new_stream();
  hipGraph_t graph;
  hipGraphExec_t executable;
  launch("increment", nullptr, out, stream);
  CHECK(hipStreamBeginCapture(stream, hipStreamCaptureModeGlobal));
  launch("increment", nullptr, out, stream);
  CHECK(hipStreamEndCapture(stream, &graph));
  CHECK(hipGraphInstantiate(&executable, graph, nullptr, nullptr, 0));
  for (long i = 1; i < count; i++) CHECK(hipGraphLaunch(executable, stream));
  CHECK(hipStreamSynchronize(stream));
  printf("%u\n", read_back(out)[255]);
}

// Thread N reads with a stride of N, on a stream of its own.
static void threads(long count) {
  static int started;
  launch("increment", nullptr, filled(0));
  on_threads(4, [](void* count) -> void* {
    const int stride = __atomic_add_fetch(&started, 1, __ATOMIC_RELAXED);
    int *indices = filled(stride), *out = filled(0, 2 * ELEMENTS);
    hipStream_t stream = new_stream();
    for (long i = 0; i < (long)count; i++) launch("gather", indices, out, stream);
    CHECK(hipStreamSynchronize(stream));
    return printf("%d %d\n", gettid(), stride), nullptr;
  }, count);
}

static void wide_grid(long blocks) { launch("wide_grid", nullptr, filled(0), nullptr, blocks); }
static void endless(long turns) { launch("endless", filled(turns), filled(0), nullptr, 1); }
static void chained(long blocks) { launch("chained", filled(0), filled(0, 128 * blocks), nullptr, blocks); }

// The host lets the first kernel finish only once it has launched the others.
static void gated(long) {
  int *gate = pinned_zeros(), *out = filled(0);
  hipStream_t stream = new_stream();
  launch("waits_for_host", gate, nullptr, stream, 1);
  for (int i = 0; i < 2; i++) launch("increment", nullptr, out, stream);
  __atomic_store_n(gate, 1, __ATOMIC_RELEASE);
  CHECK(hipStreamSynchronize(stream));
  launch("increment", nullptr, out);
  printf("%u\n", read_back(out)[0]);
}

// Runs the kernels that the other arguments name.
static void named(long) {
  for (char** name = arguments + 2; *name; name++) launch(*name, filled(1), filled(0));
  CHECK(hipDeviceSynchronize());
}

// A Fortran program often traps on a NaN.
static void trapping(long) {
  int *in = filled(1), *out = filled(0);
  launch("increment", in, out);
  feenableexcept(FE_INVALID | FE_DIVBYZERO);
  launch("invalid_floats", in, out);
  REQUIRE(fegetexcept() == (FE_INVALID | FE_DIVBYZERO));
  fedisableexcept(FE_ALL_EXCEPT);
  CHECK(hipDeviceSynchronize());
}

int main(int, char** argv) {
  static const mode modes[] = {{"patterns", patterns}, {"formulas", formulas}, {"dependent", dependent}, {"increments", increments},
      {"threads", threads}, {"wide-grid", wide_grid}, {"endless", endless}, {"chained", chained}, {"gated", gated},
      {"named", named}, {"trapping", trapping}, {}};
  return run_mode(argv, modes);
}
