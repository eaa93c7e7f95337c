#include "quantize/calibrate.h"

#include <limits>

#include "base/error.h"
#include "base/statistics.h"
#include "passes/axes.h"
#include "quantize/runner.h"

namespace gk::quantize {
namespace {

/// A convolution's result with its bias.
Value biased(Value conv) {
  if (!conv->used_once()) return conv;
  const Value user = conv->users[0];
  return user->is(Fn::add) && !is_residual_sum(user, conv) ? user : conv;
}

/// The convolution of which `value` is the biased result, or null.
Value conv_of(Value value) {
  if (value->is(Op::conv)) return value;
  if (!value->is(Fn::add)) return nullptr;
  for (const Value operand : value->inputs) {
    if (operand->is(Op::conv) && biased(operand) == value) return operand;
  }
  return nullptr;
}

bool descends_from(Value value, Value ancestor) {
  constexpr int kMostSteps = 32;
  for (int step = 0; step < kMostSteps && value != ancestor && !value->inputs.empty(); ++step)
    value = value->inputs[value->inputs[0]->is(Op::broadcast) ? value->inputs.size() - 1 : 0];
  return value == ancestor;
}

/// One tensor's statistics, as outputs of the module.
class Probe {
 public:
  Probe(ir::Module& module, Value x, std::int64_t axis, const Values& readers, Statistics& statistics)
      : origin_(readers.empty() ? x->origin : readers[0]->origin),
        first_(module.outputs().size()),
        channels_(x->dim(axis)),
        has_weight_(!readers.empty()),
        statistics_(&statistics) {
    Builder builder(module, origin_);
    Ints axes = ops::axis_range(is_batched(module, x) ? 1 : 0, x->rank());
    std::erase(axes, axis);
    const Value wide = builder.convert(x, DType::f32);
    for (const Fn fn : {Fn::min, Fn::max, Fn::add}) module.add_output({}, builder.reduce(fn, wide, axes));
    module.add_output({}, builder.size_values({x->elements(), channels_}));
    if (has_weight_) module.add_output({}, weight_shares(builder, readers));
  }

  void read(const std::vector<Tensor>& outputs, std::size_t set) const {
    const Tensor* own = &outputs[first_];
    if (has_weight_) statistics_->weight = own[4].to_doubles();
    const std::int64_t elements = own[3].get_int(0);
    const std::int64_t channels = own[3].get_int(1);
    for (std::int64_t first = 0; elements > 0 && first < own[0].size(); first += channels) {
      const auto part = [&](const Tensor& tensor) {
        const auto* values = reinterpret_cast<const float*>(tensor.data()) + first;
        if (!all_finite({values, values + channels})) {
          fail(ErrorKind::invalid_input, "calibration set {} leads to NaN or infinity at node {}", set,
               quote(origin_));
        }
        return std::vector<float>(values, values + channels);
      };
      statistics_->items.push_back({part(own[0]), part(own[1]), part(own[2]),
                                    static_cast<double>(elements) / static_cast<double>(own[0].size())});
    }
  }

 private:
  static bool is_batched(const ir::Module& module, Value x) {
    const Values& parameters = module.parameters();
    return !parameters.empty() && parameters[0]->rank() > 0 && parameters[0]->dim(0) == x->dim(0);
  }

  static Value weight_shares(Builder& builder, const Values& readers) {
    Value largest = nullptr;
    for (const Value product : readers) {
      const Value sizes = builder.map(Fn::abs, {grouped_weights(builder, product)});
      const Value least = builder.scalar(DType::f32, std::numeric_limits<float>::min());
      const Value peaks = builder.map(Fn::max, {builder.reduce(Fn::max, sizes, {2, 3}), least});
      Value shares = builder.reduce(Fn::max, builder.div(sizes, peaks), {1, 3});
      shares = builder.reshape(shares, {shares->elements()});
      largest = largest == nullptr ? shares : builder.map(Fn::max, {largest, shares});
    }
    return largest;
  }

  std::string origin_;
  std::size_t first_;
  Expr channels_;
  bool has_weight_;
  Statistics* statistics_;
};

}  // namespace

Value find_shortcut(Value product) {
  if (!product->is(Op::conv)) return nullptr;
  const Value result = biased(product);
  if (!result->used_once() || !is_residual_sum(result->users[0], result)) return nullptr;
  const Values& terms = result->users[0]->inputs;
  const Value other = conv_of(terms[terms[0] == result ? 1 : 0]);
  const Value fork = product->inputs[0];
  return other != nullptr && other->inputs[0] != fork && descends_from(other, fork) ? result : nullptr;
}

Calibration calibrate(const ir::Module& original, const Options& options, bool keep_outputs) {
  ir::Module module = original.clone();
  const std::vector<Layer> layers = find_layers(module, options);
  const auto readers = readers_by_source(layers);
  const std::size_t output_count = module.outputs().size();
  Calibration calibration{std::vector<Statistics>(readers.size()), std::vector<Statistics>(layers.size())};

  std::vector<Probe> probes;
  if (options.precision != Precision::int4) {
    Values shortcuts;
    for (const Layer& layer : layers) shortcuts.push_back(find_shortcut(layer.product));
    for (std::size_t source = 0; source < readers.size(); ++source) {
      if (readers[source].empty()) continue;
      Values products;
      for (const std::size_t i : readers[source]) products.push_back(layers[i].product);
      const Layer& first = layers[readers[source][0]];
      probes.emplace_back(module, first.input(), first.channel_axis(), products, calibration.sources[source]);
    }
    for (std::size_t i = 0; i < layers.size(); ++i) {
      if (shortcuts[i] != nullptr)
        probes.emplace_back(module, shortcuts[i], 1, Values{}, calibration.shortcuts[i]);
    }
  }

  Runner runner(std::move(module), options.target);
  for (std::size_t set = 0; set < options.calibration.size(); ++set) {
    std::vector<Tensor> outputs = runner.run(options.calibration[set]);
    for (const Probe& probe : probes) probe.read(outputs, set);
    outputs.resize(output_count);
    if (keep_outputs) calibration.outputs.push_back(std::move(outputs));
  }
  return calibration;
}

}  // namespace gk::quantize
