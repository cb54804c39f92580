/* An output plugin that lists kernels, and their counters, as lines of JSON.
 *
 *   cc -shared -fPIC -I ../include kernel_list.c -o kernel_list.so
 *   wavetap export REC --output-plugin ./kernel_list.so --plugin-option min_ns=1000 -o OUT
 */
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wavetap_plugin.h"

typedef struct {
  FILE* file;
  int64_t min_ns;
} kernel_list;

static wavetap_error initialize(const wavetap_setup* setup, void** state) {
  static kernel_list list;
  for (const char* const* option = setup->options; *option; option++) {
    char extra;
    if (strncmp(*option, "min_ns=", 7) == 0 &&
        sscanf(*option + 7, "%" SCNd64 "%c", &list.min_ns, &extra) != 1)
      return "min_ns must be a whole number";
  }
  char path[4096];
  if (snprintf(path, sizeof path, "%s/kernels.jsonl", setup->output_folder) >= (int)sizeof path)
    return "the output folder's path is too long";
  list.file = fopen(path, "w");
  *state = &list;
  return list.file ? NULL : strerror(errno);
}

/* A name can hold any character, NUL included. */
static void put_string(FILE* file, wavetap_text text) {
  fputc('"', file);
  for (uint32_t i = 0; i < text.length; i++) {
    unsigned char byte = (unsigned char)text.data[i];
    if (byte < ' ' || byte == '"' || byte == '\\')
      fprintf(file, "\\u%04x", byte);
    else
      fputc(byte, file);
  }
  fputc('"', file);
}

static void begin_line(FILE* file, int64_t process, int64_t dispatch_id) {
  fprintf(file, "{\"process\": %" PRId64 ", \"dispatch_id\": %" PRId64, process, dispatch_id);
}

static wavetap_error kernels(void* state, const wavetap_kernel* const* entries, size_t count) {
  kernel_list* list = state;
  for (size_t i = 0; i < count; i++) {
    const wavetap_kernel* kernel = entries[i];
    if (kernel->end_ns - kernel->start_ns < list->min_ns) continue;
    begin_line(list->file, kernel->process, kernel->dispatch_id);
    fputs(", \"kernel\": ", list->file);
    put_string(list->file, kernel->name);
    if (kernel->registers != WAVETAP_NULL)
      fprintf(list->file, ", \"registers\": %" PRId64, kernel->registers);
    fprintf(list->file, ", \"ns\": %" PRId64 "}\n", kernel->end_ns - kernel->start_ns);
  }
  return fflush(list->file) == 0 ? NULL : strerror(errno);
}

static wavetap_error counters(void* state, const wavetap_counter* const* entries, size_t count) {
  FILE* file = ((kernel_list*)state)->file;
  for (size_t i = 0; i < count; i++) {
    begin_line(file, entries[i]->process, entries[i]->dispatch_id);
    fputs(", \"counter\": ", file);
    put_string(file, entries[i]->name);
    if (isfinite(entries[i]->value))
      fprintf(file, ", \"value\": %.17g}\n", entries[i]->value);
    else
      fputs(", \"value\": null}\n", file);
  }
  return fflush(file) == 0 ? NULL : strerror(errno);
}

static wavetap_error finalize(void* state) {
  FILE* file = ((kernel_list*)state)->file;
  int failed = ferror(file);
  if (fclose(file) != 0) return strerror(errno);
  return failed ? "kernels.jsonl could not be written" : NULL;
}

const wavetap_plugin* wavetap_output_plugin(void) {
  static const wavetap_plugin plugin = {
      .size = sizeof plugin,
      .version = WAVETAP_PLUGIN_VERSION,
      .initialize = initialize,
      .finalize = finalize,
      .kernels = kernels,
      .counters = counters,
  };
  return &plugin;
}
