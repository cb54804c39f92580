// Plays a CUDA program over stand-ins/cupti.c, doing what its arguments say. Usage: scripted_cuda WORD[=VALUE]...
#include "common.h"
#include "own_profiler.h"
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

void stand_in_launch(const char* name, unsigned stream, int finishes), stand_in_finish(void), stand_in_profile(int on);
void stand_in_api_call(uint32_t id), stand_in_migrate(void), stand_in_load_module(const char* path);
void stand_in_finish_after(int flushes), stand_in_open_call(uint32_t id);
int stand_in_state(void), stand_in_traces_managed(void);

int main(int, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  // A profiler may start before CUDA does.
  if (argv[1] && !strcmp(argv[1], "early")) start_profiler(*(argv += 2));
  const char* injected = getenv("CUDA_INJECTION64_PATH");
  if (injected) REQUIRE(((int (*)(void))dlsym(dlopen(injected, RTLD_LAZY), "InitializeInjection"))());
  for (unsigned stream = 7; *++argv;) {
    char *word = *argv, *value = strchrnul(word, '=');
    if (*value) *value++ = 0;
#define ON(name) else if (!strcmp(word, name))
    if (!strcmp(word, "stream")) stream = atoi(value);
    ON("kernel") stand_in_launch(value, stream, 1);
    ON("stuck") stand_in_launch(value, stream, 0);
    ON("graph") stand_in_launch(NULL, stream, 1);
    ON("finish") stand_in_finish();
    ON("finish-after") stand_in_finish_after(atoi(value));
    ON("open-query") stand_in_open_call(CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020);
    ON("profile") stand_in_profile(atoi(value));
    ON("query") stand_in_api_call(CUPTI_RUNTIME_TRACE_CBID_cudaGetLastError_v3020);
    ON("until-managed") while (!stand_in_traces_managed()) usleep(1000);
    ON("migrate") stand_in_migrate();
    ON("module") stand_in_load_module(value);
    ON("start") start_profiler(value);
    ON("stop") stop_profiler();
    ON("many") for (int left = atoi(value); left--; left % 200 || cuptiActivityFlushAll(0)) stand_in_launch("many", stream, 1);
    ON("push") nvtxRangePushA(value);
    ON("pop") nvtxRangePop();
    ON("wait") handshake(value);
    ON("state") puts((const char*[]){"detached", "off", "on"}[stand_in_state()]);
    ON("until-off") while (stand_in_state() == 2) usleep(1000);
    else REQUIRE(!word);
  }
}
