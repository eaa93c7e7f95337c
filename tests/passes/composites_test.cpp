#include "passes/graph_test.h"

namespace gk::passes {
namespace {

class Composites : public GraphTest {
 protected:
  Value erf_gate(Value x, double divisor) {
    return b.add(apply(Fn::erf, b.div(x, scalar(divisor))), scalar(1));
  }
  Value tanh_gate(Value inner) { return b.add(scalar(1), apply(Fn::tanh, inner)); }
  Value deviation(Value x, const Ints& axes) {
    return apply(Fn::sqrt, b.add(b.mean(b.map(Fn::pow, {x, scalar(2)}), axes), scalar(1e-5)));
  }
  Value activation() { return input({batch, 4, 6}, DType::f32, 3); }
};

TEST_F(Composites, GeluInAnyBracketing) {
  const Value x = activation();
  const Value y = activation();
  const Value z = activation();
  const Value half = scalar(0.5);
  optimize({b.mul(b.mul(x, erf_gate(x, 1.4142135)), half), b.mul(y, b.mul(half, erf_gate(y, 1.4142135))),
            b.mul(erf_gate(z, 1.4142135), b.mul(z, half))});
  EXPECT_EQ(count("gelu"), 3);
  EXPECT_EQ(count("mul") + count("erf"), 0);
}

TEST_F(Composites, TanhGeluExpandedOrFactored) {
  const Value x = activation();
  const Value y = activation();
  const Value cubic = b.add(x, b.mul(scalar(0.044715), b.map(Fn::pow, {x, scalar(3)})));
  const Value factored =
      b.mul(b.mul(y, scalar(0.79788456)), b.add(scalar(1), b.mul(b.mul(scalar(0.044715), y), y)));
  optimize({b.mul(b.mul(x, scalar(0.5)), tanh_gate(b.mul(cubic, scalar(0.79788456)))),
            b.mul(b.mul(scalar(0.5), y), tanh_gate(factored))});
  EXPECT_EQ(count("gelu_tanh"), 2);
  EXPECT_EQ(count("mul") + count("tanh"), 0);
}

TEST_F(Composites, OtherConstantsAreNoGelu) {
  const Value x = activation();
  optimize({b.mul(x, erf_gate(x, 1.41)), b.mul(x, apply(Fn::sigmoid, b.mul(x, scalar(1.702))))});
  EXPECT_EQ(count("gelu") + count("silu"), 0);
}

TEST_F(Composites, SiluLeavesAnOutputInside) {
  const Value x = activation();
  const Value y = activation();
  const Value gate = apply(Fn::sigmoid, x);
  optimize({b.mul(gate, x), gate, b.div(y, b.add(scalar(1), apply(Fn::exp, apply(Fn::neg, y))))});
  EXPECT_EQ(count("silu"), 2);
  EXPECT_EQ(count("sigmoid"), 1);
}

TEST_F(Composites, Softmax) {
  const Value x = activation();
  const Value powers = apply(Fn::exp, b.sub(x, b.reduce(Fn::max, x, {1})));
  optimize({b.div(powers, b.reduce(Fn::add, powers, {1}))});
  EXPECT_EQ(only("softmax")->inputs[0], x);
}

TEST_F(Composites, LayerNorm) {
  const Value x = activation();
  const Value centered = b.sub(x, b.mean(x, {2}));
  optimize({b.add(b.mul(b.div(centered, deviation(centered, {2})), weight({6})), weight({6}))});
  EXPECT_TRUE(only("norm")->attributes.flag("center"));
  EXPECT_EQ(count("reduce"), 0);
}

TEST_F(Composites, LayerNormFromMoments) {
  const Value x = activation();
  const Value mean = b.mean(x, {2});
  const Value variance = b.sub(b.mean(b.mul(x, x), {2}), b.mul(mean, mean));
  optimize({b.mul(b.sub(x, mean), b.mul(apply(Fn::rsqrt, b.add(variance, scalar(1e-6))), weight({6})))});
  EXPECT_EQ(only("norm")->inputs[0], x);
}

TEST_F(Composites, RmsNormOverASymbolicAxis) {
  const Value x = input({3, length});
  optimize({b.mul(x, b.div(scalar(1), deviation(x, {1})))});
  EXPECT_FALSE(only("norm")->attributes.flag("center"));
}

TEST_F(Composites, StatisticsOfOtherRowsAreNoNorm) {
  const Value x = input({4, 4});
  optimize({b.div(x, b.reshape(deviation(x, {1}), {1, 4}))});
  EXPECT_EQ(count("norm"), 0);
}

TEST_F(Composites, GroupNormActsOnTheImage) {
  const Value x = input({batch, 6, length, 3});
  const Value rows = b.reshape(x, {batch, 2, length * 9});
  const Value normal = b.make(Op::norm, {rows}, {{"axes", Ints{2}}, {"epsilon", 1e-5}, {"center", true}});
  optimize({b.reshape(b.add(b.mul(normal, b.full({2, 1}, DType::f32, 1)), scalar(0)), x->dims())});
  EXPECT_EQ(only("norm")->inputs[0], x);
  EXPECT_EQ(only("norm")->attributes.integer("groups"), 2);
}

}  // namespace
}  // namespace gk::passes
