// Reads floats back as the codes, scales and zero points that they were made from.
#pragma once

#include <optional>

#include "ops/builders/quantization.h"

namespace gk::passes {

/// (codes - zero) * scale. Both are fp32 and may be null. They are scalars, or have the rank of the codes and
/// are not yet broadcast.
struct Dequantized {
  ir::Value codes = nullptr;  ///< int8, uint8 or fp8e4m3fn.
  ir::Value zero = nullptr;
  ir::Value scale = nullptr;
};

std::optional<Dequantized> as_dequantized(ops::Builder& builder, ir::Value value);

/// For a [k, n] matrix that was made from int4 or uint4, with parameters that legal groups of rows share.
std::optional<ops::Int4Weights> as_int4_weights(ops::Builder& builder, ir::Value matrix);

}  // namespace gk::passes
