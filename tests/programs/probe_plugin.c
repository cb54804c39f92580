// An output plugin that logs all that it is given, and misbehaves on request:
// --plugin-option FUNCTION=crash|hang|exit|fail|print. -DVERSION=N and -DAT_LOAD=ACTION do so earlier.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../../crates/wavetap-export/include/wavetap_plugin.h"

#ifndef VERSION
#define VERSION WAVETAP_PLUGIN_VERSION
#endif
#ifndef SIZE
#define SIZE sizeof(wavetap_plugin)
#endif
#ifndef AT_LOAD
#define AT_LOAD ""
#endif

static char orders[1024];

static wavetap_error act(const char* action) {
  if (strncmp(action, "crash", 5) == 0) abort();
  if (strncmp(action, "exit", 4) == 0) exit(0);
  if (strncmp(action, "print", 5) == 0) puts("a plugin's chatter"), fflush(stdout);
  while (strncmp(action, "hang", 4) == 0) pause();
  return strncmp(action, "fail", 4) == 0 ? "out of ink" : NULL;
}

static wavetap_error obey(const char* function) {
  const char* order = strstr(orders, function);
  return order ? act(order + strlen(function) + 1) : NULL;
}

static wavetap_error initialize(const wavetap_setup* setup, void** state) {
  char path[4096];
  snprintf(path, sizeof path, "%s/probe.log", setup->output_folder);
  FILE* log = *state = fopen(path, "w");
  setlinebuf(log);
  orders[0] = 0;
  for (const char* const* option = setup->options; *option; option++) strcat(orders, *option);
  fprintf(log, "initialize %s %s live=%ld\n", setup->plugin_folder, orders, setup->live);
  return obey("initialize");
}

static wavetap_error finalize(void* log) {
  fputs("finalize\n", log);
  fclose(log);
  return obey("finalize");
}

// Logs a text field and the last field, which is only right if the whole layout is.
#define LOG(table, type, text, last_format, last)                                            \
  static wavetap_error table(void* log, const type* const* entries, size_t count) {          \
    for (size_t i = 0; i < count; i++) {                                                     \
      if (entries[i]->size != sizeof(type) || !WAVETAP_HAS(entries[i], last)) return "size"; \
      const char* name = entries[i]->text.data;                                              \
      fprintf(log, #table " %s " last_format "\n", name ? name : "null", entries[i]->last);  \
    }                                                                                        \
    return obey(#table);                                                                     \
  }

LOG(processes, wavetap_process, ending, "%ld", waited_ns)
LOG(threads, wavetap_thread, name, "%u", name.length)
LOG(devices, wavetap_device, name, "%ld", shared_bytes_per_block)
LOG(losses, wavetap_loss, kind, "%u", reason.length)
LOG(calls, wavetap_call, name, "%u", arguments.length)
LOG(kernels, wavetap_kernel, name, "%u", timing.length)
LOG(copies, wavetap_copy, kind, "%ld", stack_id)
LOG(ranges, wavetap_range, name, "%u", domain.length)
LOG(counters, wavetap_counter, name, "%ld", pass)
LOG(samples, wavetap_sample, name, "%g", value)

const wavetap_plugin* wavetap_output_plugin(void) {
  static const wavetap_plugin plugin = {SIZE, VERSION, initialize, finalize, processes, threads, devices,
      losses, calls, kernels, copies, ranges, counters, samples};
  act(AT_LOAD);
  return &plugin;
}
