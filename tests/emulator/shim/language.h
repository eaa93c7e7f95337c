// What CUDA and HIP both give a kernel, for the host.
#pragma once

#include "machine.h"
#include "targets/gpu/device/types.cuh"

#define GK_DEVICE inline
#define GK_FIRST(first, ...) first
#define GK_ENTRY(name, ...)                                                           \
  static void enter(const Params& params);                                            \
  extern "C" __attribute__((visibility("default")))                                   \
  const emulator::Entry name = {[](emulator::Machine& running, const void* params) {  \
                                  machine = &running;                                 \
                                  enter(*static_cast<const Params*>(params));         \
                                },                                                    \
                                sizeof(Params), GK_FIRST(__VA_ARGS__, 0), kWarpSize}; \
  static void enter(const Params& params)

// Blocks run one at a time.
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (::gk::gpu::device::machine->thread)
#define blockIdx (::gk::gpu::device::machine->block)
#define blockDim (::gk::gpu::device::machine->block_size)
#define gridDim (::gk::gpu::device::machine->grid_size)
#define memcpy __builtin_memcpy

// Parsing <math.h> would take longer than compiling most kernels.
// clang-format off
#define GK_UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define GK_BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
GK_UNARY(floor) GK_UNARY(ceil) GK_UNARY(rint) GK_UNARY(sqrt) GK_UNARY(fabs) GK_UNARY(erf) GK_UNARY(erfc)
GK_UNARY(exp) GK_UNARY(exp2) GK_UNARY(log) GK_UNARY(log2) GK_UNARY(sin) GK_UNARY(cos) GK_UNARY(tan)
GK_UNARY(asin) GK_UNARY(acos) GK_UNARY(atan) GK_UNARY(sinh) GK_UNARY(cosh) GK_UNARY(tanh)
GK_UNARY(asinh) GK_UNARY(acosh) GK_UNARY(atanh) GK_BINARY(fmod) GK_BINARY(pow) GK_BINARY(fmin) GK_BINARY(fmax)
    // clang-format on
    extern "C" float fmaf(float, float, float);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

namespace gk::gpu::device {

static emulator::Machine* machine;

inline void __syncthreads() { machine->barrier(0, 0, false); }
inline bool __syncthreads_or(bool value) { return machine->barrier(0, 0, value); }
inline void __threadfence() {}

inline u32 __shfl(u32 value, int lane) {
  return machine->exchange({{value}})[lane & (machine->warp_size - 1)].words[0];
}
inline u32 __shfl_xor(u32 value, int mask) { return __shfl(value, machine->lane ^ mask); }
inline bool __any(bool value) {
  const emulator::Offer* offers = machine->exchange({{value}});
  for (int lane = 0; lane < machine->warp_size; ++lane) value = value || offers[lane].words[0] != 0;
  return value;
}

template <class T>
T atomicAdd(T* address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}
template <class T>
T atomicCAS(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
}

inline f32 flushed(f32 x) { return fabsf(x) < __FLT_MIN__ ? 0 * x : x; }

}  // namespace gk::gpu::device
