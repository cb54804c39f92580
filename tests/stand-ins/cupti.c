// A stand-in for CUPTI and the driver, which hands out the buffers that tests/gpu/programs/capture_cupti.cpp
// saved on a real GPU. Only times, thread ids and name pointers are changed.
//
// CAPTURE names the file. REFUSE is a status for cuptiActivityEnable to fail with, and NO_MANAGED one for
// managed memory alone. NEWER_THAN_DRIVER is a function id to refuse. Built with -DWITHOUT_SWITCHES, it
// lacks the per-function switches, as CUPTI does before 12.5. With -DSECOND_VERSION it has the functions
// that came with 13.2. Where a test calls it as a profiler, it is linked with -Bsymbolic, as CUPTI is.
#include "../programs/common.h"
#include <cupti.h>
#include <time.h>

enum { MOST_LINES = 1024, MOST_BUFFERS = 64, KINDS = 64, IDS = 2048 };

static char* lines[MOST_LINES];
static size_t record_size[KINDS];
static uint8_t kind_enabled[KINDS], function_enabled[3][IDS];
static CUpti_BuffersCallbackRequestFunc request;
static CUpti_BuffersCallbackCompleteFunc complete;
static CUpti_CallbackFunc subscriber;
static uint8_t subscribed[IDS], hears_modules, has_system_thread_ids;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct { uint8_t* bytes; size_t size, used; } held[MOST_BUFFERS];
static uint32_t last_id = 1000;
static int held_count, start_new_buffer = 1, unfinished, flushes_until_finished;
static uint32_t open_call, stuck_id;

static uint64_t time_of_day(void) {
  struct timespec now;
  return clock_gettime(CLOCK_REALTIME, &now), now.tv_sec * 1000000000ul + now.tv_nsec;
}

static CUpti_TimestampCallbackFunc timestamp = time_of_day;

__attribute__((constructor)) static void read_capture(void) {
  FILE* file = fopen(getenv("CAPTURE"), "r");
  size_t size = 0;
  for (char **line = lines; (file && getline(line, &size, file) > 0) || (*line = NULL); line++, size = 0)
    *strchr(*line, '\n') = 0;
}

// Gives the record's place in a buffer, or null if it is not being traced.
static void* hold(const void* record, size_t size) {
  const CUpti_ActivityAPI* call = record;
  const int domain = call->kind == CUPTI_ACTIVITY_KIND_DRIVER ? 1 : call->kind == CUPTI_ACTIVITY_KIND_RUNTIME ? 2 : 0;
  if (!(domain ? function_enabled[domain][call->cbid] : kind_enabled[call->kind])) return NULL;
  if (start_new_buffer || !held_count || held[held_count - 1].used + size > held[held_count - 1].size) {
    size_t max_records;
    request(&held[held_count].bytes, &held[held_count].size, &max_records);
    held[held_count++].used = start_new_buffer = 0;
  }
  memcpy(held[held_count - 1].bytes + held[held_count - 1].used, record, size);
  held[held_count - 1].used += record_size[call->kind] = size;
  return held[held_count - 1].bytes + held[held_count - 1].used - size;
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

// As on a GPU, a record is marked and untimed from the first unfinished one on. A forced flush times
// those among them that have finished.
static struct { CUpti_ActivityKernel10* record; uint64_t start; int has_finished; } marked[64];
static int marked_count;

static void unmark(int finish_all) {
  for (int i = 0; i < marked_count; i++) {
    marked[i].record->kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL;
    if (finish_all || marked[i].has_finished) marked[i].record->end = (marked[i].record->start = marked[i].start) + 9;
  }
  marked_count = unfinished = 0;
}

void stand_in_finish(void) { pthread_mutex_lock(&lock), unmark(1), pthread_mutex_unlock(&lock); }
void stand_in_finish_after(int flushes) { flushes_until_finished = flushes; }

// A runtime call is under way. As on a GPU, all later calls get its id if it is switched off meanwhile.
void stand_in_open_call(uint32_t id) { open_call = id; }
static uint32_t next_id(void) { return stuck_id ?: ++last_id; }

// Launches a kernel or, with no name, a graph of three, laid out by NVIDIA's header. One named
// `stale` has a start from long ago.
void stand_in_launch(const char* name, uint32_t stream, int finishes) {
  if (!request) return;
  pthread_mutex_lock(&lock);
  const uint64_t now = timestamp();
  const uint32_t id = next_id();
  hold(&(CUpti_ActivityAPI){.kind = CUPTI_ACTIVITY_KIND_RUNTIME, .start = now, .end = timestamp(),
           .threadId = has_system_thread_ids ? gettid() : (uint32_t)pthread_self(),
           .cbid = name ? CUPTI_RUNTIME_TRACE_CBID_cudaLaunchKernel_v7000 : CUPTI_RUNTIME_TRACE_CBID_cudaGraphLaunch_v10000,
           .correlationId = id}, sizeof(CUpti_ActivityAPI));
  CUpti_ActivityGraphTrace2 graph = {.kind = CUPTI_ACTIVITY_KIND_GRAPH_TRACE, .correlationId = id, .start = now,
      .end = now + 27, .graphId = 2, .streamId = stream};
  for (int node = 1; node <= (name ? 1 : 3) && (name || !hold(&graph, sizeof graph)); node++) {
    CUpti_ActivityKernel10 kernel = {.kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .start = now, .end = now + 9,
        .streamId = stream, .correlationId = id, .name = name ?: "node", .graphId = name ? 0 : 2, .graphNodeId = name ? 0 : node};
    if (!strcmp(kernel.name, "stale")) kernel.start -= 7000000000;
    CUpti_ActivityKernel10* record = hold(&kernel, sizeof kernel);
    if (!record || !(unfinished |= !finishes)) continue;
    record->kind |= 1u << 31, record->start = record->end = 0;
    marked[marked_count++] = (__typeof__(*marked)){record, now, finishes};
  }
  pthread_mutex_unlock(&lock);
}

// Plays a call that issues no work.
void stand_in_api_call(uint32_t id) {
  pthread_mutex_lock(&lock);
  hold(&(CUpti_ActivityAPI){.kind = CUPTI_ACTIVITY_KIND_RUNTIME, .cbid = id, .start = timestamp(), .end = timestamp(),
           .threadId = has_system_thread_ids ? gettid() : (uint32_t)pthread_self(), .correlationId = next_id()},
       sizeof(CUpti_ActivityAPI));
  pthread_mutex_unlock(&lock);
}

int stand_in_traces_managed(void) { return __atomic_load_n(&kind_enabled[CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER], __ATOMIC_SEQ_CST); }

// The host and then the device fault on a page of managed memory, which goes to the device and back.
void stand_in_migrate(void) {
  stand_in_api_call(CUPTI_RUNTIME_TRACE_CBID_cudaMallocManaged_v6000);
  pthread_mutex_lock(&lock);
#define COUNTER(name) CUPTI_ACTIVITY_UNIFIED_MEMORY_COUNTER_KIND_##name
  const struct { int kind; uint64_t value, ns; uint32_t from, to; } events[] = {
      {COUNTER(CPU_PAGE_FAULT_COUNT), 0x401000, 0, -1, -1}, {COUNTER(GPU_PAGE_FAULT), 3, 50, 0, -1},
      {COUNTER(BYTES_TRANSFER_HTOD), 65536, 20, -1, 0}, {COUNTER(BYTES_TRANSFER_DTOH), 4096, 10, 0, -1}};
  for (int i = 0; i < 4; i++) {
    const uint64_t now = timestamp();
    CUpti_ActivityUnifiedMemoryCounter3 record = {.kind = CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER,
        .counterKind = events[i].kind, .value = events[i].value, .start = now, .end = i ? now + events[i].ns : 0,
        .address = 0x7f0000200000, .srcId = events[i].from, .dstId = events[i].to, .streamId = -1};
    hold(&record, sizeof record);
  }
  pthread_mutex_unlock(&lock);
}

void stand_in_load_module(const char* path) {
  static char image[1 << 20];
  CUpti_ModuleResourceData module = {.pCubin = image, .cubinSize = fread(image, 1, sizeof image, fopen(path, "r"))};
  if (hears_modules)
    subscriber(NULL, CUPTI_CB_DOMAIN_RESOURCE, CUPTI_CBID_RESOURCE_MODULE_LOADED, &(CUpti_ResourceData){.resourceDescriptor = &module});
}

// Whether CUPTI has been attached, and whether kernels are being traced.
int stand_in_state(void) { return !!request + kind_enabled[CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL]; }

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
  if (!forced && flushes_until_finished && !--flushes_until_finished) unmark(1);
  if (forced && marked_count) unmark(0);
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
  if (domain == CUPTI_CB_DOMAIN_RUNTIME_API && id == CUPTI_RUNTIME_TRACE_CBID_cudaMallocManaged_v6000)
    return *name = "cudaMallocManaged_v6000", CUPTI_SUCCESS;
  char prefix[32];
  const int length = sprintf(prefix, "function %d %u ", domain, id);
  for (char** line = lines; *line; line++)
    if (!strncmp(*line, prefix, length)) return *name = *line + length, CUPTI_SUCCESS;
  return CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityEnable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_UNIFIED_MEMORY_COUNTER) {
    if (getenv("NO_MANAGED")) return atoi(getenv("NO_MANAGED"));
    // As within `cuInit`.
    static int tries;
    if (++tries < 5) return CUPTI_ERROR_NOT_READY;
  }
  kind_enabled[kind] = 1;
  if (kind == CUPTI_ACTIVITY_KIND_DRIVER || kind == CUPTI_ACTIVITY_KIND_RUNTIME)
    memset(function_enabled[kind == CUPTI_ACTIVITY_KIND_DRIVER ? 1 : 2], 1, IDS);
  return getenv("REFUSE") ? atoi(getenv("REFUSE")) : CUPTI_SUCCESS;
}

void stand_in_register_unseen(void* on_request, void* on_complete) {
  pthread_mutex_lock(&lock);
  request = on_request, complete = on_complete;
  pthread_mutex_unlock(&lock);
}

CUptiResult cuptiActivityRegisterCallbacks(CUpti_BuffersCallbackRequestFunc on_request,
                                           CUpti_BuffersCallbackCompleteFunc on_complete) {
  return stand_in_register_unseen(on_request, on_complete), CUPTI_SUCCESS;
}

CUptiResult cuptiActivityRegisterTimestampCallback(CUpti_TimestampCallbackFunc callback) {
  return timestamp = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiActivityDisable(CUpti_ActivityKind kind) {
  if (kind == CUPTI_ACTIVITY_KIND_DRIVER || kind == CUPTI_ACTIVITY_KIND_RUNTIME)
    memset(function_enabled[kind == CUPTI_ACTIVITY_KIND_DRIVER ? 1 : 2], 0, IDS);
  return kind_enabled[kind] = 0, CUPTI_SUCCESS;
}

CUptiResult cuptiGetTimestamp(uint64_t* now) { return *now = timestamp(), CUPTI_SUCCESS; }
CUptiResult cuptiActivityConfigureUnifiedMemoryCounter(CUpti_ActivityUnifiedMemoryCounterConfig*, uint32_t) { return CUPTI_SUCCESS; }
CUptiResult cuptiGetVersion(uint32_t* version) { return *version = atoi(lines[0] + strlen("version ")), CUPTI_SUCCESS; }
CUptiResult cuptiSetThreadIdType(CUpti_ActivityThreadIdType type) { return has_system_thread_ids = type, CUPTI_SUCCESS; }
CUptiResult cuptiActivitySetAttribute(CUpti_ActivityAttribute, size_t*, void*) { return CUPTI_SUCCESS; }
CUptiResult cuptiActivityGetNumDroppedRecords(CUcontext, uint32_t, size_t* dropped) { return *dropped = 0, CUPTI_SUCCESS; }

static int is_refused(CUpti_CallbackId id) { return id == (uint32_t)atoi(getenv("NEWER_THAN_DRIVER") ?: "0"); }

CUptiResult cuptiSubscribe(CUpti_SubscriberHandle* handle, CUpti_CallbackFunc callback, void*) {
  if (subscriber) return CUPTI_ERROR_MULTIPLE_SUBSCRIBERS_NOT_SUPPORTED;
  return *handle = (void*)&subscriber, subscriber = callback, CUPTI_SUCCESS;
}

CUptiResult cuptiUnsubscribe(CUpti_SubscriberHandle) { return memset(subscribed, 0, IDS), subscriber = NULL, hears_modules = 0; }

CUptiResult cuptiEnableCallback(uint32_t on, CUpti_SubscriberHandle, CUpti_CallbackDomain domain, CUpti_CallbackId id) {
  if (is_refused(id)) return CUPTI_ERROR_INVALID_PARAMETER;
  if (domain == CUPTI_CB_DOMAIN_DRIVER_API) subscribed[id] = on;
  if (domain == CUPTI_CB_DOMAIN_RESOURCE && id == CUPTI_CBID_RESOURCE_MODULE_LOADED) hears_modules = on;
  return CUPTI_SUCCESS;
}

CUptiResult cuptiFinalize(void) {
  memset(kind_enabled, 0, sizeof kind_enabled), memset(function_enabled, 0, sizeof function_enabled);
  request = NULL, timestamp = time_of_day, has_system_thread_ids = 0;
  return cuptiUnsubscribe(NULL);
}

void stand_in_profile(int on) {
  const CUpti_CallbackId id = on ? CUPTI_DRIVER_TRACE_CBID_cuProfilerStart : CUPTI_DRIVER_TRACE_CBID_cuProfilerStop;
  for (int site = CUPTI_API_ENTER; site <= CUPTI_API_EXIT && subscribed[id]; site++)
    subscriber(NULL, CUPTI_CB_DOMAIN_DRIVER_API, id, &(CUpti_CallbackData){.callbackSite = site});
}

#ifndef WITHOUT_SWITCHES
static CUptiResult set_function(int domain, CUpti_CallbackId id, uint8_t on) {
  if (domain == 2 && id == open_call && function_enabled[domain][id] && !on) stuck_id = ++last_id;
  return is_refused(id) ? CUPTI_ERROR_INVALID_PARAMETER : (function_enabled[domain][id] = on, CUPTI_SUCCESS);
}

CUptiResult cuptiActivityEnableDriverApi(CUpti_CallbackId id, uint8_t on) { return set_function(1, id, on); }
CUptiResult cuptiActivityEnableRuntimeApi(CUpti_CallbackId id, uint8_t on) { return set_function(2, id, on); }
#endif

#ifdef SECOND_VERSION
static void (*second_complete)(void*, size_t, size_t, void*);
static void as_second_version(CUcontext, uint32_t, uint8_t* buffer, size_t size, size_t valid) { second_complete(buffer, size, valid, NULL); }

CUptiResult cuptiActivityRegisterCallbacks_v2(void*, void* on_request, void* on_complete) {
  if (request && complete != as_second_version) return CUPTI_ERROR_NOT_COMPATIBLE;
  return second_complete = on_complete, cuptiActivityRegisterCallbacks(on_request, as_second_version);
}

CUptiResult cuptiActivityEnable_v2(void*, CUpti_ActivityKind kind, void*) { return cuptiActivityEnable(kind); }
CUptiResult cuptiActivityDisable_v2(void*, CUpti_ActivityKind kind, void*) { return cuptiActivityDisable(kind); }
CUptiResult cuptiActivitySetAttribute_v2(void*, int, size_t*, void*) { return CUPTI_SUCCESS; }
#endif
