// An OpenCL program that does what its arguments say, in order. Usage: scripted WORD[=VALUE]...
// `repeat=N` does the words after it N times.
#include "opencl.h"
#include <dlfcn.h>
#include <nvtx3/nvToolsExt.h>

static struct opencl cl;
static cl_kernel tick, tock, spin;
static cl_command_queue queues[2], queue;
static cl_event gate, signalled;
static nvtxRangeId_t started;
static pthread_t noisy[2];
static _Atomic int is_over;

static void* make_noise(void*) {
  cl_command_queue own = clCreateCommandQueue(cl.context, cl.device, 0, NULL);
  for (cl_kernel kernel = make_kernel(&cl, "tock"); !is_over; usleep(200)) launch(own, kernel, 2), clFinish(own);
  return NULL;
}

static void open_queues(void) {
  cl = open_opencl(0);
  queue = queues[0] = cl.queue, queues[1] = clCreateCommandQueue(cl.context, cl.device, 0, NULL);
  tick = make_kernel(&cl, "tick"), tock = make_kernel(&cl, "tock");
}

// A kernel that runs until the process ends or, if it is given no buffer, faults.
static void enqueue_spin(int faults) {
  const char* source = "kernel void spin(volatile global int* flag) { while (!*flag); }";
  struct opencl own = cl;
  REQUIRE(own.program = clCreateProgramWithSource(cl.context, 1, &source, NULL, NULL));
  CHECK(clBuildProgram(own.program, 0, NULL, NULL, NULL, NULL));
  cl_mem flag = faults ? NULL : clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, sizeof(int), &(int){0}, NULL);
  CHECK(clSetKernelArg(spin = make_kernel(&own, "spin"), 0, sizeof flag, &flag));
  launch(queue, spin, 1);
}

static void act(const char* word, const char* value) {
  const long number = atol(value);
#define ON(name) else if (!strcmp(word, name))
  if (!strcmp(word, "opencl")) open_queues();
  ON("tick") launch(queue, tick, number);
  ON("tock") launch(queue, tock, number);
  ON("spin") enqueue_spin(0);
  ON("fault") enqueue_spin(1);
  ON("queue") queue = queues[number];
  ON("finish") clFinish(queue);
  // What follows on this queue, or else one kernel, waits for `release`, which fails it if given a negative number.
  ON("hold") clEnqueueBarrierWithWaitList(queue, 1, (gate = clCreateUserEvent(cl.context, NULL), &gate), NULL);
  ON("gated") clEnqueueTask(queue, tick, 1, (gate = clCreateUserEvent(cl.context, NULL), &gate), NULL);
  ON("release") clSetUserEventStatus(gate, number);
  // One kernel has an event, for which one kernel, this queue or the host can then wait.
  ON("signal") clEnqueueTask(queue, tick, 0, NULL, &signalled);
  ON("follow") clEnqueueTask(queue, tock, 1, &signalled, NULL);
  ON("barrier") clEnqueueBarrierWithWaitList(queue, 1, &signalled, NULL);
  ON("await") clWaitForEvents(1, &signalled);
  ON("noise") for (int i = 0; i < 2; i++) pthread_create(&noisy[i], NULL, make_noise, NULL);
  ON("push") nvtxRangePushA(value);
  ON("pop") nvtxRangePop();
  ON("start") started = nvtxRangeStartA(value);
  ON("end") nvtxRangeEnd(started);
  ON("ranges") for (long i = 0; i < number; i++) nvtxRangePushA("leaf"), nvtxRangePop();
  ON("call") ((int (*)(long))dlsym(RTLD_DEFAULT, value))(0);
  ON("sleep") usleep(number * 1000);
  ON("wait") handshake(value);
  ON("time") printf("%lld\n", now_ns());
  ON("shell") { REQUIRE(!system(value)); }
  ON("abort") abort();
  else REQUIRE(!word);
}

static void run(char** words) {
  for (; *words; words++) {
    char *word = strdupa(*words), *value = strchrnul(word, '=');
    if (*value) *value++ = 0;
    if (strcmp(word, "repeat")) act(word, value);
    else for (long turn = 1; turn < atol(value); turn++) run(words + 1);
  }
}

int main(int, char** argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  run(argv + 1);
  is_over = 1;
  for (int i = 0; i < 2 && noisy[i]; i++) pthread_join(noisy[i], NULL);
}
