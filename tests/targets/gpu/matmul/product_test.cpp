#include "targets/gpu/matmul/layers.h"

namespace gk::gpu::matmul {
namespace {

GK_GPU_SUITE(Product);

TEST_P(Product, AnyNumberOfRowsWithBiasResidualAndActivation) {
  Graph g;
  const Value x = g.input(f16, {kN, 136});
  g.output(g.map(Fn::gelu, {g.add(linear(g, x, 96), g.input(f16, {kN, 96}))}));
  std::vector<gpu_suite::Shapes> runs;
  for (const std::int64_t rows : {0, 1, 3, 65, 530}) runs.push_back({{rows, 136}, {rows, 96}});
  check(g, runs);
}

TEST_P(Product, OddSizes) {
  Graph g;
  g.output(linear(g, g.input(DType::bf16, {37, 203}), 21));
  g.output(linear(g, g.input(f32, {70, 33}), 67));
  check(g, {{{37, 203}, {70, 33}}});
}

TEST_P(Product, LongSumsAreSplit) {
  Graph g;
  g.output(linear(g, g.input(f16, {9, 2056}), 40));
  check(g, {{{9, 2056}}, {{9, 2056}}});
}

TEST_P(Product, GatedUnit) {
  Graph g;
  const Value both = linear(g, g.input(f16, {Expr::symbol("rows", {0, 100}), 72}), 2 * 96);
  g.output(g.mul(g.slice(both, 1, 0, 96), g.map(Fn::silu, {g.slice(both, 1, 96, 96)})));
  check(g, {{{2, 72}}, {{77, 72}}});
  EXPECT_EQ(report_.kernels, 1);
}

TEST_P(Product, BatchesWithOneOperandBroadcast) {
  Graph g;
  const Value keys = g.input(f16, {2, 1, 45, 24});
  g.output(g.matmul(g.input(f16, {2, 3, 70, 24}), g.swap_axes(keys, 2, 3)));
  check(g, {{{2, 1, 45, 24}, {2, 3, 70, 24}}});
}

TEST_P(Product, RowsThatMayBeBroadcast) {
  Graph g;
  g.output(linear(g, g.broadcast(g.input(f16, {Expr::symbol("rows", {1, 9}), 64}), {9, 64}), 32));
  check(g, {{{1, 64}}, {{9, 64}}});
}

TEST_P(Product, TransposedOperands) {
  Graph g;
  const Value half = g.swap_axes(g.input(f16, {40, 72}), 0, 1);
  g.output(g.matmul(half, g.input(f16, {40, 88})));
  const Value single = g.swap_axes(g.input(f32, {19, 66}), 0, 1);
  g.output(g.matmul(single, g.input(f32, {19, 12})));
  check(g, {{{40, 72}, {40, 88}, {19, 66}, {19, 12}}});
}

TEST_P(Product, SummedAxisOfAnyLength) {
  Graph g;
  const Value a = g.input(f16, {6, kM});
  g.output(g.matmul(a, g.input(f16, {kM, 5})));
  check(g, {{{6, 0}, {0, 5}}, {{6, 1}, {1, 5}}, {{6, 101}, {101, 5}}});
}

TEST_P(Product, SinglePrecisionInLargeTiles) {
  Graph g;
  g.output(linear(g, g.input(f32, {400, 20}), 260));
  check(g, {{{400, 20}}});
}

// These sizes give persistent blocks several tiles each, in pairs and with two consumers.
TEST_P(Product, ManyTilesForEachBlock) {
  if (GetParam() != gpu_suite::Backend::device) GTEST_SKIP() << "only a real GPU has persistent blocks";
  Graph g;
  const Value x = g.input(f16, {kN, 136});
  const Value hidden = g.map(Fn::gelu, {linear(g, x, 384)});
  g.output(hidden);
  g.output(g.add(linear(g, x, 136), x));
  check(g, {{{4321, 136}}, {{20001, 136}}});
}

}  // namespace
}  // namespace gk::gpu::matmul
