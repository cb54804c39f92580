// Wraps dlsym as tools that virtualise a GPU do, and counts the driver's functions that are looked up through it.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

static int lookups;

void* dlsym(void* library, const char* name) {
  void* (*real)(void*, const char*) = dlvsym(RTLD_NEXT, "dlsym", "GLIBC_2.2.5");
  lookups += !strncmp(name, "cu", 2);
  return real(library, name);
}

__attribute__((destructor)) static void report(void) {
  if (lookups) printf("lookups %d\n", lookups);
}
