#include <algorithm>
#include <array>
#include <numbers>

#include "ir/match.h"
#include "ops/fold.h"
#include "passes/rules.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

/// activation(x) = x * weight * (offset + curve(argument(x))).
struct Gated {
  Fn activation;
  Fn curve;
  double weight;
  double offset;
  Cubic argument;
};

constexpr double kTanhSlope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double kTanhCubic = 0.044715 * kTanhSlope;

constexpr std::array kGated{
    Gated{Fn::gelu, Fn::erf, 0.5, 1, {0, 1 / std::numbers::sqrt2}},
    Gated{Fn::gelu_tanh, Fn::tanh, 0.5, 1, {0, kTanhSlope, 0, kTanhCubic}},
    Gated{Fn::gelu_tanh, Fn::sigmoid, 1, 0, {0, 2 * kTanhSlope, 0, 2 * kTanhCubic}},
    Gated{Fn::silu, Fn::sigmoid, 1, 0, {0, 1}},
};

/// The value inside `a * value + b`.
Value skip_affine(Value value) {
  value = skip_float_converts(value);
  if (const auto sum = with_scalar(value, Fn::add)) value = sum->operand;
  if (const auto product = as_scaled(value)) value = product->operand;
  return skip_float_converts(value);
}

/// The c in `x * gate = c * activation(x)`, if there is one.
std::optional<double> multiple_of(const Gated& gated, Value gate, Value curve, Value x) {
  const auto near = [&](double found, double wanted) { return is_near(found, wanted, x->dtype()); };
  const auto line = as_cubic(gate, curve);
  if (!line || !near((*line)[0], gated.offset * (*line)[1])) return std::nullopt;
  const auto argument = as_cubic(curve->inputs[0], x);
  if (!argument || !std::ranges::equal(*argument, gated.argument, near)) return std::nullopt;
  return (*line)[1] / gated.weight;
}

Value recognize_gate(Builder& builder, Product product, Value gate) {
  const Value curve = skip_affine(gate);
  product.cancel(gate);
  for (const Gated& gated : kGated) {
    if (!curve->is(gated.curve)) continue;
    for (const Value x : product.factors) {
      const auto multiple = multiple_of(gated, gate, curve, x);
      if (!multiple) continue;
      product.cancel(x);
      product.coefficient *= *multiple;
      return product.times(builder, builder.map(gated.activation, {x}));
    }
  }
  return nullptr;
}

/// y / (1 + exp(-x)) as y * sigmoid(x).
Value recognize_sigmoid(Builder& builder, Value value) {
  using namespace ir::match;
  static const Matcher pattern =
      map(Fn::div, {any(), map(Fn::add, {where([](Value one) { return ops::known_scalar(one) == 1.0; }),
                                         map(Fn::exp, {map(Fn::neg, {any().bind("x")})})})});
  const auto found = pattern.match(value);
  return found ? builder.mul(value->inputs[0], builder.map(Fn::sigmoid, {(*found)["x"]})) : nullptr;
}

}  // namespace

Value recognize_activation(Builder& builder, Value value) {
  if (value->is(Fn::div)) return recognize_sigmoid(builder, value);
  if (!value->is(Fn::mul) || !is_float(value->dtype())) return nullptr;
  const Product product = Product::of(value);
  for (const Value gate : product.factors) {
    if (const Value activation = recognize_gate(builder, product, gate)) return activation;
  }
  return nullptr;
}

}  // namespace gk::passes
