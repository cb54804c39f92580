// Checks of the C API on the real processor. Usage: checks NAME [RECORDING]
#include "../../../../tests/programs/common.h"
#include <math.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <wavetap.h>
#include <wavetap_plugin.h>

#define OK(call) REQUIRE((call) == WAVETAP_OK)
#define FAILS(call, name) REQUIRE((call) == WAVETAP_ERROR_##name && strlen(wavetap_last_error()) > 10)
#define SAMPLE(context, flags, array, count) wavetap_context_sample(context, 7, flags, array, sizeof(wavetap_reading), count)
#define ASYNC WAVETAP_SAMPLE_ASYNC

static const char* chosen[4] = {"page_faults", "memory_used"};
static uint64_t processor;
static wavetap_context context;
static wavetap_buffer buffer;
static wavetap_reading array[4];
static atomic_long delivered, batches, last_tag, out_of_order;
static void (*in_callback)(void);

static void note_device(const wavetap_device_info* device, void*) {
  REQUIRE(device->size == sizeof *device && *device->name);
  if (!device->api) processor = device->device;
}

static void choose(wavetap_choice* choice, uint64_t device, void* names) {
  REQUIRE(device == processor);
  for (const char** name = names; *name; name++) OK(wavetap_choose(choice, *name));
}

static void take(const wavetap_reading* const* readings, size_t count, uint64_t, void*) {
  if (in_callback) in_callback();
  REQUIRE(count && count % 2 == 0);
  for (size_t i = 0; i < count; i++) {
    REQUIRE(readings[i]->size == sizeof(wavetap_reading));
    out_of_order += (long)readings[i]->tag < last_tag;
    last_tag = readings[i]->tag;
  }
  batches++;
  delivered += count;
}

static void configure(size_t capacity, size_t watermark, wavetap_on_full on_full) {
  const wavetap_buffer_options options = {sizeof options, capacity, watermark, on_full, take, NULL};
  OK(wavetap_list_devices(note_device, NULL));
  if (capacity) OK(wavetap_buffer_create(&options, &buffer));
  OK(wavetap_context_create(&context));
  OK(wavetap_configure_device_counting(context, processor, buffer, choose, chosen));
}

static void start(size_t capacity, size_t watermark, wavetap_on_full on_full) {
  configure(capacity, watermark, on_full);
  OK(wavetap_context_start(context));
}

// Each of these makes every later mistake as well, so that the order is what is tested.
static void no_such_context(long) {
  configure(0, 0, 0);
  OK(wavetap_finalize());
  FAILS(SAMPLE(context + 100, ASYNC, array, &(size_t){0}), NO_SUCH_CONTEXT);
}

static void finalized(long) {
  configure(0, 0, 0);
  OK(wavetap_finalize());
  FAILS(SAMPLE(context, ASYNC, array, &(size_t){0}), FINALIZED);
  FAILS(wavetap_context_create(&context), FINALIZED);
  FAILS(wavetap_finalize(), FINALIZED);
}

static void sample_while_finalizing(void) { FAILS(SAMPLE(context, ASYNC, array, &(size_t){0}), FINALIZED); }

static void finalizing(long) {
  start(100, 100, 0);
  OK(SAMPLE(context, ASYNC, NULL, NULL));
  in_callback = sample_while_finalizing;
  OK(wavetap_finalize());
  REQUIRE(delivered == 2);
}

static void not_started(long) {
  configure(0, 0, 0);
  FAILS(SAMPLE(context, ASYNC, array, &(size_t){0}), NOT_STARTED);
  OK(wavetap_context_start(context));
  OK(wavetap_context_stop(context));
  FAILS(SAMPLE(context, ASYNC, array, &(size_t){0}), NOT_STARTED);
  FAILS(wavetap_context_stop(context), NOT_STARTED);
}

static void array_with_async(long) {
  start(100, 1, 0);
  FAILS(SAMPLE(context, ASYNC, array, &(size_t){0}), INVALID_ARGUMENT);
}

static void array_with_no_count(long) {
  start(100, 1, 0);
  FAILS(SAMPLE(context, 0, array, NULL), INVALID_ARGUMENT);
}

static void touch_pages(long count) {
  char* pages = mmap(NULL, count * 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(pages, count * 4096, MADV_NOHUGEPAGE);
  memset(pages, 1, count * 4096);
}

static void too_small(long length) {
  wavetap_reading untouched[4];
  size_t count = length;
  start(0, 0, 0);
  touch_pages(20000);
  memset(array, 0xab, sizeof array), memset(untouched, 0xab, sizeof array);
  FAILS(SAMPLE(context, 0, array, &count), OUT_OF_RESOURCES);
  REQUIRE(count == 2 && !memcmp(array, untouched, sizeof array));
  // The refused call took nothing away from this one.
  OK(SAMPLE(context, 0, array, &count));
  REQUIRE(array[1].value >= 19000 && !memcmp(array + 2, untouched, 2 * sizeof *array));
}

static long faults_so_far(void) {
  char line[128];
  long faults = -1;
  FILE* file = fopen("/proc/vmstat", "r");
  while (fgets(line, sizeof line, file)) sscanf(line, "pgfault %ld", &faults);
  return fclose(file), faults;
}

static void deltas(long) {
  wavetap_reading second[2];
  const long long before = now_ns(), faults_before = faults_so_far();
  start(0, 0, 0);
  touch_pages(20000);
  OK(SAMPLE(context, 0, array, &(size_t){4}));
  OK(SAMPLE(context, 0, second, &(size_t){2}));
  REQUIRE(!strcmp(array[0].name, "memory_used") && array[0].kind == WAVETAP_KIND_LEVEL && array[0].value > 8e7);
  const wavetap_reading* faults = &array[1];
  REQUIRE(!strcmp(faults->name, "page_faults") && faults->kind == WAVETAP_KIND_DELTA && !faults->reason);
  REQUIRE(faults->size == sizeof *faults && faults->tag == 7 && faults->device == processor);
  REQUIRE(faults->value >= 19000 && faults->value + second[1].value <= faults_so_far() - faults_before);
  REQUIRE(before < faults->start_ns && faults->end_ns == second[1].start_ns && second[1].end_ns < now_ns());
}

static void later_header(long) {
  struct { wavetap_reading reading; long more; } longer[2] = {{.more = 5}, {.more = 5}};
  start(0, 0, 0);
  OK(wavetap_context_sample(context, 7, 0, &longer->reading, sizeof *longer, &(size_t){2}));
  REQUIRE(longer[0].more == 5 && longer[1].reading.size == sizeof(wavetap_reading) && longer[1].reading.tag == 7);
}

static void chosen_at_each_start(long) {
  size_t count = 4;
  start(0, 0, 0);
  FAILS(wavetap_context_start(context), IN_USE);
  OK(wavetap_context_stop(context));
  chosen[0] = "page_fault";
  FAILS(wavetap_context_start(context), NO_SUCH_COUNTER);
  REQUIRE(strstr(wavetap_last_error(), "did you mean page_faults"));
  chosen[0] = "context_*", chosen[1] = "sm_activity";
  OK(wavetap_context_start(context));
  OK(SAMPLE(context, 0, array, &count));
  REQUIRE(count == 2 && !strcmp(array[0].name, "context_switches") && !array[0].reason);
  REQUIRE(isnan(array[1].value) && strstr(array[1].reason, "no source"));
  OK(wavetap_context_stop(context));
  chosen[0] = "power";
  FAILS(wavetap_context_start(context), UNAVAILABLE);
}

static void watermark(long) {
  start(100, 6, 0);
  for (int i = 0; i < 2; i++) OK(SAMPLE(context, 0, NULL, NULL));
  usleep(50000);
  REQUIRE(delivered == 0);
  OK(SAMPLE(context, 0, NULL, NULL));
  while (delivered != 6) usleep(1000);
  OK(SAMPLE(context, ASYNC, NULL, NULL));
  OK(wavetap_buffer_flush(buffer));
  REQUIRE(delivered == 8 && batches == 2);
}

static sem_t gate;
static void wait_at_gate(void) { sem_wait(&gate), sem_post(&gate); }
static void dawdle(void) { usleep(200); }

static void full(long waits) {
  uint64_t dropped;
  start(4, 2, waits ? WAVETAP_ON_FULL_WAIT : WAVETAP_ON_FULL_DROP);
  in_callback = waits ? dawdle : wait_at_gate;
  for (long tag = 0; tag < 3000; tag++) OK(wavetap_context_sample(context, tag, tag % 1500 ? ASYNC : 0, NULL, 0, NULL));
  sem_post(&gate);
  OK(wavetap_buffer_flush(buffer));
  OK(wavetap_buffer_dropped(buffer, &dropped));
  REQUIRE(delivered + dropped == 6000 && (dropped == 0) == waits && !out_of_order);
}

static void misuse_in_callback(void) {
  FAILS(wavetap_buffer_flush(buffer), IN_CALLBACK);
  FAILS(wavetap_context_stop(context), IN_CALLBACK);
  FAILS(wavetap_finalize(), IN_CALLBACK);
  OK(wavetap_buffer_dropped(buffer, &(uint64_t){0}));
}

static void* has_no_error(void*) {
  REQUIRE(!*wavetap_last_error());
  return NULL;
}

static void misuse(long) {
  wavetap_buffer_options options = {8, 4, 5, 0, take, NULL};
  FAILS(wavetap_buffer_create(&options, &buffer), INVALID_ARGUMENT);
  options.size = sizeof options;
  FAILS(wavetap_buffer_create(&options, &buffer), INVALID_ARGUMENT);
  FAILS(wavetap_buffer_create(NULL, &buffer), INVALID_ARGUMENT);
  FAILS(wavetap_context_create(NULL), INVALID_ARGUMENT);
  on_threads(1, has_no_error, 0);
  REQUIRE(!strcmp(wavetap_status_name(WAVETAP_ERROR_IN_USE), "WAVETAP_ERROR_IN_USE") && wavetap_status_name(-1));
  start(0, 0, 0);
  FAILS(SAMPLE(context, 0, NULL, NULL), INVALID_ARGUMENT);
  configure(100, 1, 0);
  FAILS(wavetap_configure_device_counting(context, processor, 0, choose, chosen), INVALID_ARGUMENT);
  FAILS(wavetap_configure_device_counting(context, 1000, 0, choose, chosen), NO_SUCH_DEVICE);
  FAILS(wavetap_configure_device_counting(context, processor, context, choose, chosen), NO_SUCH_BUFFER);
  OK(wavetap_context_start(context));
  in_callback = misuse_in_callback;
  OK(SAMPLE(context, 0, NULL, NULL));
  FAILS(wavetap_buffer_destroy(buffer), IN_USE);
  OK(wavetap_buffer_flush(buffer));
  OK(wavetap_context_destroy(context));
  OK(wavetap_buffer_destroy(buffer));
  FAILS(wavetap_context_start(context), NO_SUCH_CONTEXT);
  FAILS(wavetap_buffer_flush(buffer), NO_SUCH_BUFFER);
  REQUIRE(delivered == 2);
}

static atomic_long accepted, refused, roles;

static void* race(void*) {
  const long role = roles++;
  for (long turn = 0; role == 0 && (turn < 500 || accepted < 5000); turn++) {
    OK(wavetap_context_stop(context));
    OK(wavetap_context_start(context));
    usleep(100);
  }
  if (role == 0) OK(wavetap_finalize());
  for (wavetap_status status = 0; role > 0 && status != WAVETAP_ERROR_FINALIZED;) {
    wavetap_reading own[2];
    status = role == 1 ? wavetap_buffer_flush(buffer) : SAMPLE(context, role == 2 ? ASYNC : 0, role == 3 ? own : NULL, &(size_t){2});
    REQUIRE(status == WAVETAP_OK || status == WAVETAP_ERROR_NOT_STARTED || status == WAVETAP_ERROR_FINALIZED);
    accepted += status == WAVETAP_OK && (role == 2 || role == 4) ? 2 : 0;
    refused += status != WAVETAP_OK;
    usleep(20);
  }
  return NULL;
}

static void races(long) {
  start(16, 8, WAVETAP_ON_FULL_WAIT);
  on_threads(5, race, 0);
  REQUIRE(delivered == accepted && refused >= 4);
}

static int print_row(const wavetap_cell* const* cells, size_t count, void* rows_left) {
  for (size_t i = 0; i < count; i++) {
    const wavetap_cell* cell = cells[i];
    REQUIRE(cell->size == sizeof *cell);
    printf("%s=", cell->column);
    if (cell->type == WAVETAP_TYPE_INTEGER) printf("%ld ", cell->integer);
    if (cell->type == WAVETAP_TYPE_REAL) printf("%g ", cell->real);
    if (cell->type == WAVETAP_TYPE_TEXT) printf("%s(%zu) ", cell->text, cell->length);
  }
  return puts(""), --*(int*)rows_left == 0;
}

static void recording(long) {
  wavetap_recording* opened;
  FAILS(wavetap_recording_open("/no/such/recording", &opened), RECORDING);
  OK(wavetap_recording_open(arguments[2], &opened));
  OK(wavetap_recording_read(opened, "kernels", print_row, &(int){2}));
  OK(wavetap_recording_query(opened, "SELECT 1 AS a, 0.5 AS b, NULL AS c, 'é' AS d", print_row, &(int){9}));
  FAILS(wavetap_recording_read(opened, "kernels; DROP", print_row, NULL), INVALID_ARGUMENT);
  FAILS(wavetap_recording_query(opened, "DELETE FROM kernels", print_row, NULL), RECORDING);
  wavetap_recording_close(opened), wavetap_recording_close(NULL);
}

#define MODE(name) {#name, name}

int main(int, char** argv) {
  alarm(120);
  sem_init(&gate, 0, 0);
  return run_mode(argv, (struct mode[]){MODE(no_such_context), MODE(finalized), MODE(finalizing), MODE(not_started),
      MODE(array_with_async), MODE(array_with_no_count), MODE(too_small), MODE(deltas), MODE(later_header),
      MODE(chosen_at_each_start), MODE(watermark), MODE(full), MODE(misuse), MODE(races), MODE(recording), {NULL, NULL}});
}
