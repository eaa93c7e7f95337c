// Operations that cut a tensor or extend it.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// x[start:end:step] along one axis: negative bounds count from the end, and all are clamped.
Value strided_slice(Builder& b, Value x, std::int64_t axis, Expr start, Expr end, std::int64_t step = 1);
/// The same for int64 scalars that depend on data.
Value strided_slice(Builder& b, Value x, std::int64_t axis, Value start, Value end, Value step);
/// x[index] along one axis, which it drops.
Value select_index(Builder& b, Value x, std::int64_t axis, Expr index);
Value flip(Builder& b, Value x, std::int64_t axis);

/// The sizes must add up to that of the axis.
Values split(Builder& b, Value x, std::int64_t axis, const Dims& sizes);
/// Into `count` parts of one size, rounded up; the last is smaller if it has to be.
Values split_evenly(Builder& b, Value x, std::int64_t axis, std::int64_t count);

enum class PadMode : std::uint8_t { constant, reflect, edge, wrap, symmetric };

/// Negative amounts crop. `fill` is a scalar for the constant mode, or null for 0.
Value pad(Builder& b, Value x, const Dims& before, const Dims& after, PadMode mode = PadMode::constant,
          Value fill = nullptr);

/// Zeroes the last two axes below (for `upper`) or above the diagonal that starts at column `offset`, an
/// int64.
Value triangle(Builder& b, Value x, bool upper, Value offset);

}  // namespace gk::ops
