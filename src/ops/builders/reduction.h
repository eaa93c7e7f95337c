// Reductions and running reductions. Reduced axes stay, with size 1.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

enum class Reduction : std::uint8_t {
  sum,
  product,
  min,
  max,
  mean,
  sum_square,
  l1,
  l2,
  log_sum,
  log_sum_exp
};

/// With no axes, only the elementwise steps remain: `l1` gives |x|.
Value reduce(Builder& b, Reduction reduction, Value x, const Ints& axes);

/// The p-norm over the axes, in the type that arithmetic on `x` is done in.
Value lp_norm(Builder& b, Value x, const Ints& axes, double p);

/// The int64 position of the first (or last) minimum or maximum. A NaN counts as the extreme.
Value arg_extreme(Builder& b, Fn min_or_max, Value x, std::int64_t axis, bool last = false);

/// The running sum or product. With `exclusive`, an element's own value is left out.
Value cumulative(Builder& b, Fn add_or_mul, Value x, std::int64_t axis, bool exclusive = false,
                 bool reverse = false);

/// log(cumsum(exp(x))), without overflow.
Value log_cumsum_exp(Builder& b, Value x, std::int64_t axis);

}  // namespace gk::ops
