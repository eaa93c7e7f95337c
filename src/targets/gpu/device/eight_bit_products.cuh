// Hopper's warpgroup products of 8-bit operands.
#pragma once

#include "targets/gpu/device/eight_bit.cuh"
#include "targets/gpu/device/hopper.cuh"

namespace gk::gpu::device {

/// The type that products of a first operand of type T add up in.
template <class T>
struct SumOf {
  using Type = f32;
};
// clang-format off
template <> struct SumOf<i8> { using Type = i32; };
template <> struct SumOf<u8> { using Type = i32; };

#define GK_WGMMA_8BIT_OF(n, types, signs)                                                         \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n "k32." \
               types " {" GK_NAMES_##n "}, %0, %1, p" signs ";}"                                  \
               : "+l"(a), "+l"(b), "+r"(accumulate), GK_SUMS_##n)
#define GK_WGMMA_FP8(n)                                                        \
  template <class T>                                                           \
  GK_DEVICE void wgmma_8bit(f32 (&d)[(n) / 2], u64 a, u64 b, int accumulate) { \
    GK_WGMMA_8BIT_OF(n, "f32.e4m3.e4m3", ", 1, 1");                            \
  }
#define GK_WGMMA_INT8(n)                                                       \
  template <class T>                                                           \
  GK_DEVICE void wgmma_8bit(i32 (&d)[(n) / 2], u64 a, u64 b, int accumulate) { \
    if constexpr (kSame<T, u8>) GK_WGMMA_8BIT_OF(n, "s32.u8.s8", "");          \
    else GK_WGMMA_8BIT_OF(n, "s32.s8.s8", "");                                 \
  }

/// As wgmma, over a depth of 32. `a` holds T, and `b` holds e4m3 if that does, and otherwise i8.
GK_WGMMA_FP8(64) GK_WGMMA_FP8(96) GK_WGMMA_FP8(128) GK_WGMMA_FP8(160) GK_WGMMA_FP8(192)
#undef GK_SUM
#define GK_SUM "+r"
GK_WGMMA_INT8(64) GK_WGMMA_INT8(96) GK_WGMMA_INT8(128) GK_WGMMA_INT8(160) GK_WGMMA_INT8(192)
#undef GK_SUM
#define GK_SUM "+f"
    // clang-format on

    template <int N>
    GK_DEVICE void pin_registers(i32 (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+r"(values[i])::"memory");
}

}  // namespace gk::gpu::device
