// Products that do the work of the kernels around them.
#include "targets/gpu/matmul/layers.h"

namespace gk::gpu::matmul {
namespace {

using gpu_suite::Backend;
using gpu_suite::Shapes;

constexpr std::int64_t kHead = 32;

Value normalise(Graph& g, Value x, bool center) {
  const Value y =
      g.make(Op::norm, {x}, {{"axes", Ints{x->rank() - 1}}, {"epsilon", 1e-5}, {"center", center}});
  return g.mul(y, g.weights(x->dtype(), {x->dim(-1).value()}));
}

/// Some heads of a merged projection [batch, token, column], as [batch, head, token, kHead].
Value heads_of(Graph& g, Value all, std::int64_t first, std::int64_t count) {
  const Value columns = g.slice(all, 2, first * kHead, count * kHead);
  return g.swap_axes(g.reshape(columns, {all->dim(0), all->dim(1), count, kHead}), 1, 2);
}

Value rotate(Graph& g, Value x, Value cosines, Value sines) {
  const Value turned =
      g.concat({g.map(Fn::neg, {g.slice(x, 3, kHead / 2, kHead / 2)}), g.slice(x, 3, 0, kHead / 2)}, 3);
  return g.add(g.mul(x, cosines), g.mul(turned, sines));
}

GK_GPU_SUITE(Neighbours);

TEST_P(Neighbours, ADecoderNormalisesRotatesAndWritesItsCacheInOneKernel) {
  Graph g;
  const Value x = g.input(f16, {kN, kM, 128});
  const Value cosines = g.input(f16, {kM, kHead});
  const Value sines = g.input(f16, {kM, kHead});
  const Dims past{kN, 2, Expr::symbol("past"), kHead};
  const Value all = linear(g, normalise(g, x, false), 8 * kHead);
  const Value keys = g.concat({g.input(f16, past), rotate(g, heads_of(g, all, 4, 2), cosines, sines)}, 2);
  const Value values = g.concat({g.input(f16, past), heads_of(g, all, 6, 2)}, 2);
  g.output(rotate(g, heads_of(g, all, 0, 4), cosines, sines));
  g.output(keys);
  g.output(values);
  std::vector<Shapes> runs;
  for (const auto& [batch, tokens] : {std::pair{1, 1}, {2, 1}, {1, 2}, {3, 37}, {1, 0}}) {
    runs.push_back(
        {{batch, tokens, 128}, {tokens, kHead}, {tokens, kHead}, {batch, 2, 5, kHead}, {batch, 2, 5, kHead}});
  }
  check(g, runs, 1e-2);
  EXPECT_LE(report_.kernels, 3) << "the product, and moves of the caches when they are full";
}

TEST_P(Neighbours, ColumnsThatAttentionReadsAreStillStored) {
  Graph g;
  const Value all = linear(g, g.input(f16, {2, kM, 64}), 6 * kHead);
  const Value cosines = g.input(f16, {kM, kHead});
  const Value sines = g.input(f16, {kM, kHead});
  g.output(g.make(Op::attention,
                  {rotate(g, heads_of(g, all, 0, 2), cosines, sines),
                   rotate(g, heads_of(g, all, 2, 2), cosines, sines), heads_of(g, all, 4, 2)},
                  {{"scale", 0.02}, {"causal", true}}));
  check(g, {{{2, 19, 64}, {19, kHead}, {19, kHead}}}, 2e-2);
  EXPECT_EQ(report_.kernels, 2);
}

TEST_P(Neighbours, BranchesOfOtherKindsAreRightToo) {
  Graph g;
  const Value all = linear(g, g.input(f16, {2, kM, 64}), 8 * kHead);
  const Value plain = heads_of(g, all, 0, 2);
  const auto columns = [&](Value x, std::int64_t first, std::int64_t count) {
    return g.slice(x, 3, first, count);
  };
  g.output(g.add(plain, g.input(f16, {2, 1, kHead})));
  const Value partly = heads_of(g, all, 2, 2);
  g.output(
      g.add(partly, g.concat({columns(partly, 8, 8), columns(partly, 0, 8), columns(partly, 16, 16)}, 3)));
  const Value shifted = heads_of(g, all, 4, 2);
  g.output(g.mul(shifted, g.pad(columns(shifted, 8, 24), {0, 0, 0, 0}, {0, 0, 0, 8})));
  g.output(g.swap_axes(heads_of(g, all, 6, 2), 2, 3));
  check(g, {{{2, 19, 64}, {2, 1, kHead}}}, 1e-2);
}

TEST_P(Neighbours, ALayerNormOfFewRowsIsAPrologueEvenWithOtherReaders) {
  for (const std::int64_t depth : {192, 4160}) {
    Graph g;
    const Value rows = normalise(g, g.input(DType::bf16, {Expr::symbol("rows", {0, 2}), depth}), true);
    g.output(linear(g, rows, 200));
    g.output(rows);
    check(g, {{{1, depth}}, {{2, depth}}, {{0, depth}}});
    EXPECT_EQ(report_.kernels, 1);
  }
}

TEST_P(Neighbours, AGroupNormTakesTheMomentsOfALargeConvolution) {
  for (const auto& [channels, groups] : {std::pair{64, 16}, {80, 8}, {64, 4}}) {
    Graph g;
    const Value x = g.input(f16, {kN, 8, Expr::symbol("height", {}, 512), Expr::symbol("width", {}, 512)});
    const Value y = g.add(conv(g, x, {channels, 8, 1, 1}), g.scalar(f16, 3));
    const Value normalised = g.make(
        Op::norm, {y}, {{"axes", Ints{1, 2, 3}}, {"epsilon", 1e-5}, {"center", true}, {"groups", groups}});
    g.output(g.map(Fn::silu, {normalised}));
    std::vector<Shapes> runs{{{2, 8, 5, 7}}};
    if (GetParam() == Backend::device) runs.insert(runs.end(), {{{2, 8, 208, 241}}, {{130, 8, 16, 48}}});
    check(g, runs, 1e-2);
  }
}

}  // namespace
}  // namespace gk::gpu::matmul
