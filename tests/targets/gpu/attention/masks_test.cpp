// Biases that the GPU takes apart, and the soft cap. The reference runs the graph as it was built.
#include <limits>

#include "gpu_suite/graph.h"
#include "targets/gpu/templates.h"

namespace gk::gpu_suite {
namespace {

constexpr DType kHalf = DType::f16;
constexpr double kLowest = std::numeric_limits<float>::lowest();
constexpr double kInfinity = std::numeric_limits<double>::infinity();
const Expr kBatch = Expr::symbol("batch");

/// Attention over the inputs q, k and v, and with the input `padding`, which is true where a key counts.
struct Masked : Graph {
  Masked(Expr batch, std::int64_t heads, Expr queries, Expr keys, std::int64_t width = 16)
      : q(input(kHalf, {batch, heads, queries, width})),
        k(input(kHalf, {batch, heads, keys, width})),
        v(input(kHalf, {batch, heads, keys, width})),
        padding(input(DType::boolean, {batch, 1, 1, keys})) {}

  /// Of each key from the query's own.
  Value distance() {
    return sub(iota(k->dim(2)), unsqueeze(add(iota(q->dim(2)), size_value(k->dim(2) - q->dim(2))), 1));
  }
  Value within(std::int64_t reach) {
    return map(Fn::less_equal, {map(Fn::abs, {distance()}), integer(reach)});
  }
  Value both(Value a, Value b) { return map(Fn::bit_and, {a, b}); }
  Value mask(Value open, double fill) {
    return select(open, scalar(DType::f32, 0), scalar(DType::f32, fill));
  }

  /// Looks up a value for each head by the distance.
  Value position_bias(double largest = 4) {
    Tensor table = random_tensor(DType::f32, {q->dim(1).value(), 37}, 5);
    for (std::int64_t i = 0; i < table.size(); ++i) table.set(i, largest - 3 + 3 * table.get(i));
    return gather(constant(table), map(Fn::rem, {distance(), integer(37)}), 1);
  }

  void attend(Value bias, ir::Attributes attributes = {}) {
    attributes.set({"scale", 0.75});
    output(make(Op::attention, {q, k, v, broadcast(bias, {q->dim(0), q->dim(1), q->dim(2), k->dim(2)})},
                attributes));
  }

  /// The first item has no padding, and the last of several is all padding.
  Inputs inputs(std::int64_t batch, std::int64_t queries, std::int64_t keys) const {
    const std::int64_t heads = q->dim(1).value();
    const std::int64_t width = q->dim(3).value();
    Tensor counts(DType::boolean, {batch, 1, 1, keys});
    for (std::int64_t i = 0; i < counts.size(); ++i)
      counts.set(i, i % keys < keys - keys * (i / keys) / std::max<std::int64_t>(batch - 1, 1) ? 1 : 0);
    return {random_tensor(kHalf, {batch, heads, queries, width}, 1),
            random_tensor(kHalf, {batch, heads, keys, width}, 2),
            random_tensor(kHalf, {batch, heads, keys, width}, 3), counts};
  }

  /// The attention of an output, as the kernels get it.
  Value adapted(std::size_t index = 0) {
    gpu::attention::adapt(*this);
    return outputs()[index].value;
  }

  Value q;
  Value k;
  Value v;
  Value padding;
};

/// What a bias is a view of.
Value stored(Value bias) {
  while (ir::is_view(bias->op)) bias = bias->inputs[0];
  return bias;
}

GK_GPU_SUITE(Masks);

TEST_P(Masks, WindowWithPadding) {
  Masked g(kBatch, 1, kM, kN);
  g.attend(g.mask(g.both(g.within(37), g.padding), -kInfinity), {{"zero_masked", true}});
  std::vector<Inputs> runs{g.inputs(3, 203, 203), g.inputs(1, 70, 301), g.inputs(1, 150, 20),
                           g.inputs(3, 3, 401), g.inputs(1, 9, 0)};
  if (GetParam() == Backend::device) runs.push_back(g.inputs(70, 517, 517));
  check_on(g, runs);
  const Value attention = g.adapted();
  EXPECT_EQ(attention->attributes.integer("behind"), 37);
  EXPECT_EQ(attention->attributes.integer("ahead"), 37);
  EXPECT_EQ(stored(attention->inputs[3])->dim(2), 1);
}

TEST_P(Masks, CausalWindowWithACapAndAPositionBias) {
  Masked g(kBatch, 2, kM, kN);
  const Value recent = g.map(Fn::less, {g.integer(-100), g.distance()});
  const Value bias = g.select(g.padding, g.position_bias(), g.scalar(DType::f32, -kInfinity));
  g.attend(g.add(bias, g.mask(recent, -kInfinity)), {{"causal", true}, {"softcap", 1.5}});
  std::vector<Inputs> runs{g.inputs(1, 211, 270), g.inputs(3, 2, 333), g.inputs(3, 20, 9)};
  if (GetParam() == Backend::device) runs.push_back(g.inputs(30, 600, 601));
  check_on(g, runs);
  const Value attention = g.adapted();
  EXPECT_EQ(attention->attributes.integer("behind"), 99);
  EXPECT_EQ(attention->inputs.size(), 5);
}

TEST_P(Masks, PositionBiasWithPadding) {
  Masked g(kBatch, 2, kN, kN, 64);
  g.attend(g.select(g.padding, g.position_bias(), g.scalar(DType::f32, kLowest)));
  std::vector<Inputs> runs{g.inputs(3, 77, 77)};
  if (GetParam() == Backend::device) runs.push_back(g.inputs(30, 512, 512));
  check_on(g, runs);
  const Value attention = g.adapted();
  ASSERT_EQ(attention->inputs.size(), 5);
  EXPECT_EQ(stored(attention->inputs[3])->dim(0), 1);
  EXPECT_EQ(attention->inputs[3]->dtype(), kHalf);
}

TEST_P(Masks, MasksOfWindowsRepeatForEachImage) {
  const std::int64_t images = GetParam() == Backend::device ? 100 : 2;
  Masked g(4 * images, 3, 49, 49, 32);
  const Value masks = g.broadcast(g.weights(DType::f32, {1, 4, 1, 49, 49}), {images, 4, 3, 49, 49});
  g.attend(g.add(g.reshape(masks, {4 * images, 3, 49, 49}), g.position_bias()));
  check_on(g, {g.inputs(4 * images, 49, 49)});
  EXPECT_EQ(stored(g.adapted()->inputs[3])->dims(), (Dims{4, 3, 49, 52}));
}

TEST_P(Masks, SmallBlocksAndWideHeads) {
  if (GetParam() == Backend::emulator) GTEST_SKIP() << "these kernels differ only on Hopper";
  Masked small(600, 2, 49, 49, 32);
  small.attend(small.add(small.position_bias(), small.mask(small.padding, kLowest)));
  small.attend(small.position_bias(100));
  check_on(small, {small.inputs(600, 49, 49)});
  Masked wide(1, 2, 300, 300, 256);
  wide.attend(wide.mask(wide.within(70), kLowest), {{"causal", true}, {"softcap", 50.0}});
  check_on(wide, {wide.inputs(1, 300, 300)});
}

TEST(MaskParts, FiniteWindowStaysWherePaddingMayCloseARow) {
  Masked g(kBatch, 1, kN, kN);
  g.attend(g.mask(g.both(g.within(5), g.padding), kLowest));
  g.attend(g.mask(g.within(5), kLowest));
  EXPECT_FALSE(g.adapted(0)->attributes.has("behind"));
  EXPECT_EQ(g.adapted(1)->inputs.size(), 3);
}

TEST(MaskParts, FindsAWindowInAConstant) {
  Masked g(1, 1, 40, 40);
  Tensor band(DType::f32, {40, 40});
  for (std::int64_t i = 0; i < band.size(); ++i)
    band.set(i, i % 40 - i / 40 > 2 || i / 40 - i % 40 > 6 ? kLowest : 0);
  g.attend(g.constant(band.clone()));
  band.set(20 * 40 + 20, 1);
  g.attend(g.constant(band));
  EXPECT_EQ(g.adapted(0)->attributes.integer("ahead"), 2);
  EXPECT_EQ(g.adapted(0)->attributes.integer("behind"), 6);
  EXPECT_EQ(g.adapted(1)->inputs.size(), 4);
}

TEST(MaskParts, LargePositionBiasStaysInFp32) {
  Masked g(2, 2, 16, 16);
  g.attend(g.position_bias(100));
  EXPECT_EQ(g.adapted()->inputs[3]->dtype(), DType::f32);
}

}  // namespace
}  // namespace gk::gpu_suite
