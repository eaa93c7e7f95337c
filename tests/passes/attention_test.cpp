#include <limits>

#include "passes/graph_test.h"

namespace gk::passes {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kLowest = std::numeric_limits<float>::lowest();

class Attention : public GraphTest {
 protected:
  Value product(Value queries, Value keys) { return b.matmul(queries, b.swap_axes(keys, -1, -2)); }
  Value attend(Value scores) { return b.matmul(b.softmax(scores, -1), v); }
  Value guarded(Value scores) {
    const Value weights = b.softmax(scores, -1);
    return b.matmul(b.select(apply(Fn::is_nan, weights), scalar(0), weights), v);
  }
  Value causal() { return b.map(Fn::less_equal, {b.iota(length), b.reshape(b.iota(length), {length, 1})}); }

  /// Closes the first keys of one sequence, so that causality leaves its first rows empty.
  Value left_padding() {
    const Value mask = input({batch, 1, 1, length}, DType::boolean);
    for (int i = 0; i < 10; ++i) inputs.back().set(i, i < 2 ? 0 : 1);
    return mask;
  }

  Value fused(Value result) {
    optimize({result});
    EXPECT_EQ(count("matmul") + count("softmax"), 0);
    return only("attention");
  }

  const Value q = input({batch, 4, length, 8});
  const Value k = input({batch, 4, length, 8});
  const Value v = input({batch, 4, length, 6});
};

TEST_F(Attention, CollectsScalesFromEverywhere) {
  const Value root = apply(Fn::sqrt, b.convert(b.size_value(9), DType::f32));
  const Value attention = fused(attend(b.div(product(b.mul(q, scalar(0.5)), b.mul(k, scalar(3))), root)));
  EXPECT_EQ(attention->inputs, (Values{q, k, v}));
  EXPECT_NEAR(attention->attributes.real("scale"), 0.5, 1e-7);
}

TEST_F(Attention, TakesRunTimeAndNegativeScales) {
  fused(attend(b.mul(b.mul(b.add(product(q, k), input({length, length})), input({4, 1, 1})), scalar(-2))));
}

TEST_F(Attention, SumsMaskAndPositionBias) {
  const Value scores = b.add(input({1, 4, length, length}), product(q, k));
  EXPECT_EQ(fused(attend(b.sub(b.mul(scores, scalar(0.3)), input({batch, 1, 1, length}))))->inputs.size(), 4);
}

TEST_F(Attention, TakesAMaskWhoseSizesHaveOtherNames) {
  const Value mask = input({Expr::symbol("rows", {}, 2), 1, 1, Expr::symbol("columns", {}, 5)});
  EXPECT_EQ(fused(attend(b.add(b.mul(product(q, k), scalar(0.3)), mask)))->inputs[1]->dim(2), length);
}

TEST_F(Attention, TakesOneKeyHeadForAll) {
  const Value weights = b.softmax(product(input({1, 4, length, 8}), input({1, 1, 7, 8})), -1);
  EXPECT_EQ(fused(b.matmul(weights, input({1, 1, 7, 6})))->inputs[1]->dim(1), 1);
}

TEST_F(Attention, FindsACausalMask) {
  const Value attention = fused(attend(b.select(causal(), product(q, k), scalar(kLowest))));
  EXPECT_TRUE(attention->attributes.flag("causal"));
  EXPECT_EQ(attention->inputs.size(), 3);
}

TEST_F(Attention, FindsACausalMaskInABuffer) {
  Tensor triangle(DType::boolean, {40, 40});
  for (int i = 0; i < triangle.size(); ++i) triangle.set(i, i % 40 > i / 40 ? 1 : 0);
  const Value closed = b.slice(b.slice(b.constant(triangle), 0, 0, length), 1, 0, length);
  EXPECT_TRUE(fused(attend(b.select(closed, scalar(-1e4), product(q, k))))->attributes.flag("causal"));
}

TEST_F(Attention, AnotherDiagonalIsNotCausal) {
  const Value open = b.map(Fn::less, {b.iota(length), b.reshape(b.iota(length), {length, 1})});
  EXPECT_FALSE(fused(attend(b.select(open, product(q, k), scalar(-1e9))))->attributes.flag("causal"));
}

TEST_F(Attention, EmptyRowsOfAFiniteMaskStayUniform) {
  const Value bias = b.select(b.map(Fn::bit_and, {causal(), left_padding()}), scalar(0), scalar(kLowest));
  EXPECT_FALSE(fused(attend(b.add(product(q, k), bias)))->attributes.flag("causal"));
}

TEST_F(Attention, SplitsCausalityFromAnInfiniteMask) {
  const Value bias = b.select(b.map(Fn::bit_and, {causal(), left_padding()}), scalar(0), scalar(-kInfinity));
  const Value attention = fused(guarded(b.add(product(q, k), bias)));
  EXPECT_TRUE(attention->attributes.flag("causal"));
  EXPECT_TRUE(attention->attributes.flag("zero_masked"));
  EXPECT_EQ(only("select")->dims(), (Dims{batch, 1, 1, length}));
}

TEST_F(Attention, SplitsCausalityFromNestedConditionsAndSums) {
  const Value open = b.map(Fn::bit_and, {b.map(Fn::bit_and, {left_padding(), causal()}), left_padding()});
  const Value bias = b.add(b.select(open, scalar(0), scalar(-kInfinity)), input({batch, 1, 1, length}));
  const Value attention = fused(guarded(b.add(product(q, k), bias)));
  EXPECT_TRUE(attention->attributes.flag("causal"));
  EXPECT_EQ(attention->inputs[3]->inputs[0]->dims(), (Dims{batch, 1, 1, length}));
}

class PackedSequences : public Attention {
 protected:
  /// Masks as for sequences that start wherever a position is not one more than the one before it.
  Value fused_with_first_step(std::int64_t step) {
    const Value positions = b.iota(length);
    const Value first = b.sub(b.slice(positions, 0, 0, 1), b.integer(step));
    const Value before = b.slice(b.concat({first, positions}, 0), 0, 0, length);
    const Value breaks = apply(Fn::bit_not, b.map(Fn::equal, {b.sub(positions, before), b.integer(1)}));
    const Value sequence =
        b.make(Op::scan, {b.convert(breaks, DType::i64)}, {{"fn", Fn::add}, {"axis", std::int64_t{0}}});
    const Value same = b.map(Fn::equal, {sequence, b.reshape(sequence, {length, 1})});
    return fused(attend(b.select(b.map(Fn::bit_and, {causal(), same}), product(q, k), scalar(kLowest))));
  }
};

TEST_F(PackedSequences, VanishWherePositionsCountUp) {
  const Value attention = fused_with_first_step(1);
  EXPECT_TRUE(attention->attributes.flag("causal"));
  EXPECT_EQ(attention->inputs.size(), 3);
}

TEST_F(PackedSequences, StayWherePositionsJump) { EXPECT_EQ(fused_with_first_step(2)->inputs.size(), 4); }

TEST_F(Attention, TakesASoftCap) {
  const Value capped = b.mul(apply(Fn::tanh, b.div(b.mul(product(q, k), scalar(3)), scalar(2))), scalar(2));
  const Value attention = fused(attend(b.select(causal(), capped, scalar(kLowest))));
  EXPECT_EQ(attention->attributes.real("softcap"), 2);
  EXPECT_EQ(attention->attributes.real("scale"), 3);
}

TEST_F(Attention, LeavesACapOverTheBias) {
  optimize({attend(apply(Fn::tanh, b.add(product(q, k), input({length, length}))))});
  EXPECT_EQ(count("attention"), 0);
}

TEST_F(Attention, TakesAClampAndConverts) {
  const Value bias = b.select(left_padding(), scalar(0), scalar(-kInfinity));
  const Value scores = b.map(Fn::max, {b.add(product(q, k), bias), scalar(kLowest)});
  fused(b.matmul(b.convert(b.softmax(b.convert(scores, DType::f64), -1), DType::f32), v));
}

TEST_F(Attention, SharesRepeatedKeyHeads) {
  const auto repeat = [&](Value x) {
    return b.reshape(b.broadcast(b.unsqueeze(x, 2), {batch, 2, 2, length, 8}), {batch, 4, length, 8});
  };
  const Value keys = input({batch, 2, length, 8});
  const Value values = input({batch, 2, length, 8});
  const Value turned =
      b.reshape(b.swap_axes(b.reshape(repeat(keys), {batch * 4, length, 8}), 1, 2), {batch, 4, 8, length});
  const Value weights = b.softmax(b.matmul(q, b.mul(turned, scalar(0.3))), -1);
  EXPECT_EQ(fused(b.matmul(weights, repeat(values)))->inputs, (Values{q, keys, values}));
}

TEST_F(Attention, TiledKeyHeadsAreNotShared) {
  const auto tile = [&](Value x) {
    return b.reshape(b.broadcast(b.unsqueeze(x, 1), {batch, 2, 2, length, 8}), {batch, 4, length, 8});
  };
  const Value weights = b.softmax(product(q, tile(input({batch, 2, length, 8}))), -1);
  EXPECT_EQ(fused(b.matmul(weights, tile(input({batch, 2, length, 8}))))->inputs[1]->dim(1), 4);
}

TEST_F(Attention, RecoversHeadsFromThreeAxes) {
  const auto flat = [&](Value x) { return b.reshape(x, {batch * 4, length, x->dim(3)}); };
  const Value scores = b.reshape(product(flat(q), flat(k)), {batch, 4, length, length});
  const Value attention =
      fused(b.matmul(b.softmax(flat(b.add(scores, input({batch, 1, 1, length}))), -1), flat(v)));
  EXPECT_EQ(attention->inputs[0], q);
  EXPECT_TRUE(attention->inputs[3]->is(Op::broadcast));
}

TEST_F(Attention, RecoversHeadsThatWereCutIntoTheBatch) {
  const Value x = b.swap_axes(b.reshape(input({length, batch, 24}), {length, batch * 3, 8}), 0, 1);
  EXPECT_EQ(fused(b.matmul(b.softmax(product(x, x), -1), x))->dims(), (Dims{batch, 3, length, 8}));
}

TEST_F(Attention, TakesPlainMatricesWithChannelsFirst) {
  const Value weights = b.softmax(b.matmul(input({3, 8}), input({8, 7})), -1);
  fused(b.matmul(input({6, 7}), b.swap_axes(weights, 0, 1)));
}

TEST_F(Attention, LeavesProbabilitiesThatAreAnOutput) {
  const Value weights = b.softmax(product(q, k), -1);
  optimize({b.matmul(weights, v), weights});
  EXPECT_EQ(count("softmax"), 1);
}

TEST_F(Attention, LeavesASoftmaxOverQueries) {
  optimize({b.matmul(b.softmax(product(q, k), -2), v)});
  EXPECT_EQ(count("attention"), 0);
}

}  // namespace
}  // namespace gk::passes
