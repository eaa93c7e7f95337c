// What quantized models become on a GPU: how many kernels, what they store, and their results.
#include <algorithm>
#include <cmath>

#include "gpu_suite/graph.h"
#include "ops/builders/quantization.h"
#include "passes/pipeline.h"
#include "quantize/quantize.h"
#include "quantize/runner.h"
#include "ref/interpreter.h"

namespace gk::gpu_suite {
namespace {

using enum DType;
using quantize::Precision;

/// They keep the size of the input.
Value layer_weights(Graph& g, const Ints& shape, std::int64_t depth) {
  return g.mul(g.weights(f32, shape), g.scalar(f32, std::sqrt(3.0 / static_cast<double>(depth))));
}

Value linear(Graph& g, Value x, std::int64_t width) {
  const std::int64_t depth = x->dim(-1).value();
  return g.add(g.matmul(x, layer_weights(g, {depth, width}, depth)), g.weights(f32, {width}));
}

Value layer_norm(Graph& g, Value x) {
  const Value unit = g.make(Op::norm, {x}, {{"axes", Ints{2}}, {"epsilon", 1e-5}, {"center", true}});
  return g.add(g.mul(unit, g.weights(f32, {64})), g.weights(f32, {64}));
}

Value attend(Graph& g, const ir::Values& operands) {
  return g.make(Op::attention, operands, {{"scale", 0.25}, {"causal", false}, {"zero_masked", false}});
}

/// As BERT's, whose norms feed both a layer and a residual sum.
void build_encoder(Graph& g) {
  const Value x = layer_norm(g, g.input(f32, {kM, kN, 64}));
  const auto heads = [&] { return g.swap_axes(g.reshape(linear(g, x, 64), {kM, kN, 2, 32}), 1, 2); };
  const Value mixed = g.reshape(g.swap_axes(attend(g, {heads(), heads(), heads()}), 1, 2), x->dims());
  const Value y = layer_norm(g, g.add(linear(g, mixed, 64), x));
  g.output(layer_norm(g, g.add(linear(g, g.map(Fn::gelu, {linear(g, y, 128)}), 64), y)));
}

Value conv(Graph& g, Value x, std::int64_t width, std::int64_t taps) {
  const std::int64_t channels = x->dim(1).value();
  const Value sums =
      g.make(Op::conv, {x, layer_weights(g, {width, channels, taps, taps}, channels * taps * taps)},
             {{"strides", Ints(2, 1)},
              {"dilations", Ints(2, 1)},
              {"before", Dims(2, taps / 2)},
              {"after", Dims(2, taps / 2)},
              {"groups", std::int64_t{1}}});
  return g.add(sums, g.weights(f32, {width, 1, 1}));
}

/// A residual block with a projection, and one without.
void build_blocks(Graph& g) {
  const auto relu = [&](Value x) { return g.map(Fn::relu, {x}); };
  const auto block = [&](Value x, Value shortcut) {
    return relu(g.add(conv(g, relu(conv(g, x, 16, 3)), 32, 1), shortcut));
  };
  const Value x = relu(conv(g, g.input(f32, {kM, 16, 6, 6}), 16, 1));
  const Value y = block(x, conv(g, x, 32, 1));
  g.output(conv(g, block(y, y), 16, 1));
}

class Quantized : public GpuTest {
 protected:
  /// Gives the number of kernels in a run, and the types of what they leave for each other.
  std::pair<std::size_t, std::vector<DType>> check_quantized(const Graph& g, const Ints& shape,
                                                             Precision precision, bool half_first) {
    ir::Module module = g.clone();
    if (half_first) passes::quantize_half(module, f16);
    quantize::quantize(module, {.precision = precision, .calibration = {{random_tensor(f32, shape, 1)}}});
    if (!half_first) passes::quantize_half(module, f16);

    runtime::Executable executable(std::move(module), target());
    const Inputs inputs{random_tensor(f32, shape, 2)};
    if (runs()) {
      EXPECT_LT(quantize::output_error(executable.run(inputs), ref::run(g, inputs)).value_or(1),
                precision == Precision::int8 ? 0.03 : 0.08);
    }
    const kir::Plan& plan = *executable.plans().front();
    std::vector<DType> types;
    for (const kir::Kernel& kernel : std::span(plan.kernels).subspan(plan.setup_count)) {
      for (const kir::BufferId id : kir::writes(kernel)) {
        if (plan.buffers[id].role == kir::Buffer::Role::temporary) types.push_back(plan.buffers[id].type);
      }
    }
    return {plan.kernels.size() - plan.setup_count, types};
  }

  /// Other GPUs widen the operands of 8-bit products.
  bool is_hopper() const { return !runs() && !is_amd(); }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Quantized,
                         ::testing::Values(Backend::emulator, Backend::nvrtc, Backend::device), backend_name);

TEST_P(Quantized, AnEncoderInFp8HasNoKernelThatOnlyConverts) {
  Graph g;
  build_encoder(g);
  for (const bool half_first : {true, false}) {
    const auto [kernels, types] = check_quantized(g, {2, 37, 64}, Precision::fp8, half_first);
    if (!is_hopper()) continue;
    EXPECT_EQ(kernels, 8);
    EXPECT_EQ(std::ranges::count(types, f32), 0);
  }
}

TEST_P(Quantized, ResidualBlocksInInt8StoreOnlyBytes) {
  Graph g;
  build_blocks(g);
  const auto [kernels, types] = check_quantized(g, {3, 16, 6, 6}, Precision::int8, true);
  if (!is_hopper()) return;
  EXPECT_EQ(kernels, 8);
  for (const DType type : types) EXPECT_EQ(size_of(type), 1);
}

TEST_P(Quantized, AttentionWritesFp8) {
  for (const DType type : {f16, f32}) {
    Graph g;
    const Value keys = g.input(type, {1, 2, kN, 40});
    const Value result = g.convert(attend(g, {g.input(type, {1, 2, kM, 40}), keys, keys}), f32);
    g.output(ops::round_to_quantized(g, g.mul(result, g.scalar(f32, 900)), nullptr, f8e4m3fn));
    // One step of fp8, where the two sides round a tie differently.
    check(g, {{{1, 2, 5, 40}, {1, 2, 70, 40}}, {{1, 2, 9, 40}, {1, 2, 1, 40}}}, 0.1);
    EXPECT_EQ(report_.kernels, 1);
  }
}

}  // namespace
}  // namespace gk::gpu_suite
