#include "passes/graph_test.h"

namespace gk::passes {
namespace {

class WeightFolding : public GraphTest {
 protected:
  /// The instructions between an output and the product that it comes from.
  int distance_to(Op op) const {
    int steps = 0;
    for (Value value = module.outputs()[0].value; !value->is(op); value = value->inputs.at(0)) ++steps;
    return steps;
  }
  Value linear(Value x, std::int64_t width) { return b.matmul(x, b.transpose(weight({width, 48}), {1, 0})); }
};

TEST_F(WeightFolding, BatchNormBecomesOneBias) {
  const Ints channels{16, 1, 1};
  const Value biased = b.add(conv(input({batch, 8, 5, 5}), weight({16, 8, 3, 3})), weight(channels));
  const Value normal = b.div(b.sub(biased, weight(channels)), b.add(weight(channels), scalar(2)));
  optimize({b.add(b.mul(weight(channels), normal), weight(channels))});
  EXPECT_EQ(distance_to(Op::conv), 1);
}

TEST_F(WeightFolding, ScalesTheColumnsOfAMatrix) {
  optimize({b.mul(b.add(linear(input({batch, 48}), 32), weight({32})), weight({32}))});
  EXPECT_EQ(distance_to(Op::matmul), 1);
}

TEST_F(WeightFolding, LeavesScalesAlongOtherAxesAndSharedResults) {
  const Value shared = linear(input({batch, 48}), 32);
  optimize({b.mul(linear(input({32, 48}), 32), weight({32, 1})), b.mul(shared, weight({32})), shared});
  for (const Value scale : all("mul")) EXPECT_TRUE(scale->inputs[0]->is(Op::matmul));
  EXPECT_EQ(count("mul"), 2);
}

TEST_F(WeightFolding, OnlyZeroPaddingJoinsAConvolution) {
  const Value x = input({batch, 2, 5, 5});
  const auto padded = [&](double value) {
    return conv(b.pad(x, {0, 0, 1, 0}, {0, 0, 2, 1}, scalar(value)), weight({3, 2, 3, 3}));
  };
  optimize({padded(0), padded(1)});
  EXPECT_EQ(count("pad"), 1);
  EXPECT_EQ(module.outputs()[0].value->inputs[0], x);
}

TEST_F(WeightFolding, SiblingsShareOneProductAndBias) {
  const Value x = input({batch, length, 48});
  optimize({b.add(linear(x, 32), weight({32})), linear(x, 24), b.add(weight({40}), linear(x, 40))});
  EXPECT_EQ(only("matmul")->dim(2), 96);
  EXPECT_EQ(count("add"), 1);
  EXPECT_EQ(count("slice"), 3);
}

TEST_F(WeightFolding, OddWidthsAndRunTimeMatricesStayApart) {
  const Value x = input({batch, 48});
  optimize({linear(x, 32), linear(x, 3), b.matmul(x, input({48, 32}))});
  EXPECT_EQ(count("matmul"), 3);
}

}  // namespace
}  // namespace gk::passes
