// Uses ROCTx as linked or, given a library's path, through functions looked up in that library.
#include "common.h"
#include <dlfcn.h>
#include <roctracer/roctx.h>

#define USE(name) (library ? (__typeof__(&name))dlsym(library, #name) : name)

int main(int, char** argv) {
  void* library = argv[1] ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  REQUIRE(USE(roctxRangePop)() < 0);
  REQUIRE(USE(roctxRangePushA)("outer") == 0);
  roctx_range_id_t request = USE(roctxRangeStartA)("request");
  REQUIRE(USE(roctxRangePushA)("inner") == 1);
  USE(roctxMarkA)("mark");
  REQUIRE(USE(roctxRangePop)() == 1);
  USE(roctxRangeStop)(request);
  REQUIRE(USE(roctxRangePop)() == 0);
}
