// Elementwise operations that are not single functions of the IR. All broadcast as NumPy does.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// `x` in the type that arithmetic on it is done in. Builders of several steps work on this, and convert
/// their result back, so that no intermediate is rounded to half precision.
Value widen(Builder& b, Value x);

/// fn(x, constant).
Value map_scalar(Builder& b, Fn fn, Value x, double constant);
/// constant * x; x itself if that is 1.
Value scaled(Builder& b, Value x, double constant);
/// fn(x, other), with the type and the shape of `x`.
Value map_onto(Builder& b, Fn fn, Value x, Value other);
/// x * scale + shift, with the type and the shape of `x`. Either may be null.
Value scale_and_shift(Builder& b, Value x, Value scale, Value shift);

/// A scalar that no value of the type is below (or above): an infinity for floats.
Value lowest(Builder& b, DType type);
Value highest(Builder& b, DType type);

Value logical_not(Builder& b, Value x);
Value is_negative(Builder& b, Value x);
/// Either bound may be null. Where they cross, the result is `high`.
Value clip(Builder& b, Value x, Value low, Value high);
Value clip(Builder& b, Value x, double low, double high);
/// The remainder with the sign of the divisor.
Value floor_mod(Builder& b, Value x, Value y);
/// The operands may differ in type. The result has that of the base.
Value power(Builder& b, Value base, Value exponent);
Value reciprocal(Builder& b, Value x);
/// log(1 + x) and exp(x) - 1, accurate near 0.
Value log1p(Builder& b, Value x);
Value expm1(Builder& b, Value x);
/// log(exp(x) + exp(y)), without overflow.
Value log_add_exp(Builder& b, Value x, Value y);

}  // namespace gk::ops
