// What every test program needs.
#pragma once
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define REQUIRE(condition)                                                  \
  do {                                                                      \
    if (!(condition)) {                                                     \
      fprintf(stderr, "%s:%d: not so: %s\n", __FILE__, __LINE__, #condition); \
      _exit(99);                                                            \
    }                                                                       \
  } while (0)

struct mode {
  const char* name;
  void (*run)(long count);
};

static char** arguments;

// Runs the mode that the first argument names, with the second as its count.
static inline int run_mode(char** argv, const struct mode* modes) {
  arguments = argv;
  setvbuf(stdout, NULL, _IOLBF, 0);
  while (modes->name && strcmp(modes->name, argv[1])) modes++;
  REQUIRE(modes->name);
  modes->run(argv[2] ? atol(argv[2]) : 0);
  return 0;
}

static inline long long now_ns(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec * 1000000000LL + time.tv_nsec;
}

// Prints a word and waits for a line, so that the test can act at a known point.
static inline void handshake(const char* word) {
  puts(word);
  for (int c = 0; c != '\n' && c != EOF;) c = getchar();
}

static inline void on_threads(int count, void* (*run)(void*), long argument) {
  pthread_t threads[count];
  for (int i = 0; i < count; i++) REQUIRE(!pthread_create(&threads[i], NULL, run, (void*)argument));
  for (int i = 0; i < count; i++) pthread_join(threads[i], NULL);
}

static inline void wait_for_children(void) {
  for (int status; wait(&status) > 0;) REQUIRE(status == 0);
}
