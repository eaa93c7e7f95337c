// Weights in 4 bits, with a scale and a zero for each group of rows.
#pragma once

#include "quantize/layers.h"

namespace gk::quantize {

/// The largest legal group, of at most `most` rows, for a matmul's weights; 0 if there is none.
std::int64_t int4_group(Value product, std::int64_t most);

/// The matmul with 4-bit weights, which the target makes from the float ones when it loads them.
Value int4_product(Builder& builder, Value product, std::int64_t most);

}  // namespace gk::quantize
