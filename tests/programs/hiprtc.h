// Compiles device code with hiprtc, whose header not every ROCm package has.
#pragma once
#include <string>
#include <vector>

#undef _GNU_SOURCE
#include "common.h"

extern "C" {
int hiprtcCreateProgram(void**, const char*, const char*, int, void*, void*);
int hiprtcCompileProgram(void*, int, const char**);
int hiprtcGetProgramLog(void*, char*);
int hiprtcGetCodeSize(void*, size_t*);
int hiprtcGetCode(void*, char*);
}

// Compiles a file that is beside this one.
static inline std::vector<char> compile(const std::string& file, std::vector<const char*> options) {
  const std::string own = __FILE__, source = "#include \"" + own.substr(0, own.rfind('/') + 1) + file + "\"\n";
  void* program;
  size_t size;
  REQUIRE(!hiprtcCreateProgram(&program, source.c_str(), "kernels", 0, nullptr, nullptr));
  if (hiprtcCompileProgram(program, options.size(), options.data())) {
    static char log[1 << 20];
    hiprtcGetProgramLog(program, log), fputs(log, stderr), exit(99);
  }
  REQUIRE(!hiprtcGetCodeSize(program, &size));
  std::vector<char> code(size);
  REQUIRE(!hiprtcGetCode(program, code.data()));
  return code;
}
