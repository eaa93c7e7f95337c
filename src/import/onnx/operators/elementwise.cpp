// Arithmetic, comparison, logic and casts.
#include "ops/builders/elementwise.h"

#include <array>
#include <limits>

#include "import/onnx/operators/families.h"
#include "import/onnx/operators/unary.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

/// For the functions of reals that ONNX also allows on integers.
template <Fn fn>
Value unary_real(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  return b.convert(b.map(fn, {is_float(x->dtype()) ? x : b.convert(x, DType::f64)}), x->dtype());
}

/// Before opset 7 it lines up with the first operand from `axis` on, if that is given.
Value second_operand(Node& node) {
  Value y = node.input(1);
  if (node.opset() >= 7 || !node.flag("broadcast") || !node.has("axis")) return y;
  const std::int64_t rank = node.input(0)->rank();
  const std::int64_t trailing = rank - node.axis(0, rank) - y->rank();
  return node.builder().reshape(y, ops::joined(y->dims(), Dims(std::max<std::int64_t>(trailing, 0), 1)));
}

template <Fn fn>
Value binary(Node& node) {
  return node.builder().map(fn, {node.input(0), second_operand(node)});
}

template <Fn fn>
Value reversed(Node& node) {
  return node.builder().map(fn, {second_operand(node), node.input(0)});
}

Value combine(Builder& b, Fn fn, const Values& operands) {
  Value result = operands[0];
  for (std::size_t i = 1; i < operands.size(); ++i) result = b.map(fn, {result, operands[i]});
  return result;
}

template <Fn fn>
Value variadic(Node& node) {
  return combine(node.builder(), fn, node.inputs());
}

Value mean(Node& node) {
  Builder& b = node.builder();
  Values operands = node.inputs();
  operands[0] = ops::widen(b, operands[0]);
  Value result =
      ops::map_scalar(b, Fn::div, combine(b, Fn::add, operands), static_cast<double>(operands.size()));
  return b.convert(result, node.input(0)->dtype());
}

Value power(Node& node) { return ops::power(node.builder(), node.input(0), second_operand(node)); }

Value modulo(Node& node) {
  if (node.flag("fmod")) return binary<Fn::rem>(node);
  return ops::floor_mod(node.builder(), node.input(0), node.input(1));
}

Value bit_shift(Node& node) {
  node.text("direction");  // It is required.
  return node.choice("direction", {"LEFT", "RIGHT"}) == 0 ? binary<Fn::shift_left>(node)
                                                          : binary<Fn::shift_right>(node);
}

Value where(Node& node) { return node.builder().select(node.input(0), node.input(1), node.input(2)); }

Value clip_by_attributes(Node& node) {
  constexpr double largest = std::numeric_limits<float>::max();
  return ops::clip(node.builder(), node.input(0), node.real("min", -largest), node.real("max", largest));
}

Value clip(Node& node) {
  const auto bound = [&](std::size_t index) {
    return node.has_input(index) ? node.scalar_input(index) : nullptr;
  };
  Value low = bound(1);
  return ops::clip(node.builder(), node.input(0), low, bound(2));
}

/// The 8-bit floats are compared as fp32.
Value comparable_input(Node& node) {
  Value x = node.input(0);
  return is_coded(x->dtype()) ? node.builder().convert(x, DType::f32) : x;
}

Value is_nan(Node& node) { return node.builder().map(Fn::is_nan, {comparable_input(node)}); }

Value is_inf(Node& node) {
  Builder& b = node.builder();
  Value x = comparable_input(node);
  const bool positive = node.flag("detect_positive", true);
  const bool negative = node.flag("detect_negative", true);
  if (!positive && !negative) return b.full(x->dims(), DType::boolean, 0);
  if (negative) x = b.map(positive ? Fn::abs : Fn::neg, {x});
  return b.map(Fn::equal, {x, ops::highest(b, x->dtype())});
}

/// The type is the exponent field of an fp32 alone, so rounding is an addition that carries into that.
Value cast_to_exponent(Node& node, Value x) {
  Builder& b = node.builder();
  constexpr std::array<double, 3> increments{0x7fffff, 0, 0x400000};
  const double increment = increments.at(node.choice("round_mode", {"up", "down", "nearest"}));
  Value real = b.convert(x, DType::f32);
  Value bits = ops::map_scalar(b, Fn::bit_and, b.bitcast(real, DType::u32), 0x7fffffff);
  Value exponent = ops::map_scalar(b, Fn::shift_right, ops::map_scalar(b, Fn::add, bits, increment), 23);
  constexpr double nan_code = 255;
  exponent = ops::map_scalar(b, Fn::min, exponent, node.flag("saturate", true) ? nan_code - 1 : nan_code);
  exponent = b.select(b.map(Fn::is_nan, {real}), b.scalar(DType::u32, nan_code), exponent);
  return b.bitcast(b.convert(exponent, DType::u8), DType::f8e8m0);
}

Value cast_to(Node& node, DType type) {
  Builder& b = node.builder();
  Value x = node.input(0);
  if (x->dtype() == type) return x;
  if (type == DType::f8e8m0) return cast_to_exponent(node, x);
  if (is_coded(type) && is_float(type) && node.flag("saturate", true)) {
    Value real = b.convert(x, x->dtype() == DType::f64 ? DType::f64 : DType::f32);
    return b.convert(ops::clip(b, real, -max_value(type), max_value(type)), type);
  }
  if (is_coded(type) && is_integer(type) && is_float(x->dtype())) {
    // ONNX leaves a float out of range undefined. It gives 0 in ml_dtypes, whose arrays hold these types.
    Value whole = b.convert(x, DType::i32);
    Value inside = ops::clip(b, whole, is_signed(type) ? -max_value(type) - 1 : 0, max_value(type));
    x = b.select(b.map(Fn::equal, {whole, inside}), whole, b.integer(0, DType::i32));
  }
  return b.convert(x, type);
}

Value cast(Node& node) { return cast_to(node, node.dtype("to")); }

Value cast_like(Node& node) { return cast_to(node, node.input(1)->dtype()); }

Value bit_cast(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const DType type = node.dtype("to");
  // A bool is a byte that must stay 0 or 1.
  if (type == DType::boolean) return b.convert(b.bitcast(x, DType::u8), type);
  if (x->dtype() == DType::boolean) x = b.convert(x, DType::u8);
  if (bits_of(x->dtype()) != bits_of(type)) invalid("{} and {} differ in width", x->dtype(), type);
  return b.bitcast(x, type);
}

}  // namespace

void add_elementwise(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Abs", unary<Fn::abs>},
                                    {"Acos", unary<Fn::acos>},
                                    {"Acosh", unary<Fn::acosh>},
                                    {"Add", binary<Fn::add>},
                                    {"And", binary<Fn::bit_and>},
                                    {"Asin", unary<Fn::asin>},
                                    {"Asinh", unary<Fn::asinh>},
                                    {"Atan", unary<Fn::atan>},
                                    {"Atanh", unary<Fn::atanh>},
                                    {"BitCast", bit_cast},
                                    {"BitShift", bit_shift},
                                    {"BitwiseAnd", binary<Fn::bit_and>},
                                    {"BitwiseNot", unary<Fn::bit_not>},
                                    {"BitwiseOr", binary<Fn::bit_or>},
                                    {"BitwiseXor", binary<Fn::bit_xor>},
                                    {"Cast", cast, 6},
                                    {"CastLike", cast_like},
                                    {"Ceil", unary<Fn::ceil>},
                                    {"Clip", clip_by_attributes},
                                    {"Clip", clip, 11},
                                    {"Cos", unary<Fn::cos>},
                                    {"Cosh", unary<Fn::cosh>},
                                    {"Div", binary<Fn::div>},
                                    {"Equal", binary<Fn::equal>},
                                    {"Erf", unary_real<Fn::erf>},
                                    {"Exp", unary<Fn::exp>},
                                    {"Expm1", unary<ops::expm1>},
                                    {"Floor", unary<Fn::floor>},
                                    {"Greater", reversed<Fn::less>},
                                    {"GreaterOrEqual", reversed<Fn::less_equal>},
                                    {"IsInf", is_inf},
                                    {"IsNaN", is_nan},
                                    {"Less", binary<Fn::less>},
                                    {"LessOrEqual", binary<Fn::less_equal>},
                                    {"Log", unary<Fn::log>},
                                    {"Log1p", unary<ops::log1p>},
                                    {"Max", variadic<Fn::max>},
                                    {"Mean", mean},
                                    {"Min", variadic<Fn::min>},
                                    {"Mod", modulo},
                                    {"Mul", binary<Fn::mul>},
                                    {"Neg", unary<Fn::neg>},
                                    {"Not", unary<Fn::bit_not>},
                                    {"Or", binary<Fn::bit_or>},
                                    {"Pow", power},
                                    {"Reciprocal", unary<ops::reciprocal>},
                                    {"Round", unary<Fn::round>},
                                    {"Sign", unary<Fn::sign>},
                                    {"Sin", unary<Fn::sin>},
                                    {"Sinh", unary<Fn::sinh>},
                                    {"Sqrt", unary<Fn::sqrt>},
                                    {"Sub", binary<Fn::sub>},
                                    {"Sum", variadic<Fn::add>},
                                    {"Tan", unary<Fn::tan>},
                                    {"Where", where},
                                    {"Xor", binary<Fn::bit_xor>},
                                });
}

}  // namespace gk::onnx
