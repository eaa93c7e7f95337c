#include "ops/builders/elementwise.h"

#include <limits>

#include "ops/fold.h"

namespace gk::ops {
namespace {

constexpr double infinity = std::numeric_limits<double>::infinity();

/// The floor remainder of known sizes by positive ones, with the type of `like`; or null. Correcting a
/// truncated remainder gives the same numbers, but as expressions that no longer simplify.
Value floor_mod_of_sizes(Builder& b, Value x, Value y, Value like) {
  auto sizes = known_sizes(b.broadcast(x, like->dims()));
  const auto divisors = known_sizes(b.broadcast(y, like->dims()));
  if (!sizes || !divisors) return nullptr;
  for (std::size_t i = 0; i < sizes->size(); ++i) {
    if (!provably_le(1, (*divisors)[i])) return nullptr;
    (*sizes)[i] = mod((*sizes)[i], (*divisors)[i]);
  }
  return b.convert(b.reshape(b.size_values(*sizes), like->dims()), like->dtype());
}

}  // namespace

Value widen(Builder& b, Value x) { return b.convert(x, compute_type(x->dtype())); }

Value map_scalar(Builder& b, Fn fn, Value x, double constant) {
  return b.map(fn, {x, b.scalar_like(x, constant)});
}

Value scaled(Builder& b, Value x, double constant) {
  return constant == 1 ? x : map_scalar(b, Fn::mul, x, constant);
}

Value map_onto(Builder& b, Fn fn, Value x, Value other) {
  return b.make(Op::map, {x, b.broadcast(other, x->dims())}, {{"fn", fn}});
}

Value scale_and_shift(Builder& b, Value x, Value scale, Value shift) {
  if (scale != nullptr) x = map_onto(b, Fn::mul, x, scale);
  return shift != nullptr ? map_onto(b, Fn::add, x, shift) : x;
}

// Storing an infinity in an integer saturates.
Value lowest(Builder& b, DType type) { return b.scalar(type, type == DType::boolean ? 0 : -infinity); }

Value highest(Builder& b, DType type) { return b.scalar(type, infinity); }

Value logical_not(Builder& b, Value x) { return b.map(Fn::bit_not, {x}); }

Value is_negative(Builder& b, Value x) { return map_scalar(b, Fn::less, x, 0); }

Value clip(Builder& b, Value x, Value low, Value high) {
  if (low != nullptr) x = b.map(Fn::max, {x, low});
  return high != nullptr ? b.map(Fn::min, {x, high}) : x;
}

Value clip(Builder& b, Value x, double low, double high) {
  return clip(b, x, b.scalar_like(x, low), b.scalar_like(x, high));
}

Value floor_mod(Builder& b, Value x, Value y) {
  Value rest = b.map(Fn::rem, {x, y});
  if (!is_signed(rest->dtype())) return rest;
  if (rest->is(Op::dim_value)) {
    if (Value sizes = floor_mod_of_sizes(b, x, y, rest)) return sizes;
  }
  Value signs_differ = b.map(Fn::bit_xor, {is_negative(b, rest), is_negative(b, y)});
  Value moved = b.select(signs_differ, b.add(rest, y), rest);
  // A zero takes the divisor's sign too.
  Value zero = b.scalar(rest->dtype(), 0);
  if (is_float(rest->dtype())) zero = b.select(is_negative(b, y), b.scalar(rest->dtype(), -0.0), zero);
  return b.select(map_scalar(b, Fn::equal, rest, 0), zero, moved);
}

Value power(Builder& b, Value base, Value exponent) {
  DType type = base->dtype();
  if (is_integer(type) && is_float(exponent->dtype())) type = DType::f64;
  // Floats may differ in type, and an integer exponent may not be exact in half precision.
  if (!is_float(exponent->dtype())) exponent = b.convert(exponent, compute_type(type));
  return b.convert(b.map(Fn::pow, {b.convert(base, type), exponent}), base->dtype());
}

Value reciprocal(Builder& b, Value x) { return b.div(b.scalar_like(x, 1), x); }

// Kahan's method: near 0, dividing by the rounded quantity undoes the rounding.
Value log1p(Builder& b, Value x) {
  Value wide = widen(b, x);
  Value sum = map_scalar(b, Fn::add, wide, 1);
  Value plain = b.map(Fn::log, {sum});
  Value corrected = b.mul(plain, b.div(wide, map_scalar(b, Fn::sub, sum, 1)));
  Value is_small = map_scalar(b, Fn::less, b.map(Fn::abs, {wide}), 1);
  Value result = b.select(map_scalar(b, Fn::equal, sum, 1), wide, b.select(is_small, corrected, plain));
  return b.convert(result, x->dtype());
}

Value expm1(Builder& b, Value x) {
  Value wide = widen(b, x);
  Value exponential = b.map(Fn::exp, {wide});
  Value plain = map_scalar(b, Fn::sub, exponential, 1);
  Value corrected = b.mul(plain, b.div(wide, b.map(Fn::log, {exponential})));
  Value is_small = map_scalar(b, Fn::less, b.map(Fn::abs, {wide}), 1);
  Value result =
      b.select(map_scalar(b, Fn::equal, exponential, 1), wide, b.select(is_small, corrected, plain));
  return b.convert(result, x->dtype());
}

Value log_add_exp(Builder& b, Value x, Value y) {
  Value high = b.map(Fn::max, {x, y});
  // Equal infinities have no difference.
  Value gap = b.select(b.map(Fn::equal, {x, y}), b.scalar_like(x, 0), b.sub(b.map(Fn::min, {x, y}), high));
  return b.add(high, log1p(b, b.map(Fn::exp, {gap})));
}

}  // namespace gk::ops
