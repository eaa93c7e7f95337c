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

}  // namespace
}  // namespace gk::gpu::matmul
