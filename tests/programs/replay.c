// Plays a CUDA program over stand-ins/cupti.c, starting the agent as the driver would.
// Usage: replay MODE. OWN_CUPTI names a library for the program to load first.
#include "opencl.h"
#include <dlfcn.h>
#include <link.h>
#include <nvtx3/nvToolsExt.h>

static void* cupti;

static int find_cupti(struct dl_phdr_info* object, size_t, void*) {
  return strstr(object->dlpi_name, "libcupti") && (cupti = dlopen(object->dlpi_name, RTLD_LAZY));
}

static void run(int finish) {
  if (getenv("OWN_CUPTI")) REQUIRE(dlopen(getenv("OWN_CUPTI"), RTLD_LAZY));
  void* agent = dlopen(getenv("CUDA_INJECTION64_PATH"), RTLD_LAZY);
  REQUIRE(((int (*)(void))dlsym(agent, "InitializeInjection"))());
  if (!dl_iterate_phdr(find_cupti, NULL) || getenv("REFUSE")) return;
  nvtxRangePushA("replayed");
  ((void (*)(int))dlsym(cupti, "stand_in_run"))(finish);
  nvtxRangePop();
}

static void plain(long) { run(1); }
static void quick(long) { run(1), _exit(0); }
static void replaced(long) { run(1), execl("/bin/true", "true", NULL); }
static void killed(long) { run(1), usleep(1000000), raise(SIGKILL); }
static void hung(long and_killed) { run(0), and_killed && raise(SIGKILL); }
static void peer(long) { run(1), ((void (*)(void))dlsym(cupti, "stand_in_peer_copy"))(); }

static void one_kernel(long) { run(1), ((void (*)(char*))dlsym(cupti, "stand_in_run_kernel"))(getenv("MODULE")); }

static void with_opencl(long count) {
  run(1);
  struct opencl cl = open_opencl(0);
  launch(cl.queue, make_kernel(&cl, "tick"), count);
  CHECK(clFinish(cl.queue));
}

static void rival_request(void** buffer, size_t* size, size_t*) { *buffer = malloc(*size = 1 << 16); }
static void rival_complete(void*, int, void* buffer, size_t, size_t) { free(buffer); }

// A tool that reaches CUPTI by some way that the agent cannot see.
static void rival(long) {
  run(1);
  ((void (*)(void*, void*))dlsym(cupti, "stand_in_register_unseen"))(rival_request, rival_complete);
}

int main(int, char** argv) {
  return run_mode(argv, (struct mode[]){{"plain", plain}, {"_exit", quick}, {"exec", replaced}, {"killed", killed},
      {"hung", hung}, {"peer", peer}, {"one-kernel", one_kernel}, {"with-opencl", with_opencl}, {"rival", rival}, {NULL, NULL}});
}
