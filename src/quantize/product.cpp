#include "quantize/product.h"

#include <limits>

#include "ops/builders/elementwise.h"
#include "ops/builders/quantization.h"
#include "quantize/activations.h"

namespace gk::quantize {
namespace {

/// fn(a, b), stored as `type`.
Value typed_map(Builder& b, Fn fn, Value first, Value second, DType type) {
  ir::Attributes attributes{{"fn", fn}};
  if (type != first->dtype()) attributes.set({"type", type});
  return b.make(Op::map, {first, b.broadcast(second, first->dims())}, attributes);
}

/// For each output, the largest size of a weight, or if `pairs` of the sum of two neighbouring inputs' too.
Value weight_peaks(Builder& b, Value grouped, bool pairs) {
  const auto peak = [&](Value x) { return b.reduce(Fn::max, b.map(Fn::abs, {x}), {2, 3}); };
  if (!pairs || grouped->dim(2).value() % 4 != 0) return peak(grouped);
  const auto half = [&](std::int64_t first) {
    return b.slice(grouped, 2, first, grouped->dim(2).value() / 2, 2);
  };
  // |a| + |b| if their signs agree, and else the larger.
  const Value larger = b.map(Fn::max, {b.map(Fn::abs, {half(0)}), b.map(Fn::abs, {half(1)})});
  return peak(b.map(Fn::max, {larger, b.map(Fn::abs, {b.add(half(0), half(1))})}));
}

/// A layer's weights, as they apply to the codes of its input.
struct SteppedWeights {
  SteppedWeights(Builder& builder, const Layer& layer, const Recipe& recipe)
      : b(builder),
        type(is_float(recipe.input.type) ? recipe.input.type : DType::i8),
        real(grouped_weights(b, layer.product)),
        stepped(b.mul(real, by_input(recipe.input.step))) {
    const Value peak = weight_peaks(b, stepped, recipe.bounds_pairs && recipe.input.type == DType::u8);
    scale = ops::map_scalar(b, Fn::max, ops::map_scalar(b, Fn::div, peak, max_value(type)),
                            std::numeric_limits<float>::min());
  }

  Value by_input(const std::vector<double>& values) const {
    return b.reshape(vector_constant(b, values), {real->dim(0), 1, real->dim(2), 1});
  }

  Builder& b;
  DType type;  ///< Of their codes.
  Value real;
  Value stepped;
  Value scale = nullptr;
};

}  // namespace

Value unrounded_codes(Builder& b, const Layer& layer, const Recipe& recipe) {
  const SteppedWeights weights(b, layer, recipe);
  return b.swap_axes(b.div(weights.stepped, weights.scale), 1, 2);
}

Value narrow_product(Builder& b, const Layer& layer, Value stored, const Recipe& recipe, Value bias,
                     DType type) {
  const Encoding& encoding = recipe.input;
  const SteppedWeights weights(b, layer, recipe);
  const Value scale = weights.scale;
  const Value codes = recipe.codes.size() > 0 ? b.swap_axes(b.constant(recipe.codes), 1, 2)
                                              : ops::quantize(b, weights.stepped, {scale}, weights.type);

  ir::Attributes attributes = layer.product->attributes;
  attributes.set({"type", DType::f32});
  const Value sums =
      b.make(layer.product->op, {stored, ungrouped_weights(b, layer.product, codes)}, attributes);
  const auto by_output = [&](Value vector) { return along(b, vector, sums, layer.channel_axis()); };

  if (bias != nullptr) bias = by_output(b.convert(bias, DType::f32));
  if (!is_float(weights.type)) {
    // Makes the result exact for the mean input, which takes out both the zeros and the bias of rounding.
    std::vector<double> stored_mean;
    for (std::size_t c = 0; c < encoding.step.size(); ++c)
      stored_mean.push_back(encoding.mean[c] / encoding.step[c] +
                            (encoding.zero.empty() ? 0 : encoding.zero[c]));
    const Value made = b.mul(ops::dequantize(b, codes, {scale}), weights.by_input(stored_mean));
    const Value lack = by_output(
        b.reduce(Fn::add, b.sub(b.mul(weights.real, weights.by_input(encoding.mean)), made), {2, 3}));
    bias = bias == nullptr ? lack : b.add(bias, lack);
  }
  if (bias == nullptr) return typed_map(b, Fn::mul, sums, by_output(scale), type);
  return typed_map(b, Fn::add, b.mul(sums, by_output(scale)), bias, type);
}

}  // namespace gk::quantize
