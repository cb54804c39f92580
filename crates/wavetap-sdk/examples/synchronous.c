/* Samples every counter of the first device three times, into an array.
 *
 *   cc synchronous.c $(pkg-config --cflags --libs wavetap)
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

static void show_device(const wavetap_device_info* device, void* user) {
  (void)user;
  printf("device %" PRIu64 " is %s\n", device->device, device->name);
}

static void choose_all(wavetap_choice* choice, uint64_t device, void* user) {
  (void)device, (void)user;
  check(wavetap_choose(choice, "*"));
}

int main(void) {
  wavetap_context context;
  check(wavetap_list_devices(show_device, NULL));
  check(wavetap_context_create(&context));
  check(wavetap_configure_device_counting(context, 0, WAVETAP_NO_BUFFER, choose_all, NULL));
  check(wavetap_context_start(context));

  for (uint64_t step = 1; step <= 3; step++) {
    wavetap_reading readings[64];
    size_t count = 64;
    thrd_sleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
    check(wavetap_context_sample(context, step, 0, readings, sizeof *readings, &count));
    for (const wavetap_reading* reading = readings; reading < readings + count; reading++) {
      printf("step %" PRIu64 " %s ", reading->tag, reading->name);
      reading->reason ? printf("is unknown: %s\n", reading->reason) : printf("%.1f\n", reading->value);
    }
  }
  check(wavetap_context_stop(context));
  check(wavetap_finalize());
}
