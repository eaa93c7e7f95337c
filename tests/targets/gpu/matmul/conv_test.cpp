#include "targets/gpu/matmul/layers.h"

namespace gk::gpu::matmul {
namespace {

GK_GPU_SUITE(Convolution);

TEST_P(Convolution, AnyImageSizeWithStrideAndUnevenPadding) {
  Graph g;
  const Expr height = Expr::symbol("height", {0, 40});
  const Expr width = Expr::symbol("width", {0, 40});
  const Value y =
      conv(g, g.input(f16, {2, 72, height, width}), {40, 72, 3, 2}, {.stride = 2, .before = 2, .after = 1});
  g.output(g.map(Fn::relu, {g.add(y, g.weights(f16, {40, 1, 1}))}));
  check(g, {{{2, 72, 0, 3}}, {{2, 72, 1, 1}}, {{2, 72, 13, 18}}});
}

TEST_P(Convolution, DilatedAndPointwiseWithResidual) {
  Graph g;
  const Value x = g.input(f16, {1, 32, 11, 9});
  const Value y = conv(g, x, {32, 32, 3, 3}, {.dilation = 3, .before = 3, .after = 3});
  g.output(g.add(conv(g, y, {32, 32, 1, 1}), x));
  check(g, {{{1, 32, 11, 9}}});
}

TEST_P(Convolution, FirstLayerWithThreeChannels) {
  Graph g;
  g.output(conv(g, g.input(f16, {2, 3, 21, 26}), {32, 3, 7, 7}, {.stride = 2, .before = 3, .after = 3}));
  check(g, {{{2, 3, 21, 26}}});
}

TEST_P(Convolution, OneAndThreeSpatialAxes) {
  Graph g;
  g.output(conv(g, g.input(f16, {2, 80, 75}), {32, 80, 3}, {.stride = 2, .before = 1, .after = 1}));
  g.output(conv(g, g.input(f32, {1, 3, 5, 6, 7}), {5, 3, 2, 3, 2}, {.before = 1}));
  check(g, {{{2, 80, 75}, {1, 3, 5, 6, 7}}});
}

TEST_P(Convolution, Groups) {
  Graph g;
  g.output(conv(g, g.input(f16, {1, 128, 9, 8}), {128, 4, 3, 3}, {.before = 1, .after = 1, .groups = 32}));
  g.output(conv(g, g.input(f32, {2, 15, 6, 5}), {30, 5, 2, 2}, {.groups = 3}));
  check(g, {{{1, 128, 9, 8}, {2, 15, 6, 5}}});
}

TEST_P(Convolution, SmallWeightsOverManyTiles) {
  Graph g;
  const Value x = g.input(f16, {1, 8, kN, 200});
  g.output(conv(g, conv(g, x, {24, 8, 1, 1}), {8, 24, 2, 2}));
  check(g, {{{1, 8, GetParam() == gpu_suite::Backend::device ? 600 : 2, 200}}});
}

TEST_P(Convolution, VolumesOfAnySizeInHalfPrecision) {
  Graph g;
  const Value x = g.input(f16, {kN, 24, Expr::symbol("frames", {0, 40}), 7, 9});
  const Value y = conv(g, x, {72, 24, 3, 2, 3}, {.stride = 2, .before = 2, .after = 1});
  g.output(conv(g, y, {16, 72, 2, 3, 1}, {.dilation = 2, .before = 2, .after = 2}));
  check(g, {{{1, 24, 0, 7, 9}}, {{1, 24, 1, 7, 9}}, {{3, 24, 6, 7, 9}}});
}

TEST_P(Convolution, GroupsThatFillNoBlock) {
  Graph g;
  const Value x = g.input(f16, {kN, 72, 9, 11});
  const Value y = conv(g, x, {72, 24, 3, 3}, {.before = 1, .after = 1, .groups = 3});
  g.output(g.add(g.add(y, g.weights(f16, {72, 1, 1})), x));
  g.output(conv(g, g.input(f16, {kN, 112, 50}), {208, 56, 20}, {.stride = 2, .before = 17, .groups = 2}));
  check(g, {{{1, 72, 9, 11}, {1, 112, 50}}, {{5, 72, 9, 11}, {5, 112, 50}}});
}

}  // namespace
}  // namespace gk::gpu::matmul
