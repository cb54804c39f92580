// The source of module.cubin, which the stand-in Sanitizer loads. To make that again, in /tmp/module:
// nvcc -arch=sm_90 -cubin -rdc=true -lineinfo module.cu

extern "C" __device__ __noinline__ float fetch(const float* in) {
  return in[threadIdx.x * 8];
}

extern "C" __global__ void gather(const float* in, float* out) {
  float value = fetch(in);
  atomicAdd(&out[threadIdx.x], value);
}

extern "C" __global__ void bulk(float* out, unsigned staged) {
  asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 256;" ::"l"(out), "r"(staged));
  out[threadIdx.x] = 1;
}

extern "C" __device__ __noinline__ float look_up(cudaTextureObject_t texture) { return tex2D<float>(texture, 0, 0); }

extern "C" __global__ void textured(cudaTextureObject_t texture, float* out) { *out = look_up(texture); }
