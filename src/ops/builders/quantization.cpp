#include "ops/builders/quantization.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::ops {
namespace {

/// This many products of numbers up to 255 add up to less than 2^24.
constexpr std::int64_t max_exact_terms = 256;

bool is_zero(Value zero_point) { return zero_point == nullptr || known_scalar(zero_point) == 0; }

/// A product that sums over an axis of each operand, in stretches of that axis, or in int32 if there is no
/// such stretch.
Value exact_product(Builder& b, Value x, std::int64_t x_axis, Value y, std::int64_t y_axis,
                    std::int64_t stretch, const std::function<Value(Value, Value)>& multiply) {
  constexpr std::int64_t max_stretches = 256;
  const std::int64_t depth = y->dim(y_axis).constant().value_or(0);
  if (depth == 0 || depth > stretch * max_stretches) {
    return multiply(b.convert(x, DType::i32), b.convert(y, DType::i32));
  }
  if (depth <= stretch) return b.convert(multiply(x, y), DType::i32);
  b.require_equal(x->dim(x_axis), depth, "the summed dimensions of a product");
  Value sum = nullptr;
  for (std::int64_t start = 0; start < depth; start += stretch) {
    const std::int64_t size = std::min(stretch, depth - start);
    Value part =
        b.convert(multiply(b.slice(x, x_axis, start, size), b.slice(y, y_axis, start, size)), DType::i32);
    sum = sum == nullptr ? part : b.add(sum, part);
  }
  return sum;
}

}  // namespace

Value spread_parameter(Builder& b, Value parameter, Value x, std::int64_t axis, std::int64_t block) {
  if (parameter == nullptr) return nullptr;
  if (parameter->elements() == 1) return b.reshape(parameter, {});
  axis = normalize_axis(axis, x->rank());
  if (block <= 0) return b.broadcast(along_axis(b, parameter, axis, x->rank()), x->dims());
  if (parameter->rank() != x->rank()) {
    fail(ErrorKind::invalid_model,
         "blocked quantization of {} needs parameters of that rank, but they are {}", x->dims(),
         parameter->dims());
  }
  b.require_equal(parameter->dim(axis), ceil_div(x->dim(axis), block), "the numbers of scales and of blocks");
  Dims repeats(x->rank(), 1);
  repeats[axis] = block;
  return b.broadcast(b.slice(repeat_elements(b, parameter, repeats), axis, 0, x->dim(axis)), x->dims());
}

Value centered(Builder& b, Value x, Value zero_point) {
  Value real = b.convert(x, DType::f32);
  return is_zero(zero_point) ? real : b.sub(real, b.convert(zero_point, DType::f32));
}

Value dequantize(Builder& b, Value x, const Quantization& quantization) {
  return b.mul(centered(b, x, quantization.zero_point), b.convert(quantization.scale, DType::f32));
}

Value quantize(Builder& b, Value x, const Quantization& quantization, DType type) {
  Value quotient = b.div(b.convert(x, DType::f32), b.convert(quantization.scale, DType::f32));
  return round_to_quantized(b, quotient, quantization.zero_point, type);
}

Value round_to_quantized(Builder& b, Value quotient, Value zero_point, DType type, bool saturate) {
  Value value = b.convert(quotient, DType::f32);
  if (!is_float(type)) value = b.map(Fn::round, {value});
  if (!is_zero(zero_point)) value = b.add(value, b.convert(zero_point, DType::f32));
  if (is_float(type) && saturate) value = clip(b, value, -max_value(type), max_value(type));
  return b.convert(value, type);
}

Quantization fit_quantization(Builder& b, Value x) {
  const auto bound = [&](Fn fn) {
    return map_scalar(b, fn, b.reshape(b.reduce(fn, b.convert(x, DType::f32), axis_range(0, x->rank())), {}),
                      0);
  };
  Value low = bound(Fn::min);
  Value high = bound(Fn::max);
  Value step = map_scalar(b, Fn::div, b.sub(high, low), max_value(DType::u8));
  Value scale = b.select(b.map(Fn::equal, {low, high}), b.scalar(DType::f32, 1), step);
  return {scale, quantize(b, b.map(Fn::neg, {low}), {scale}, DType::u8)};
}

Value integer_matmul(Builder& b, Value x, Value y) {
  return exact_product(b, x, -1, y, y->rank() > 1 ? -2 : -1, max_exact_terms,
                       [&](Value left, Value right) { return b.matmul(left, right); });
}

Value integer_convolution(Builder& b, Value x, Value weights, const Window& window, std::int64_t groups) {
  const std::int64_t taps = product(window.sizes).constant().value_or(0);
  std::int64_t channels = taps > 0 ? max_exact_terms / taps : 0;
  // A stretch of the input's channels would cut across its groups.
  if (groups > 1 && !provably_le(weights->dim(1), channels)) channels = 0;
  return exact_product(b, x, 1, weights, 1, channels, [&](Value image, Value filters) {
    return convolution(b, image, filters, nullptr, window, groups);
  });
}

Value pack_int4_rows(Builder& b, Value values) {
  const auto rows = [&](std::int64_t first) {
    return b.slice(values, 0, first, floor_div(values->dim(0), 2), 2);
  };
  return b.convert(b.add(rows(0), map_scalar(b, Fn::mul, rows(1), 16)), DType::u8);
}

Value int4_matmul(Builder& b, Value x, const Int4Weights& weights, DType result) {
  Values operands{x, weights.codes, b.convert(weights.scales, x->dtype())};
  if (weights.zeros != nullptr) operands.push_back(b.convert(weights.zeros, x->dtype()));
  ir::Attributes attributes{
      {"int4_group", 2 * weights.codes->dim(0).value() / weights.scales->dim(0).value()}};
  if (result != x->dtype()) attributes.set({"type", result});
  return b.make(Op::matmul, operands, attributes);
}

}  // namespace gk::ops
