#include "ops/builders/slicing.h"

#include <algorithm>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/fold.h"

namespace gk::ops {
namespace {

/// No axis is this long. Models write the ends of int64 for "all the way", which would overflow in
/// arithmetic.
constexpr std::int64_t endless = std::int64_t{1} << 48;

Expr without_extremes(Expr bound) {
  return bound.is_constant() ? Expr(std::clamp(bound.value(), -endless, endless)) : bound;
}

/// A slice's bound counted from the front of an axis of `size`, and clamped to [low, high].
Expr clamp_bound(Expr bound, Expr size, Expr low, Expr high) {
  if (bound == endless) return high;
  if (bound == -endless) return min(low, high);
  if (provably_le(0, bound)) return min(bound, high);
  const Expr is_negative = provably_lt(bound, 0) ? 1 : min(max(-bound, 0), 1);
  return min(max(bound + size * is_negative, low), high);
}

/// The positions in an axis of `size` that a padded axis reads, from positions that run past both its ends.
Value folded_positions(Builder& b, Value positions, Expr size, PadMode mode) {
  if (mode == PadMode::edge) return clip(b, positions, b.integer(0), b.size_value(size - 1));
  if (mode == PadMode::wrap) return floor_mod(b, positions, b.size_value(size));
  const Expr period = mode == PadMode::reflect ? max(2 * size - 2, 1) : 2 * size;
  Value phase = floor_mod(b, positions, b.size_value(period));
  Value mirrored = b.sub(b.size_value(mode == PadMode::reflect ? period : period - 1), phase);
  return b.map(Fn::min, {phase, mirrored});
}

}  // namespace

Value strided_slice(Builder& b, Value x, std::int64_t axis, Expr start, Expr end, std::int64_t step) {
  if (step == 0) fail(ErrorKind::invalid_model, "the step of a slice is 0");
  const Expr size = x->dim(normalize_axis(axis, x->rank()));
  start = without_extremes(start);
  end = without_extremes(end);
  step = std::clamp(step, -Range().high, Range().high);
  if (step < 0) {
    const Expr first = clamp_bound(start, size, 0, size - 1);
    return b.slice(x, axis, first, max(ceil_div(first - clamp_bound(end, size, -1, size - 1), -step), 0),
                   step);
  }
  const Expr first = clamp_bound(start, size, 0, size);
  // Without the upper clamp the count is the same, and x[1:] has the very size of x[:-1].
  const Expr counted_from = provably_le(0, start) ? start : first;
  return b.slice(x, axis, first, max(ceil_div(clamp_bound(end, size, 0, size) - counted_from, step), 0),
                 step);
}

Value strided_slice(Builder& b, Value x, std::int64_t axis, Value start, Value end, Value step) {
  const Expr length = x->dim(normalize_axis(axis, x->rank()));
  Value size = b.size_value(length);
  step = clip(b, step, -endless, endless);
  Value backward = b.convert(is_negative(b, step), DType::i64);
  Value high = b.sub(size, backward);
  Value first = clip(b, wrap_negative(b, start, length), b.integer(0), high);
  Value last = clip(b, wrap_negative(b, end, length), b.map(Fn::neg, {backward}), high);
  Value rounded_up = b.add(b.sub(last, first), b.sub(step, b.map(Fn::sign, {step})));
  const Expr count = read_sizes(b, map_scalar(b, Fn::max, b.div(rounded_up, step), 0))[0];
  return b.gather(x, b.add(b.mul(b.iota(count), step), first), axis);
}

Value select_index(Builder& b, Value x, std::int64_t axis, Expr index) {
  return b.squeeze(b.slice(x, axis, index, 1), axis);
}

Value flip(Builder& b, Value x, std::int64_t axis) {
  return b.slice(x, axis, x->dim(axis) - 1, x->dim(axis), -1);
}

Values split(Builder& b, Value x, std::int64_t axis, const Dims& sizes) {
  Expr total = 0;
  for (const Expr size : sizes) {
    b.require_at_most(0, size, "0 and the size of a part");
    total = total + size;
  }
  b.require_equal(total, x->dim(normalize_axis(axis, x->rank())),
                  "the sum of the parts and the axis being split");
  Values parts;
  Expr start = 0;
  for (const Expr size : sizes) {
    parts.push_back(b.slice(x, axis, start, size));
    start = start + size;
  }
  return parts;
}

Values split_evenly(Builder& b, Value x, std::int64_t axis, std::int64_t count) {
  if (count < 1) fail(ErrorKind::invalid_model, "a tensor cannot be split into {} parts", count);
  const Expr size = x->dim(normalize_axis(axis, x->rank()));
  Dims sizes(count, ceil_div(size, count));
  sizes.back() = size - sizes[0] * (count - 1);
  return split(b, x, axis, sizes);
}

Value pad(Builder& b, Value x, const Dims& before, const Dims& after, PadMode mode, Value fill) {
  GK_ASSERT(std::ssize(before) == x->rank() && std::ssize(after) == x->rank());
  if (mode == PadMode::constant) {
    const auto positive_part = [](Dims amounts) {
      for (Expr& amount : amounts) amount = max(amount, 0);
      return amounts;
    };
    Value result = b.pad(x, positive_part(before), positive_part(after), fill);
    for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
      const Expr size = x->dim(axis) + before[axis] + after[axis];
      if (size != result->dim(axis)) result = b.slice(result, axis, max(-before[axis], 0), size);
    }
    return result;
  }
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    if (before[axis] == 0 && after[axis] == 0) continue;
    const Expr size = x->dim(axis) + before[axis] + after[axis];
    const Expr cropped = max(-before[axis], 0);
    x = b.slice(x, axis, cropped, x->dim(axis) - cropped - max(-after[axis], 0));
    Value positions = b.sub(b.iota(size), b.size_value(max(before[axis], 0)));
    x = b.gather(x, folded_positions(b, positions, x->dim(axis), mode), axis);
  }
  return x;
}

Value triangle(Builder& b, Value x, bool upper, Value offset) {
  const Dims matrix{x->dim(normalize_axis(-2, x->rank())), x->dim(-1)};
  Value diagonal = b.add(positions(b, matrix, 0), offset);
  Value column = positions(b, matrix, 1);
  Value kept = b.map(Fn::less_equal, upper ? Values{diagonal, column} : Values{column, diagonal});
  return b.select(kept, x, b.scalar(x->dtype(), 0));
}

}  // namespace gk::ops
