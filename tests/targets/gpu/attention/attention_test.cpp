#include <cmath>
#include <limits>

#include "gpu_suite/graph.h"

namespace gk::gpu_suite {
namespace {

constexpr DType kHalf = DType::f16;
constexpr double kLowest = std::numeric_limits<float>::lowest();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
const Expr kBatch = Expr::symbol("batch");

struct Settings {
  double scale = 0.75;
  bool causal = false;
  bool zero_masked = false;
};

Value attend(Graph& graph, Value q, Value k, Value v, Value bias = nullptr, const Settings& settings = {}) {
  ir::Values operands{q, k, v};
  if (bias != nullptr)
    operands.push_back(graph.broadcast(bias, {q->dim(0), q->dim(1), q->dim(2), k->dim(2)}));
  return graph.make(
      Op::attention, operands,
      {{"scale", settings.scale}, {"causal", settings.causal}, {"zero_masked", settings.zero_masked}});
}

/// Attention from kM queries to kN keys, for one image.
struct Heads {
  DType type = kHalf;
  std::int64_t heads = 1;
  std::int64_t key_heads = 1;
  std::int64_t key_width = 16;
  std::int64_t value_width = 16;
  bool has_bias = false;  ///< Of fp32, for each query and key.

  void build(Graph& graph, const Settings& settings = {}) const {
    const Value q = graph.input(type, {1, heads, kM, key_width});
    const Value k = graph.input(type, {1, key_heads, kN, key_width});
    const Value v = graph.input(type, {1, key_heads, kN, value_width});
    graph.output(attend(graph, q, k, v, has_bias ? graph.input(DType::f32, {kM, kN}) : nullptr, settings));
  }

  Inputs inputs(std::int64_t queries, std::int64_t keys) const {
    Inputs inputs{random_tensor(type, {1, heads, queries, key_width}, 1),
                  random_tensor(type, {1, key_heads, keys, key_width}, 2),
                  random_tensor(type, {1, key_heads, keys, value_width}, 3)};
    if (has_bias) inputs.push_back(random_tensor(DType::f32, {queries, keys}, 4));
    return inputs;
  }

  /// With `change(query, key, bias)` for the bias.
  template <class Change>
  Inputs masked(std::int64_t queries, std::int64_t keys, Change change) const {
    Inputs all = inputs(queries, keys);
    Tensor& bias = all.back();
    for (std::int64_t i = 0; i < bias.size(); ++i) bias.set(i, change(i / keys, i % keys, bias.get(i)));
    return all;
  }
};

GK_GPU_SUITE(Attention);

TEST_P(Attention, ReadsPackedProjectionsAndAKeyMask) {
  Graph graph;
  const Value packed = graph.input(kHalf, {kBatch, kN, 3, 2, 64});
  const auto part = [&](int index) {
    return graph.swap_axes(graph.squeeze(graph.slice(packed, 2, index, 1), 2), 1, 2);
  };
  const Value mask = graph.input(DType::f32, {kBatch, 1, 1, kN});
  graph.output(attend(graph, part(0), part(1), part(2), mask));

  const auto padded = [](std::int64_t batch, std::int64_t length) {
    Tensor padding(DType::f32, {batch, 1, 1, length});
    for (std::int64_t i = 0; i < padding.size(); ++i)
      padding.set(i, i % length > 150 - i / length ? kLowest : 0);
    return Inputs{random_tensor(kHalf, {batch, length, 3, 2, 64}, 1), padding};
  };
  check_on(graph, {padded(2, 197), padded(3, 7), padded(1, 1), padded(0, 5), padded(2, 0)});
  EXPECT_EQ(report_.kernels, 1);
  EXPECT_TRUE(report_.notes.empty());
}

TEST_P(Attention, CausalWithGroupedQueries) {
  const Heads heads{.type = DType::bf16, .heads = 4, .key_heads = 2, .key_width = 40, .value_width = 24};
  Graph graph;
  heads.build(graph, {.causal = true, .zero_masked = true});
  check_on(graph, {heads.inputs(131, 131), heads.inputs(70, 3), heads.inputs(9, 200), heads.inputs(9, 0),
                   heads.inputs(1, 1), heads.inputs(1, 0), heads.inputs(3, 701), heads.inputs(4, 2)});
}

TEST_P(Attention, MasksKeepTheirMeaningInFp32) {
  const Heads heads{.has_bias = true};
  Graph graph;
  heads.build(graph);
  std::vector<Inputs> runs;
  for (const std::int64_t queries : {3, 19}) {
    // Whole rows, which are uniform or NaN, and whole leading tiles.
    for (const double mask : {kLowest, -1e30, -kInfinity}) {
      runs.push_back(heads.masked(queries, 299 + queries / 19, [&](auto query, auto key, double bias) {
        return query == 1 || key < 140 * (query % 3) ? mask : bias;
      }));
    }
    // Scores that outgrow those of the first tile, slowly and at a leap.
    runs.push_back(heads.masked(queries, 401, [](auto query, auto key, double bias) {
      return bias + (query % 2 == 0 ? 0.07 * static_cast<double>(key) : key > 300 ? 200 : 0);
    }));
  }
  check_on(graph, runs);
}

TEST_P(Attention, ScoresNearAMillion) {
  const Heads heads;
  Graph graph;
  heads.build(graph, {.scale = 0.3});
  std::vector<Inputs> runs{heads.inputs(33, 270), heads.inputs(2, 270)};
  for (Inputs& inputs : runs) {
    for (Tensor& operand : std::span(inputs).first(2)) {
      for (std::int64_t i = 0; i < operand.size(); ++i) operand.set(i, 900 * operand.get(i));
    }
  }
  check_on(graph, runs);
}

TEST_P(Attention, SinglePrecisionWiderThanAPanel) {
  const Heads heads{.type = DType::f32, .heads = 2, .key_width = 72, .value_width = 136, .has_bias = true};
  Graph graph;
  heads.build(graph, {.scale = -0.5});
  check_on(graph, {heads.inputs(67, 77), heads.inputs(1, 77)});
}

TEST_P(Attention, UnalignedRowsArePaddedOrNoted) {
  for (const DType type : {kHalf, DType::f32}) {
    const Heads heads{.type = type, .key_width = 5, .value_width = 3};
    Graph graph;
    heads.build(graph);
    check_on(graph, {heads.inputs(65, 67), heads.inputs(1, 2)});
    EXPECT_EQ(report_.notes.size(), type == kHalf ? 0 : 1);
  }
}

TEST_P(Attention, OneWideHead) {
  Graph graph;
  const Value x = graph.input(kHalf, {1, 1, kN, 512});
  graph.output(attend(graph, x, x, x, nullptr, {.scale = 0.02}));
  check(graph, {{{1, 1, 70, 512}}});
}

TEST_P(Attention, PromptSharedByTheBatch) {
  Graph graph;
  const Value q = graph.input(kHalf, {kBatch, 2, 100, 80});
  const Value prompt = graph.broadcast(graph.input(kHalf, {1, 2, 77, 80}), {kBatch, 2, 77, 80});
  graph.output(attend(graph, q, prompt, prompt));
  check(graph, {{{2, 2, 100, 80}, {1, 2, 77, 80}}});
}

TEST_P(Attention, ManyQueriesTakeLargerTiles) {
  Graph graph;
  const Value q = graph.input(kHalf, {1, 1, 139, 40});
  const Value keys = graph.input(kHalf, {1, 1, kN, 40});
  graph.output(attend(graph, q, keys, keys, nullptr, {.causal = true, .zero_masked = true}));
  check(graph, {{{1, 1, 139, 40}, {1, 1, 270, 40}}, {{1, 1, 139, 40}, {1, 1, 77, 40}}});
}

TEST_P(Attention, EveryTilingOfTheDevice) {
  if (GetParam() != Backend::device) GTEST_SKIP() << "these kernels differ only on a GPU";
  Graph graph;
  Shapes shapes;
  const auto input = [&](const Ints& shape) {
    shapes.push_back(shape);
    return graph.input(kHalf, to_dims(shape));
  };
  for (const std::int64_t width : {8, 48, 72, 88, 128, 160, 184, 256, 320}) {
    const Value x = input({1, 1, 139, width});
    for (const Value bias : {Value{}, input({139}), input({139, 139})}) {
      graph.output(attend(graph, x, x, x, bias, {.scale = 1 / std::sqrt(width)}));
    }
  }
  // More passes than blocks.
  const Value many = input({3, 47, 200, 8});
  graph.output(attend(graph, many, many, many));
  // Biases that come through shared memory, and known lengths that have tiles of their own.
  for (const std::int64_t width : {64, 128}) {
    const Value x = input({3, 23, 328, width});
    for (const DType type : {kHalf, DType::bf16, DType::f32}) {
      shapes.push_back({3, 1, 328, 328});
      graph.output(attend(graph, x, x, x, graph.input(type, {3, 1, 328, 328}), {.scale = 0.1}));
    }
    for (const std::int64_t length : {50, 150, 197, 257}) {
      const Value y = input({1, 2, length, width});
      graph.output(attend(graph, y, y, y, nullptr, {.scale = 0.1}));
    }
  }
  // Small blocks, each with several passes.
  for (const std::int64_t width : {32, 64}) {
    const Value few = input({300, 5, 49, width});
    for (const std::int64_t keys : {49, 136}) {
      const Value x = input({300, 5, keys, width});
      for (const Value bias : {Value{}, input({300, 1, 1, keys}), input({5, 49, keys})})
        graph.output(attend(graph, few, x, x, bias, {.scale = 0.1}));
    }
  }
  check(graph, {shapes});
}

}  // namespace
}  // namespace gk::gpu_suite
