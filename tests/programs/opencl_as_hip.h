// Makes accesses.cl compile as HIP, so that the very same lines can be judged on Oclgrind and on an AMD GPU.
#undef __global__
#define kernel extern "C" __attribute__((__global__))
#define global
#define local __attribute__((shared))
#define read_only
#define get_local_id(axis) ((size_t)((axis) ? __builtin_amdgcn_workitem_id_y() : __builtin_amdgcn_workitem_id_x()))
#define get_group_id(axis) ((size_t)__builtin_amdgcn_workgroup_id_x())
#define get_global_id(axis) (get_group_id(0) * __builtin_amdgcn_workgroup_size_x() + get_local_id(0))
#define barrier(fence) \
  (__builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup"), __builtin_amdgcn_s_barrier(), \
   __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup"))
#define atomic_add(place, value) __hip_atomic_fetch_add(place, value, __ATOMIC_RELAXED, 4)
#define async_work_group_strided_copy(to, from, count, stride, event) (to[get_local_id(0)] = from[get_local_id(0) * stride])
#define wait_group_events(count, events) barrier(0)
#define int8 eight_ints
#define int2 int
#define read_imagei(image, place) eight_ints{}
typedef int event_t, image2d_t, eight_ints __attribute__((ext_vector_type(8)));
typedef __SIZE_TYPE__ size_t;

#pragma clang force_cuda_host_device begin
#include "accesses.cl"
#pragma clang force_cuda_host_device end
#undef global
#undef local
#undef kernel
#undef int2
#undef I
#undef KERNEL
