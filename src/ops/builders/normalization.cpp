#include "ops/builders/normalization.h"

#include <algorithm>

#include "ops/builders/convolution.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

Ints axes_from(Value x, std::int64_t axis) { return axis_range(normalize_axis(axis, x->rank()), x->rank()); }

Value scale_channels(Builder& b, Value x, Value scale, Value bias) {
  return scale_and_shift(b, x, along_axis(b, scale, 1, x->rank()), along_axis(b, bias, 1, x->rank()));
}

}  // namespace

Value normalize(Builder& b, Value x, const Ints& axes, double epsilon, bool center) {
  Ints sorted = normalize_axes(axes, x->rank());
  std::sort(sorted.begin(), sorted.end());
  return b.make(Op::norm, {x}, {{"axes", sorted}, {"epsilon", epsilon}, {"center", center}});
}

Value layer_norm(Builder& b, Value x, std::int64_t axis, double epsilon, Value scale, Value bias) {
  return scale_and_shift(b, normalize(b, x, axes_from(x, axis), epsilon, true), scale, bias);
}

Value rms_norm(Builder& b, Value x, std::int64_t axis, double epsilon, Value scale) {
  return scale_and_shift(b, normalize(b, x, axes_from(x, axis), epsilon, false), scale, nullptr);
}

Value instance_norm(Builder& b, Value x, double epsilon, Value scale, Value bias) {
  return scale_channels(b, normalize(b, x, axes_from(x, 2), epsilon, true), scale, bias);
}

Value group_norm(Builder& b, Value x, std::int64_t groups, double epsilon, Value scale, Value bias) {
  Value normal = b.make(
      Op::norm, {x}, {{"axes", axes_from(x, 1)}, {"epsilon", epsilon}, {"center", true}, {"groups", groups}});
  return scale_channels(b, normal, scale, bias);
}

Moments moments(Builder& b, Value x, const Ints& axes) {
  Value wide = widen(b, x);
  Value mean = b.mean(wide, axes);
  Value centered = b.sub(wide, mean);
  return {mean, b.mean(b.mul(centered, centered), axes)};
}

Value batch_norm(Builder& b, Value x, const Moments& statistics, double epsilon, Value scale, Value bias,
                 std::int64_t channel_axis) {
  Value factor = b.map(Fn::rsqrt, {map_scalar(b, Fn::add, widen(b, statistics.variance), epsilon)});
  if (scale != nullptr) factor = b.mul(factor, scale);
  Value offset = b.mul(factor, statistics.mean);
  Value shift = bias != nullptr ? b.sub(widen(b, bias), offset) : b.map(Fn::neg, {offset});

  const std::int64_t trailing = x->rank() - normalize_axis(channel_axis, x->rank()) - factor->rank();
  const Dims dims = joined(factor->dims(), Dims(std::max<std::int64_t>(trailing, 0), 1));
  return scale_and_shift(b, x, b.reshape(factor, dims), b.reshape(shift, dims));
}

Value local_response_norm(Builder& b, Value x, std::int64_t size, double alpha, double beta, double bias) {
  Value wide = widen(b, x);
  const Expr pixels = product(spatial_dims(x));
  Value squares = b.reshape(b.mul(wide, wide), {x->dim(0), 1, x->dim(1), pixels});
  Window window({size, 1});
  window.before[0] = floor_div(Expr(size) - 1, 2);
  window.after[0] = floor_div(size, 2);
  Value energy = b.reshape(average_pool(b, squares, window, true), x->dims());
  return map_onto(b, Fn::mul, x,
                  map_scalar(b, Fn::pow, map_scalar(b, Fn::add, scaled(b, energy, alpha), bias), -beta));
}

}  // namespace gk::ops
