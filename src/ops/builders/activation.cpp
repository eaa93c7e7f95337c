#include "ops/builders/activation.h"

#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"

namespace gk::ops {

Value leaky_relu(Builder& b, Value x, double slope) { return prelu(b, x, b.scalar_like(x, slope)); }

Value prelu(Builder& b, Value x, Value slope) {
  return b.select(is_negative(b, x), map_onto(b, Fn::mul, x, slope), x);
}

Value thresholded_relu(Builder& b, Value x, double threshold) {
  return b.select(b.map(Fn::less, {b.scalar_like(x, threshold), x}), x, b.scalar(x->dtype(), 0));
}

Value exponential_linear(Builder& b, Value x, double alpha, double gain, double width) {
  Value wide = widen(b, x);
  Value curve = map_scalar(b, Fn::sub, b.map(Fn::exp, {scaled(b, wide, 1 / width)}), 1);
  Value result = b.select(is_negative(b, wide), scaled(b, curve, alpha), wide);
  return b.convert(scaled(b, result, gain), x->dtype());
}

Value hard_sigmoid(Builder& b, Value x, double alpha, double beta) {
  Value line = map_scalar(b, Fn::add, scaled(b, widen(b, x), alpha), beta);
  return b.convert(clip(b, line, 0.0, 1.0), x->dtype());
}

Value hard_swish(Builder& b, Value x) {
  return map_onto(b, Fn::mul, x, hard_sigmoid(b, widen(b, x), 1.0 / 6, 0.5));
}

Value swish(Builder& b, Value x, double alpha) {
  if (alpha == 1) return b.map(Fn::silu, {x});
  return map_onto(b, Fn::mul, x, b.map(Fn::sigmoid, {scaled(b, widen(b, x), alpha)}));
}

Value softplus(Builder& b, Value x) {
  Value wide = widen(b, x);
  Value tail = b.map(Fn::exp, {b.map(Fn::neg, {b.map(Fn::abs, {wide})})});
  return b.convert(b.add(b.map(Fn::relu, {wide}), log1p(b, tail)), x->dtype());
}

Value softsign(Builder& b, Value x) {
  return map_onto(b, Fn::div, x, map_scalar(b, Fn::add, b.map(Fn::abs, {widen(b, x)}), 1));
}

Value mish(Builder& b, Value x) {
  return map_onto(b, Fn::mul, x, b.map(Fn::tanh, {softplus(b, widen(b, x))}));
}

Value shrink(Builder& b, Value x, double threshold, double bias) {
  Value real = is_float(x->dtype()) ? widen(b, x) : b.convert(x, DType::f64);
  Value above = b.map(Fn::less, {b.scalar_like(real, threshold), real});
  Value upper = b.select(above, map_scalar(b, Fn::sub, real, bias), b.scalar_like(real, 0));
  Value below = map_scalar(b, Fn::less, real, -threshold);
  return b.convert(b.select(below, map_scalar(b, Fn::add, real, bias), upper), x->dtype());
}

Value log_softmax(Builder& b, Value x, std::int64_t axis) {
  Value wide = widen(b, x);
  Value shifted = b.sub(wide, b.reduce(Fn::max, wide, {axis}));
  // The maxima each add 1. Summing them apart keeps the result for a likely class from rounding to 0.
  Value is_peak = map_scalar(b, Fn::equal, shifted, 0);
  Value peaks = b.reduce(Fn::add, b.convert(is_peak, wide->dtype()), {axis});
  Value others =
      b.reduce(Fn::add, b.select(is_peak, b.scalar_like(wide, 0), b.map(Fn::exp, {shifted})), {axis});
  return b.convert(b.sub(shifted, log1p(b, b.add(map_scalar(b, Fn::sub, peaks, 1), others))), x->dtype());
}

Value hardmax(Builder& b, Value x, std::int64_t axis) {
  Value best = arg_extreme(b, Fn::max, x, axis);
  return b.convert(b.map(Fn::equal, {positions(b, x->dims(), axis), best}), x->dtype());
}

}  // namespace gk::ops
