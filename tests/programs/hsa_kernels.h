// For hsa.cpp.
extern "C" __attribute__((global)) void spread(int* out) {
  __attribute__((shared)) int tile[100];
  const int thread = __builtin_amdgcn_workitem_id_x();
  ((volatile int*)tile)[thread] = thread;
  out[thread * 32] = ((volatile int*)tile)[thread];
}
