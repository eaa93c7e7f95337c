// Hopper's warpgroup products whose first operand lies in registers.
#pragma once

#include "targets/gpu/device/hopper.cuh"

namespace gk::gpu::device {

// clang-format off
#define GK_NAMES_40 GK_NAMES_32 ", %19, %20, %21, %22"
#define GK_NAMES_80 GK_NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define GK_SUMS_40 GK_SUMS_32, GK_FOUR(16)
#define GK_SUMS_80 GK_SUMS_64, GK_FOUR(32), GK_FOUR(36)
// The four registers of `a` travel as two, so that the sums have the same numbers as in GK_WGMMA_OF.
#define GK_WGMMA_FROM_REGISTERS_OF(n, type, rows_along_n)                                             \
  asm volatile("{.reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1;"                         \
               "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" GK_NAMES_##n "}," \
               "{a0, a1, a2, a3}, %2, 1, 1, 1, " rows_along_n ";}"                                    \
               : "+l"(low), "+l"(high), "+l"(b), GK_SUMS_##n)
#define GK_WGMMA_FROM_REGISTERS(n)                                                            \
  template <class T, bool RowsAlongN = true>                                                  \
  GK_DEVICE void wgmma_from_registers(f32 (&d)[(n) / 2], const u32* a, u64 b) {               \
    u64 low = joined(a[0], a[1]);                                                             \
    u64 high = joined(a[2], a[3]);                                                            \
    if constexpr (kSame<T, f16> && RowsAlongN) GK_WGMMA_FROM_REGISTERS_OF(n, "f16", "1");     \
    else if constexpr (RowsAlongN) GK_WGMMA_FROM_REGISTERS_OF(n, "bf16", "1");                \
    else if constexpr (kSame<T, f16>) GK_WGMMA_FROM_REGISTERS_OF(n, "f16", "0");              \
    else GK_WGMMA_FROM_REGISTERS_OF(n, "bf16", "0");                                          \
  }

GK_DEVICE u64 joined(u32 low, u32 high) {
  u64 both;
  asm("mov.b64 %0, {%1, %2};" : "=l"(both) : "r"(low), "r"(high));
  return both;
}

/// Starts d[64, n] += a[64, 16] b[16, n]. Each warp holds its rows of `a` as for mma_16x8x16.
GK_WGMMA_FROM_REGISTERS(32) GK_WGMMA_FROM_REGISTERS(40) GK_WGMMA_FROM_REGISTERS(64)
GK_WGMMA_FROM_REGISTERS(80) GK_WGMMA_FROM_REGISTERS(96) GK_WGMMA_FROM_REGISTERS(128)
GK_WGMMA_FROM_REGISTERS(160) GK_WGMMA_FROM_REGISTERS(192) GK_WGMMA_FROM_REGISTERS(256)
// clang-format on

}  // namespace gk::gpu::device
