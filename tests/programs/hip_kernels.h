// Kernels for hip_memory.cpp. Each takes two buffers. Tests find lines by the words in their comments.
#include "arithmetic.h"
#include "opencl_as_hip.h"

#define KERNEL(name) extern "C" __attribute__((global)) void name(int* in, int* out)
#define THREAD __builtin_amdgcn_workitem_id_x()
#define BLOCK __builtin_amdgcn_workgroup_id_x()
#define I (BLOCK * 64 + THREAD)
#define READ(place) __hip_atomic_load(place, __ATOMIC_ACQUIRE, 5)
#define WRITE(place, value) __hip_atomic_store(place, value, __ATOMIC_RELEASE, 5)

KERNEL(arithmetic) {
  for (int which = 0; which < FORMULAS; which++)
    ((u64*)out)[which * 256 + I] = formula(which, ((u64*)in)[I], ((u64*)in)[256 + I]);
}

KERNEL(make_indices) {
  out[I] = I * 32;
}

// Its addresses depend on what an earlier kernel or copy left in `in`.
KERNEL(gather) {
  out[8192 + I] = out[in[I]];  // gather
}

__attribute__((device)) int step_in_module = 1;

KERNEL(set_step) {
  step_in_module = 32;
}

KERNEL(by_variable) {
  out[I] = in[I * step_in_module];  // by_variable
}

KERNEL(increment) {
  out[I] += 1;
}

// Every block touches one line 64 times over.
KERNEL(wide_grid) {
  out[THREAD * 32] = BLOCK;  // wide_grid
}

KERNEL(endless) {
  for (int turn = 0; turn < in[1]; turn++) out[(turn * 64 + THREAD) % 8192] += turn;  // endless
}

KERNEL(waits_for_host) {
  while (!READ(in)) __builtin_amdgcn_s_sleep(1);
}

// As in a scan, each block waits for the one before it.
KERNEL(chained) {
  while (BLOCK && !READ(in + BLOCK - 1)) __builtin_amdgcn_s_sleep(1);
  out[I * 2] = 1;  // chained
  if (THREAD == 0) WRITE(in + BLOCK, 1);
}

typedef float four_floats __attribute__((ext_vector_type(4)));

static __attribute__((device)) int product(int* in) {
  return __builtin_amdgcn_mfma_f32_16x16x4f32(in[I], in[I], four_floats{}, 0, 0, 0)[0];  // product
}

KERNEL(product_as_data) {
  out[I * 2] = product(in);  // product_as_data
}

KERNEL(product_as_address) {
  out[I] = in[product(in) & 1023];  // product_as_address
}

KERNEL(product_as_condition) {
  for (int turn = product(in) & 3; turn > 0; turn--) WRITE(out + I, turn);  // product_as_condition
}

// A NaN, and a division by zero.
KERNEL(invalid_floats) {
  out[I] = in[(float)in[0] / (float)in[0] == 1.0f ? 0 : I];  // invalid_floats
}

static __attribute__((device, noinline)) void add_to(int* place) {
  *place += 1;  // any_space
}

// One function is given global, shared and private memory.
KERNEL(any_space) {
  __attribute__((shared)) int tile[128];
  int own[64];  // A smaller one would be moved to shared memory.
  own[1] = 0;
  tile[THREAD * 2] = 0;
  add_to(out + I), add_to(tile + THREAD * 2), add_to(own + in[1]);
  out[I] += tile[THREAD * 2] + own[1];
}

KERNEL(straight_to_shared) {
  __attribute__((shared)) int tile[64];
#if defined(__gfx942__) || defined(__gfx950__)
  typedef __attribute__((address_space(1))) void* of_global;
  typedef __attribute__((address_space(3))) void* of_shared;
  __builtin_amdgcn_global_load_lds((of_global)(in + THREAD * 8), (of_shared)tile, 4, 0, 0);  // straight_to_shared
#endif
  __builtin_amdgcn_s_waitcnt(0), barrier(0);
  out[tile[THREAD]] = 1;  // after_shared
}

KERNEL(divergent) {
  if (THREAD % 4 == 0) WRITE(out + I, 1);  // divergent
}
