// Loads the tool in HSA_TOOLS_LIB as ROCr does, but with a core table of a version that does not exist.
#include <dlfcn.h>
#include <hsa/hsa_api_trace.h>

#include <cstdlib>

int main() {
  static HsaApiTableContainer tables;
  tables.core.version.major_id = 9;
  void* on_load = dlsym(dlopen(getenv("HSA_TOOLS_LIB"), RTLD_LAZY), "OnLoad");
  const bool accepts = reinterpret_cast<bool (*)(HsaApiTable*, uint64_t, uint64_t, void*)>(on_load)(&tables.root, 3, 0, nullptr);
  return accepts || tables.core.hsa_queue_create_fn;
}
