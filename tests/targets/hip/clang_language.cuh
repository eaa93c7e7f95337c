// What hipRTC gives a kernel, for a clang with no ROCm. The result is only read, so functions need no bodies.
#pragma once

#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __forceinline__ inline __attribute__((always_inline))
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))

struct Position {
  unsigned x, y, z;
};
#define GK_POSITION(name) \
  (::Position{__builtin_amdgcn_##name##_x(), __builtin_amdgcn_##name##_y(), __builtin_amdgcn_##name##_z()})
#define threadIdx GK_POSITION(workitem_id)
#define blockIdx GK_POSITION(workgroup_id)
#define blockDim GK_POSITION(workgroup_size)
#define gridDim GK_POSITION(grid_size)

// clang-format off
#define GK_UNARY(name) __device__ float name##f(float); __device__ double name(double);
#define GK_BINARY(name) __device__ float name##f(float, float); __device__ double name(double, double);
GK_UNARY(floor) GK_UNARY(ceil) GK_UNARY(rint) GK_UNARY(sqrt) GK_UNARY(rsqrt) GK_UNARY(fabs) GK_UNARY(erf)
GK_UNARY(erfc) GK_UNARY(exp) GK_UNARY(log) GK_UNARY(sin) GK_UNARY(cos) GK_UNARY(tan) GK_UNARY(asin)
GK_UNARY(acos) GK_UNARY(atan) GK_UNARY(sinh) GK_UNARY(cosh) GK_UNARY(tanh) GK_UNARY(asinh) GK_UNARY(acosh)
GK_UNARY(atanh) GK_BINARY(fmod) GK_BINARY(pow) GK_BINARY(fmin) GK_BINARY(fmax)
__device__ float fmaf(float, float, float);
__device__ unsigned long long wall_clock64();
__device__ void __syncthreads();
__device__ int __syncthreads_or(int);
__device__ void __threadfence();
__device__ int __any(int);
__device__ unsigned __shfl(unsigned, int);
__device__ unsigned __shfl_xor(unsigned, int);
template <class T> __device__ T atomicAdd(T*, T);
template <class T> __device__ T atomicCAS(T*, T, T);
// clang-format on
