// Elementwise operators, reductions and products.
#include "import/tf/node.h"
#include "ops/builders/activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/linear.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"

namespace gk::tf {
namespace {

using ops::Reduction;

template <Fn fn>
Value unary(Node& node) {
  return node.b.map(fn, {node.input(0)});
}

template <Value (*build)(Builder&, Value)>
Value built(Node& node) {
  return build(node.b, node.input(0));
}

template <Fn fn, bool swapped = false>
Value binary(Node& node) {
  return node.b.map(fn, {node.input(swapped ? 1 : 0), node.input(swapped ? 0 : 1)});
}

Value not_equal(Node& node) { return ops::logical_not(node.b, binary<Fn::equal>(node)); }
Value floor_mod(Node& node) { return ops::floor_mod(node.b, node.input(0), node.input(1)); }
Value power(Node& node) { return ops::power(node.b, node.input(0), node.input(1)); }
Value square(Node& node) { return node.b.mul(node.input(0), node.input(0)); }
Value relu6(Node& node) { return ops::clip(node.b, node.input(0), 0, 6); }
Value leaky_relu(Node& node) { return ops::leaky_relu(node.b, node.input(0), node.real("alpha", 0.2)); }
Value elu(Node& node) { return ops::exponential_linear(node.b, node.input(0), 1); }
Value selu(Node& node) {
  return ops::exponential_linear(node.b, node.input(0), 1.6732632423543772, 1.0507009873554805);
}
Value softmax(Node& node) { return node.b.softmax(node.input(0), -1); }
Value log_softmax(Node& node) { return ops::log_softmax(node.b, node.input(0), -1); }

Value erfc(Node& node) {
  Value x = node.input(0);
  return node.b.convert(node.b.sub(node.b.scalar_like(x, 1), node.b.map(Fn::erf, {ops::widen(node.b, x)})),
                        x->dtype());
}

Value floor_div(Node& node) {
  Builder& b = node.b;
  if (is_float(node.input(0)->dtype())) return b.map(Fn::floor, {binary<Fn::div>(node)});
  return b.div(b.sub(node.input(0), floor_mod(node)), node.input(1));
}

Value squared_difference(Node& node) {
  Value difference = binary<Fn::sub>(node);
  return node.b.mul(difference, difference);
}

Value add_n(Node& node) {
  Value sum = node.input(0);
  for (std::size_t i = 1; i < node.inputs.size(); ++i) sum = node.b.add(sum, node.input(i));
  return sum;
}

Value select(Node& node) { return node.b.select(node.input(0), node.input(1), node.input(2)); }

/// The first version's condition may be a vector that picks whole rows.
Value select_rows(Node& node) {
  Value condition = node.input(0);
  if (condition->rank() == 1) condition = ops::along_axis(node.b, condition, 0, node.input(1)->rank());
  return node.b.select(condition, node.input(1), node.input(2));
}

template <Reduction reduction>
Value reduce(Node& node) {
  const Ints axes = node.constants(1);
  Value result = ops::reduce(node.b, reduction, node.input(0), axes);
  return node.flag("keep_dims") ? result : ops::squeeze(node.b, result, axes);
}

template <Fn fn>
Value arg_extreme(Node& node) {
  const std::int64_t axis = node.constant(1);
  Value positions = node.b.squeeze(ops::arg_extreme(node.b, fn, node.input(0), axis), axis);
  return node.b.convert(positions, node.dtype("output_type", DType::i64));
}

template <Fn fn>
Value cumulative(Node& node) {
  return ops::cumulative(node.b, fn, node.input(0), node.constant(1), node.flag("exclusive"),
                         node.flag("reverse"));
}

Value matmul(Node& node) {
  return ops::gemm(node.b, node.input(0), node.input(1), nullptr,
                   {.transpose_a = node.flag("transpose_a") || node.flag("adj_x"),
                    .transpose_b = node.flag("transpose_b") || node.flag("adj_y")});
}

Value einsum(Node& node) { return ops::einsum(node.b, node.attribute("equation").text, node.inputs); }

}  // namespace

Operators math_operators() {
  return {
      {"Abs", unary<Fn::abs>},
      {"Acos", unary<Fn::acos>},
      {"Add", binary<Fn::add>},
      {"AddN", add_n},
      {"AddV2", binary<Fn::add>},
      {"All", reduce<Reduction::min>},
      {"Any", reduce<Reduction::max>},
      {"ArgMax", arg_extreme<Fn::max>},
      {"ArgMin", arg_extreme<Fn::min>},
      {"Asin", unary<Fn::asin>},
      {"Atan", unary<Fn::atan>},
      {"BatchMatMul", matmul},
      {"BatchMatMulV2", matmul},
      {"BatchMatMulV3", matmul},
      {"Ceil", unary<Fn::ceil>},
      {"Cos", unary<Fn::cos>},
      {"Cosh", unary<Fn::cosh>},
      {"Cumprod", cumulative<Fn::mul>},
      {"Cumsum", cumulative<Fn::add>},
      {"Div", binary<Fn::div>},
      {"Einsum", einsum},
      {"Elu", elu},
      {"Equal", binary<Fn::equal>},
      {"Erf", unary<Fn::erf>},
      {"Erfc", erfc},
      {"Exp", unary<Fn::exp>},
      {"Expm1", built<ops::expm1>},
      {"Floor", unary<Fn::floor>},
      {"FloorDiv", floor_div},
      {"FloorMod", floor_mod},
      {"Greater", binary<Fn::less, true>},
      {"GreaterEqual", binary<Fn::less_equal, true>},
      {"IsNan", unary<Fn::is_nan>},
      {"LeakyRelu", leaky_relu},
      {"Less", binary<Fn::less>},
      {"LessEqual", binary<Fn::less_equal>},
      {"Log", unary<Fn::log>},
      {"Log1p", built<ops::log1p>},
      {"LogSoftmax", log_softmax},
      {"LogicalAnd", binary<Fn::bit_and>},
      {"LogicalNot", unary<Fn::bit_not>},
      {"LogicalOr", binary<Fn::bit_or>},
      {"MatMul", matmul},
      {"Max", reduce<Reduction::max>},
      {"Maximum", binary<Fn::max>},
      {"Mean", reduce<Reduction::mean>},
      {"Min", reduce<Reduction::min>},
      {"Minimum", binary<Fn::min>},
      {"Mul", binary<Fn::mul>},
      {"Neg", unary<Fn::neg>},
      {"NotEqual", not_equal},
      {"Pow", power},
      {"Prod", reduce<Reduction::product>},
      {"RealDiv", binary<Fn::div>},
      {"Reciprocal", built<ops::reciprocal>},
      {"Relu", unary<Fn::relu>},
      {"Relu6", relu6},
      {"Round", unary<Fn::round>},
      {"Rsqrt", unary<Fn::rsqrt>},
      {"Select", select_rows},
      {"SelectV2", select},
      {"Selu", selu},
      {"Sigmoid", unary<Fn::sigmoid>},
      {"Sign", unary<Fn::sign>},
      {"Sin", unary<Fn::sin>},
      {"Sinh", unary<Fn::sinh>},
      {"Softmax", softmax},
      {"Softplus", built<ops::softplus>},
      {"Softsign", built<ops::softsign>},
      {"Sqrt", unary<Fn::sqrt>},
      {"Square", square},
      {"SquaredDifference", squared_difference},
      {"Sub", binary<Fn::sub>},
      {"Sum", reduce<Reduction::sum>},
      {"Tan", unary<Fn::tan>},
      {"Tanh", unary<Fn::tanh>},
  };
}

}  // namespace gk::tf
