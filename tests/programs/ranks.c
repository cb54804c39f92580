// An MPI program. Each rank launches 100 kernels and its rank more, and rank 2 is slow. Usage: ranks [KILLED_RANK]
#include "opencl.h"
#include <mpi.h>

int main(int count, char** words) {
  int rank;
  MPI_Init(&count, &words);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  struct opencl cl = open_opencl(0);
  cl_kernel tick = make_kernel(&cl, "tick");

  // The slow rank's work begins before all the others' and ends after it, however busy the machine is.
  int is_slow = rank == 2;
  launch(cl.queue, tick, is_slow);
  CHECK(clFinish(cl.queue));
  MPI_Barrier(MPI_COMM_WORLD);
  launch(cl.queue, tick, is_slow ? 0 : 100 + rank);
  CHECK(clFinish(cl.queue));
  MPI_Barrier(MPI_COMM_WORLD);
  if (is_slow) usleep(500000), launch(cl.queue, tick, 99 + rank);
  CHECK(clFinish(cl.queue));

  if (count > 1) {
    usleep(1000000);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == atoi(words[1])) raise(SIGKILL);
  }
  return MPI_Finalize();
}
