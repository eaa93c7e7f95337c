// The Hopper instructions that only attention needs.
#pragma once

#include "targets/gpu/device/register_products.cuh"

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

#define GK_NAMES_112 GK_NAMES_96 ", %51, %52, %53, %54, %55, %56, %57, %58"
#define GK_SUMS_112 GK_SUMS_96, GK_FOUR(48), GK_FOUR(52)
GK_WGMMA(80)
GK_WGMMA(112)

}  // namespace gk::gpu::device
