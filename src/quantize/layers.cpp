#include "quantize/layers.h"

#include <algorithm>
#include <map>

#include "base/error.h"
#include "ops/builders/shape.h"
#include "ops/narrow.h"
#include "passes/op_names.h"
#include "passes/ranges.h"
#include "passes/terms.h"
#include "passes/weights.h"
#include "quantize/int4.h"

namespace gk::quantize {
namespace {

/// Up to this many channels are colours or coordinates.
constexpr std::int64_t kMostPlainChannels = 4;
constexpr std::int64_t kLeastGroupChannels = 8;

bool is_layer(Value value, passes::Weights& weights) {
  const bool is_dense = value->is(Op::matmul) && value->inputs[1]->rank() == 2;
  if (!is_dense && !value->is(Op::conv) && !value->is(Op::conv_transpose)) return false;
  return compute_type(value->dtype()) == DType::f32 && !ops::is_narrow_product(*value) &&
         weights.contains(value->inputs[1]) && !weights.contains(value) && value->inputs[1]->elements() != 0;
}

std::string find_obstacle(const Layer& layer, const Options& options) {
  const Value product = layer.product;
  if (!passes::is_named(product, options.op_names)) return "not among the operators asked for";
  if (options.precision == Precision::int4) {
    if (!product->is(Op::matmul)) return "only matrix products take 4-bit weights";
    if (int4_group(product, options.group_size) == 0)
      return format("its depth is not a multiple of {}", ops::min_int4_group);
    return {};
  }
  if (product->is(Op::conv_transpose)) return "transposed convolutions have no 8-bit form";
  const Value weights = product->inputs[1];
  const Expr depth =
      product->is(Op::conv) ? floor_div(weights->elements(), weights->dim(0)) : weights->dim(0);
  if (depth.value() > ops::max_8bit_depth) return "its sums are too long for 32 bits";
  return {};
}

bool reaches_output(Value value) {
  while (value->output_uses == 0 && value->users.size() == 1) {
    value = value->users[0];
    if (!is_view(value->op) && !value->is(Op::convert) && !value->is(Fn::add)) return false;
  }
  return value->output_uses > 0;
}

/// Why quantizing the layer would cost more accuracy than it gains speed.
std::string find_drawback(const Layer& layer, const Options& options) {
  const Value product = layer.product;
  if (options.precision == Precision::int4) {
    // As in a language model's head, whose errors no later layer averages out.
    const bool fans_out = product->dim(-1).value() > 4 * layer.channels();
    return fans_out && reaches_output(product) ? "it spreads its input over the output's classes" : "";
  }
  if (product->is(Op::matmul)) return passes::is_geometric(product) ? "it transforms coordinates" : "";
  if (product->attributes.integer("groups") > 1 && product->inputs[1]->dim(1).value() < kLeastGroupChannels)
    return "its groups have too few channels to gain";
  return layer.channels() <= kMostPlainChannels ? "it has too few channels to gain" : "";
}

}  // namespace

Value Layer::input() const { return passes::skip_float_converts(product->inputs[0]); }

std::int64_t Layer::channel_axis() const { return product->is(Op::matmul) ? product->rank() - 1 : 1; }

std::int64_t Layer::channels() const {
  const Value weights = product->inputs[1];
  if (!product->is(Op::conv)) return weights->dim(0).value();
  return weights->dim(1).value() * product->attributes.integer("groups");
}

bool Layer::is_padded() const {
  if (product->is(Op::matmul)) return false;
  const Dims none(product->rank() - 2, 0);
  return product->attributes.dims("before") != none || product->attributes.dims("after") != none;
}

std::vector<Layer> find_layers(const ir::Module& module, const Options& options) {
  passes::Weights weights(module);
  std::map<std::pair<int, std::int64_t>, std::size_t> sources;
  std::vector<Layer> layers;
  for (const Value value : module.sorted()) {
    if (!is_layer(value, weights)) continue;
    Layer& layer = layers.emplace_back(Layer{value});
    layer.source =
        sources.try_emplace({layer.input()->id, layer.channel_axis()}, sources.size()).first->second;
    layer.obstacle = find_obstacle(layer, options);
  }

  // A model that has no better layers gets what was asked for all the same.
  const auto gains = [&](const Layer& layer) {
    return layer.obstacle.empty() && find_drawback(layer, options).empty();
  };
  if (std::ranges::none_of(layers, gains)) return layers;
  for (Layer& layer : layers) {
    if (layer.obstacle.empty()) layer.obstacle = find_drawback(layer, options);
  }
  return layers;
}

std::vector<std::vector<std::size_t>> readers_by_source(const std::vector<Layer>& layers) {
  std::vector<std::vector<std::size_t>> readers;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    readers.resize(std::max(readers.size(), layers[i].source + 1));
    if (layers[i].obstacle.empty()) readers[layers[i].source].push_back(i);
  }
  return readers;
}

bool is_residual_sum(Value user, Value x) {
  return user->is(Fn::add) && !user->inputs[user->inputs[0] == x ? 1 : 0]->is(Op::broadcast);
}

Value grouped_weights(Builder& builder, Value product) {
  const Value weights = builder.convert(product->inputs[1], DType::f32);
  if (product->is(Op::matmul))
    return builder.reshape(builder.swap_axes(weights, 0, 1), {1, weights->dim(1), weights->dim(0), 1});
  const std::int64_t groups = product->attributes.integer("groups");
  return builder.reshape(weights, {groups, floor_div(weights->dim(0), groups), weights->dim(1),
                                   gk::product(std::span(weights->dims()).subspan(2))});
}

Value ungrouped_weights(Builder& builder, Value product, Value grouped) {
  if (product->is(Op::conv)) return builder.reshape(grouped, product->inputs[1]->dims());
  return builder.swap_axes(builder.reshape(grouped, {grouped->dim(1), grouped->dim(2)}), 0, 1);
}

Value along(Builder& builder, Value vector, Value x, std::int64_t axis) {
  return ops::along_axis(builder, builder.reshape(vector, {vector->elements()}), axis, x->rank());
}

}  // namespace gk::quantize
