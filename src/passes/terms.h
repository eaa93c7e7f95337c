// Reads float arithmetic apart from how it is bracketed and ordered.
#pragma once

#include <array>
#include <optional>

#include "ops/builder.h"

namespace gk::passes {

/// Looks through converts between half, single and double precision.
ir::Value skip_float_converts(ir::Value value);

/// Whether the value is x * x.
inline bool is_square(ir::Value value) {
  return value->is(ir::Fn::mul) && value->inputs[0] == value->inputs[1];
}

struct WithScalar {
  ir::Value operand;
  double scalar;
};

/// The parts of fn(operand, scalar), or of fn(scalar, operand) if `fn` is commutative.
std::optional<WithScalar> with_scalar(ir::Value value, ir::Fn fn);

/// The parts of a float times or over a scalar; `scalar` is the factor.
std::optional<WithScalar> as_scaled(ir::Value value);

ir::Value scaled(ops::Builder& builder, ir::Value x, double scale);

/// coefficient * factors / divisors.
struct Product {
  double coefficient = 1;
  ir::Values factors;
  ir::Values divisors;

  /// Takes a float apart, down to values that something else needs too.
  static Product of(ir::Value value);

  /// Removes one factor that is `value`, apart from float converts. False if there is none.
  bool cancel(ir::Value value);
  /// This product times `x`.
  ir::Value times(ops::Builder& builder, ir::Value x) const;
};

/// Coefficients, from the constant term to the cubic one.
using Cubic = std::array<double, 4>;

/// `value` as a polynomial in `x`, if it is a short one.
std::optional<Cubic> as_cubic(ir::Value value, ir::Value x);

/// Whether `found` is the constant `wanted`, as rounded by a model of this type or its author.
bool is_near(double found, double wanted, DType type);

}  // namespace gk::passes
