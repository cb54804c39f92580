// Adds PC sampling and SASS metrics, on NVIDIA's headers, to the stand-in for CUPTI. It hands out what a real GPU
// gave for one kernel: the file that INSTRUCTIONS names has lines "sample OFFSET REASON SAMPLES" and
// "count OFFSET EXECUTIONS LANES". DENIED is a status for sampling to fail with, and OVERFLOW fails its first read.
#include "range_profiler.c"
#include <cupti_pcsampling.h>
#include <cupti_sass_metrics.h>

enum { CHECKSUM = 0x1234abcd, MOST_ROWS = 1024, AT_ONCE = 7, EXECUTIONS = 501, LANES = 502 };

static const char* const KERNEL = "divergent";
static struct { unsigned offset; char reason[CUPTI_STALL_REASON_STRING_SIZE]; unsigned long first, second; } samples[MOST_ROWS], counts[MOST_ROWS];
static size_t sample_rows, count_rows, handed_out;
static int has_run;
static CUpti_PCSamplingData* last_buffer;

__attribute__((constructor)) static void read_instructions(void) {
  FILE* file = fopen(getenv("INSTRUCTIONS"), "r");
  for (char line[256]; file && fgets(line, sizeof line, file);) {
    __auto_type sample = &samples[sample_rows];
    __auto_type count = &counts[count_rows];
    sample_rows += sscanf(line, "sample %u %127s %lu", &sample->offset, sample->reason, &sample->first) == 3;
    count_rows += sscanf(line, "count %u %lu %lu", &count->offset, &count->first, &count->second) == 3;
  }
}

void stand_in_run_kernel(const char* module) {
  if (subscriber) subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_CONTEXT_CREATED, &(CUpti_ResourceData){.context = (void*)8});
  stand_in_load_module(module);
  stand_in_launch(KERNEL, 7, 1);
  __atomic_store_n(&has_run, 1, __ATOMIC_SEQ_CST);
}

CUptiResult cuptiGetCubinCrc(CUpti_GetCubinCrcParams* asked) { return asked->cubinCrc = 5ul << 32 | CHECKSUM, CUPTI_SUCCESS; }
CUptiResult cuptiPCSamplingEnable(CUpti_PCSamplingEnableParams*) { return atoi(getenv("DENIED") ?: "0"); }

// Each row is a reason of its own.
CUptiResult cuptiPCSamplingGetNumStallReasons(CUpti_PCSamplingGetNumStallReasonsParams* asked) {
  return *asked->numStallReasons = sample_rows, CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingGetStallReasons(CUpti_PCSamplingGetStallReasonsParams* asked) {
  for (size_t i = 0; i < asked->numStallReasons; i++) asked->stallReasonIndex[i] = i, strcpy(asked->stallReasons[i], samples[i].reason);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingSetConfigurationAttribute(CUpti_PCSamplingConfigurationInfoParams* asked) {
  for (__auto_type one = asked->pPCSamplingConfigurationInfo; one < asked->pPCSamplingConfigurationInfo + asked->numAttributes; one++)
    if (one->attributeType == CUPTI_PC_SAMPLING_CONFIGURATION_ATTR_TYPE_SAMPLING_DATA_BUFFER)
      last_buffer = one->attributeData.samplingDataBufferData.samplingDataBuffer;
  return CUPTI_SUCCESS;
}

static void fill(CUpti_PCSamplingData* data, size_t end) {
  for (data->totalNumPcs = 0; handed_out < end && data->totalNumPcs < AT_ONCE; handed_out++) {
    CUpti_PCSamplingPCData* row = &data->pPcData[data->totalNumPcs++];
    row->cubinCrc = 5ul << 32 | CHECKSUM, row->pcOffset = samples[handed_out].offset, row->functionName = (char*)KERNEL;
    row->stallReasonCount = 1, *row->stallReason = (CUpti_PCSamplingStallReason){handed_out, samples[handed_out].first};
  }
  data->remainingNumPcs = end - handed_out;
}

// As on a GPU, the last samples come only as sampling is turned off.
CUptiResult cuptiPCSamplingGetData(CUpti_PCSamplingGetDataParams* asked) {
  static int reads;
  if (getenv("OVERFLOW") && reads++ == 0) return CUPTI_ERROR_OUT_OF_MEMORY;
  return fill(asked->pcSamplingData, __atomic_load_n(&has_run, __ATOMIC_SEQ_CST) ? sample_rows - AT_ONCE : 0), CUPTI_SUCCESS;
}

CUptiResult cuptiPCSamplingDisable(CUpti_PCSamplingDisableParams*) { return fill(last_buffer, sample_rows), CUPTI_SUCCESS; }

CUptiResult cuptiSassMetricsGetProperties(CUpti_SassMetrics_GetProperties_Params* asked) {
  return asked->metric.metricId = strstr(asked->pMetricName, "thread") ? LANES : EXECUTIONS, CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsSetConfig(CUpti_SassMetricsSetConfig_Params*) { return CUPTI_SUCCESS; }
CUptiResult cuptiSassMetricsEnable(CUpti_SassMetricsEnable_Params*) { return CUPTI_SUCCESS; }

CUptiResult cuptiSassMetricsGetDataProperties(CUpti_SassMetricsGetDataProperties_Params* asked) {
  return asked->numOfPatchedInstructionRecords = 2 * count_rows, asked->numOfInstances = 1, CUPTI_SUCCESS;
}

CUptiResult cuptiSassMetricsFlushData(CUpti_SassMetricsFlushData_Params* asked) {
  if (asked->structSize != CUpti_SassMetricsFlushData_Params_STRUCT_SIZE) return CUPTI_ERROR_INVALID_PARAMETER;
  for (size_t i = 0; i < asked->numOfPatchedInstructionRecords; i++) {
    CUpti_SassMetrics_Data* row = &asked->pMetricsData[i];
    row->cubinCrc = CHECKSUM, row->functionName = KERNEL, row->pcOffset = counts[i / 2].offset;
    *row->pInstanceValues = (CUpti_SassMetrics_InstanceValue){i % 2 ? LANES : EXECUTIONS, i % 2 ? counts[i / 2].second : counts[i / 2].first};
  }
  return CUPTI_SUCCESS;
}
