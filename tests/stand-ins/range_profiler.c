// The stand-in CUPTI, with callbacks and a range profiler that behave as an H100's were seen to.
// It reads its arguments through NVIDIA's structs. Every counter of a kernel is its number of blocks,
// and its duration is 1,000 times that in ns.
//
// PASSES is how many passes the counters take. DENY makes enabling fail for want of permission. MUTE
// has it count nothing, without a word. Counters whose names hold the text of ZERO read 0.
#define cuptiGetCallbackName captured_name
#include "cupti.c"
#undef cuptiGetCallbackName
#include <cupti_profiler_host.h>
#include <cupti_range_profiler.h>
#include <cupti_target.h>

#define FUNCTION(name, type) CUptiResult name(CUpti_##type##_Params* p)
#define CHECK_SIZE(type) REQUIRE(p->structSize == CUpti_##type##_Params_STRUCT_SIZE)

enum { MOST_RANGES = 1000 };

static const CUcontext CONTEXT = (CUcontext)0x1000;
static const struct { uint32_t id; const char* name; } DRIVER_CALLS[] = {
    {CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel, "cuLaunchKernel"},
    {CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, "cuGraphLaunch"},
    {CUPTI_DRIVER_TRACE_CBID_cuMemsetD8Async, "cuMemsetD8Async"},
    {CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2, "cuStreamBeginCapture_v2"},
    {CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture, "cuStreamEndCapture"},
};

struct image { size_t count; int blocks[MOST_RANGES]; };
static struct image undecoded, *configured;
static int started, replays, capturing;
static uint32_t correlation;

static void hold_kernel(const char* name, int blocks, uint64_t start) {
  const int serial = kind_enabled[CUPTI_ACTIVITY_KIND_KERNEL];
  CUpti_ActivityKernel10 kernel = {.kind = serial ? CUPTI_ACTIVITY_KIND_KERNEL : CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL,
      .name = name, .gridX = blocks, .gridY = 1, .gridZ = 1, .blockX = 32, .blockY = 1, .blockZ = 1,
      .start = start, .end = start ? start + 1000 * blocks : 0, .correlationId = correlation, .graphId = !strcmp(name, "node")};
  hold(&kernel, sizeof kernel);
}

// Plays a call to the driver. A launch with no blocks fails.
void stand_in_call(uint32_t id, const char* kernel, int blocks) {
  uint64_t own_word;
  CUresult status = kernel && !blocks ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
  CUpti_CallbackData data = {.callbackSite = CUPTI_API_ENTER, .functionReturnValue = &status, .symbolName = kernel,
      .context = CONTEXT, .correlationData = &own_word, .correlationId = ++correlation};
  const uint64_t start = timestamp();
  if (subscribed[id]) subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
  pthread_mutex_lock(&lock);
  capturing += (id == CUPTI_DRIVER_TRACE_CBID_cuStreamBeginCapture_v2) - (id == CUPTI_DRIVER_TRACE_CBID_cuStreamEndCapture);
  const int runs = blocks && !capturing;
  if (runs && started && (kernel || replays)) undecoded.blocks[undecoded.count++] = blocks;
  if (runs && kernel && started && !replays) hold_kernel("WaitNs", 1, start);
  if (id == CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch) hold_kernel("node", 1, start);
  if (runs && kernel) hold_kernel(kernel, blocks, started && replays ? 0 : timestamp());
  CUpti_ActivityAPI call = {.kind = CUPTI_ACTIVITY_KIND_DRIVER, .cbid = id, .start = start, .end = timestamp(),
      .threadId = gettid(), .correlationId = correlation, .returnValue = status};
  hold(&call, sizeof call);
  pthread_mutex_unlock(&lock);
  data.callbackSite = CUPTI_API_EXIT;
  if (subscribed[id]) subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &data);
}

// A kernel that no callback announces, as one launched from the device might be.
void stand_in_surprise(void) { undecoded.blocks[undecoded.count++] = 999; }

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  for (size_t i = 0; i < sizeof DRIVER_CALLS / sizeof *DRIVER_CALLS; i++)
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == DRIVER_CALLS[i].id) return *name = DRIVER_CALLS[i].name, 0;
  return captured_name(domain, id, name);
}

CUptiResult cuptiGetDeviceId(CUcontext, uint32_t* device) { return *device = 0; }
FUNCTION(cuptiProfilerGetCounterAvailability, Profiler_GetCounterAvailability) {
  CHECK_SIZE(Profiler_GetCounterAvailability);
  return p->counterAvailabilityImageSize = 8, p->pCounterAvailabilityImage ? atoi(getenv("AVAILABILITY") ?: "0") : 0;
}
FUNCTION(cuptiProfilerInitialize, Profiler_Initialize) { CHECK_SIZE(Profiler_Initialize); return 0; }
FUNCTION(cuptiDeviceGetChipName, Device_GetChipName) { CHECK_SIZE(Device_GetChipName); return p->pChipName = "GH100", 0; }

// The real library's side of these is tested through `list`.
FUNCTION(cuptiProfilerHostInitialize, Profiler_Host_Initialize) { return 0; }
FUNCTION(cuptiProfilerHostDeinitialize, Profiler_Host_Deinitialize) { return 0; }
FUNCTION(cuptiProfilerHostGetBaseMetrics, Profiler_Host_GetBaseMetrics) { return 0; }
FUNCTION(cuptiProfilerHostGetSubMetrics, Profiler_Host_GetSubMetrics) { return 0; }
FUNCTION(cuptiProfilerHostGetMetricProperties, Profiler_Host_GetMetricProperties) { return 0; }
FUNCTION(cuptiProfilerHostConfigAddMetrics, Profiler_Host_ConfigAddMetrics) { return 0; }
FUNCTION(cuptiProfilerHostGetConfigImageSize, Profiler_Host_GetConfigImageSize) { return p->configImageSize = 1, 0; }
FUNCTION(cuptiProfilerHostGetConfigImage, Profiler_Host_GetConfigImage) { return 0; }
FUNCTION(cuptiProfilerHostGetNumOfPasses, Profiler_Host_GetNumOfPasses) { return p->numOfPasses = atoi(getenv("PASSES") ?: "1"), 0; }

FUNCTION(cuptiProfilerHostEvaluateToGpuValues, Profiler_Host_EvaluateToGpuValues) {
  CHECK_SIZE(Profiler_Host_EvaluateToGpuValues);
  const int blocks = ((const struct image*)p->pCounterDataImage)->blocks[p->rangeIndex];
  for (size_t i = 0; i < p->numMetrics; i++) {
    const char* name = p->ppMetricNames[i];
    p->pMetricValues[i] = strstr(name, getenv("ZERO") ?: " ") ? 0 : blocks * (strstr(name, "duration") ? 1000 : 1);
  }
  return 0;
}

FUNCTION(cuptiRangeProfilerEnable, RangeProfiler_Enable) {
  CHECK_SIZE(RangeProfiler_Enable);
  REQUIRE(p->ctx == CONTEXT && !kind_enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]);
  return getenv("DENY") ? CUPTI_ERROR_INSUFFICIENT_PRIVILEGES : 0;
}

FUNCTION(cuptiRangeProfilerGetCounterDataSize, RangeProfiler_GetCounterDataSize) {
  CHECK_SIZE(RangeProfiler_GetCounterDataSize);
  return p->counterDataSize = sizeof(struct image), 0;
}

FUNCTION(cuptiRangeProfilerCounterDataImageInitialize, RangeProfiler_CounterDataImage_Initialize) {
  CHECK_SIZE(RangeProfiler_CounterDataImage_Initialize);
  return memset(p->pCounterData, 0, p->counterDataSize), 0;
}

FUNCTION(cuptiRangeProfilerSetConfig, RangeProfiler_SetConfig) {
  CHECK_SIZE(RangeProfiler_SetConfig);
  REQUIRE(p->range == CUPTI_AutoRange && p->maxRangesPerPass < MOST_RANGES);
  replays = p->replayMode == CUPTI_KernelReplay;
  REQUIRE(replays ? getenv("PASSES") != NULL : p->replayMode == CUPTI_UserReplay);
  return configured = (struct image*)p->pCounterDataImage, 0;
}

FUNCTION(cuptiRangeProfilerDecodeData, RangeProfiler_DecodeData) {
  CHECK_SIZE(RangeProfiler_DecodeData);
  REQUIRE(!started && !capturing);
  return *configured = undecoded, undecoded.count = 0;
}

FUNCTION(cuptiRangeProfilerGetCounterDataInfo, RangeProfiler_GetCounterDataInfo) {
  CHECK_SIZE(RangeProfiler_GetCounterDataInfo);
  return p->numTotalRanges = getenv("MUTE") ? 0 : ((const struct image*)p->pCounterDataImage)->count, 0;
}

FUNCTION(cuptiRangeProfilerStart, RangeProfiler_Start) { CHECK_SIZE(RangeProfiler_Start); return started = 1, 0; }
FUNCTION(cuptiRangeProfilerStop, RangeProfiler_Stop) { CHECK_SIZE(RangeProfiler_Stop); return started = 0; }
FUNCTION(cuptiRangeProfilerDisable, RangeProfiler_Disable) { CHECK_SIZE(RangeProfiler_Disable); return 0; }

// stand-ins/sampling.c has these. Here they need only exist.
#define UNUSED(name) CUptiResult cuptiPmSampling##name(void*) { abort(); }
UNUSED(Enable) UNUSED(Disable) UNUSED(SetConfig) UNUSED(Start) UNUSED(Stop) UNUSED(GetCounterDataSize)
UNUSED(CounterDataImageInitialize) UNUSED(DecodeData) UNUSED(GetCounterDataInfo) UNUSED(CounterDataGetSampleInfo)
