/* libwavetap: samples the counters of whole devices, and reads wavetap's recordings. See docs/device-counters.md.
 *
 * Every function may be called from any thread, and needs no initialisation. A child made by fork
 * must not use the library before it has called exec.
 *
 * Every struct begins with its size. Fields are only ever added at the end, so a program keeps working
 * with later libraries. Set `size` in a struct that you pass in.
 *
 * Callbacks must return normally. One that is called by a buffer or at a start may list devices and
 * counters and read recordings; a call on a context or buffer gets WAVETAP_ERROR_IN_CALLBACK.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef WAVETAP_H
#define WAVETAP_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* ---- Status ---- */

typedef enum wavetap_status {
  WAVETAP_OK = 0,
  WAVETAP_ERROR_INVALID_ARGUMENT = 1,
  WAVETAP_ERROR_OUT_OF_RESOURCES = 2,
  WAVETAP_ERROR_FINALIZED = 3,
  WAVETAP_ERROR_NO_SUCH_CONTEXT = 4,
  WAVETAP_ERROR_NO_SUCH_BUFFER = 5,
  WAVETAP_ERROR_NO_SUCH_DEVICE = 6,
  WAVETAP_ERROR_NO_SUCH_COUNTER = 7,
  WAVETAP_ERROR_NOT_STARTED = 8,
  WAVETAP_ERROR_IN_USE = 9,       /* a context that is started, or a buffer that a context has */
  WAVETAP_ERROR_UNAVAILABLE = 10, /* none of the chosen counters can be read here */
  WAVETAP_ERROR_IN_CALLBACK = 11,
  WAVETAP_ERROR_RECORDING = 12,   /* it is missing, damaged or too new, or the query failed */
  WAVETAP_ERROR_INTERNAL = 13     /* a bug in the library */
} wavetap_status;

/* Such as "WAVETAP_ERROR_NOT_STARTED". Never NULL. */
const char* wavetap_status_name(wavetap_status status);

/* The cause and remedy of this thread's last failure, or "". It lasts until the thread's next failure. */
const char* wavetap_last_error(void);

/* Such as "0.1.0". */
const char* wavetap_version(void);

/* Stops every context, and gives every buffer's readings to its callback. No callback runs after it has
 * returned. From its beginning on, calls on contexts and buffers get WAVETAP_ERROR_FINALIZED, for good.
 * Call it before exit if a context may still be started. */
wavetap_status wavetap_finalize(void);

/* ---- Devices and counters ---- */

typedef struct wavetap_device_info {
  size_t size;
  uint64_t device; /* from 0: the GPUs, and then the processor */
  const char* name;
  const char* uuid; /* or NULL */
  const char* api;  /* "cuda" or "hip", or NULL for the processor */
} wavetap_device_info;

/* No value is a running total, whatever the device. */
typedef enum wavetap_kind {
  WAVETAP_KIND_DELTA = 0, /* what was counted since the context's previous sample, or its start */
  WAVETAP_KIND_MEAN = 1,  /* the average over that time */
  WAVETAP_KIND_LEVEL = 2  /* as it is at the sample */
} wavetap_kind;

typedef struct wavetap_counter_info {
  size_t size;
  const char* name;
  const char* unit; /* "%", "bytes", "W", "Hz", "°C", or "" for a count */
  const char* description;
  const char* source; /* such as "CUPTI" or "NVML" */
  wavetap_kind kind;
} wavetap_counter_info;

/* Each calls `visit` once for each. The struct lasts until that returns, and its texts for ever. */
wavetap_status wavetap_list_devices(void (*visit)(const wavetap_device_info* device, void* user), void* user);
wavetap_status wavetap_list_counters(uint64_t device, void (*visit)(const wavetap_counter_info* counter, void* user),
                                     void* user);

/* One counter of one sample. Its texts last for ever. */
typedef struct wavetap_reading {
  size_t size;
  uint64_t tag; /* as given to wavetap_context_sample */
  uint64_t device;
  const char* name;
  int64_t start_ns, end_ns; /* the time that it covers, by CLOCK_MONOTONIC */
  double value;             /* NaN if it could not be read */
  const char* reason;       /* why not, or else NULL */
  wavetap_kind kind;
} wavetap_reading;

/* ---- Buffers ---- */

/* Ids are never 0, and never used twice. */
typedef uint64_t wavetap_buffer;
typedef uint64_t wavetap_context;

#define WAVETAP_NO_BUFFER 0

typedef enum wavetap_on_full {
  WAVETAP_ON_FULL_DROP = 0, /* drop the whole sample, and count its readings */
  WAVETAP_ON_FULL_WAIT = 1  /* hold the sampling call up until there is room */
} wavetap_on_full;

typedef struct wavetap_buffer_options {
  size_t size;
  size_t capacity;  /* in readings. An empty buffer takes one sample, however large */
  size_t watermark; /* the callback is called once this many are held: from 1 to the capacity */
  wavetap_on_full on_full;
  /* Called on the buffer's own thread, with at least one reading, which last until it returns.
   * `dropped` is the number that the buffer has dropped so far. */
  void (*callback)(const wavetap_reading* const* readings, size_t count, uint64_t dropped, void* user);
  void* user;
} wavetap_buffer_options;

wavetap_status wavetap_buffer_create(const wavetap_buffer_options* options, wavetap_buffer* buffer);

/* Returns once the callback has had every sample that was asked for before, asynchronous ones too. */
wavetap_status wavetap_buffer_flush(wavetap_buffer buffer);

/* The readings that it has dropped so far. This works in a callback, and after wavetap_finalize. */
wavetap_status wavetap_buffer_dropped(wavetap_buffer buffer, uint64_t* dropped);

/* Flushes it first. Destroy the contexts that have it before. */
wavetap_status wavetap_buffer_destroy(wavetap_buffer buffer);

/* ---- Contexts and device counting ---- */

wavetap_status wavetap_context_create(wavetap_context* context);

/* The counters for one start. It lasts until the callback that is given it returns. */
typedef struct wavetap_choice wavetap_choice;

/* Adds a counter: a name from wavetap_list_counters, a pattern such as "dram_*" or "*", or a vendor's name. */
wavetap_status wavetap_choose(wavetap_choice* choice, const char* name);

/* Has a context, which is not started, count on a device. It may have several devices, each once. At each
 * start, `choose` is called on the starting thread to pick the device's counters. */
wavetap_status wavetap_configure_device_counting(wavetap_context context, uint64_t device, wavetap_buffer buffer,
                                                 void (*choose)(wavetap_choice* choice, uint64_t device, void* user),
                                                 void* user);

/* If only some of the counters can be read, it starts, and the others' readings say why they have no value. */
wavetap_status wavetap_context_start(wavetap_context context);

/* Waits for samples that are under way, and frees the hardware. It may be started again. */
wavetap_status wavetap_context_stop(wavetap_context context);

/* Stops it first, if need be. */
wavetap_status wavetap_context_destroy(wavetap_context context);

#define WAVETAP_SAMPLE_ASYNC 1u

/* Takes a sample: a reading for each counter of each of the context's devices.
 *
 * With an array, *count is its length and `reading_size` is sizeof(wavetap_reading). With none, the
 * readings go to each device's buffer, and `count` may be NULL. With WAVETAP_SAMPLE_ASYNC the call only
 * asks, and the buffer's thread takes the sample. *count is set to the number of readings.
 *
 * It is refused, in this order, and without taking a sample, for:
 *   no such context                                  WAVETAP_ERROR_NO_SUCH_CONTEXT
 *   a library that is finalised or finalising        WAVETAP_ERROR_FINALIZED
 *   a context that is not started                    WAVETAP_ERROR_NOT_STARTED
 *   an array with the async flag, or with no count   WAVETAP_ERROR_INVALID_ARGUMENT
 *   an array with a count of 0                       WAVETAP_ERROR_OUT_OF_RESOURCES
 *   an array that is too small                       WAVETAP_ERROR_OUT_OF_RESOURCES
 * In the last two cases *count is set to the length needed, and the array is not touched.
 *
 * It is safe to race with stop, destroy and finalize: a sample is either whole or refused. */
wavetap_status wavetap_context_sample(wavetap_context context, uint64_t tag, uint32_t flags,
                                      wavetap_reading* readings, size_t reading_size, size_t* count);

/* ---- Recordings ---- */

typedef struct wavetap_recording wavetap_recording;

typedef enum wavetap_type {
  WAVETAP_TYPE_NULL = 0,
  WAVETAP_TYPE_INTEGER = 1,
  WAVETAP_TYPE_REAL = 2,
  WAVETAP_TYPE_TEXT = 3
} wavetap_type;

typedef struct wavetap_cell {
  size_t size;
  const char* column;
  wavetap_type type; /* says which of the next holds the value */
  int64_t integer;
  double real;
  const char* text; /* with a NUL after it */
  size_t length;    /* of the text in bytes, without that NUL */
} wavetap_cell;

/* Is given a row, which lasts until it returns. It returns 0 to go on, and anything else to stop. */
typedef int (*wavetap_row_callback)(const wavetap_cell* const* cells, size_t count, void* user);

/* `path` is a folder that wavetap wrote, or is still writing. */
wavetap_status wavetap_recording_open(const char* path, wavetap_recording** recording);

/* Iterates over a table of docs/recording.md, such as "kernels". Later versions may add columns. */
wavetap_status wavetap_recording_read(const wavetap_recording* recording, const char* table,
                                      wavetap_row_callback visit, void* user);

/* Iterates over the result of one SELECT statement, as `wavetap query` would print it. */
wavetap_status wavetap_recording_query(const wavetap_recording* recording, const char* sql,
                                       wavetap_row_callback visit, void* user);

/* NULL is allowed. */
void wavetap_recording_close(wavetap_recording* recording);

#ifdef __cplusplus
}
#endif

#endif
