#include "passes/terms.h"

#include <algorithm>
#include <cmath>

#include "ops/fold.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Value;

/// Enough for every formula that is recognised. It keeps the work for each instruction constant.
constexpr int kProductDepth = 3;
constexpr int kPolynomialDepth = 6;

bool is_plain_float(DType type) { return is_float(type) && !is_coded(type); }

void collect(Value value, bool inverted, int depth, Product& product) {
  if (const auto scalar = ops::known_scalar(value)) {
    product.coefficient *= inverted ? 1 / *scalar : *scalar;
    return;
  }
  const bool opens = depth == 0 || (depth <= kProductDepth && value->used_once());
  if (opens && (value->is(Fn::mul) || value->is(Fn::div))) {
    collect(value->inputs[0], inverted, depth + 1, product);
    collect(value->inputs[1], inverted != value->is(Fn::div), depth + 1, product);
  } else {
    (inverted ? product.divisors : product.factors).push_back(value);
  }
}

std::optional<Cubic> multiply(const Cubic& a, const Cubic& b) {
  Cubic result{};
  for (std::size_t i = 0; i < a.size(); ++i) {
    for (std::size_t j = 0; j < b.size(); ++j) {
      if (a[i] == 0 || b[j] == 0) continue;
      if (i + j >= result.size()) return std::nullopt;
      result[i + j] += a[i] * b[j];
    }
  }
  return result;
}

std::optional<Cubic> expand(Value value, Value x, int depth) {
  value = skip_float_converts(value);
  if (value == x) return Cubic{0, 1};
  if (const auto scalar = ops::known_scalar(value)) return Cubic{*scalar};
  const bool adds = value->is(Fn::add);
  if (depth == kPolynomialDepth || !(adds || value->is(Fn::mul) || value->is(Fn::div))) return std::nullopt;

  auto a = expand(value->inputs[0], x, depth + 1);
  if (!a) return std::nullopt;
  const auto b = expand(value->inputs[1], x, depth + 1);
  if (!b) return std::nullopt;
  if (value->is(Fn::div)) return *b == Cubic{(*b)[0]} ? multiply(*a, {1 / (*b)[0]}) : std::nullopt;
  if (!adds) return multiply(*a, *b);
  std::ranges::transform(*a, *b, a->begin(), std::plus{});
  return a;
}

}  // namespace

Value skip_float_converts(Value value) {
  while (value->is(ir::Op::convert) && is_plain_float(value->dtype()) &&
         is_plain_float(value->inputs[0]->dtype())) {
    value = value->inputs[0];
  }
  return value;
}

std::optional<WithScalar> with_scalar(Value value, Fn fn) {
  if (!value->is(fn)) return std::nullopt;
  if (const auto scalar = ops::known_scalar(value->inputs[1])) return WithScalar{value->inputs[0], *scalar};
  if (!is_commutative(fn)) return std::nullopt;
  if (const auto scalar = ops::known_scalar(value->inputs[0])) return WithScalar{value->inputs[1], *scalar};
  return std::nullopt;
}

std::optional<WithScalar> as_scaled(Value value) {
  if (!is_float(value->dtype())) return std::nullopt;
  if (const auto quotient = with_scalar(value, Fn::div))
    return WithScalar{quotient->operand, 1 / quotient->scalar};
  return with_scalar(value, Fn::mul);
}

Value scaled(ops::Builder& builder, Value x, double scale) {
  return scale == 1 ? x : builder.mul(x, builder.scalar_like(x, scale));
}

Product Product::of(Value value) {
  Product product;
  collect(value, false, 0, product);
  return product;
}

bool Product::cancel(Value value) {
  const auto found = std::ranges::find(factors, skip_float_converts(value), skip_float_converts);
  if (found == factors.end()) return false;
  factors.erase(found);
  return true;
}

Value Product::times(ops::Builder& builder, Value x) const {
  x = scaled(builder, x, coefficient);
  for (const Value factor : factors) x = builder.mul(x, factor);
  for (const Value divisor : divisors) x = builder.div(x, divisor);
  return x;
}

std::optional<Cubic> as_cubic(Value value, Value x) { return expand(value, skip_float_converts(x), 0); }

bool is_near(double found, double wanted, DType type) {
  double tolerance = 2e-5;
  if (type == DType::f64) tolerance = 1e-7;
  if (type == DType::f16) tolerance = 1.5e-3;
  if (type == DType::bf16) tolerance = 1e-2;
  return std::abs(found - wanted) <= tolerance * std::abs(wanted);
}

}  // namespace gk::passes
