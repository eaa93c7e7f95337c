// Linearly quantized operators. Those named QLinear dequantize, compute in fp32 and quantize; a pass then
// finds the products that can stay narrow.
#include "import/onnx/operators/families.h"
#include "import/onnx/operators/window.h"
#include "ops/builders/activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/linear.h"
#include "ops/builders/quantization.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

using ops::Quantization;

/// The scale and zero point in inputs 1 and 2 of QuantizeLinear or DequantizeLinear.
Quantization declared_quantization(Node& node) {
  const auto spread = [&](Value parameter) {
    return ops::spread_parameter(node.builder(), parameter, node.input(0), node.integer("axis", 1),
                                 node.integer("block_size", 0));
  };
  return {spread(node.input(1)), spread(node.optional_input(2))};
}

/// For attributes in which 0 means "not given".
DType dtype_or(const Node& node, std::string_view name, DType fallback) {
  return node.integer(name, 0) != 0 ? node.dtype(name) : fallback;
}

Value quantize_linear(Node& node) {
  Builder& b = node.builder();
  const auto [scale, zero_point] = declared_quantization(node);
  const DType precision = dtype_or(node, "precision", is_half(scale->dtype()) ? scale->dtype() : DType::f32);
  const auto operand = [&](Value x) { return ops::widen(b, b.convert(x, precision)); };
  Value quotient = b.convert(b.div(operand(node.input(0)), operand(scale)), precision);
  const DType type = zero_point != nullptr ? zero_point->dtype() : dtype_or(node, "output_dtype", DType::u8);
  return ops::round_to_quantized(b, quotient, zero_point, type, node.flag("saturate", true));
}

Value dequantize_linear(Node& node) {
  const DType scale_type = node.input(1)->dtype();
  Value real = ops::dequantize(node.builder(), node.input(0), declared_quantization(node));
  return node.builder().convert(
      real, dtype_or(node, "output_dtype", is_coded(scale_type) ? DType::f32 : scale_type));
}

void dynamic_quantize_linear(Node& node) {
  Builder& b = node.builder();
  const Quantization fitted = ops::fit_quantization(b, node.input(0));
  node.set_outputs(
      Values{ops::quantize(b, node.input(0), fitted, DType::u8), fitted.scale, fitted.zero_point});
}

/// A scale or zero point that goes with `x`. If it is a vector, it lies along `axis`.
Value parameter(Node& node, Value value, Value x, std::int64_t axis) {
  if (value == nullptr || (value->rank() > 1 && value->elements() != 1)) return value;
  return ops::spread_parameter(node.builder(), value, x, axis);
}

Value centered_input(Node& node, std::size_t index, std::size_t zero_point, std::int64_t axis) {
  Value x = node.input(index);
  return ops::centered(node.builder(), x, parameter(node, node.optional_input(zero_point), x, axis));
}

/// The input whose scale and zero point are the next two inputs.
Value real_input(Node& node, std::size_t index, std::int64_t axis = -1) {
  Value x = node.input(index);
  return ops::dequantize(node.builder(), x,
                         {parameter(node, node.input(index + 1), x, axis),
                          parameter(node, node.optional_input(index + 2), x, axis)});
}

/// `y`, quantized by the scale in this input and the zero point in the next.
Value quantized_result(Node& node, Value y, std::size_t scale, DType fallback) {
  Value zero_point = node.has_input(scale + 1) ? node.scalar_input(scale + 1) : nullptr;
  return ops::quantize(node.builder(), y, {node.scalar_input(scale), zero_point},
                       zero_point != nullptr ? zero_point->dtype() : fallback);
}

Value quantized_result(Node& node, Value y, std::size_t scale) {
  return quantized_result(node, y, scale, node.input(0)->dtype());
}

/// The product of the scales of two operands, which goes with their product `y`.
Value joint_scale(Node& node, Value y, std::size_t first, std::int64_t first_axis, std::size_t second,
                  std::int64_t second_axis) {
  Builder& b = node.builder();
  const auto scale = [&](std::size_t index, std::int64_t axis) {
    return b.convert(parameter(node, node.input(index), y, axis), DType::f32);
  };
  return b.mul(scale(first, first_axis), scale(second, second_axis));
}

/// `y` plus an optional input of any type.
Value plus_input(Node& node, Value y, std::size_t index) {
  Builder& b = node.builder();
  return node.has_input(index) ? b.add(y, b.convert(node.input(index), DType::f32)) : y;
}

Value matmul_integer(Node& node) {
  return ops::integer_matmul(node.builder(), centered_input(node, 0, 2, -2), centered_input(node, 1, 3, -1));
}

Value qlinear_matmul(Node& node) {
  Builder& b = node.builder();
  Value y = b.matmul(centered_input(node, 0, 2, -2), centered_input(node, 3, 5, -1));
  return quantized_result(node, b.mul(y, joint_scale(node, y, 1, -2, 4, -1)), 6);
}

Value matmul_integer_to_float(Node& node) {
  Builder& b = node.builder();
  Value y = b.matmul(centered_input(node, 0, 4, -2), centered_input(node, 1, 5, -1));
  return b.convert(plus_input(node, b.mul(y, joint_scale(node, y, 2, -2, 3, -1)), 6), node.input(2)->dtype());
}

Value dynamic_quantize_matmul(Node& node) {
  Builder& b = node.builder();
  const Quantization fitted = ops::fit_quantization(b, node.input(0));
  Value rounded = ops::dequantize(b, ops::quantize(b, node.input(0), fitted, DType::u8), fitted);
  return plus_input(node, b.matmul(rounded, real_input(node, 1)), 4);
}

Value qgemm(Node& node) {
  Builder& b = node.builder();
  const ops::GemmOptions options{.transpose_a = node.flag("transA"), .transpose_b = node.flag("transB")};
  Value weights = centered_input(node, 3, 5, options.transpose_b ? 0 : 1);
  Value y = plus_input(node, ops::gemm(b, centered_input(node, 0, 2, 0), weights, nullptr, options), 6);
  y = b.mul(y, ops::scaled(b, joint_scale(node, y, 1, 0, 4, 1), node.real("alpha", 1)));
  return node.has_input(7) ? quantized_result(node, y, 7) : y;
}

Value conv_integer(Node& node) {
  Value x = centered_input(node, 0, 2, 1);
  Value weights = centered_input(node, 1, 3, 0);
  return ops::integer_convolution(node.builder(), x, weights,
                                  read_window(node, x, ops::spatial_dims(weights)), node.integer("group", 1));
}

/// Applies `compute` to `x` with the channels on axis 1, wherever the node says that they are.
template <class Compute>
Value with_channels_first(Node& node, Value x, const Compute& compute) {
  if (!node.flag("channels_last")) return compute(x);
  return ops::move_axis(node.builder(), compute(ops::move_axis(node.builder(), x, -1, 1)), 1, -1);
}

Value qlinear_conv(Node& node) {
  Builder& b = node.builder();
  Value weights = centered_input(node, 3, 5, 0);
  Value bias = node.has_input(8) ? b.convert(node.input(8), DType::f32) : nullptr;
  return with_channels_first(node, centered_input(node, 0, 2, 1), [&](Value x) {
    const ops::Window window = read_window(node, x, ops::spatial_dims(weights));
    Value y = ops::convolution(b, x, weights, bias, window, node.integer("group", 1));
    return quantized_result(node, b.mul(y, joint_scale(node, y, 1, 1, 4, 1)), 6);
  });
}

Value qlinear_average_pool(Node& node) {
  return with_channels_first(node, real_input(node, 0), [&](Value x) {
    const ops::Window window = read_window(node, x, to_dims(node.ints("kernel_shape")));
    return quantized_result(node,
                            ops::average_pool(node.builder(), x, window, node.flag("count_include_pad")), 3);
  });
}

Value qlinear_global_average_pool(Node& node) {
  return with_channels_first(node, real_input(node, 0), [&](Value x) {
    return quantized_result(node, node.builder().mean(x, ops::spatial_axes(x)), 3);
  });
}

template <Fn fn>
Value qlinear_binary(Node& node) {
  return quantized_result(node, node.builder().map(fn, {real_input(node, 0), real_input(node, 3)}), 6);
}

Value qlinear_leaky_relu(Node& node) {
  return quantized_result(node,
                          ops::leaky_relu(node.builder(), real_input(node, 0), node.real("alpha", 0.01)), 3);
}

Value qlinear_sigmoid(Node& node) {
  return quantized_result(node, node.builder().map(Fn::sigmoid, {real_input(node, 0)}), 3);
}

Value qlinear_softmax(Node& node) {
  Builder& b = node.builder();
  Value x = real_input(node, 0);
  const std::int64_t axis = node.axis(-1, x->rank());
  Value y = node.integer("opset") < 13 ? b.softmax(ops::flatten(b, x, axis), 1) : b.softmax(x, axis);
  return quantized_result(node, b.reshape(y, x->dims()), 3);
}

Value qlinear_concat(Node& node) {
  Values parts;
  for (std::size_t i = 2; i < node.input_count(); i += 3) parts.push_back(real_input(node, i));
  return quantized_result(node, node.builder().concat(parts, node.integer("axis")), 0,
                          node.input(2)->dtype());
}

Value qlinear_where(Node& node) {
  Value y = node.builder().select(node.input(0), real_input(node, 1), real_input(node, 4));
  return quantized_result(node, y, 7, node.input(1)->dtype());
}

}  // namespace

void add_quantized(Registry& registry) {
  registry.add(standard_domain, {
                                    {"ConvInteger", conv_integer},
                                    {"DequantizeLinear", dequantize_linear},
                                    {"DynamicQuantizeLinear", dynamic_quantize_linear},
                                    {"MatMulInteger", matmul_integer},
                                    {"QLinearConv", qlinear_conv},
                                    {"QLinearMatMul", qlinear_matmul},
                                    {"QuantizeLinear", quantize_linear},
                                });
  registry.add(microsoft_domain, {
                                     {"DequantizeLinear", dequantize_linear},
                                     {"DynamicQuantizeMatMul", dynamic_quantize_matmul},
                                     {"MatMulIntegerToFloat", matmul_integer_to_float},
                                     {"QGemm", qgemm},
                                     {"QLinearAdd", qlinear_binary<Fn::add>},
                                     {"QLinearAveragePool", qlinear_average_pool},
                                     {"QLinearConcat", qlinear_concat},
                                     {"QLinearConv", qlinear_conv},
                                     {"QLinearGlobalAveragePool", qlinear_global_average_pool},
                                     {"QLinearLeakyRelu", qlinear_leaky_relu},
                                     {"QLinearMul", qlinear_binary<Fn::mul>},
                                     {"QLinearSigmoid", qlinear_sigmoid},
                                     {"QLinearSoftmax", qlinear_softmax},
                                     {"QLinearWhere", qlinear_where},
                                     {"QuantizeLinear", quantize_linear},
                                 });
}

}  // namespace gk::onnx
