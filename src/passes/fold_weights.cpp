#include <optional>

#include "ops/fold.h"
#include "ops/narrow.h"
#include "passes/rules.h"
#include "passes/weights.h"

namespace gk::passes {
namespace {

/// A matmul or convolution, and the bias added to it, if any.
struct Layer {
  Value product = nullptr;
  Value bias = nullptr;
};

/// The axis of a product's result that counts its output channels.
std::int64_t channel_axis(Value product) { return product->is(Op::matmul) ? product->rank() - 1 : 1; }

/// The axis of a product's weights that does; nothing where no single one does.
std::optional<std::int64_t> weight_axis(Value product) {
  if (ops::is_narrow_product(*product)) return std::nullopt;
  if (product->is(Op::conv)) return 0;
  if (product->is(Op::matmul) && product->inputs[1]->rank() == 2) return 1;
  if (product->is(Op::conv_transpose) && product->attributes.integer("groups") == 1) return 1;
  return std::nullopt;
}

Value fold_padding(Builder& builder, Value conv) {
  const Value pad = conv->inputs[0];
  if (!pad->is(Op::pad) || ops::known_scalar(pad->inputs[1]) != 0.0) return nullptr;
  ir::Attributes attributes = conv->attributes;
  for (const char* side : {"before", "after"}) {
    const Dims& added = pad->attributes.dims(side);
    if (added[0] != 0 || added[1] != 0) return nullptr;
    Dims total = attributes.dims(side);
    for (std::size_t axis = 0; axis < total.size(); ++axis) total[axis] = total[axis] + added[axis + 2];
    attributes.set({side, total});
  }
  return builder.make(Op::conv, {pad->inputs[0], conv->inputs[1]}, attributes);
}

class Folder {
 public:
  explicit Folder(const ir::Module& module) : weights_(module) {}

  Value fold(Builder& builder, Value value) {
    if (value->is(Op::conv)) return fold_padding(builder, value);
    const bool scales = value->is(Fn::mul) || value->is(Fn::div);
    if (!scales && !value->is(Fn::add) && !value->is(Fn::sub)) return nullptr;
    // Folded half weights would be rounded again, and might leave the range of their type.
    if (value->dtype() != DType::f32 && value->dtype() != DType::f64) return nullptr;

    for (const Value operand : value->inputs) {
      const auto layer = as_layer(operand);
      if (!layer) continue;
      const auto step = weights_.per_channel(value, channel_axis(layer->product));
      if (!step || step->operand != operand) continue;
      const Fn fn = value->attributes.fn();
      return scales ? fold_scale(builder, *layer, fn, step->vector)
                    : fold_shift(builder, *layer, fn, step->vector);
    }
    return nullptr;
  }

 private:
  std::optional<Layer> as_layer(Value value) {
    if (!value->used_once()) return std::nullopt;
    if (weight_axis(value)) return Layer{value};
    if (!value->is(Fn::add)) return std::nullopt;
    for (const Value product : value->inputs) {
      if (!weight_axis(product) || !product->used_once()) continue;
      const auto bias = weights_.per_channel(value, channel_axis(product));
      if (bias && bias->operand == product) return Layer{product, bias->vector};
    }
    return std::nullopt;
  }

  Value fold_scale(Builder& builder, const Layer& layer, Fn fn, Value scale) {
    const Value weight = layer.product->inputs[1];
    if (is_half(weight->dtype()) || !weights_.contains(weight)) return nullptr;
    Dims dims(weight->rank(), 1);
    dims[weight_axis(layer.product).value_or(0)] = scale->elements();
    builder.set_origin(layer.product->origin);
    const Value folded = builder.map(fn, {weight, builder.reshape(scale, dims)});
    const Value product = builder.remake(*layer.product, {layer.product->inputs[0], folded});
    return layer.bias == nullptr ? product : builder.add(product, builder.map(fn, {layer.bias, scale}));
  }

  static Value fold_shift(Builder& builder, const Layer& layer, Fn fn, Value shift) {
    if (layer.bias != nullptr) return builder.add(layer.product, builder.map(fn, {layer.bias, shift}));
    return fn == Fn::sub ? builder.add(layer.product, builder.map(Fn::neg, {shift})) : nullptr;
  }

  Weights weights_;
};

}  // namespace

bool fold_into_weights(ir::Module& module) {
  Folder folder(module);
  return simplify(module, [&folder](Builder& builder, Value value) { return folder.fold(builder, value); });
}

}  // namespace gk::passes
