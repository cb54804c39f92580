// Loads a program privately and late, as Python loads an extension, and finds it by its own run path.
// With -DOWN_GMON it defines __gmon_start__ itself, as one built for gprof does.
#include "common.h"
#include <dlfcn.h>

#ifdef OWN_GMON
void __gmon_start__(void) {}
#endif

int main(int argc, char** argv) {
  void* program = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
  REQUIRE(program);
  return ((int (*)(int, char**))dlsym(program, "main"))(argc - 1, argv + 1);
}
