// The channels of an activation are correlated. So each weight's rounding error is handed on to the weights
// of the channels that can stand in for its own, as their covariance tells.
#include "quantize/rounding.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "quantize/activations.h"
#include "quantize/product.h"
#include "quantize/runner.h"

namespace gk::quantize {
namespace {

constexpr std::int64_t kMostWeights = std::int64_t{1} << 27;
/// Errors are handed on within blocks of channels. Larger ones gain little more.
constexpr std::int64_t kLargestBlock = 256;
/// This share of the mean variance is added to each, since the calibration data is only a sample.
constexpr double kDamping = 0.1;

float* floats(const Tensor& tensor) { return reinterpret_cast<float*>(tensor.data()); }

/// [blocks, size, size]: the sums of products of the input's centred codes.
Value covariances(Builder& b, const Layer& layer, const Encoding& encoding, std::int64_t size) {
  const Value x =
      b.swap_axes(b.convert(layer.input(), DType::f32), layer.channel_axis(), layer.input()->rank() - 1);
  const Value codes = b.div(b.sub(x, vector_constant(b, encoding.mean)), vector_constant(b, encoding.step));
  const Expr rows = product(std::span(x->dims()).first(x->rank() - 1));
  const Value blocks = b.swap_axes(b.reshape(codes, {rows, layer.channels() / size, size}), 0, 1);
  return b.matmul(b.swap_axes(blocks, 1, 2), blocks);
}

/// Below its diagonal, the L of L D L^T for the damped matrix.
std::vector<double> factored(const float* covariance, std::int64_t size) {
  std::vector<double> lower(covariance, covariance + size * size);
  double trace = 0;
  for (std::int64_t i = 0; i < size; ++i) trace += lower[i * size + i];
  if (!std::isfinite(trace) || trace == 0) return std::vector<double>(lower.size());
  std::vector<double> scaled(size);
  for (std::int64_t i = 0; i < size; ++i) {
    double* const row = &lower[i * size];
    row[i] += kDamping * trace / static_cast<double>(size);
    for (std::int64_t j = 0; j < i; ++j) {
      const double* const other = &lower[j * size];
      scaled[j] = row[j] - std::transform_reduce(other, other + j, scaled.begin(), 0.0);
      row[j] = scaled[j] / other[j];
      row[i] -= scaled[j] * row[j];
    }
  }
  return lower;
}

/// Rounds [size, width] weights from the last channel to the first.
void round_block(const std::vector<double>& lower, std::int64_t size, std::int64_t width,
                 const float* weights, std::int8_t* codes) {
  constexpr std::int64_t kStrip = 32;
  std::vector<float> errors(size * kStrip);
  for (std::int64_t first = 0; first < width; first += kStrip) {
    const std::int64_t count = std::min(kStrip, width - first);
    for (std::int64_t k = size - 1; k >= 0; --k) {
      float owed[kStrip] = {};
      for (std::int64_t j = k + 1; j < size; ++j) {
        const auto share = static_cast<float>(lower[j * size + k]);
        for (std::int64_t i = 0; i < kStrip; ++i) owed[i] += share * errors[j * kStrip + i];
      }
      for (std::int64_t i = 0; i < count; ++i) {
        const std::int64_t at = k * width + first + i;
        codes[at] = static_cast<std::int8_t>(std::clamp(std::lrint(weights[at] + owed[i]), -127L, 127L));
        errors[k * kStrip + i] = weights[at] - static_cast<float>(codes[at]);
      }
    }
  }
}

Tensor round_layer(const Tensor& weights, const Tensor& covariance) {
  Tensor codes(DType::i8, weights.shape());
  const std::int64_t size = covariance.shape()[1];
  const std::int64_t width = weights.shape()[2] * weights.shape()[3];
  for (std::int64_t block = 0; block < covariance.shape()[0]; ++block) {
    round_block(factored(floats(covariance) + block * size * size, size), size, width,
                floats(weights) + block * size * width,
                reinterpret_cast<std::int8_t*>(codes.data()) + block * size * width);
  }
  return codes;
}

/// A value for each layer, as the outputs of a copy of the module. The model's own are no longer computed.
template <class Make>
Runner runner_of(const ir::Module& original, const Options& options,
                 const std::vector<std::size_t>& positions, Make make) {
  ir::Module module = original.clone();
  const std::vector<Layer> layers = find_layers(module, options);
  Builder builder(module);
  const std::size_t count = module.outputs().size();
  for (const std::size_t i : positions) module.add_output({}, make(builder, layers[i]));
  for (std::size_t i = 0; i < count; ++i) module.set_output(i, builder.scalar(DType::f32, 0));
  module.remove_dead_code();
  return {std::move(module), options.target};
}

}  // namespace

std::vector<Tensor> round_together(const ir::Module& module, const Options& options,
                                   const std::vector<std::optional<Encoding>>& sources) {
  const std::vector<Layer> layers = find_layers(module, options);
  std::vector<std::size_t> positions;
  std::int64_t total = 0;
  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!layers[i].obstacle.empty() || !sources[layers[i].source]) continue;
    positions.push_back(i);
    total += layers[i].product->inputs[1]->elements().value();
  }
  if (total == 0 || total > kMostWeights) return {};
  const std::size_t first = module.outputs().size();

  std::vector<Tensor> sums;
  Runner measuring = runner_of(module, options, positions, [&](Builder& b, const Layer& layer) {
    const std::int64_t inputs = layer.product->inputs[1]->dim(layer.product->is(Op::conv) ? 1 : 0).value();
    std::int64_t size = std::min(inputs, kLargestBlock);
    while (inputs % size != 0) --size;
    return covariances(b, layer, sources[layer.source].value(), size);
  });
  for (const Inputs& inputs : options.calibration) {
    std::vector<Tensor> parts = measuring.run(inputs);
    for (std::size_t i = first; i < sums.size(); ++i)
      std::transform(floats(sums[i]), floats(sums[i]) + sums[i].size(), floats(parts[i]), floats(parts[i]),
                     std::plus());
    sums = std::move(parts);
  }

  const std::vector<Tensor> weights =
      runner_of(module, options, positions, [&](Builder& b, const Layer& layer) {
        return unrounded_codes(b, layer, {sources[layer.source].value(), options.bounds_pairs});
      }).run(options.calibration.front());
  std::vector<Tensor> codes(layers.size());
  for (std::size_t i = 0; i < positions.size(); ++i)
    codes[positions[i]] = round_layer(weights[first + i], sums[first + i]);
  return codes;
}

}  // namespace gk::quantize
