// Calls NCCL as rank 1 of 4: an all-reduce, one that is refused, and a group with a send.
#include "common.h"

int ncclGroupStart(void), ncclGroupEnd(void);
int ncclAllReduce(const void* from, void* to, size_t count, int type, int operation, const int* communicator, void* stream);
int ncclSend(const void* from, size_t count, int type, int peer, const int* communicator, void* stream);

enum { INT64 = 4, BFLOAT16 = 9 };

int main(void) {
  const int communicator[] = {4, 1};
  REQUIRE(ncclAllReduce(NULL, NULL, 1000, BFLOAT16, 0, communicator, NULL) == 0);
  REQUIRE(ncclAllReduce(NULL, NULL, 1000, BFLOAT16, 0, NULL, NULL) == 4);
  REQUIRE(ncclGroupStart() == 0 && ncclSend(NULL, 5, INT64, 3, communicator, NULL) == 0 && ncclGroupEnd() == 0);
}
