// What a Product needs besides, when each element of a is four uint8 and each of b is four int8.
//
// The instruction for these adds each two neighbouring products in 16 bits, where they would saturate. So no
// two neighbouring weights may add up to more than kLargestPair, and what is taken out of them for that comes
// back in extra steps along the summed axis.
#pragma once

#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

inline constexpr int kLargestPair = 128;

/// The steps of an epilogue that runs in registers.
enum class PostOpKind : std::uint8_t { multiply, add, add_tensor, clip, round };

struct Quads {
  struct Step {
    PostOpKind kind = PostOpKind::round;
    const float* values = nullptr;  ///< One for each column; for a clip, its two bounds.
    const std::byte* tensor = nullptr;
    DType type = DType::f32;  ///< Of the tensor.
  };

  /// For each vector of columns, the position of its first extra step; then the end of the last one's.
  const std::int32_t* extra_starts = nullptr;
  /// Each is a position on the summed axis, and a vector of weights.
  const std::int32_t* extras = nullptr;
  const Index* depth_offsets = nullptr;  ///< Where each position on the summed axis lies in a row of a.

  /// With no `out`, the sums go to Product::c. Otherwise they are scaled, shifted, put through the steps and
  /// stored there. Tensors have the row stride of c.
  std::byte* out = nullptr;
  DType out_type = DType::f32;
  const float* scale = nullptr;
  const float* bias = nullptr;
  std::span<const Step> steps;
};

}  // namespace gk::cpu
