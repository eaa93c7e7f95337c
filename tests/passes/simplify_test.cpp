#include "base/error.h"
#include "passes/graph_test.h"
#include "passes/pipeline.h"
#include "ref/interpreter.h"

namespace gk::passes {
namespace {

using Simplify = GraphTest;

TEST_F(Simplify, SharesEqualWorkAndEqualConstants) {
  const Value x = input({batch, 4});
  optimize({b.sub(apply(Fn::exp, b.add(x, scalar(3))), apply(Fn::sin, b.add(x, scalar(3))))});
  EXPECT_EQ(count("add"), 1);
  EXPECT_EQ(count("@literal"), 1);
}

TEST_F(Simplify, KeepsRandomDrawsApart) {
  const auto draw = [&] {
    return b.make(Op::random, {}, {{"dims", Dims{4}}, {"type", DType::f32}, {"normal", false}});
  };
  module.add_output("y", b.sub(draw(), draw()));
  passes::optimize(module);
  EXPECT_EQ(count("random"), 2);
}

TEST_F(Simplify, DropsNeutralOperands) {
  const Value x = input({batch, 4});
  optimize({b.div(b.mul(scalar(1), b.add(apply(Fn::neg, apply(Fn::neg, x)), scalar(0))), scalar(1))});
  EXPECT_EQ(module.outputs()[0].value, x);
}

TEST_F(Simplify, KeepsProductsWithZeroAndInexactDivisions) {
  const Value x = input({batch, 4});
  optimize({b.mul(x, scalar(0)), b.div(x, scalar(3))}, 0);
  EXPECT_EQ(count("mul"), 1);
  EXPECT_EQ(count("div"), 1);
}

TEST_F(Simplify, ExpandsSmallPowers) {
  const Value x = b.add(input({batch, 4}), scalar(2));
  Values powers;
  for (const double exponent : {1.0, 2.0, 3.0, 4.0, 0.5, -0.5, -1.0, -2.0, 2.5})
    powers.push_back(b.map(Fn::pow, {x, scalar(exponent)}));
  optimize(powers);
  EXPECT_EQ(count("pow"), 1);
}

TEST_F(Simplify, MergesOnlyConvertsThatLoseNothing) {
  const Value x = input({8}, DType::f32, 100);
  optimize({b.convert(b.convert(x, DType::f64), DType::f32), b.convert(b.convert(x, DType::i32), DType::f32),
            b.convert(b.convert(x, DType::f16), DType::f32)},
           0);
  EXPECT_EQ(module.outputs()[0].value, x);
  EXPECT_EQ(count("convert"), 4);
}

TEST_F(Simplify, MergesTransposesAcrossReshapes) {
  const Value x = b.transpose(input({batch, length, 3, 4}), {0, 2, 1, 3});
  optimize({b.reshape(b.swap_axes(b.reshape(x, {batch * 3, length, 4}), 1, 2), {batch, 3, 4, length})});
  EXPECT_EQ(only("transpose")->attributes.ints("permutation"), (Ints{0, 2, 3, 1}));
  EXPECT_EQ(count("reshape"), 0);
}

TEST_F(Simplify, MergesSlicesAndSeesThroughConcatenation) {
  const Value joined = b.concat({input({3, 4}), input({3, 12})}, 1);
  optimize({b.slice(b.slice(b.slice(joined, 1, 5, 10), 1, 8, 4, -2), 0, 1, 2)});
  EXPECT_EQ(count("concat"), 0);
  EXPECT_EQ(count("slice"), 1);
}

TEST_F(Simplify, WorksBeforeBroadcasting) {
  input({length});
  const Value wide = b.broadcast(input({batch, 1, 6}), {batch, length, 6});
  const Value viewed = b.slice(b.reshape(b.transpose(wide, {1, 0, 2}), {length, batch, 2, 3}), 3, 1, 2);
  optimize({b.convert(apply(Fn::exp, b.mul(viewed, scalar(3))), DType::f64)});
  EXPECT_EQ(only("convert")->dims(), (Dims{1, batch, 2, 2}));
}

TEST_F(Simplify, KeepsABroadcastThatAReshapeMixesWithData) {
  optimize({apply(Fn::exp, b.reshape(b.broadcast(input({2, 1}), {2, 3}), {3, 2}))});
  EXPECT_EQ(only("exp")->dims(), (Dims{3, 2}));
}

TEST_F(Simplify, ReducesAPaddingMaskToItsKeys) {
  const Value padding = input({batch, length}, DType::boolean);
  const Value queries = b.reshape(b.iota(length), {length, 1});
  const Value flat =
      b.add(b.mul(b.reshape(b.iota(batch), {batch, 1, 1, 1}), b.size_value(length)), b.iota(length));
  const Value open = b.map(Fn::bit_and, {b.map(Fn::less_equal, {b.integer(0), queries}),
                                         b.gather(b.reshape(padding, {batch * length}), flat, 0)});
  optimize({b.select(open, scalar(0), scalar(-1e4))});
  EXPECT_EQ(count("gather") + count("iota") + count("bit_and"), 0);
  EXPECT_EQ(only("select")->dims(), (Dims{batch, 1, 1, length}));
}

TEST_F(Simplify, TurnsEvenlySpacedGathersIntoSlices) {
  input({length});
  const Value table = input({20, 3});
  const auto at = [&](const Ints& indices) {
    return b.gather(table, b.constant(Tensor::of_ints(DType::i64, {std::ssize(indices)}, indices)), 0);
  };
  optimize({b.gather(table, b.add(b.iota(length), b.integer(2)), 0), at({1, 4, 7}), at({-3, -2}), at({5, 5}),
            at({1, 2, 4}), at({-1, 0, 1})});
  EXPECT_EQ(count("gather"), 2);
}

TEST_F(Simplify, StillRefusesPositionsPastTheTable) {
  input({length});
  optimize({b.gather(weight({6, 3}), b.iota(length), 0)});
  const std::vector<Tensor> too_long{Tensor::of_doubles(DType::f32, {7}, std::vector<double>(7))};
  EXPECT_THROW(ref::run(module, too_long), Error);
}

TEST_F(Simplify, UsesTheLeastSizeThatAConvolutionAccepts) {
  const Value x = conv(input({1, 2, length, 3}), weight({2, 2, 3, 3}));
  optimize({b.add(x, b.reshape(x, {1, 2, max(0, length - 3) + 1, 1}))});
  EXPECT_EQ(count("broadcast") + count("reshape"), 0);
}

TEST_F(Simplify, UsesTheFactorsThatSkipConnectionsDemand) {
  const Expr height = Expr::symbol("height", {}, 8);
  const auto down = [&](Value x) { return b.slice(x, 0, 0, ceil_div(x->dim(0), 2), 2); };
  const auto up = [&](Value x, Value skip) {
    const Value doubled =
        b.reshape(b.broadcast(b.unsqueeze(x, 1), {x->dim(0), 2, x->dim(1)}), {x->dim(0) * 2, x->dim(1)});
    return b.concat({doubled, skip}, 1);
  };
  const Value x = input({height, 1});
  optimize({up(up(apply(Fn::exp, down(down(x))), down(x)), x)});
  EXPECT_EQ(all("concat").at(0)->dim(0), floor_div(height, 4) * 2);
  const std::vector<Tensor> uneven{Tensor::of_doubles(DType::f32, {6, 1}, std::vector<double>(6))};
  EXPECT_THROW(ref::run(module, uneven), Error);
}

TEST_F(Simplify, EntersBodies) {
  const ir::Type type{DType::f32, {4}};
  ir::Instruction branch{.op = Op::branch, .attributes = {{"defines", Dims{}}}, .tuple = {type}};
  for (const Fn fn : {Fn::sin, Fn::cos}) {
    ops::Builder body(*branch.modules.emplace_back(std::make_shared<ir::Module>()));
    const Value x = body.map(fn, {body.param("x", type)});
    body.module().add_output("y", body.map(Fn::neg, {body.mul(x, body.map(Fn::sigmoid, {x}))}));
  }
  const Value result = b.remake(branch, {input({}, DType::boolean), apply(Fn::tanh, input({4}))});
  quantize({b.make(Op::get, {result}, {{"index", 0}})});
  EXPECT_EQ(only("branch")->inputs[1]->dtype(), DType::f32);
  for (const auto& body : only("branch")->modules) {
    const Value activation = body->outputs()[0].value->inputs[0];
    EXPECT_TRUE(activation->is(Fn::silu));
    EXPECT_EQ(activation->dtype(), DType::f16);
  }
}

TEST_F(Simplify, TakesAVeryLongChain) {
  constexpr int kLinks = 5000;
  Value x = input({batch, 2});
  for (int i = 0; i < kLinks; ++i) x = apply(Fn::tanh, b.mul(x, scalar(1)));
  module.add_output("y", x);
  quantize_half(module, DType::f16);
  EXPECT_EQ(module.sorted().size(), kLinks + 1);
}

}  // namespace
}  // namespace gk::passes
