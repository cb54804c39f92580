// Stands in for AMD's ROCTx libraries: libroctx64 with its hook or, with -DSDK, the one that has none.
#include <stddef.h>
#include <stdint.h>

static int (*tracer)(int domain, int operation, void* data);
static __thread int depth;

static void report(int operation, uint64_t first, uint64_t second) {
  if (tracer) tracer(6, operation, (uint64_t[]){first, second});
}

#ifndef SDK
void roctxRegisterTracerCallback(int (*callback)(int, int, void*)) { tracer = callback; }
#endif
void roctxMarkA(const char* message) { report(0, (uint64_t)message, 0); }
int roctxRangePushA(const char* message) { return report(1, (uint64_t)message, 0), depth++; }
int roctxRangePop(void) { return report(2, 0, 0), depth ? --depth : -1; }
void roctxRangeStop(uint64_t id) { report(4, id, 0); }

uint64_t roctxRangeStartA(const char* message) {
  static uint64_t last;
  return report(3, (uint64_t)message, ++last), last;
}
