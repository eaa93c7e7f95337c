#include "emulator/emulator.h"
#include "ref/interpreter.h"
#include "targets/gpu/matmul/layers.h"
#include "targets/gpu/templates.h"

namespace gk::gpu::matmul {
namespace {

/// Adapts the graph, expects the same results on inputs of these shapes, and gives the dimensions of the
/// second operand of its one product or convolution.
Dims adapted_weights(Graph& g, Value result, const std::vector<Ints>& shapes) {
  g.output(result);
  const ir::Module original = g.clone();
  adapt(g, emulator::default_architecture());
  for (const Ints& shape : shapes) {
    const std::vector<Tensor> inputs = {gpu_suite::random_tensor(f16, shape, 1)};
    EXPECT_TRUE(gpu_suite::is_close(ref::run(g, inputs)[0], ref::run(original, inputs)[0]));
  }
  for (const Value value : g.sorted()) {
    if (value->is(Op::conv) || value->is(Op::matmul)) return value->inputs[1]->dims();
  }
  return {};
}

TEST(Adapt, StridesMoveIntoFewChannels) {
  Graph g;
  const Value y = conv(g, g.input(f16, {1, 3, kN, kM}), {2, 3, 7, 7}, {.stride = 2, .before = 3, .after = 3});
  EXPECT_EQ(adapted_weights(g, y, {{1, 3, 1, 2}, {1, 3, 12, 15}}), (Dims{2, 16, 4, 4}));
}

TEST(Adapt, PatchesBecomePixels) {
  Graph g;
  const Value y = conv(g, g.input(f16, {1, 3, kN, kM}), {2, 3, 16, 16}, {.stride = 16});
  EXPECT_EQ(adapted_weights(g, y, {{1, 3, 32, 16}, {1, 3, 47, 33}}), (Dims{2, 768, 1, 1}));
}

TEST(Adapt, StrideLongerThanTheWindow) {
  Graph g;
  const Value y = conv(g, g.input(f16, {2, 1, kN}), {3, 1, 2}, {.stride = 5, .after = 1});
  EXPECT_EQ(adapted_weights(g, y, {{2, 1, 1}, {2, 1, 11}, {2, 1, 15}}), (Dims{3, 40, 1}));
}

TEST(Adapt, OddChannelsArePadded) {
  Graph g;
  const Value y = conv(g, g.input(f16, {1, 21, 5, 5}), {2, 21, 3, 3}, {.stride = 2});
  EXPECT_EQ(adapted_weights(g, y, {{1, 21, 5, 5}}), (Dims{2, 24, 3, 3}));
}

TEST(Adapt, OddDepthIsPadded) {
  Graph g;
  EXPECT_EQ(adapted_weights(g, linear(g, g.input(f16, {2, kN, 13}), 5), {{2, 3, 13}}), (Dims{16, 5}));
}

TEST(Adapt, OddColumnsArePadded) {
  Graph g;
  EXPECT_EQ(adapted_weights(g, linear(g, g.input(f16, {kN, 8}), 301), {{3, 8}}), (Dims{8, 320}));
}

TEST(Adapt, TapsOfALastLayerBecomeResults) {
  Graph g;
  const Value y =
      conv(g, g.input(f16, {1, 112, kN, kM}), {3, 112, 2, 5}, {.dilation = 2, .before = 3, .after = 4});
  EXPECT_EQ(adapted_weights(g, y, {{1, 112, 1, 2}, {1, 112, 3, 7}}), (Dims{16, 112, 2, 1}));
}

TEST(Adapt, NarrowGroupsMerge) {
  Graph g;
  const Value y = conv(g, g.input(f16, {1, 128, 3, 3}), {16, 16, 2, 2}, {.groups = 8});
  EXPECT_EQ(adapted_weights(g, y, {{1, 128, 3, 3}}), (Dims{16, 64, 2, 2}));
}

/// `x` with a new axis of 2 after each of two axes, merged into an image of twice the size.
Value repeated(Graph& g, Value x, const Dims& narrow, const Dims& wide) {
  return g.reshape(g.broadcast(g.reshape(x, narrow), wide), {1, 64, 2 * kN, 2 * kM});
}

TEST(Adapt, ConvolvesBeforeDoubling) {
  Graph g;
  const Value x = repeated(g, g.input(f16, {1, 64, kN, kM}), {1, 64, kN, 1, kM, 1}, {1, 64, kN, 2, kM, 2});
  const Value y = conv(g, x, {3, 64, 3, 3}, {.before = 1, .after = 1});
  EXPECT_EQ(adapted_weights(g, y, {{1, 64, 1, 1}, {1, 64, 3, 4}}), (Dims{12, 64, 2, 2}));
}

TEST(Adapt, TilingIsNotDoubling) {
  Graph g;
  const Value x = repeated(g, g.input(f16, {1, 64, kN, kM}), {1, 64, 1, kN, 1, kM}, {1, 64, 2, kN, 2, kM});
  const Value y = conv(g, x, {3, 64, 3, 3}, {.before = 1, .after = 1});
  EXPECT_EQ(adapted_weights(g, y, {{1, 64, 3, 4}}), (Dims{3, 64, 3, 3}));
}

}  // namespace
}  // namespace gk::gpu::matmul
