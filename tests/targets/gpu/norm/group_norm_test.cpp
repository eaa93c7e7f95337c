#include <limits>

#include "gpu_suite/graph.h"

namespace gk::gpu_suite {
namespace {

/// Of an input [image, pixel, channel], with a scale, a bias and SiLU.
void build(Graph& graph, DType type, std::int64_t channels, std::int64_t groups) {
  const Value x = graph.swap_axes(graph.input(type, {kN, kM, channels}), 1, 2);
  const Value normalised = graph.make(
      Op::norm, {x}, {{"axes", Ints{1, 2}}, {"epsilon", 1e-5}, {"center", true}, {"groups", groups}});
  const Value scaled = graph.mul(graph.swap_axes(normalised, 1, 2), graph.weights(type, {channels}));
  graph.output(graph.map(Fn::silu, {graph.add(scaled, graph.weights(type, {channels}))}));
}

GK_GPU_SUITE(GroupNorm);

TEST_P(GroupNorm, GroupsThatStraddleVectors) {
  Graph graph;
  build(graph, DType::f16, 120, 12);
  check(graph, {{{2, 65, 120}}, {{1, 1, 120}}, {{1, 901, 120}}, {{0, 4, 120}}, {{2, 0, 120}}});
  EXPECT_EQ(report_.kernels, 1);
}

TEST_P(GroupNorm, ManyPixels) {
  Graph graph;
  build(graph, DType::bf16, 32, 8);
  check(graph, {{{2, 1500, 32}}, {{1, GetParam() == Backend::device ? 40001 : 2001, 32}}});
}

TEST_P(GroupNorm, EachChannelApart) {
  Graph graph;
  build(graph, DType::f16, 37, 37);
  check(graph, {{{3, 50, 37}}, {{1, 403, 37}}});
}

TEST_P(GroupNorm, LargeMeanAndSpreadingNaN) {
  Graph graph;
  build(graph, DType::f32, 12, 2);
  std::vector<Inputs> runs;
  for (const std::int64_t pixels : {33, 2100}) {
    Tensor x = random_tensor(DType::f32, {2, pixels, 12}, 1);
    for (std::int64_t i = 0; i < x.size(); ++i) x.set(i, x.get(i) + 1000);
    x.set(7, std::numeric_limits<double>::quiet_NaN());
    runs.push_back({x});
  }
  // In fp32 the mean itself is off by up to 3e-5. Plain sums of squares would put the variance off by a
  // fifth.
  check_on(graph, runs, 5e-4);
}

}  // namespace
}  // namespace gk::gpu_suite
