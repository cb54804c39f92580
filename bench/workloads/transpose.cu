// Transposes a matrix through shared memory. -DPADDING=1 removes its bank conflicts.
#include <cstdio>

#ifndef PADDING
#define PADDING 0
#endif
constexpr int SIDE = 8192, TILE = 32, ROWS = 8;

__global__ void transpose(const float* in, float* out) {
  __shared__ float tile[TILE][TILE + PADDING];
  const int left = blockIdx.x * TILE, top = blockIdx.y * TILE, x = threadIdx.x;
  for (int y = threadIdx.y; y < TILE; y += ROWS)
    tile[y][x] = in[(top + y) * SIDE + left + x];
  __syncthreads();
  for (int y = threadIdx.y; y < TILE; y += ROWS)
    out[(left + y) * SIDE + top + x] = tile[x][y];
}

int main() {
  float *in, *out;
  cudaMalloc(&in, sizeof(float) * SIDE * SIDE);
  cudaMalloc(&out, sizeof(float) * SIDE * SIDE);
  for (int i = 0; i < 100; i++) transpose<<<dim3(SIDE / TILE, SIDE / TILE), dim3(TILE, ROWS)>>>(in, out);
  return cudaDeviceSynchronize();
}
