// Loop kernels in each of their schedules, at sizes that are odd, 1 and 0.
#include "base/error.h"
#include "gpu_suite/graph.h"
#include "ops/builders/indexing.h"
#include "ops/builders/resize.h"

namespace gk::gpu_suite {
namespace {

GK_GPU_SUITE(Loops);

Value layer_norm(Graph& g, Value x) {
  const Value normed =
      g.make(Op::norm, {x}, {{"axes", Ints{x->rank() - 1}}, {"epsilon", 1e-5}, {"center", true}});
  const Ints row = {x->dim(-1).value()};
  return g.add(g.mul(normed, g.weights(x->dtype(), row)), g.weights(x->dtype(), row));
}

Value windows(Graph& g, Value x, std::int64_t size, std::int64_t stride) {
  const Dims counts = {floor_div(x->dim(-2) - size, stride) + 1, floor_div(x->dim(-1) - size, stride) + 1};
  return g.make(Op::window, {x},
                {{"sizes", Dims{size, size}},
                 {"strides", Ints{stride, stride}},
                 {"dilations", Ints{1, 1}},
                 {"counts", counts}});
}

TEST_P(Loops, PointwiseWithBroadcasts) {
  Graph g;
  const Value flat = g.input(DType::f16, {kN});
  const Value rows = g.input(DType::bf16, {kN, 24});
  const Value odd = g.input(DType::f32, {kN, kM});
  g.output(g.map(Fn::silu, {flat}));
  g.output(g.mul(g.add(rows, g.weights(DType::bf16, {24})), g.unsqueeze(g.convert(flat, DType::bf16), 1)));
  g.output(g.add(odd, g.convert(g.iota(kM), DType::f32)));
  std::vector<Shapes> runs;
  for (const auto& [n, m] : {std::pair{1, 1}, {0, 3}, {8, 0}, {1031, 7}, {3, 515}, {5, 24}})
    runs.push_back({{n}, {n, 24}, {n, m}});
  check(g, runs);
}

TEST_P(Loops, Transpositions) {
  Graph g;
  g.output(g.transpose(g.input(DType::f16, {kN, 64, kM}), {0, 2, 1}));
  g.output(g.transpose(g.input(DType::f32, {kN, kM, 40}), {0, 2, 1}));
  g.output(g.transpose(g.input(DType::u8, {kN, 3, kM}), {0, 2, 1}));
  g.output(g.transpose(g.input(DType::i64, {kN, kM}), {1, 0}));
  g.output(g.reshape(g.transpose(g.input(DType::f16, {kN, kM, 3, 16}), {0, 2, 1, 3}), {kN * 3, kM * 2, 8}));
  std::vector<Shapes> runs;
  for (const auto& [n, m] : {std::pair{1, 1}, {2, 0}, {3, 37}, {9, 64}}) {
    runs.push_back({{n, 64, m}, {n, m, 40}, {n, 3, m}, {n, m}, {n, m, 3, 16}});
  }
  check(g, runs);
}

TEST_P(Loops, ConcatPadAndSlice) {
  Graph g;
  const Value x = g.input(DType::f16, {kN, 16});
  const Value y = g.input(DType::f16, {kN, kM});
  g.output(g.map(Fn::relu, {g.concat({x, g.map(Fn::neg, {x}), x}, 1)}));
  g.output(g.concat({y, x}, 1));
  g.output(g.pad(y, {1, 2}, {0, 3}, g.scalar(DType::f16, 5)));
  g.output(g.slice(x, 1, 15, 5, -3));
  g.output(g.slice(g.reshape(g.pad(x, {1, 8}, {1, 0}), {(kN + 2) * 4, 6}), 1, 1, 4));
  check(g, {{{1, 16}, {1, 1}}, {{5, 16}, {5, 0}}, {{37, 16}, {37, 13}}, {{3, 16}, {3, 8}}});
}

TEST_P(Loops, RowsInRegisters) {
  Graph g;
  for (const auto& [type, length] : {std::pair{DType::f16, 768}, {DType::f32, 21}, {DType::bf16, 4104}}) {
    const Value x = g.input(type, {kN, length});
    const Value sum = g.add(x, g.weights(type, {length}));
    g.output(sum);
    g.output(layer_norm(g, sum));
  }
  std::vector<Shapes> runs;
  for (const int n : {1, 0, 19}) runs.push_back({{n, 768}, {n, 21}, {n, 4104}});
  check(g, runs);
}

TEST_P(Loops, RowsOfAnyLength) {
  Graph g;
  const Value x = g.input(DType::f32, {kN, kM});
  g.output(g.softmax(x, 1));
  g.output(g.reduce(Fn::max, x, {1}));
  g.output(g.reduce(Fn::add, g.convert(g.mul(x, g.scalar(DType::f32, 100)), DType::i64), {0, 1}));
  check(g, {{{1, 1}}, {{3, 0}}, {{0, 3}}, {{70, 5}}, {{5, 333}}, {{3, 64}}, {{2, 20011}}});
}

TEST_P(Loops, Columns) {
  Graph g;
  g.output(g.mean(g.input(DType::f16, {kN, kM, 48}), {1}));
  g.output(g.softmax(g.input(DType::f32, {kN, kM, 5}), 1));
  g.output(g.reduce(Fn::min, g.input(DType::i8, {kM, kN}), {0}));
  std::vector<Shapes> runs;
  for (const auto& [n, m] : {std::pair{1, 1}, {3, 49}, {70, 3}, {1, 5003}})
    runs.push_back({{n, m, 48}, {n, m, 5}, {m, n}});
  check(g, runs);
}

TEST_P(Loops, Windows) {
  Graph g;
  const Value channels_last = g.transpose(g.input(DType::f16, {2, kN, kM, 16}), {0, 3, 1, 2});
  const Value padded = g.pad(channels_last, {0, 0, 1, 1}, {0, 0, 1, 1}, g.scalar(DType::f16, -1000));
  g.output(g.transpose(g.reduce(Fn::max, windows(g, padded, 3, 2), {4, 5}), {0, 2, 3, 1, 4, 5}));
  const Value planes = g.pad(g.input(DType::f32, {2, 3, kN, kM}), {0, 0, 2, 2}, {0, 0, 2, 2});
  g.output(
      g.reduce(Fn::add, g.mul(windows(g, planes, 5, 1), g.weights(DType::f32, {3, 1, 1, 5, 5})), {4, 5}));
  check(g, {{{2, 1, 1, 16}, {2, 3, 1, 1}}, {{2, 9, 14, 16}, {2, 3, 9, 14}}});
}

TEST_P(Loops, Gathers) {
  Graph g;
  const Value ids = g.sub(g.input(DType::i64, {kN}), g.integer(3));
  const Value rows = g.gather(g.weights(DType::f16, {8, 64}), ids, 0);
  g.output(layer_norm(g, rows));
  g.output(g.gather(g.input(DType::f32, {3, 8}), ids, 1));
  check(g, {{{1}, {3, 8}}, {{0}, {3, 8}}, {{45}, {3, 8}}});
}

TEST_P(Loops, ElementsGatheredByIndicesThatRepeat) {
  Graph g;
  const Value x = g.input(DType::f32, {kN, 16, 16});
  const Value shared =
      g.broadcast(g.sub(g.input(DType::i32, {1, 16, 16}), g.integer(4, DType::i32)), x->dims());
  const Value picked = ops::gather_elements(g, x, shared, 2);
  g.output(g.add(picked, g.swap_axes(ops::gather_elements(g, x, shared, 1), 1, 2)));
  g.output(ops::gather_elements(g, x, g.broadcast(g.input(DType::i64, {kN, kM, 1}), {kN, kM, 16}), 1));
  check(g, {{{3, 16, 16}, {1, 16, 16}, {3, 5, 1}}, {{1, 16, 16}, {1, 16, 16}, {1, 0, 1}}});
}

TEST_P(Loops, ResizesWithChannelsLast) {
  Graph g;
  const Value x = g.transpose(g.input(DType::f16, {2, kN, kM, 8}), {0, 3, 1, 2});
  const Value skip = g.transpose(g.input(DType::f16, {2, kN * 2, kM * 3, 16}), {0, 3, 1, 2});
  const Value large =
      ops::resize(g, x, {{2, kN * 2}, {3, kM * 3}}, {.filter = ops::ResizeOptions::Filter::linear});
  g.output(g.transpose(g.concat({large, skip}, 1), {0, 2, 3, 1}));
  check(g, {{{2, 1, 1, 8}, {2, 2, 3, 16}}, {{2, 5, 7, 8}, {2, 10, 21, 16}}});
}

TEST_P(Loops, AnIndexOutOfRangeFailsTheRun) {
  Graph g;
  const Value table = g.input(DType::f32, {kM, 64});
  g.output(g.gather(table, g.input(DType::i32, {kN}), 0));
  runtime::Executable executable(g.clone(), target());
  if (!runs()) return;
  const auto run = [&](std::int64_t rows, std::int64_t index) {
    executable.run(
        Inputs{random_tensor(DType::f32, {rows, 64}, 1), Tensor::of_ints(DType::i32, {1}, Ints{index})});
  };
  EXPECT_THROW(run(4, 4), Error);
  EXPECT_THROW(run(4, -5), Error);
  EXPECT_THROW(run(0, 0), Error);
  EXPECT_NO_THROW(run(4, -4));
}

TEST_P(Loops, ScattersMergeCollisions) {
  Graph g;
  const Value ids = g.input(DType::i64, {kN});
  Shapes shapes = {{21}};
  for (const auto& [type, fn] :
       {std::pair{DType::f32, Fn::add}, {DType::f16, Fn::max}, {DType::i8, Fn::add}, {DType::i64, Fn::mul}}) {
    const Value x = g.input(type, {8, 3});
    g.output(g.make(Op::scatter, {x, ids, g.input(type, {kN, 3})}, {{"combine", fn}}));
    shapes.insert(shapes.end(), {{8, 3}, {21, 3}});
  }
  check(g, {shapes});
}

TEST_P(Loops, PositionsPast32BitsAreRight) {
  Graph g;
  const Value x = g.input(DType::u8, {kN});
  const Value positions = g.reshape(g.iota(kN * kN * kN * 3), {kN * kN, kN * 3});
  g.output(g.add(g.slice(g.slice(positions, 0, kN * kN - 1, 1), 1, 0, kN), g.convert(x, DType::i64)));
  runtime::Executable executable(g.clone(), target());
  if (!runs()) return;
  for (const std::int64_t n : {5, 3000}) {
    const Tensor zeros = Tensor::of_ints(DType::u8, {n}, Ints(n));
    EXPECT_EQ(executable.run(Inputs{zeros})[0].get_int(n - 1), (n * n - 1) * n * 3 + n - 1);
  }
}

TEST_P(Loops, WeightsOfDifferentSizesShareOneSetUpSource) {
  const auto sources_for = [&](const Ints& heights) {
    Graph g;
    const Value x = g.input(DType::f16, {kN, 1, 1});
    for (const std::int64_t height : heights) {
      g.output(g.mul(x, g.convert(g.transpose(g.weights(DType::f32, {96, height}), {1, 0}), DType::f16)));
    }
    check(g, {{{2, 1, 1}}});
    return report_.kernels_compiled + report_.kernels_cached - report_.kernels;
  };
  EXPECT_EQ(sources_for({160, 224, 288}), sources_for({160}));
}

}  // namespace
}  // namespace gk::gpu_suite
