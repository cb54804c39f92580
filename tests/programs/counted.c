// OpenCL programs whose counters are known: `touch` faults in as many fresh pages as it is told to.
// Usage: counted MODE [COUNT]. The file `runs` grows by a byte with each run.
#include "opencl.h"
#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <nvtx3/nvToolsExt.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { PAGES_A_STEP = 1000 };

static struct opencl cl;
static cl_kernel tick, touch, collective;
static long run;

static void start(void) {
  const char* source =
      "kernel void touch(global char* bytes, long size, long page) {"
      "  for (long at = 0; at < size; at += page) bytes[at] = 1;"
      "}"
      "kernel void ncclPretend() {}";
  const int runs = open("runs", O_CREAT | O_WRONLY | O_APPEND, 0600);
  REQUIRE(write(runs, ".", 1) == 1);
  printf("run %ld\n", run = lseek(runs, 0, SEEK_CUR));
  cl = open_opencl(0);
  tick = make_kernel(&cl, "tick");
  REQUIRE(cl.program = clCreateProgramWithSource(cl.context, 1, &source, NULL, NULL));
  CHECK(clBuildProgram(cl.program, 0, NULL, NULL, NULL, NULL));
  touch = make_kernel(&cl, "touch");
  collective = make_kernel(&cl, "ncclPretend");
}

// Every step's launch has the same name and shape, so only its counters tell it from the others.
static void step(long number) {
  const long page = getpagesize(), size = number * PAGES_A_STEP * page;
  void* bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  madvise(bytes, size, MADV_NOHUGEPAGE);
  cl_mem buffer = clCreateBuffer(cl.context, CL_MEM_USE_HOST_PTR, size, bytes, NULL);
  CHECK(clSetKernelArg(touch, 0, sizeof buffer, &buffer));
  CHECK(clSetKernelArg(touch, 1, sizeof size, &size));
  CHECK(clSetKernelArg(touch, 2, sizeof page, &page));
  char name[32];
  sprintf(name, "step %ld", number);
  nvtxRangePushA(name);
  launch(cl.queue, touch, 1);
  nvtxRangePop();
}

static void steps(long count) {
  start();
  for (long number = 1; number <= count; number++) step(number), launch(cl.queue, tick, 1);
  CHECK(clFinish(cl.queue));
}

static void with_collective(long count) { steps(count), launch(cl.queue, collective, 1), clFinish(cl.queue); }

// The second run lacks the second of four steps, and nothing shows which.
static void drifting(long) {
  start();
  for (long number = 1; number <= 4; number++)
    if (run != 2 || number != 2) step(number);
  launch(cl.queue, tick, 1);
  CHECK(clFinish(cl.queue));
}

static void failing(long which_run) { steps(2), exit(run == which_run ? 3 : 0); }

static void reading(long count) { steps(scanf("%ld", &count) == 1 ? count : 0); }

static void waiting(long count) { signal(SIGTERM, SIG_IGN), steps(count), handshake("done"); }

static void CL_CALLBACK launch_more(cl_event, cl_int, void* done) {
  launch(cl.queue, tick, 1);
  *(volatile int*)done = 1;
}

// Waiting for either `tick` as it is launched would hang.
static void entangled(long) {
  start();
  cl_event gate = clCreateUserEvent(cl.context, NULL), event;
  volatile int done = 0;
  CHECK(clEnqueueTask(cl.queue, tick, 1, &gate, &event));
  CHECK(clSetEventCallback(event, CL_COMPLETE, launch_more, (void*)&done));
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  while (!done) usleep(1000);
  CHECK(clFinish(cl.queue));
  step(1);
  CHECK(clFinish(cl.queue));
}

// Runs a command as a container's default policy would: without perf events.
static void deny(long) {
  struct sock_filter rules[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_perf_event_open, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  REQUIRE(!prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  REQUIRE(!prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, rules}));
  REQUIRE(!execv(arguments[2], arguments + 2));
}

int main(int, char** argv) {
  return run_mode(argv, (struct mode[]){{"steps", steps}, {"collective", with_collective}, {"drifting", drifting},
      {"failing", failing}, {"reading", reading}, {"waiting", waiting}, {"entangled", entangled}, {"deny", deny},
      {NULL, NULL}});
}
