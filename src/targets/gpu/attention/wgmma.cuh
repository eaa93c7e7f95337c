// The Hopper instructions that only attention needs.
#pragma once

#include "targets/gpu/device/hopper.cuh"

namespace gk::gpu::device {

/// As swizzled_rows, for a matrix whose rows run along n, in panels of 64 columns.
GK_DEVICE u64 swizzled_panels(u32 address, int panel_bytes) {
  return swizzled_rows(address) | static_cast<u64>(panel_bytes / 16) << 16;
}

/// The address lies in the low word, so no carry need be computed.
GK_DEVICE u64 advance_descriptor(u64 descriptor, int bytes) {
  return (descriptor & ~0xffffffffULL) | (static_cast<u32>(descriptor) + bytes / 16);
}

/// The inverse of load_matrices.
GK_DEVICE void store_matrices(void* row, const u32 (&m)[4]) {
  asm volatile("stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1, %2, %3, %4};" ::"r"(shared_address(row)),
               "r"(m[0]), "r"(m[1]), "r"(m[2]), "r"(m[3])
               : "memory");
}

/// Predicated, where the compiler would branch and work out the address anew.
GK_DEVICE void store_line(void* global, const uint4& line, bool wanted) {
  asm volatile(
      "{.reg .pred p; setp.ne.b32 p, %5, 0; @p st.global.v4.b32 [%0], {%1, %2, %3, %4};}" ::"l"(global),
      "r"(line.x), "r"(line.y), "r"(line.z), "r"(line.w), "r"(static_cast<int>(wanted)));
}

// clang-format off
#define GK_NAMES_40 GK_NAMES_32 ", %19, %20, %21, %22"
#define GK_NAMES_80 GK_NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42"
#define GK_SUMS_40 GK_SUMS_32, GK_FOUR(16)
#define GK_SUMS_80 GK_SUMS_64, GK_FOUR(32), GK_FOUR(36)
// The four registers of `a` travel as two, so that the sums have the same numbers as in GK_WGMMA_OF.
#define GK_WGMMA_FROM_REGISTERS_OF(n, type)                                                           \
  asm volatile("{.reg .b32 a<4>; mov.b64 {a0, a1}, %0; mov.b64 {a2, a3}, %1;"                         \
               "wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." type "." type " {" GK_NAMES_##n "}," \
               "{a0, a1, a2, a3}, %2, 1, 1, 1, 1;}"                                                   \
               : "+l"(low), "+l"(high), "+l"(b), GK_SUMS_##n)
#define GK_WGMMA_FROM_REGISTERS(n)                                                 \
  template <class T>                                                               \
  GK_DEVICE void wgmma_from_registers(f32 (&d)[(n) / 2], const u32* a, u64 b) {    \
    u64 low = joined(a[0], a[1]);                                                  \
    u64 high = joined(a[2], a[3]);                                                 \
    if constexpr (kSame<T, f16>) GK_WGMMA_FROM_REGISTERS_OF(n, "f16");             \
    else GK_WGMMA_FROM_REGISTERS_OF(n, "bf16");                                    \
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
GK_WGMMA(80)
// clang-format on

}  // namespace gk::gpu::device
