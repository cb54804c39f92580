// A kernel in which a quarter of each warp's lanes run a long loop. The GPU checks find its lines by their text.
#include "check.h"

extern "C" __global__ void divergent(float* data, int turns) {
  const int place = blockIdx.x * blockDim.x + threadIdx.x;
  float value = data[place];
  if (threadIdx.x % 4 == 0)
#pragma unroll 1
    for (int i = 0; i < turns; i++)
      value = __sinf(value) * value + 0.5f;
  data[place] = value;
}

int main() {
  float* data;
  CHECK(cudaMalloc(&data, 4 << 22));
  for (int i = 0; i < 2; i++) divergent<<<1 << 14, 256>>>(data, 5000);
  CHECK(cudaDeviceSynchronize());
}
