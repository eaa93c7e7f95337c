// The products that can be quantized, and the tensors that they read.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "ops/builder.h"
#include "quantize/quantize.h"

namespace gk::quantize {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

/// A product of an activation and a weight.
struct Layer {
  Value product = nullptr;
  /// Layers that read the channels of one tensor share a source. Sources are numbered from 0, in order.
  std::size_t source = 0;
  std::string obstacle;  ///< Why it must stay wide; empty if it need not.

  /// Its activation, from before any change of float type.
  Value input() const;
  std::int64_t channel_axis() const;  ///< Of the input and of the result.
  std::int64_t channels() const;      ///< Of the input.
  bool is_padded() const;
};

/// In running order, which is the same for every clone of a module. Bodies are not entered.
std::vector<Layer> find_layers(const ir::Module& module, const Options& options);

/// For each source, the positions of the layers that read it and have no obstacle.
std::vector<std::vector<std::size_t>> readers_by_source(const std::vector<Layer>& layers);

/// The sum that adds `x` to another activation of its shape, if that is what `user` is.
bool is_residual_sum(Value user, Value x);

/// The weights in fp32 as [group, output, input, tap], and such a tensor in the product's own shape.
Value grouped_weights(Builder& builder, Value product);
Value ungrouped_weights(Builder& builder, Value product, Value grouped);

/// A vector shaped to broadcast along one axis of `x`.
Value along(Builder& builder, Value vector, Value x, std::int64_t axis);

}  // namespace gk::quantize
