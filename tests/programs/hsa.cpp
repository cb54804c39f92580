// Uses ROCr with no HIP, as OpenMP's runtime does. Usage: hsa MODE [COUNT]
#include <hsa/hsa.h>
#include <hsa/hsa_ext_amd.h>

#include "hiprtc.h"

#define CHECK(call) REQUIRE((call) == HSA_STATUS_SUCCESS)

static hsa_agent_t cpu, gpu;

static void start() {
  CHECK(hsa_init());
  CHECK(hsa_iterate_agents([](hsa_agent_t agent, void*) {
    hsa_device_type_t type;
    hsa_agent_get_info(agent, HSA_AGENT_INFO_DEVICE, &type);
    return (type == HSA_DEVICE_TYPE_CPU ? cpu : gpu) = agent, HSA_STATUS_SUCCESS;
  }, nullptr));
}

static void* allocate(hsa_agent_t owner, size_t bytes) {
  hsa_amd_memory_pool_t first;
  void* memory;
  hsa_amd_agent_iterate_memory_pools(owner, [](hsa_amd_memory_pool_t pool, void* first) {
    return *(hsa_amd_memory_pool_t*)first = pool, HSA_STATUS_INFO_BREAK;
  }, &first);
  CHECK(hsa_amd_memory_pool_allocate(first, bytes, 0, &memory));
  CHECK(hsa_amd_agents_allow_access(1, &gpu, nullptr, memory));
  return memory;
}

static hsa_signal_t new_signal(long value) {
  hsa_signal_t signal;
  CHECK(hsa_signal_create(value, 0, nullptr, &signal));
  return signal;
}

static void await(hsa_signal_t signal) {
  while (hsa_signal_wait_scacquire(signal, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) > 0) {}
}

// One signal counts three copies down. The last names the GPU for both of its ends, as OpenMP does.
static void copies(long) {
  start();
  void *host = allocate(cpu, 4096), *device = allocate(gpu, 8192);
  hsa_signal_t done = new_signal(3);
  CHECK(hsa_amd_memory_async_copy(device, gpu, host, cpu, 1000, 0, nullptr, done));
  CHECK(hsa_amd_memory_async_copy_on_engine(host, cpu, device, gpu, 2000, 0, nullptr, done, HSA_AMD_SDMA_ENGINE_1, true));
  REQUIRE(hsa_amd_memory_async_copy(nullptr, gpu, host, cpu, 10, 0, nullptr, done) != HSA_STATUS_SUCCESS);
  CHECK(hsa_amd_memory_async_copy(device, gpu, host, gpu, 3000, 0, nullptr, done));
  await(done);
}

static uint64_t load_kernel() {
  const auto image = compile("hsa_kernels.h", {"-g", "--offload-arch=gfx90a"});
  hsa_code_object_reader_t reader;
  hsa_executable_t executable;
  hsa_executable_symbol_t symbol;
  uint64_t descriptor;
  CHECK(hsa_code_object_reader_create_from_memory(image.data(), image.size(), &reader));
  CHECK(hsa_executable_create_alt(HSA_PROFILE_BASE, HSA_DEFAULT_FLOAT_ROUNDING_MODE_DEFAULT, nullptr, &executable));
  CHECK(hsa_executable_load_agent_code_object(executable, gpu, reader, nullptr, nullptr));
  CHECK(hsa_executable_freeze(executable, nullptr));
  CHECK(hsa_code_object_reader_destroy(reader));
  CHECK(hsa_executable_get_symbol_by_name(executable, "spread.kd", &gpu, &symbol));
  CHECK(hsa_executable_symbol_get_info(symbol, HSA_EXECUTABLE_SYMBOL_INFO_KERNEL_OBJECT, &descriptor));
  return descriptor;
}

// Launch N has N % 7 + 1 blocks. Every third has a signal, whose times are printed before it is used again.
static void dispatch(long count, bool waits) {
  const uint64_t descriptor = load_kernel();
  hsa_queue_t* queue;
  // ROCr 7.2's interception asserts if it is given a whole queue's packets twice before the GPU has taken one.
  CHECK(hsa_queue_create(gpu, waits ? 64 : 1024, HSA_QUEUE_TYPE_MULTI, nullptr, nullptr, UINT32_MAX, UINT32_MAX, &queue));
  CHECK(hsa_amd_profiling_set_profiler_enabled(queue, 1));
  auto** given = (void**)allocate(cpu, 4096);
  given[0] = allocate(gpu, 8192);
  const hsa_signal_t done = new_signal(1);
  for (long n = 0; n < count; n++) {
    const uint64_t index = hsa_queue_add_write_index_relaxed(queue, 1);
    while (index - hsa_queue_load_read_index_scacquire(queue) >= queue->size) usleep(10);
    auto* slot = (hsa_kernel_dispatch_packet_t*)queue->base_address + index % queue->size;
    const bool is_signalled = waits && (count - 1 - n) % 3 == 0;
    *slot = {HSA_PACKET_TYPE_INVALID, 1, 64, 1, 1, 0, 64 * (uint32_t)(n % 7 + 1), 1, 1, 0, 500, descriptor, given};
    slot->completion_signal = is_signalled ? done : hsa_signal_t{};
    __atomic_store_n(&slot->header, HSA_PACKET_TYPE_KERNEL_DISPATCH | 1 << HSA_PACKET_HEADER_BARRIER, __ATOMIC_RELEASE);
    hsa_signal_store_screlease(queue->doorbell_signal, index);
    if (!is_signalled) continue;
    hsa_amd_profiling_dispatch_time_t times;
    await(done);
    CHECK(hsa_amd_profiling_get_dispatch_time(gpu, done, &times));
    printf("%lu\n", times.end - times.start);
    hsa_signal_store_relaxed(done, 1);
  }
  if (waits) CHECK(hsa_queue_destroy(queue) | hsa_signal_destroy(done));
}

static void kernels(long count) { start(), dispatch(count, true), hsa_shut_down(); }
static void restarted(long count) { kernels(count / 2), kernels(count / 2); }

static void no_wait(long count) { start(), dispatch(count, false); }

int main(int, char** argv) {
  static const mode modes[] = {{"copies", copies}, {"kernels", kernels}, {"restarted", restarted}, {"no-wait", no_wait}, {}};
  return run_mode(argv, modes);
}
