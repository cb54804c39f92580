// Runs the kernels of accesses.cl. Usage: accesses MODE COUNT SOURCE
#include "opencl.h"

#include <sys/resource.h>

enum { ELEMENTS = 8192 };

static struct opencl cl;
static cl_mem in;

static cl_mem make_buffer(int step) {
  int values[ELEMENTS];
  for (int i = 0; i < ELEMENTS; i++) values[i] = i * step;
  cl_mem buffer = clCreateBuffer(cl.context, CL_MEM_COPY_HOST_PTR, sizeof values, values, NULL);
  REQUIRE(buffer);
  return buffer;
}

static cl_command_queue make_queue(void) {
  cl_command_queue queue = clCreateCommandQueueWithProperties(cl.context, cl.device, NULL, NULL);
  REQUIRE(queue);
  return queue;
}

static void start(void) {
  static char text[1 << 16];
  FILE* file = fopen(arguments[3], "r");
  REQUIRE(file && fread(text, 1, sizeof text - 1, file));
  cl = open_opencl(0);
  REQUIRE(cl.program = clCreateProgramWithSource(cl.context, 1, &(const char*){text}, NULL, NULL));
  CHECK(clBuildProgram(cl.program, 0, NULL, NULL, NULL, NULL));
  cl.queue = make_queue();
  in = make_buffer(1);
}

static cl_kernel bind(const char* name, cl_mem from, cl_mem to) {
  cl_kernel kernel = make_kernel(&cl, name);
  CHECK(clSetKernelArg(kernel, 0, sizeof from, &from));
  CHECK(clSetKernelArg(kernel, 1, sizeof to, &to));
  return kernel;
}

static void enqueue(cl_command_queue queue, cl_kernel kernel, cl_event* after, cl_event* done) {
  CHECK(clEnqueueNDRangeKernel(queue, kernel, 1, NULL, &(size_t){256}, &(size_t){64}, after != NULL, after, done));
}

static void enqueue_stride(cl_command_queue queue, cl_mem out, int stride, cl_event* after, cl_event* done) {
  cl_kernel kernel = bind("any_stride", in, out);
  CHECK(clSetKernelArg(kernel, 2, sizeof stride, &stride));
  enqueue(queue, kernel, after, done);
  CHECK(clReleaseKernel(kernel));
}

static unsigned checksum(cl_command_queue queue, cl_mem buffer) {
  unsigned values[ELEMENTS], sum = 0;
  CHECK(clEnqueueReadBuffer(queue, buffer, CL_TRUE, 0, sizeof values, values, 0, NULL, NULL));
  for (int i = 0; i < ELEMENTS; i++) sum = sum * 31 + values[i];
  return sum;
}

// Every kernel with a known pattern, and a checksum of what each wrote.
static void patterns(long _) {
  const char* names[] = {"unit",          "strided", "misaligned", "broadcast", "scattered", "wide",
                         "partly_active", "branch_in_loop", "unequal_trips", "called", "atomics", "own_array",
                         "copied",        "transpose", "transpose_padded", "any_group", NULL};
  start();
  for (const char** name = names; *name; name++) {
    cl_mem out = make_buffer(0);
    cl_kernel kernel = bind(*name, in, out);
    const size_t square[] = {32, 32};
    if (strstr(*name, "transpose")) {
      CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 2, NULL, square, square, 0, NULL, NULL));
    } else if (!strcmp(*name, "any_group")) {
      CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){256}, NULL, 0, NULL, NULL));
    } else {
      enqueue(cl.queue, kernel, NULL, NULL);
    }
    printf("%s %u\n", *name, checksum(cl.queue, out));
    CHECK(clReleaseMemObject(out));
  }
}

// `unit`, and then `any_stride` with strides from 1 to `count`.
static void repeats(long count) {
  start();
  cl_mem out = make_buffer(0);
  enqueue(cl.queue, bind("unit", in, out), NULL, NULL);
  for (int stride = 1; stride <= count; stride++) enqueue_stride(cl.queue, out, stride, NULL, NULL);
  CHECK(clFinish(cl.queue));
}

// Two queues, whose launches run in the opposite order to that in which they were made.
static void* launch_on_thread(void* rounds) {
  static int threads;
  const int stride = __atomic_add_fetch(&threads, 2, __ATOMIC_RELAXED);
  cl_command_queue first = make_queue(), second = make_queue();
  cl_mem outs[] = {make_buffer(0), make_buffer(0)};
  for (long round = 0; round < (long)rounds; round++) {
    enqueue_stride(first, outs[0], stride - 1, NULL, NULL);
    enqueue_stride(second, outs[1], stride, NULL, NULL);
    CHECK(clFinish(second));
    CHECK(clFinish(first));
  }
  printf("%d %d\n", gettid(), stride);
  return NULL;
}

static void threads(long rounds) {
  start();
  on_threads(4, launch_on_thread, rounds);
}

static void* open_gate_later(void* gate) {
  usleep(50000);
  checksum(make_queue(), in);
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  return NULL;
}

// A launch waits for a user event that this thread sets after a flush, and then for another thread's.
static void gated(long _) {
  start();
  cl_mem out = make_buffer(0);
  cl_event gate = clCreateUserEvent(cl.context, NULL), done;
  enqueue_stride(cl.queue, out, 1, &gate, &done);
  CHECK(clFlush(cl.queue));
  CHECK(clSetUserEventStatus(gate, CL_COMPLETE));
  for (cl_int status = CL_QUEUED; status != CL_COMPLETE;)
    CHECK(clGetEventInfo(done, CL_EVENT_COMMAND_EXECUTION_STATUS, sizeof status, &status, NULL));

  pthread_t opener;
  gate = clCreateUserEvent(cl.context, NULL);
  enqueue_stride(cl.queue, out, 2, &gate, NULL);
  REQUIRE(!pthread_create(&opener, NULL, open_gate_later, gate));
  CHECK(clFinish(cl.queue));
  pthread_join(opener, NULL);
}

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static int callbacks_begun;

static void take_mutex(cl_event event, cl_int status, void* _) {
  __atomic_add_fetch(&callbacks_begun, 1, __ATOMIC_SEQ_CST);
  pthread_mutex_lock(&mutex);
  pthread_mutex_unlock(&mutex);
}

static void* finish_queue(void* _) {
  CHECK(clFinish(cl.queue));
  return NULL;
}

// One callback waits for a thread that is calling OpenCL, and another is set after its event.
static void callbacks(long _) {
  start();
  cl_event done;
  pthread_t finisher;
  enqueue_stride(cl.queue, make_buffer(0), 1, NULL, &done);
  CHECK(clSetEventCallback(done, CL_COMPLETE, take_mutex, NULL));
  pthread_mutex_lock(&mutex);
  REQUIRE(!pthread_create(&finisher, NULL, finish_queue, NULL));
  while (__atomic_load_n(&callbacks_begun, __ATOMIC_SEQ_CST) < 1) usleep(1000);
  make_buffer(0);
  pthread_mutex_unlock(&mutex);
  pthread_join(finisher, NULL);
  CHECK(clSetEventCallback(done, CL_COMPLETE, take_mutex, NULL));
  while (__atomic_load_n(&callbacks_begun, __ATOMIC_SEQ_CST) < 2) usleep(1000);
}

// For the benchmark: `groups` work-groups of about 8,000 accesses each.
static void many(long groups) {
  start();
  cl_kernel kernel = bind("long_loop", in, make_buffer(0));
  CHECK(clSetKernelArg(kernel, 2, sizeof(int), &(int){31}));
  CHECK(clEnqueueNDRangeKernel(cl.queue, kernel, 1, NULL, &(size_t){groups * 256}, &(size_t){256}, 0, NULL, NULL));
  CHECK(clFinish(cl.queue));
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("kilobytes %ld\n", usage.ru_maxrss);
}

// What cannot be judged in full: an image, a loop of `turns`, a trap, and a launch that is never waited for.
static void unseen(long turns) {
  start();
  cl_mem out = make_buffer(0);
  const cl_image_format format = {CL_RGBA, CL_SIGNED_INT32};
  const cl_image_desc shape = {CL_MEM_OBJECT_IMAGE2D, 16, 16};
  cl_mem image = clCreateImage(cl.context, CL_MEM_READ_ONLY, &format, &shape, NULL, NULL);
  enqueue(cl.queue, bind("textured", image, out), NULL, NULL);
  cl_kernel kernel = bind("long_loop", in, out);
  CHECK(clSetKernelArg(kernel, 2, sizeof(int), &(int){turns}));
  CHECK(clEnqueueTask(cl.queue, kernel, 0, NULL, NULL));
  enqueue(cl.queue, bind("trapped", in, out), NULL, NULL);
  CHECK(clFinish(cl.queue));
  enqueue(cl.queue, bind("unit", in, out), NULL, NULL);
}

// Two builds give a kernel of one name. Then one launch is out of bounds, and one is refused.
static void rebuilt(long) {
  start();
  cl_mem out = make_buffer(0);
  for (int launch = 0; launch < 8; launch++) {
    if (launch == 4) start(), out = make_buffer(0);
    enqueue(cl.queue, bind("unit", in, out), NULL, NULL);
    CHECK(clFinish(cl.queue));
  }
  enqueue(cl.queue, bind("astray", in, out), NULL, NULL);
  CHECK(clFinish(cl.queue));
  const size_t too_many = 1 << 20;
  REQUIRE(clEnqueueNDRangeKernel(cl.queue, bind("trapped", in, out), 1, NULL, &too_many, &too_many, 0, NULL, NULL));
}

int main(int argc, char** argv) {
  REQUIRE(argc == 4);
  return run_mode(argv, (struct mode[]){{"patterns", patterns}, {"repeats", repeats}, {"threads", threads},
                                        {"gated", gated}, {"callbacks", callbacks}, {"many", many},
                                        {"unseen", unseen}, {"rebuilt", rebuilt}, {}});
}
