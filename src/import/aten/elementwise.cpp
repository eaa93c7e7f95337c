// Arithmetic, comparisons and activations.
#include "ops/builders/elementwise.h"

#include <numbers>

#include "import/aten/node.h"
#include "ops/builders/activation.h"

namespace gk::aten {
namespace {

using ops::is_negative;
using ops::logical_not;
using ops::map_scalar;

int category(DType type) { return is_float(type) ? 2 : static_cast<int>(type != DType::boolean); }

/// The narrowest type that holds both, of one category.
DType wider(DType a, DType b) {
  if (a == b) return a;
  if (size_of(a) != size_of(b)) return size_of(a) > size_of(b) ? a : b;
  if (is_float(a)) return DType::f32;
  return size_of(a) == 1 ? DType::i16 : DType::i64;
}

/// torch.result_type: within a category, tensors with axes outrank those without, and those outrank numbers.
DType common_type(Node& n) {
  const auto standing = [&](std::string_view name) {
    return n.argument(name).kind != Term::Kind::tensor ? 0 : 1 + static_cast<int>(n.tensor(name)->rank() > 0);
  };
  const bool self_leads = standing("self") >= standing("other");
  const DType first = n.tensor(self_leads ? "self" : "other")->dtype();
  const DType second = n.tensor(self_leads ? "other" : "self")->dtype();
  if (category(first) == category(second))
    return standing("self") == standing("other") ? wider(first, second) : first;
  if (category(first) > category(second)) return first;
  return is_float(second) && std::min(standing("self"), standing("other")) == 0 ? DType::f32 : second;
}

template <Fn fn>
Value unary(Node& n) {
  return n.b.map(fn, {n.operand()});
}

template <Fn fn>
Value rounding(Node& n) {
  return is_float(n.type()) ? unary<fn>(n) : n.tensor();
}

template <Value (*build)(Builder&, Value)>
Value built(Node& n) {
  return build(n.b, n.operand());
}

Value truncated(Builder& b, Value x) {
  if (!is_float(x->dtype())) return x;
  return b.select(is_negative(b, x), b.map(Fn::ceil, {x}), b.map(Fn::floor, {x}));
}

template <Fn fn, Fn on_bools = fn>
Value binary(Node& n) {
  Value other = n.operand("other");
  if (n.has("alpha") && !n.is("alpha", 1))
    other = n.b.map(n.type() == DType::boolean ? Fn::bit_and : Fn::mul, {other, n.operand("alpha")});
  return n.b.map(n.type() == DType::boolean ? on_bools : fn, {n.operand(), other});
}

template <Fn fn, bool swapped = false, bool negated = false>
Value comparison(Node& n) {
  DType type = common_type(n);
  if (type == DType::boolean && fn != Fn::equal) type = DType::u8;
  Value x = n.b.convert(n.tensor(), type);
  Value y = n.b.convert(n.tensor("other"), type);
  Value result = n.b.map(fn, swapped ? Values{y, x} : Values{x, y});
  return negated ? logical_not(n.b, result) : result;
}

template <Fn fn>
Value logical(Node& n) {
  return n.b.map(fn, {n.operand("self", DType::boolean), n.operand("other", DType::boolean)});
}

Value floor_divide(Node& n) {
  Builder& b = n.b;
  Value x = ops::widen(b, n.operand());
  Value y = ops::widen(b, n.operand("other"));
  Value quotient = b.div(b.sub(x, ops::floor_mod(b, x, y)), y);
  if (!is_float(n.type())) return quotient;
  return b.select(map_scalar(b, Fn::equal, y, 0), b.div(x, y), b.map(Fn::round, {quotient}));
}

Value rounded_divide(Node& n) {
  if (n.text("rounding_mode") == "floor") return floor_divide(n);
  Value quotient = binary<Fn::div>(n);
  return n.has("rounding_mode") ? truncated(n.b, quotient) : quotient;
}

Value atan2(Node& n) {
  Builder& b = n.b;
  Value y = ops::widen(b, n.operand());
  Value x = ops::widen(b, n.operand("other"));
  // The reciprocal tells the two zeros apart.
  const auto has_sign = [&](Value z) { return is_negative(b, b.add(z, ops::reciprocal(b, z))); };
  Value angle = b.select(map_scalar(b, Fn::equal, y, 0), y, b.map(Fn::atan, {b.div(y, x)}));
  Value turn = b.select(has_sign(y), b.scalar_like(y, -std::numbers::pi), b.scalar_like(y, std::numbers::pi));
  return b.select(has_sign(x), b.add(angle, turn), angle);
}

Value clamp(Node& n) {
  const auto bound = [&](std::string_view name) { return n.has(name) ? n.operand(name) : nullptr; };
  return ops::clip(n.b, n.operand(), bound("min"), bound("max"));
}

Value is_nan(Node& n) {
  Value x = n.tensor();
  return is_float(x->dtype()) ? n.b.map(Fn::is_nan, {x}) : n.b.full(x->dims(), DType::boolean, 0);
}

Value is_infinite(Node& n) {
  Value x = n.tensor();
  if (!is_float(x->dtype())) return n.b.full(x->dims(), DType::boolean, 0);
  return n.b.map(Fn::equal, {n.b.map(Fn::abs, {x}), ops::highest(n.b, x->dtype())});
}

/// PyTorch's sign of NaN is 0.
Value sign(Node& n) {
  Value x = n.tensor();
  if (n.type() == DType::boolean) return x;
  Value sign = n.b.map(Fn::sign, {x});
  return is_float(n.type()) ? n.b.select(is_nan(n), n.b.scalar(n.type(), 0), sign) : sign;
}

Value masked_fill(Node& n) {
  return n.b.select(n.tensor("mask"), n.b.convert(n.tensor("value"), n.type()), n.tensor());
}

Value scaled_log(Node& n, double factor) {
  return ops::scaled(n.b, n.b.map(Fn::log, {ops::widen(n.b, n.operand())}), factor);
}

Value softplus(Node& n) {
  Builder& b = n.b;
  Value x = ops::widen(b, n.tensor());
  Value steep = ops::scaled(b, x, n.real("beta"));
  Value curve = ops::scaled(b, ops::softplus(b, steep), 1 / n.real("beta"));
  return b.select(map_scalar(b, Fn::less_equal, steep, n.real("threshold")), curve, x);
}

}  // namespace

Operators elementwise_operators() {
  return {
      {"abs", unary<Fn::abs>},
      {"acos", unary<Fn::acos>},
      {"acosh", unary<Fn::acosh>},
      {"asin", unary<Fn::asin>},
      {"asinh", unary<Fn::asinh>},
      {"atan", unary<Fn::atan>},
      {"atanh", unary<Fn::atanh>},
      {"bitwise_not", unary<Fn::bit_not>},
      {"cos", unary<Fn::cos>},
      {"cosh", unary<Fn::cosh>},
      {"erf", unary<Fn::erf>},
      {"exp", unary<Fn::exp>},
      {"log", unary<Fn::log>},
      {"logical_not", unary<Fn::bit_not>},
      {"neg _neg_view", unary<Fn::neg>},
      {"relu", unary<Fn::relu>},
      {"rsqrt", unary<Fn::rsqrt>},
      {"sigmoid", unary<Fn::sigmoid>},
      {"silu", unary<Fn::silu>},
      {"sin", unary<Fn::sin>},
      {"sinh", unary<Fn::sinh>},
      {"sqrt", unary<Fn::sqrt>},
      {"tan", unary<Fn::tan>},
      {"tanh", unary<Fn::tanh>},
      {"ceil", rounding<Fn::ceil>},
      {"floor", rounding<Fn::floor>},
      {"round", rounding<Fn::round>},
      {"trunc", built<truncated>},
      {"expm1", built<ops::expm1>},
      {"log1p", built<ops::log1p>},
      {"reciprocal", built<ops::reciprocal>},
      {"exp2",
       [](Node& n) { return n.b.map(Fn::pow, {n.b.scalar(compute_type(n.type()), 2), n.operand()}); }},
      {"log2", [](Node& n) { return scaled_log(n, std::numbers::log2e); }},
      {"log10", [](Node& n) { return scaled_log(n, std::numbers::log10e); }},
      {"isinf", is_infinite},
      {"isnan", is_nan},
      {"sign", sign},

      {"add.Tensor add.Scalar", binary<Fn::add, Fn::bit_or>},
      {"sub.Tensor sub.Scalar", binary<Fn::sub>},
      {"mul.Tensor mul.Scalar", binary<Fn::mul, Fn::bit_and>},
      {"div.Tensor div.Scalar", binary<Fn::div>},
      {"div.Tensor_mode div.Scalar_mode", rounded_divide},
      {"floor_divide floor_divide.Scalar", floor_divide},
      {"fmod.Tensor fmod.Scalar", binary<Fn::rem>},
      {"remainder.Tensor remainder.Scalar remainder.Scalar_Tensor",
       [](Node& n) { return ops::floor_mod(n.b, n.operand(), n.operand("other")); }},
      {"pow.Tensor_Tensor pow.Tensor_Scalar pow.Scalar",
       [](Node& n) { return n.b.map(Fn::pow, {n.operand(), n.operand("exponent")}); }},
      {"atan2", atan2},
      {"maximum", binary<Fn::max, Fn::bit_or>},
      {"minimum", binary<Fn::min, Fn::bit_and>},
      {"bitwise_and.Tensor bitwise_and.Scalar bitwise_and.Scalar_Tensor", binary<Fn::bit_and>},
      {"bitwise_or.Tensor bitwise_or.Scalar bitwise_or.Scalar_Tensor", binary<Fn::bit_or>},
      {"bitwise_xor.Tensor bitwise_xor.Scalar bitwise_xor.Scalar_Tensor", binary<Fn::bit_xor>},
      {"bitwise_left_shift.Tensor bitwise_left_shift.Tensor_Scalar __lshift__.Tensor __lshift__.Scalar",
       binary<Fn::shift_left>},
      {"bitwise_right_shift.Tensor bitwise_right_shift.Tensor_Scalar __rshift__.Tensor __rshift__.Scalar",
       binary<Fn::shift_right>},
      {"logical_and", logical<Fn::bit_and>},
      {"logical_or", logical<Fn::bit_or>},
      {"logical_xor", logical<Fn::bit_xor>},
      {"eq.Tensor eq.Scalar", comparison<Fn::equal>},
      {"ne.Tensor ne.Scalar", comparison<Fn::equal, false, true>},
      {"lt.Tensor lt.Scalar", comparison<Fn::less>},
      {"le.Tensor le.Scalar", comparison<Fn::less_equal>},
      {"gt.Tensor gt.Scalar", comparison<Fn::less, true>},
      {"ge.Tensor ge.Scalar", comparison<Fn::less_equal, true>},
      {"where.self",
       [](Node& n) {
         return n.b.select(n.operand("condition", DType::boolean), n.operand(), n.operand("other"));
       }},
      {"masked_fill.Scalar masked_fill.Tensor", masked_fill},
      {"clamp clamp.Tensor clamp_min clamp_min.Tensor clamp_max clamp_max.Tensor", clamp},

      {"gelu",
       [](Node& n) {
         return n.text("approximate") == "tanh" ? unary<Fn::gelu_tanh>(n) : unary<Fn::gelu>(n);
       }},
      {"elu",
       [](Node& n) {
         return ops::exponential_linear(n.b, n.tensor(), n.real("alpha"), n.real("scale"),
                                        1 / n.real("input_scale"));
       }},
      {"hardsigmoid", [](Node& n) { return ops::hard_sigmoid(n.b, n.tensor(), 1.0 / 6, 0.5); }},
      {"hardswish", built<ops::hard_swish>},
      {"hardtanh",
       [](Node& n) { return ops::clip(n.b, n.tensor(), n.operand("min_val"), n.operand("max_val")); }},
      {"leaky_relu", [](Node& n) { return ops::prelu(n.b, n.tensor(), n.operand("negative_slope")); }},
      {"_prelu_kernel", [](Node& n) { return ops::prelu(n.b, n.tensor(), n.tensor("weight")); }},
      {"mish", built<ops::mish>},
      {"softplus", softplus},
  };
}

}  // namespace gk::aten
