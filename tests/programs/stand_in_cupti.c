// A stand-in for CUPTI and the driver, which hands out the buffers that tests/gpu/capture_cupti.cpp
// saved on a real GPU. Only times, thread ids and name pointers are changed.
//
// CAPTURE names the file. REFUSE is a status for cuptiActivityEnable to fail with. Built with
// -DWITHOUT_SWITCHES, it lacks the per-function switches, as CUPTI does before 12.6.
#include "common.h"
#include <cupti.h>

enum { MOST_LINES = 1024, MOST_BUFFERS = 64, KINDS = 64, IDS = 2048 };

static char* lines[MOST_LINES];
static size_t record_size[KINDS];
static uint8_t kind_enabled[KINDS], function_enabled[3][IDS];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_TimestampCallbackFunc timestamp;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { uint8_t* bytes; size_t size, used; } held[MOST_BUFFERS];
static int held_count, start_new_buffer = 1, unfinished;

__attribute__((constructor)) static void read_capture(void) {
  FILE* file = fopen(getenv("CAPTURE"), "r");
  size_t size = 0;
  for (char **line = lines; (file && getline(line, &size, file) > 0) || (*line = NULL); line++, size = 0)
    *strchr(*line, '\n') = 0;
}

static void hold(const void* record, size_t size) {
  const CUpti_ActivityAPI* call = record;
  const int domain = call->kind == CUPTI_ACTIVITY_KIND_DRIVER ? 1 : call->kind == CUPTI_ACTIVITY_KIND_RUNTIME ? 2 : 0;
  if (!kind_enabled[call->kind] && !(domain && function_enabled[domain][call->cbid])) return;
  if (start_new_buffer || !held_count || held[held_count - 1].used + size > held[held_count - 1].size) {
    size_t max_records;
    request(&held[held_count].bytes, &held[held_count].size, &max_records);
    held[held_count++].used = start_new_buffer = 0;
  }
  memcpy(held[held_count - 1].bytes + held[held_count - 1].used, record, size);
  held[held_count - 1].used += record_size[call->kind] = size;
}

// Holds the captured program's records. If `finish` is 0, its last kernel never runs.
void stand_in_run(int finish) {
  pthread_mutex_lock(&lock);
  const uint64_t now = timestamp();
  uint64_t first = 0;
  char** last_kernel = NULL;
  for (char** line = lines; *line; line++)
    if (!strncmp(*line, "expect kernels", 14)) last_kernel = line - 1;
  for (char** line = lines; *line; line++) {
    uint64_t words[64];
    uint8_t* record = (uint8_t*)words;
    size_t size = 0, start, end, name;
    int name_at;
    start_new_buffer |= !strcmp(*line, "buffer");
    if (strncmp(*line, "record ", 7)) continue;
    char* cursor = *line + 7;
    for (; *cursor != ' '; cursor += 2) sscanf(cursor, "%2hhx", &record[size++]);
    sscanf(cursor, "%zu %zu %zu %n", &start, &end, &name, &name_at);
    if (name) words[name / 8] = (uint64_t)(cursor + name_at);
    if (start) {
      first = first ? first : words[start / 8];
      words[start / 8] += now - first, words[end / 8] += now - first;
    }
    if (line == last_kernel && !finish) words[start / 8] = words[end / 8] = 0, unfinished = 1;
    if (!strncmp(line[1], "expect api_calls", 16)) ((CUpti_ActivityAPI*)record)->threadId = gettid();
    hold(record, size);
  }
  pthread_mutex_unlock(&lock);
}

// One GPU cannot make a peer copy, so this one is laid out by NVIDIA's header. Its call's id is the
// first after the 32-bit ids wrap round.
void stand_in_peer_copy(void) {
  pthread_mutex_lock(&lock);
  for (uint64_t id = 1u << 30, now = timestamp(); id <= 1ul << 32; id += 1u << 30) {
    CUpti_ActivityMemcpyPtoP4 copy = {.kind = CUPTI_ACTIVITY_KIND_MEMCPY2, .bytes = 777, .start = now, .end = now + 55,
        .streamId = 33, .srcDeviceId = 1, .dstDeviceId = 2, .dstContextId = 3, .correlationId = id};
    hold(&copy, sizeof copy);
  }
  pthread_mutex_unlock(&lock);
}

CUresult cuDriverGetVersion(int* version) {
  *version = getenv("DRIVER") ? atoi(getenv("DRIVER")) : 13000;
  pthread_mutex_lock(&lock);
  CUpti_ActivityAPI call = {.kind = CUPTI_ACTIVITY_KIND_DRIVER, .cbid = CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion,
      .start = 1, .end = 2, .threadId = gettid()};
  hold(&call, sizeof call);
  pthread_mutex_unlock(&lock);
  return CUDA_SUCCESS;
}

// Buffers come back last first, so that work is sometimes read before its call.
CUptiResult cuptiActivityFlushAll(uint32_t forced) {
  pthread_mutex_lock(&lock);
  for (; held_count && (forced || !unfinished); held_count--)
    complete(NULL, 0, held[held_count - 1].bytes, held[held_count - 1].size, held[held_count - 1].used);
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid, CUpti_Activity** record) {
  uint8_t* next = *record ? (uint8_t*)*record + record_size[(*record)->kind] : buffer;
  *record = (CUpti_Activity*)next;
  return next < buffer + valid ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char** name) {
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id == CUPTI_DRIVER_TRACE_CBID_cuDriverGetVersion)
    return *name = "cuDriverGetVersion", CUPTI_SUCCESS;
  char prefix[32];
  const int length = sprintf(prefix, "function %d %u ", domain, id);
  for (char** line = lines; *line; line++)
    if (!strncmp(*line, prefix, length)) return *name = *line + length, CUPTI_SUCCESS;
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  kind_enabled[kind] = 1;
  return getenv("REFUSE") ? atoi(getenv("REFUSE")) : CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete) {
  pthread_mutex_lock(&lock);
  request = on_request, complete = on_complete;
  pthread_mutex_unlock(&lock);
  return CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
  return timestamp = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiGetVersion(uint32_t* version) { return *version = atoi(lines[0] + strlen("version ")), CUPTI_SUCCESS; }
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void*) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) { return *dropped = 0, CUPTI_SUCCESS; }

#ifndef WITHOUT_SWITCHES
CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) { return function_enabled[1][id] = on, CUPTI_SUCCESS; }
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t on) { return function_enabled[2][id] = on, CUPTI_SUCCESS; }
#endif
