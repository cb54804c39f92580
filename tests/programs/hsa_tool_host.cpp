// Loads the tools in HSA_TOOLS_LIB as the HSA runtime does, with API tables from AMD's own header, and
// makes copies through them. The functions behind the tables are fakes. Usage: hsa_tool_host [MAJOR]
#include <dlfcn.h>
#include <hsa/amd_hsa_signal.h>
#include <hsa/hsa_api_trace.h>

#include <functional>
#include <vector>

#undef _GNU_SOURCE
#include "common.h"

static amd_signal_t* real(hsa_signal_t signal) { return reinterpret_cast<amd_signal_t*>(signal.handle); }
static std::vector<std::function<void()>> copies, handlers;
static const hsa_agent_t cpu{1}, gpu{2};
static const auto kSuccess = HSA_STATUS_SUCCESS;

// The system clock ticks every 10 ns, and a copy takes a tick for each byte.
static hsa_status_t copy(size_t bytes, hsa_signal_t done) {
  if (!bytes) return HSA_STATUS_ERROR_INVALID_ARGUMENT;
  copies.push_back([=] {
    timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    real(done)->start_ts = (now.tv_sec * 1000000000ull + now.tv_nsec) / 10;
    real(done)->end_ts = real(done)->start_ts + bytes;
    real(done)->value -= 1;
  });
  return kSuccess;
}

static void fill(CoreApiTable& core, AmdExtTable& amd) {
  core.hsa_iterate_agents_fn = [](auto visit, void* data) { return visit(cpu, data), visit(gpu, data); };
  core.hsa_agent_get_info_fn = [](hsa_agent_t agent, hsa_agent_info_t attribute, void* value) {
    if (attribute == HSA_AGENT_INFO_NAME) strcpy(static_cast<char*>(value), "gfx942");
    if (attribute == HSA_AGENT_INFO_DEVICE) *static_cast<int*>(value) = agent.handle == gpu.handle;
    return kSuccess;
  };
  core.hsa_system_get_info_fn = [](hsa_system_info_t attribute, void* value) {
    REQUIRE(attribute == HSA_SYSTEM_INFO_TIMESTAMP_FREQUENCY);
    return *static_cast<uint64_t*>(value) = 100000000, kSuccess;
  };
  core.hsa_signal_create_fn = [](hsa_signal_value_t value, uint32_t, const hsa_agent_t*, hsa_signal_t* signal) {
    signal->handle = reinterpret_cast<uint64_t>(new amd_signal_t{});
    return real(*signal)->value = value, kSuccess;
  };
  core.hsa_signal_destroy_fn = [](hsa_signal_t signal) { return delete real(signal), kSuccess; };
  core.hsa_signal_subtract_screlease_fn = [](hsa_signal_t signal, hsa_signal_value_t by) { real(signal)->value -= by; };
  core.hsa_signal_wait_scacquire_fn = [](hsa_signal_t signal, auto, auto, auto, auto) -> hsa_signal_value_t {
    for (auto* list : {&copies, &handlers})
      for (auto& run : *list) run();
    return real(signal)->value;
  };
  amd.hsa_amd_profiling_async_copy_enable_fn = [](bool) { return kSuccess; };
  amd.hsa_amd_profiling_get_async_copy_time_fn = [](hsa_signal_t signal, auto* time) {
    return *time = {real(signal)->start_ts, real(signal)->end_ts}, kSuccess;
  };
  amd.hsa_amd_signal_async_handler_fn = [](hsa_signal_t signal, auto condition, auto operand, auto run, void* data) {
    REQUIRE(condition == HSA_SIGNAL_CONDITION_LT && operand == 1);
    return handlers.push_back([=] { run(real(signal)->value, data); }), kSuccess;
  };
  amd.hsa_amd_memory_async_copy_fn = [](auto, auto, auto, auto, size_t bytes, auto, auto, auto done) {
    return copy(bytes, done);
  };
  amd.hsa_amd_memory_async_copy_on_engine_fn = [](auto, auto, auto, auto, size_t bytes, auto, auto, auto done, auto,
                                                  auto) { return copy(bytes, done); };
  amd.hsa_amd_memory_async_copy_rect_fn = [](auto, auto, auto, auto, auto* range, auto, auto, auto, auto, auto done) {
    return copy(range->x * range->y * range->z, done);
  };
}

int main(int, char** argv) {
  static HsaApiTableContainer tables;
  auto& core = tables.core;
  auto& amd = tables.amd_ext;
  fill(core, amd);
  if (argv[1]) core.version.major_id = atoi(argv[1]);
  if (const char* tool = getenv("HSA_TOOLS_LIB")) {
    auto on_load = reinterpret_cast<bool (*)(HsaApiTable*, uint64_t, uint64_t, void*)>(dlsym(dlopen(tool, RTLD_LAZY), "OnLoad"));
    on_load(&tables.root, tables.root.version.major_id, 0, nullptr);
  }

  // One signal counts three copies down.
  hsa_signal_t done;
  const hsa_dim3_t range{10, 20, 3};
  core.hsa_signal_create_fn(3, 0, nullptr, &done);
  amd.hsa_amd_memory_async_copy_fn(nullptr, gpu, nullptr, cpu, 1000, 0, nullptr, done);
  amd.hsa_amd_memory_async_copy_on_engine_fn(nullptr, cpu, nullptr, gpu, 2000, 0, nullptr, done, HSA_AMD_SDMA_ENGINE_0, true);
  REQUIRE(amd.hsa_amd_memory_async_copy_fn(nullptr, gpu, nullptr, cpu, 0, 0, nullptr, done) != kSuccess);
  amd.hsa_amd_memory_async_copy_rect_fn(nullptr, nullptr, nullptr, nullptr, &range, gpu, hsaDeviceToDevice, 0, nullptr, done);
  REQUIRE(core.hsa_signal_wait_scacquire_fn(done, HSA_SIGNAL_CONDITION_LT, 1, UINT64_MAX, HSA_WAIT_STATE_BLOCKED) == 0);
  REQUIRE(real(done)->end_ts - real(done)->start_ts == 600);
}
