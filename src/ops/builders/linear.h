// Linear algebra over matmul.
#pragma once

#include <string_view>

#include "ops/builder.h"

namespace gk::ops {

struct GemmOptions {
  double alpha = 1;
  double beta = 1;
  bool transpose_a = false;
  bool transpose_b = false;
};

/// alpha * a * w + beta * c, where `c` is null or broadcasts to the product. Transposing swaps the last two
/// axes, and leaves a vector as it is.
Value gemm(Builder& b, Value a, Value w, Value c, const GemmOptions& options = {});

/// As numpy.einsum. Operands are contracted in pairs from the left, each pair by one matmul.
Value einsum(Builder& b, std::string_view equation, const Values& operands);

/// Of the square matrices in the last two axes.
Value determinant(Builder& b, Value x);

}  // namespace gk::ops
