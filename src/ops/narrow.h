// The narrow forms of matmul and conv.
//
// 8 bits: matmul[type=float](a, b) and conv[type=float](x, w), where the operands are uint8 or int8 and int8,
// or both fp8e4m3fn. Integers add up exactly, and the sum is then rounded to fp32. Scales, zero points and
// requantization are ordinary maps around the product.
//
// 4-bit weights: matmul[int4_group](a[..., k], codes[k / 2, n], scales[k / group, n], zeros[k / group, n]?).
// Each uint8 code holds two rows, the even one in its low half. A weight is (half - zero) * scale, and the
// zero is 8 if none is given.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// Sums of this many products of 8-bit integers fit in int32.
inline constexpr std::int64_t max_8bit_depth = 1 << 16;
/// A group is a power of two, of at least this many rows.
inline constexpr std::int64_t min_int4_group = 16;

/// Whether operands of these types make an 8-bit product.
bool are_8bit_factors(DType first, DType second);

bool is_8bit_product(const ir::Instruction& instruction);
bool is_int4_product(const ir::Instruction& instruction);
inline bool is_narrow_product(const ir::Instruction& instruction) {
  return is_8bit_product(instruction) || is_int4_product(instruction);
}

/// The value of a narrow product from a float one. 8-bit operands are converted to `factors`, which may be
/// fp16 as that holds them all. 4-bit weights are expanded to the type of their other operand.
Value widen_product(Builder& builder, Value product, DType factors);

}  // namespace gk::ops
