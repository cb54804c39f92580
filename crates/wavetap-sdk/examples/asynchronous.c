/* Asks for a sample of the first device at each step of a loop, without waiting for it. A callback
 * gets the readings in batches.
 *
 *   cc asynchronous.c $(pkg-config --cflags --libs wavetap)
 */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <threads.h>
#include <wavetap.h>

static void check(wavetap_status status) {
  if (status == WAVETAP_OK) return;
  fprintf(stderr, "%s: %s\n", wavetap_status_name(status), wavetap_last_error());
  exit(1);
}

static void choose(wavetap_choice* choice, uint64_t device, void* names) {
  (void)device;
  for (const char** name = names; *name; name++) check(wavetap_choose(choice, *name));
}

static void take(const wavetap_reading* const* readings, size_t count, uint64_t dropped, void* total) {
  printf("a batch of %zu, with %" PRIu64 " dropped so far\n", count, dropped);
  for (size_t i = 0; i < count; i++) printf("step %" PRIu64 " %s %.1f\n", readings[i]->tag, readings[i]->name, readings[i]->value);
  *(size_t*)total += count;
}

int main(void) {
  const char* names[] = {"*_activity", "memory_used", NULL};
  size_t total = 0;
  const wavetap_buffer_options options = {
      .size = sizeof options, .capacity = 1024, .watermark = 8, .on_full = WAVETAP_ON_FULL_DROP, .callback = take, .user = &total};
  wavetap_buffer buffer;
  wavetap_context context;
  check(wavetap_buffer_create(&options, &buffer));
  check(wavetap_context_create(&context));
  check(wavetap_configure_device_counting(context, 0, buffer, choose, names));
  check(wavetap_context_start(context));

  for (uint64_t step = 1; step <= 10; step++) {
    thrd_sleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    check(wavetap_context_sample(context, step, WAVETAP_SAMPLE_ASYNC, NULL, 0, NULL));
  }
  check(wavetap_buffer_flush(buffer));
  printf("%zu readings in all\n", total);
  check(wavetap_finalize());
}
