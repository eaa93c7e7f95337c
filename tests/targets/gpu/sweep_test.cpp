// Scans and top-k.
#include <cmath>

#include "gpu_suite/graph.h"

namespace gk::gpu_suite {
namespace {

GK_GPU_SUITE(Sweeps);

Value top(Graph& g, Value x, std::int64_t axis, Expr k, bool largest) {
  return g.make(Op::topk, {x}, {{"axis", axis}, {"k", k}, {"largest", largest}});
}

TEST_P(Sweeps, ScansAlongAnyAxis) {
  Graph g;
  const Value x = g.input(DType::f32, {kN, 3, kM});
  const Value counts = g.input(DType::i32, {kN, kM});
  g.output(g.map(Fn::neg, {g.make(Op::scan, {g.map(Fn::abs, {x})}, {{"fn", Fn::add}, {"axis", 2}})}));
  g.output(g.make(Op::scan, {g.convert(x, DType::f16)}, {{"fn", Fn::max}, {"axis", 0}}));
  g.output(g.make(Op::scan, {g.transpose(counts, {1, 0})}, {{"fn", Fn::add}, {"axis", 0}}));
  std::vector<Shapes> runs;
  for (const auto& [n, m] : {std::pair{1, 1}, {0, 4}, {4, 0}, {37, 21}, {1, 2311}, {1, 12301}, {150, 40}})
    runs.push_back({{n, 3, m}, {n, m}});
  if (GetParam() == Backend::device) {
    for (const auto& [n, m] : {std::pair{1, 1000003}, {3001, 70}}) runs.push_back({{n, 3, m}, {n, m}});
  }
  check(g, runs);
  EXPECT_TRUE(report_.notes.empty());
}

TEST_P(Sweeps, TopKeepsTiesInOrder) {
  Graph g;
  const Value x = g.input(DType::f32, {kN, kM});
  const Value few_values = g.sub(g.input(DType::i64, {kM, kN}), g.integer(4));
  g.output(top(g, x, 1, min(kM, 70), true));
  g.output(top(g, few_values, 0, min(kM, 300), false));
  std::vector<Shapes> runs;
  for (const auto& [n, m] : {std::pair{1, 1}, {0, 4}, {4, 0}, {19, 8}, {2, 100}, {2, 1501}})
    runs.push_back({{n, m}, {m, n}});
  check(g, runs);
  EXPECT_TRUE(report_.notes.empty());
}

TEST_P(Sweeps, LongRowsAreSortedByMerging) {
  Graph g;
  const Value x = g.input(DType::i32, {kN, kM});
  g.output(top(g, x, 1, kM, false));
  g.output(top(g, x, 1, floor_div(kM, 2), true));
  check(g, {{{2, 5}}, {{2, 2101}}});
  if (GetParam() == Backend::device) check(g, {{{1, 151936}}, {{80, 8400}}});
  EXPECT_TRUE(report_.notes.empty());
}

TEST_P(Sweeps, NanIsLargestAndZerosAreEqual) {
  Graph g;
  const Value x = g.input(DType::f16, {600});
  g.output(top(g, x, 0, 400, true));
  g.output(top(g, x, 0, 600, false));
  const std::vector<double> values = {0, -0.0, std::nan(""), -1, HUGE_VAL, -std::nan(""), -HUGE_VAL};
  Tensor input(DType::f16, {600});
  for (std::int64_t i = 0; i < input.size(); ++i) input.set(i, values[i % values.size()]);
  check_on(g, {{input}});
}

}  // namespace
}  // namespace gk::gpu_suite
