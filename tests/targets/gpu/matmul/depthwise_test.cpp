#include <algorithm>

#include "targets/gpu/matmul/layers.h"

namespace gk::gpu::matmul {
namespace {

GK_GPU_SUITE(Depthwise);

Value depthwise(Graph& g, Value x, const Ints& window, Window settings = {}) {
  settings.groups = x->dim(1).value();
  Ints weights = {settings.groups, 1};
  weights.insert(weights.end(), window.begin(), window.end());
  return conv(g, x, weights, settings);
}

TEST_P(Depthwise, AnyImageSizeInBothTiles) {
  Graph g;
  const Value x = g.input(f16, {kN, 64, Expr::symbol("height", {0, 400}), Expr::symbol("width", {0, 400})});
  const Value y = g.add(depthwise(g, x, {3, 3}, {.before = 1, .after = 1}), g.weights(f16, {64, 1, 1}));
  g.output(g.add(g.map(Fn::silu, {y}), x));
  check(g, {{{0, 64, 2, 3}}, {{1, 64, 1, 1}}, {{3, 64, 5, 9}}, {{2, 64, 123, 127}}});

  const runtime::Executable program(std::move(g.module()), target());
  const auto is_conv = [](const kir::Kernel& kernel) {
    return std::holds_alternative<kir::Conv>(kernel.anchor);
  };
  EXPECT_EQ(std::ranges::count_if(program.plans()[0]->kernels, is_conv), 1);
}

TEST_P(Depthwise, StridesAndDilations) {
  Graph g;
  const Value x = g.input(f16, {kN, 10, 17, 23});
  g.output(depthwise(g, x, {5, 3}, {.stride = 2, .before = 2, .after = 1}));
  g.output(depthwise(g, x, {2, 3}, {.stride = 2, .dilation = 3, .before = 4}));
  g.output(depthwise(g, x, {3, 2}, {.stride = 4, .dilation = 20, .before = 15, .after = 15}));
  check(g, {{{1, 10, 17, 23}}, {{700, 10, 17, 23}}});
}

TEST_P(Depthwise, AnImageThatIsAllPadding) {
  Graph g;
  g.output(depthwise(g, g.input(f16, {2, 8, kN, 3}), {2, 2}, {.before = 2, .after = 1}));
  check(g, {{{2, 8, 0, 3}}, {{2, 8, 1, 3}}});
}

TEST_P(Depthwise, OtherRanksAndLargeWindows) {
  Graph g;
  g.output(depthwise(g, g.input(f32, {2, 8, 50}), {31}, {.before = 30}));
  g.output(depthwise(g, g.input(f32, {2, 9, 4, 5, 6}), {3, 2, 3}, {.stride = 2, .before = 1, .after = 1}));
  g.output(depthwise(g, g.input(f16, {2, 12, 10, 11}), {9, 9}, {.dilation = 2, .before = 8, .after = 8}));
  check(g, {{{2, 8, 50}, {2, 9, 4, 5, 6}, {2, 12, 10, 11}}});
}

TEST_P(Depthwise, WeightsThatAreAnInputOverSomeChannels) {
  Graph g;
  const Value x = g.slice(conv(g, g.input(f16, {1, 8, 6, 7}), {24, 8, 1, 1}), 1, 8, 16);
  g.output(g.make(Op::conv, {x, g.input(f16, {16, 1, 2, 3})},
                  {{"strides", Ints{1, 1}},
                   {"dilations", Ints{1, 1}},
                   {"before", Dims{0, 1}},
                   {"after", Dims{1, 0}},
                   {"groups", std::int64_t{16}}}));
  check(g, {{{1, 8, 6, 7}, {16, 1, 2, 3}}});
}

}  // namespace
}  // namespace gk::gpu::matmul
