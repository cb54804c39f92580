// Some of NCCL's functions, each of which launches one OpenCL kernel, at once or as its group ends.
#include "../programs/opencl.h"

static struct opencl cl;
static int open_groups;

static int run(void) {
  if (!cl.queue) cl = open_opencl(0);
  launch(cl.queue, make_kernel(&cl, "tick"), !open_groups);
  return clFinish(cl.queue);
}

// A communicator is its size and a rank.
int ncclCommCount(const int* communicator, int* size) { return *size = communicator[0], 0; }
int ncclCommUserRank(const int* communicator, int* rank) { return *rank = communicator[1], 0; }
int ncclGroupStart(void) { return open_groups++, 0; }
int ncclGroupEnd(void) { return open_groups--, run(); }
int ncclAllReduce(const void*, void*, size_t, int, int, const int* communicator, void*) { return communicator ? run() : 4; }
int ncclSend(const void*, size_t, int, int, const int*, void*) { return run(); }
