// Kernels with known access patterns. Each is run over 256 work-items, in groups of 64 unless it says
// otherwise. Tests find lines by the words in their comments.
#define KERNEL(name) kernel void name(global const int* in, global int* out)
#define I get_global_id(0)

KERNEL(unit) {
  out[I] = in[I];  // unit
}

KERNEL(strided) {
  out[I] = in[I * 8];  // strided
}

KERNEL(misaligned) {
  out[I] = in[I + 1];  // misaligned
}

KERNEL(broadcast) {
  out[I] = in[get_group_id(0)];  // broadcast
}

KERNEL(scattered) {
  out[I] = in[I * I * 37 % 8191];  // scattered
}

KERNEL(wide) {
  ((global int8*)out)[I] = ((global const int8*)in)[I];  // wide
}

KERNEL(partly_active) {
  if (get_local_id(0) < 8) out[I] = in[I];  // partly_active
}

// In each turn, the lanes that take the branch read one stretch. Pairing each lane's n-th load would not.
KERNEL(branch_in_loop) {
  int sum = 0;
  for (int turn = 0; turn < in[4]; turn++)
    if (get_local_id(0) / 8 % 4 == turn) sum += in[turn * 1024 + I % 8];  // branch_in_loop
  out[I] = sum;
}

// Half of the lanes leave the inner loop early, and all begin it again together.
KERNEL(unequal_trips) {
  int sum = 0;
  for (int outer = 0; outer < in[2]; outer++)
    for (int inner = 0; inner < in[1 + get_local_id(0) / 16 % 2 * 2]; inner++)
      sum += in[(outer * 4 + inner) * 256 + I];  // unequal_trips
  out[I] = sum;
}

__attribute__((noinline)) int fetch(global const int* from) {
  return *from;  // called
}

// The first call is made by half of the lanes, and the second by all.
KERNEL(called) {
  int first = get_local_id(0) % 32 < 16 ? fetch(in + 4096 + I) : 0;
  out[I] = first + fetch(in + I);
}

KERNEL(atomics) {
  atomic_add(out + I * 2, 1);  // atomics
}

KERNEL(own_array) {
  int own[32];
  for (int i = 0; i < in[32]; i++) own[i] = in[i];
  out[I] = own[I % 32];  // own_array
}

KERNEL(copied) {
  local int tile[64];
  event_t done = async_work_group_strided_copy(tile, in, 64, 8, 0);  // copied
  wait_group_events(1, &done);
  out[I] = tile[get_local_id(0)];
}

// Run over 32 x 32 work-items, in one group.
KERNEL(transpose) {
  local int tile[32][32];
  size_t x = get_local_id(0), y = get_local_id(1);
  tile[y][x] = in[y * 32 + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  out[y * 32 + x] = tile[x][y];  // transpose
}

KERNEL(transpose_padded) {
  local int tile[32][33];
  size_t x = get_local_id(0), y = get_local_id(1);
  tile[y][x] = in[y * 32 + x];
  barrier(CLK_LOCAL_MEM_FENCE);
  out[y * 32 + x] = tile[x][y];  // transpose_padded
}

// Run with the group's size left to the driver.
KERNEL(any_group) {
  out[I] = in[I * 8];  // any_group
}

kernel void any_stride(global const int* in, global int* out, int stride) {
  out[I] = in[I * stride];  // any_stride
}

kernel void long_loop(global const int* in, global int* out, int turns) {
  int sum = 0;
  for (int turn = 0; turn < turns; turn++) sum += in[turn % 4096];
  out[I % 4096] = sum;
}

// Oclgrind gives up at the trap.
KERNEL(trapped) {
  out[I] = in[I];
  if (I == 130) __builtin_trap();
}

kernel void textured(read_only image2d_t in, global int* out) {
  out[I] = read_imagei(in, (int2)(I % 16, I / 16 % 16)).x;
}

KERNEL(astray) {
  out[I] = I ? 0 : in[1 << 20];
}
