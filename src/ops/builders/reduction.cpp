#include "ops/builders/reduction.h"

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/slicing.h"

namespace gk::ops {
namespace {

Value fold_axes(Builder& b, Fn fn, Value x, const Ints& axes) {
  if (axes.empty()) return x;
  // Targets reduce numbers only.
  if (x->dtype() != DType::boolean) return b.reduce(fn, x, axes);
  return b.convert(b.reduce(fn, b.convert(x, DType::u8), axes), DType::boolean);
}

Value to_real(Builder& b, Value x) { return is_float(x->dtype()) ? widen(b, x) : b.convert(x, DType::f64); }

Value log_sum_exp(Builder& b, Value x, const Ints& axes) {
  // An infinite maximum cannot be subtracted, and needs no protection.
  Value peak = fold_axes(b, Fn::max, x, axes);
  Value is_finite = b.map(Fn::less, {b.map(Fn::abs, {peak}), highest(b, x->dtype())});
  Value shift = b.select(is_finite, peak, b.scalar_like(x, 0));
  Value total = fold_axes(b, Fn::add, b.map(Fn::exp, {b.sub(x, shift)}), axes);
  return b.add(b.map(Fn::log, {total}), shift);
}

Value reduce_wide(Builder& b, Reduction reduction, Value x, const Ints& axes) {
  switch (reduction) {
    case Reduction::sum: return fold_axes(b, Fn::add, x, axes);
    case Reduction::product: return fold_axes(b, Fn::mul, x, axes);
    case Reduction::min: return fold_axes(b, Fn::min, x, axes);
    case Reduction::max: return fold_axes(b, Fn::max, x, axes);
    case Reduction::mean: return axes.empty() ? x : b.mean(x, axes);
    case Reduction::sum_square: return fold_axes(b, Fn::add, b.mul(widen(b, x), widen(b, x)), axes);
    case Reduction::l1: return fold_axes(b, Fn::add, b.map(Fn::abs, {x}), axes);
    case Reduction::l2: return lp_norm(b, x, axes, 2);
    case Reduction::log_sum: return b.map(Fn::log, {fold_axes(b, Fn::add, to_real(b, x), axes)});
    case Reduction::log_sum_exp: return log_sum_exp(b, to_real(b, x), axes);
  }
  fail(ErrorKind::internal, "unknown reduction");
}

/// Moves the elements `distance` places up the axis, with `fill` coming in.
Value shifted(Builder& b, Value x, std::int64_t axis, std::int64_t distance, Value fill) {
  Dims before(x->rank());
  before[axis] = distance;
  return b.slice(b.pad(x, before, Dims(x->rank()), fill), axis, 0, x->dim(axis));
}

}  // namespace

Value reduce(Builder& b, Reduction reduction, Value x, const Ints& axes) {
  return b.convert(reduce_wide(b, reduction, x, axes), x->dtype());
}

Value lp_norm(Builder& b, Value x, const Ints& axes, double p) {
  Value real = to_real(b, x);
  if (p == 2) return b.map(Fn::sqrt, {fold_axes(b, Fn::add, b.mul(real, real), axes)});
  Value magnitude = b.map(Fn::abs, {real});
  if (p == 1) return fold_axes(b, Fn::add, magnitude, axes);
  return map_scalar(b, Fn::pow, fold_axes(b, Fn::add, map_scalar(b, Fn::pow, magnitude, p), axes), 1 / p);
}

Value arg_extreme(Builder& b, Fn min_or_max, Value x, std::int64_t axis, bool last) {
  Value is_extreme = b.map(Fn::equal, {x, fold_axes(b, min_or_max, x, {axis})});
  if (is_float(x->dtype())) is_extreme = b.map(Fn::bit_or, {is_extreme, b.map(Fn::is_nan, {x})});
  // Elements that lose stand for the far end, so the result is a valid position whatever the data.
  Value loser = b.size_value(last ? Expr(0) : x->dim(axis) - 1);
  return b.reduce(last ? Fn::max : Fn::min, b.select(is_extreme, positions(b, x->dims(), axis), loser),
                  {axis});
}

Value cumulative(Builder& b, Fn add_or_mul, Value x, std::int64_t axis, bool exclusive, bool reverse) {
  axis = normalize_axis(axis, x->rank());
  if (reverse) x = flip(b, x, axis);
  if (exclusive) x = shifted(b, x, axis, 1, b.scalar(x->dtype(), add_or_mul == Fn::mul ? 1 : 0));
  Value result = b.make(Op::scan, {x}, {{"fn", add_or_mul}, {"axis", axis}});
  return reverse ? flip(b, result, axis) : result;
}

// No one shift suits every prefix, so this is a scan by doubling, in as many steps as the longest axis needs.
Value log_cumsum_exp(Builder& b, Value x, std::int64_t axis) {
  axis = normalize_axis(axis, x->rank());
  const std::int64_t longest = std::min(x->dim(axis).range().high, Range().high);
  Value sums = widen(b, x);
  for (std::int64_t distance = 1; distance < longest; distance *= 2) {
    sums = log_add_exp(b, sums, shifted(b, sums, axis, distance, lowest(b, sums->dtype())));
  }
  return b.convert(sums, x->dtype());
}

}  // namespace gk::ops
