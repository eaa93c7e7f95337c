// One layer as an 8-bit product.
#pragma once

#include "quantize/encoding.h"

namespace gk::quantize {

/// How a layer is made narrow.
struct Recipe {
  const Encoding& input;
  bool bounds_pairs = false;  ///< As in Options.
  /// The weights as [group, input, output, tap]. If it is empty, the target rounds each to the nearest code
  /// when it loads them.
  Tensor codes;
};

/// The weights in units of their codes, not yet rounded, laid out as Recipe::codes.
Value unrounded_codes(Builder& builder, const Layer& layer, const Recipe& recipe);

/// The layer's result, plus an optional bias, from its encoded input. Each output channel has its own scale.
Value narrow_product(Builder& builder, const Layer& layer, Value stored, const Recipe& recipe, Value bias,
                     DType type);

}  // namespace gk::quantize
