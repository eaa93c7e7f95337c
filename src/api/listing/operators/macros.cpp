// MIGraphX's op builders. Unlike its operators, they broadcast their operands.
#include <algorithm>

#include "api/listing/operators/window.h"
#include "ops/builders/activation.h"
#include "ops/builders/attention.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/linear.h"
#include "ops/builders/normalization.h"
#include "ops/builders/quantization.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::api {
namespace {

/// The operator of the macro's name, on operands brought to one shape and type.
Value pointwise(Call& c) {
  Values x = c.all();
  if (c.has("broadcasted_axis")) {
    if (x[0]->rank() < x[1]->rank()) std::swap(x[0], x[1]);
    const std::int64_t spare = x[0]->rank() - x[1]->rank() - c.integer("broadcasted_axis");
    expect(spare >= 0 && spare <= x[0]->rank(), "the smaller operand does not fit from that axis");
    x[1] = c.b.reshape(x[1], ops::joined(x[1]->dims(), Dims(spare, 1)));
  }
  const auto weight = [](Value operand) {
    return std::pair(is_float(operand->dtype()), bits_of(operand->dtype()));
  };
  const DType type = (weight(x[1]) > weight(x[0]) ? x[1] : x[0])->dtype();
  const Dims dims = c.b.broadcast_dims(x[0]->dims(), x[1]->dims());
  for (Value& operand : x) operand = c.b.broadcast(c.b.convert(operand, type), dims);
  return apply(c.b, c.scope, Operation::make(c.node.name()), x);
}

Value gemm(Call& c) {
  expect(c[0]->rank() == 2 && c[1]->rank() == 2, "it needs two matrices");
  return ops::gemm(c.b, c[0], c[1], c.optional(2),
                   {c.real("alpha"), c.real("beta"), c.flag("transA"), c.flag("transB")});
}

ops::Window filter_window(const Call& c) {
  ops::Window window = read_window(c, ops::spatial_dims(c[1]), {"paddings", "strides", "dilations"});
  const std::size_t automatic = c.choice("auto_pad", {"NOTSET", "VALID", "SAME_LOWER", "SAME_UPPER"});
  if (automatic > 1) window.pad_to_same(c[0], automatic == 3);
  return window;
}

Value convolution(Call& c) {
  return ops::convolution(c.b, c[0], c[1], c.optional(2), filter_window(c), c.integer("group"));
}

/// The third and fourth operands are zero points.
Value quant_convolution(Call& c) {
  const auto centered = [&](std::size_t index) {
    return ops::centered(c.b, c[index], ops::spread_parameter(c.b, c.optional(index + 2), c[index], 0));
  };
  return ops::integer_convolution(c.b, centered(0), centered(1), filter_window(c), c.integer("group"));
}

Value batchnorm(Call& c) {
  const std::int64_t axis = std::min<std::int64_t>(c[0]->rank() - 1, 1);
  return ops::batch_norm(c.b, c[0], {c[3], c[4]}, c.real("epsilon"), c[1], c[2], axis);
}

Value celu(Call& c) {
  expect(c.real("alpha") != 0, "alpha must not be 0");
  return ops::exponential_linear(c.b, c[0], c.real("alpha"), 1, c.real("alpha"));
}

Value gelu_split(Call& c) {
  const Expr half = floor_div(c[0]->dim(-1), 2);
  const Values parts = ops::split(c.b, c[0], c[0]->rank() - 1, {half, half});
  return c.b.mul(parts[0], c.b.map(Fn::gelu, {parts[1]}));
}

Value mean_variance_normalization(Call& c) {
  Builder& b = c.b;
  const ops::Moments moments = ops::moments(b, c[0], c.ints("axes"));
  const Value deviation = ops::map_scalar(b, Fn::add, b.map(Fn::sqrt, {moments.variance}), 1e-9);
  return b.convert(b.div(b.sub(ops::widen(b, c[0]), moments.mean), deviation), c[0]->dtype());
}

/// (x[batch, heads, length, width], positions, cos, sin). There is a position for each token, or else that of
/// the first.
Value rotary_embedding(Call& c) {
  Builder& b = c.b;
  expect(c[0]->rank() == 4, "it needs [batch, heads, length, width]");
  const Expr batch = c[0]->dim(0);
  const Expr length = c[0]->dim(2);
  const Value given = b.convert(c[1], DType::i64);
  const Value positions = given->elements() == batch * length
                              ? b.reshape(given, {batch, length})
                              : b.add(b.reshape(given, {given->elements(), 1}), b.iota(length));
  return ops::rotary_embedding(b, c[0], b.gather(c[2], positions, 0), b.gather(c[3], positions, 0),
                               c.flag("interleaved"));
}

ops::Quantization quantization(Call& c) {
  const auto spread = [&](Value parameter) {
    return ops::spread_parameter(c.b, parameter, c[0], c.integer("axis"), c.integer("block_size"));
  };
  return {spread(c[1]), spread(c.optional(2))};
}

Value quantizelinear(Call& c) {
  const DType declared = c.has("output_type") ? c.type("output_type") : DType::u8;
  return ops::quantize(c.b, c[0], quantization(c), c.optional(2) != nullptr ? c[2]->dtype() : declared);
}

Value tile(Call& c) {
  expect(std::ssize(c.sizes("repeats")) == c[0]->rank(), "it needs a count for each axis");
  return ops::tile(c.b, c[0], c.sizes("repeats"));
}

}  // namespace

std::vector<Definition> macro_definitions() {
  constexpr const char* kConvolution =
      "{auto_pad: NOTSET, paddings: [], strides: [], dilations: [], group: 1, padding_mode: 0}";
  std::vector<Definition> macros{
      {"batchnorm", 5, 5, batchnorm, "{epsilon: 1e-5}"},
      {"celu", 1, 1, celu, "{alpha: 1.0}"},
      {"clip", 1, 3, [](Call& c) { return ops::clip(c.b, c[0], c.optional(1), c.optional(2)); }},
      {"convolution", 2, 3, convolution, kConvolution},
      {"dequantizelinear", 2, 3,
       [](Call& c) { return c.b.convert(ops::dequantize(c.b, c[0], quantization(c)), c[1]->dtype()); },
       "{axis: 1, block_size: 0}"},
      {"dot", 2, 2, [](Call& c) { return c.b.matmul(c[0], c[1]); }},
      {"einsum", 1, kAnyCount,
       [](Call& c) { return ops::einsum(c.b, c.setting("equation").as_text(), c.all()); },
       R"({equation: ""})"},
      {"gelu_erf", 1, 1, [](Call& c) { return c.b.map(Fn::gelu, {c[0]}); }},
      {"gelu_quick", 1, 1, [](Call& c) { return ops::swish(c.b, c[0], c.real("alpha")); }, "{alpha: 1.0}"},
      {"gelu_split", 1, 1, gelu_split},
      {"gelu_tanh", 1, 1, [](Call& c) { return c.b.map(Fn::gelu_tanh, {c[0]}); }, "{fast: false}"},
      {"gemm", 2, 3, gemm, "{alpha: 1.0, beta: 1.0, transA: false, transB: false}"},
      {"mean_variance_normalization", 1, 1, mean_variance_normalization, "{axes: [0, 2, 3]}"},
      {"quant_convolution", 2, 4, quant_convolution, kConvolution},
      {"quantizelinear", 2, 3, quantizelinear, "{axis: 1, block_size: 0, output_type: null}"},
      {"rotary_embedding", 4, 4, rotary_embedding, "{interleaved: false}"},
      {"tile", 1, 1, tile, "{repeats: []}"},
  };
  for (const char* name : {"add", "bitwise_and", "div", "logical_and", "logical_or", "logical_xor", "mul",
                           "pow", "prelu", "sqdiff", "sub"}) {
    macros.push_back({name, 2, 2, pointwise, "{broadcasted_axis: null}"});
  }
  return macros;
}

}  // namespace gk::api
