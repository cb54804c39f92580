/* wavetap's output plugins. This header is all that one needs: see docs/export.md.
 *
 * A plugin is a shared library that defines wavetap_output_plugin(). It runs in a process of its
 * own, and is called from one thread.
 *
 * Every struct begins with its size. Within a version, fields are only ever added at the end, so a
 * plugin keeps working with later wavetaps. Before using a field that an earlier wavetap lacks, ask
 * WAVETAP_HAS. Entries have the columns of the tables in docs/recording.md.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0
 */
#ifndef WAVETAP_PLUGIN_H
#define WAVETAP_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define WAVETAP_PLUGIN_VERSION 1

/* An integer that is not known. A double that is not known is NaN. */
#define WAVETAP_NULL INT64_MIN

#define WAVETAP_HAS(entry, field) \
  ((size_t)((const char*)(&(entry)->field + 1) - (const char*)(entry)) <= (entry)->size)

typedef struct wavetap_text {
  const char* data; /* UTF-8 with a NUL after it, or NULL if it is not known */
  uint32_t length;  /* in bytes, without that NUL */
  uint32_t id;      /* unless it is 0, a small number that stands for this text and no other */
} wavetap_text;

typedef struct wavetap_process {
  size_t size;
  int64_t process, pid;
  wavetap_text host;
  int64_t rank;
  wavetap_text command;
  int64_t parent_pid, start_ns, end_ns;
  wavetap_text ending;
  int64_t exit_code, signal, waited_ns;
} wavetap_process;

typedef struct wavetap_thread {
  size_t size;
  int64_t process, tid;
  wavetap_text name;
} wavetap_thread;

typedef struct wavetap_device {
  size_t size;
  int64_t device;
  wavetap_text host, name, uuid, api, architecture;
  int64_t compute_units, clock_hz, memory_bytes, memory_bytes_per_second;
  int64_t wave_size, max_block_threads, shared_bytes_per_block;
} wavetap_device;

typedef struct wavetap_loss {
  size_t size;
  int64_t process;
  wavetap_text kind;
  int64_t count;
  wavetap_text reason;
} wavetap_loss;

typedef struct wavetap_call {
  size_t size;
  int64_t process, tid;
  wavetap_text domain, name;
  int64_t correlation_id, start_ns, end_ns, status;
  wavetap_text arguments;
  int64_t python_stack_id;
} wavetap_call;

typedef struct wavetap_kernel {
  size_t size;
  int64_t dispatch_id, process, device, queue, correlation_id;
  wavetap_text name;
  int64_t start_ns, end_ns;
  wavetap_text mangled_name;
  int64_t grid_x, grid_y, grid_z, block_x, block_y, block_z, global_x, global_y, global_z;
  int64_t registers, shared_bytes, dynamic_shared_bytes, graph, graph_node, tid, range_id, stack_id;
  wavetap_text timing;
  double weight;
  int64_t python_stack_id;
} wavetap_kernel;

typedef struct wavetap_copy {
  size_t size;
  int64_t process, device, queue, correlation_id;
  wavetap_text kind;
  int64_t bytes, start_ns, end_ns, graph, graph_node, tid, range_id, stack_id;
  wavetap_text host_memory;
  wavetap_text timing;
  double weight;
  int64_t python_stack_id;
} wavetap_copy;

typedef struct wavetap_range {
  size_t size;
  int64_t process, tid;
  wavetap_text name;
  int64_t depth, start_ns, end_ns, range_id;
  wavetap_text kind, domain;
} wavetap_range;

typedef struct wavetap_counter {
  size_t size;
  int64_t process, dispatch_id;
  wavetap_text name;
  double value;
  int64_t pass;
} wavetap_counter;

typedef struct wavetap_sample {
  size_t size;
  int64_t device;
  wavetap_text name;
  int64_t time_ns;
  double value;
  int64_t start_ns;
  wavetap_text kind, reason;
} wavetap_sample;

typedef struct wavetap_setup {
  size_t size;
  const char* output_folder;  /* absolute, and it exists */
  const char* plugin_folder;  /* absolute: where the plugin's library is */
  const char* const* options; /* each --plugin-option, as "KEY=VALUE", and then NULL */
  int64_t unix_offset_ns;     /* added to a time, gives nanoseconds since 1970 */
  int64_t live;               /* 1 under `record`, where entries are not in time order; else 0 */
} wavetap_setup;

/* NULL for success. Otherwise a message for the user, and the plugin is not called again. */
typedef const char* wavetap_error;

/* Any function may be NULL. What one is given, text included, lasts only until it returns. */
typedef struct wavetap_plugin {
  size_t size;      /* sizeof(wavetap_plugin) */
  uint64_t version; /* WAVETAP_PLUGIN_VERSION */

  /* What it stores in *state is passed to the rest. These two frame each part of a split export. */
  wavetap_error (*initialize)(const wavetap_setup* setup, void** state);
  wavetap_error (*finalize)(void* state);

  /* Each is given its whole table, first of all and, under `record`, again when it has changed. */
  wavetap_error (*processes)(void* state, const wavetap_process* const* entries, size_t count);
  wavetap_error (*threads)(void* state, const wavetap_thread* const* entries, size_t count);
  wavetap_error (*devices)(void* state, const wavetap_device* const* entries, size_t count);
  wavetap_error (*losses)(void* state, const wavetap_loss* const* entries, size_t count);

  /* Each entry comes once, in some batch. A batch is never empty. */
  wavetap_error (*calls)(void* state, const wavetap_call* const* entries, size_t count);
  wavetap_error (*kernels)(void* state, const wavetap_kernel* const* entries, size_t count);
  wavetap_error (*copies)(void* state, const wavetap_copy* const* entries, size_t count);
  wavetap_error (*ranges)(void* state, const wavetap_range* const* entries, size_t count);
  wavetap_error (*counters)(void* state, const wavetap_counter* const* entries, size_t count);
  wavetap_error (*samples)(void* state, const wavetap_sample* const* entries, size_t count);
} wavetap_plugin;

__attribute__((visibility("default"))) const wavetap_plugin* wavetap_output_plugin(void);

#ifdef __cplusplus
}
#endif

#endif
