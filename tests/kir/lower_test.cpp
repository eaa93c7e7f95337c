// What is fused with what. Whether the kernels are right is tested on each target, against ref.
#include "kir/lower.h"

#include <gmock/gmock.h>

#include "ops/builder.h"
#include "ops/builders/indexing.h"
#include "ops/builders/resize.h"

namespace gk::kir {
namespace {

using ir::Op;
using ir::Value;
using testing::ElementsAre;

class LowerTest : public testing::Test {
 protected:
  Value input(const Dims& dims) { return b.param("x", {DType::f32, dims}); }
  Value weight(const Ints& shape) {
    return b.constant(Tensor::of_doubles(DType::f32, shape, std::vector(element_count(shape), 0.5)));
  }
  Value dense(Value x, std::int64_t width) {
    return b.add(b.matmul(x, weight({x->dim(-1).value(), width})), weight({width}));
  }
  Value conv(Value x, std::int64_t channels) {
    const ir::Attributes same{{"strides", Ints{1, 1}},
                              {"dilations", Ints{1, 1}},
                              {"before", Dims{1, 1}},
                              {"after", Dims{1, 1}},
                              {"groups", 1}};
    return b.add(b.make(Op::conv, {x, weight({channels, x->dim(1).value(), 3, 3})}, same),
                 weight({channels, 1, 1}));
  }
  Value layer_norm(Value x) {
    return b.make(Op::norm, {x}, {{"axes", Ints{x->rank() - 1}}, {"epsilon", 1e-5}, {"center", true}});
  }

  Value enlarged(Value x, std::int64_t factor,
                 ops::ResizeOptions::Filter filter = ops::ResizeOptions::Filter::linear) {
    return ops::resize(b, x, {{2, x->dim(2) * factor}, {3, x->dim(3) * factor}}, {.filter = filter});
  }

  /// The names of the kernels of a run.
  std::vector<std::string> fuse(Value result) {
    module.add_output("y", result);
    plan = lower(module, {.has_anchor = [](const ir::Instruction&) { return true; },
                          .packs_weights = true,
                          .gated_matmul = true,
                          .joins_in_place = true,
                          .operand_alignment = 16});
    std::vector<std::string> names;
    for (std::size_t i = plan.setup_count; i < plan.kernels.size(); ++i)
      names.push_back(plan.kernels[i].name);
    return names;
  }
  const Kernel& kernel(std::size_t index) const { return plan.kernels.at(plan.setup_count + index); }
  /// Whether a kernel reads all but its constants in the order in which it writes.
  bool streams(const Kernel& loops) const {
    return std::ranges::all_of(loops.nodes, [&](const Node& node) {
      return node.kind != Node::Kind::load || plan.buffers[node.buffer].is_constant() ||
             coefficient(node.expr, loops.axes.back().variable) == 1;
    });
  }

  ir::Module module;
  ops::Builder b{module};
  Plan plan;
  Expr batch = Expr::symbol("batch");
  Expr length = Expr::symbol("length", {}, 128);
};

TEST_F(LowerTest, ElementwiseWorkIsOneFlatLoop) {
  Value x = input({batch, length, 8});
  EXPECT_THAT(fuse(b.mul(x, b.map(Fn::exp, {x}))), ElementsAre("exp_mul"));
  EXPECT_EQ(kernel(0).axes.size(), 1);
}

TEST_F(LowerTest, BothReductionsOfANormShareAKernel) {
  EXPECT_EQ(
      fuse(b.mul(layer_norm(b.add(input({batch, length, 64}), input({length, 64}))), weight({64}))).size(),
      1);
  EXPECT_EQ(kernel(0).reduce_axes.at(0).extent, 64);
}

TEST_F(LowerTest, ReductionsOverDifferentAxesDoNot) {
  Value x = input({length, 64});
  EXPECT_EQ(fuse(b.add(b.reduce(Fn::add, x, {0}), b.reduce(Fn::max, x, {1}))).size(), 2);
}

TEST_F(LowerTest, BiasResidualAndActivationRideInTheEpilogue) {
  Value x = conv(input({batch, 16, length, length}), 16);
  Value block = b.map(Fn::relu, {b.add(conv(x, 16), x)});
  EXPECT_THAT(fuse(conv(block, 8)), ElementsAre("copy", "conv_add", "conv_add_relu", "conv_add"));
  const SimpleEpilogue epilogue = as_simple_epilogue(plan, kernel(2)).value();
  EXPECT_TRUE(epilogue.bias && epilogue.residual && epilogue.activation == Fn::relu);
  EXPECT_EQ(epilogue.out.strides, (Dims{16, 1}));
}

TEST_F(LowerTest, PixelsBecomeTokensAndBackWithNoCopy) {
  const Expr width = Expr::symbol("width");
  Value image = conv(input({batch, 16, length, width}), 16);
  Value tokens = dense(b.transpose(b.reshape(image, {batch, 16, length * width}), {0, 2, 1}), 16);
  Value back = b.reshape(b.transpose(tokens, {0, 2, 1}), image->dims());
  EXPECT_THAT(fuse(conv(b.add(back, image), 8)), ElementsAre("copy", "conv_add", "matmul_add", "conv_add"));
  EXPECT_TRUE(as_simple_epilogue(plan, kernel(2)).value().residual);
}

TEST_F(LowerTest, AttentionReadsThePackedProjectionInPlace) {
  Value packed = dense(input({batch, length, 64}), 192);
  const auto heads = [&](int part) {
    return b.transpose(b.reshape(b.slice(packed, 2, 64 * part, 64), {batch, length, 4, 16}), {0, 2, 1, 3});
  };
  Value mixed = b.make(Op::attention, {heads(0), heads(1), heads(2)}, {{"scale", 0.25}});
  EXPECT_THAT(fuse(dense(b.reshape(b.transpose(mixed, {0, 2, 1, 3}), {batch, length, 64}), 64)),
              ElementsAre("matmul_add", "attention", "matmul_add"));
}

TEST_F(LowerTest, AProductReadsHeadsInPlaceThatWereMergedWithTheBatch) {
  const auto heads = [&] {
    Value apart = b.reshape(dense(input({batch, length, 64}), 64), {batch, length, 4, 16});
    return b.reshape(b.swap_axes(apart, 1, 2), {batch * 4, length, 16});
  };
  fuse(b.matmul(heads(), b.swap_axes(heads(), 1, 2)));
  EXPECT_EQ(plan.kernels.size() - plan.setup_count, 3);
  EXPECT_EQ(std::get<Matmul>(kernel(2).anchor).a.strides[1], 16);
}

TEST_F(LowerTest, PaddingWithZerosNeedsNoChoice) {
  fuse(b.pad(input({length, 8}), {1, 0}, {1, 0}));
  for (const Node& node : kernel(0).nodes) EXPECT_NE(node.fn, Fn::select);
}

TEST_F(LowerTest, AConcatsOperandsAreComputedInIt) {
  Value skip = conv(input({batch, 16, 8, 8}), 16);
  EXPECT_THAT(fuse(conv(b.concat({conv(skip, 32), skip}, 1), 8)),
              ElementsAre("copy", "conv_add", "conv_add", "conv_add"));
  EXPECT_EQ(std::get<Conv>(kernel(2).anchor).x.strides.back(), 48);
}

TEST_F(LowerTest, ConcatsThatExtendEachOtherShareABuffer) {
  ir::Values features{conv(input({batch, 16, length, length}), 16)};
  for (int i = 0; i < 7; ++i) features.push_back(conv(b.map(Fn::gelu, {b.concat(features, 1)}), 8));
  EXPECT_THAT(fuse(conv(b.concat(features, 1), 8)),
              testing::Each(testing::AnyOf("copy", "conv_add", "gelu")));
  EXPECT_EQ(plan.kernels.size() - plan.setup_count, 2 + 2 * 7 + 1);
}

TEST_F(LowerTest, AResizeBetweenConvolutionsIsOnePassIntoItsConcat) {
  Value skip = conv(input({batch, 16, 32, 32}), 16);
  Value coarse = conv(input({batch, 16, 8, 8}), 32);
  const auto names = fuse(conv(b.concat({enlarged(coarse, 4), skip}, 1), 8));
  EXPECT_THAT(names, ElementsAre("copy", "conv_add", "gather_mul_add", "copy", "conv_add", "conv_add"));
  EXPECT_TRUE(streams(kernel(2)));
}

TEST_F(LowerTest, AResizeThatIsAddedInAnEpilogueIsStoredOnce) {
  Value coarse = conv(input({batch, 16, 8, 8}), 16);
  const auto names =
      fuse(conv(b.add(enlarged(coarse, 2), conv(conv(input({batch, 16, 16, 16}), 16), 16)), 8));
  EXPECT_THAT(names, testing::Contains(testing::HasSubstr("gather")).Times(1));
  EXPECT_THAT(names, testing::Contains("gather_mul_add"));
}

TEST_F(LowerTest, WorkBeforeAResizeIsNotRepeatedForEachTap) {
  EXPECT_THAT(fuse(conv(enlarged(b.map(Fn::sigmoid, {input({batch, 16, 8, 8})}), 2), 8)),
              ElementsAre("sigmoid", "gather_mul_add", "conv_add"));
}

TEST_F(LowerTest, BothPassesOfAResizeKeepChannelsLast) {
  // A mean asks for no layout, so each pass follows what it reads.
  fuse(b.mean(enlarged(conv(input({batch, 16, 8, 8}), 16), 2, ops::ResizeOptions::Filter::cubic), {2, 3}));
  ASSERT_GE(plan.kernels.size() - plan.setup_count, 4);
  EXPECT_TRUE(streams(kernel(2)));
  EXPECT_EQ(kernel(2).axes.back().extent, 16);
}

TEST_F(LowerTest, TheLastPassOfAResizeReadsInTheOrderOfAnOutput) {
  EXPECT_EQ(fuse(enlarged(conv(input({batch, 16, 8, 8}), 16), 8)).size(), 4);
  EXPECT_TRUE(streams(kernel(3)));
}

TEST_F(LowerTest, ChannelShufflesDoNotPileUpInOneKernel) {
  Value x = conv(input({batch, 16, 8, 8}), 32);
  for (int i = 0; i < 8; ++i) {
    x = b.concat({b.slice(x, 1, 0, 16), conv(b.slice(x, 1, 16, 16), 16)}, 1);
    x = b.reshape(b.swap_axes(b.reshape(x, {batch, 2, 16, 8, 8}), 1, 2), x->dims());
  }
  fuse(conv(x, 8));
  for (const Kernel& fused : plan.kernels) EXPECT_LE(reads(fused).size(), 4) << to_string(plan, fused);
}

TEST_F(LowerTest, IndicesThatBatchesShareAreStoredOnce) {
  Value indices = b.convert(weight({1, 64, 64}), DType::i64);
  fuse(ops::gather_elements(b, input({12, 64, 80}), b.broadcast(indices, {12, 64, 64}), 2));
  for (const Buffer& buffer : plan.buffers)
    EXPECT_TRUE(!buffer.is_constant() || buffer.elements.value() <= 4096);
}

TEST_F(LowerTest, WhatIsComputedFromWeightsIsLaidOutForItsReader) {
  fuse(b.add(input({batch, 12, 256}), b.transpose(b.map(Fn::exp, {weight({256, 12})}), {1, 0})));
  EXPECT_EQ(kernel(0).axes.back().extent, 12 * 256);
}

TEST_F(LowerTest, TwoStreamsAreJoinedAndPartedWithNoCopy) {
  Value image = dense(input({batch, 256, 64}), 192);
  Value text = dense(input({batch, length, 64}), 192);
  const auto heads = [&](Value packed, int part) {
    return b.transpose(b.reshape(b.slice(packed, 2, 64 * part, 64), {batch, packed->dim(1), 4, 16}),
                       {0, 2, 1, 3});
  };
  const auto joined = [&](int part) { return b.concat({heads(image, part), heads(text, part)}, 2); };
  Value mixed = b.make(Op::attention, {joined(0), joined(1), joined(2)}, {{"scale", 0.25}});
  Value tokens = b.reshape(b.transpose(mixed, {0, 2, 1, 3}), {batch, length + 256, 64});
  EXPECT_THAT(fuse(dense(b.slice(tokens, 1, 0, 256), 64)),
              ElementsAre("matmul_add", "matmul_add", "attention", "matmul_add"));
}

TEST_F(LowerTest, AGateIsAnEpilogueOfTwoParts) {
  Value both = dense(input({batch, length, 64}), 256);
  Value gated = b.mul(b.slice(both, 2, 0, 128), b.map(Fn::gelu, {b.slice(both, 2, 128, 128)}));
  EXPECT_EQ(fuse(gated).size(), 1);
  EXPECT_EQ(std::get<Matmul>(kernel(0).anchor).parts, 2);
}

TEST_F(LowerTest, ArithmeticOnWeightsRunsOnce) {
  Value scaled = b.mul(weight({64, 64}), b.map(Fn::sqrt, {weight({64, 64})}));
  EXPECT_THAT(fuse(b.matmul(input({batch, 64}), scaled)), ElementsAre("matmul"));
  EXPECT_EQ(plan.setup_count, 1);
  EXPECT_EQ(std::get<Matmul>(kernel(0).anchor).b.strides[2], 1);
}

TEST_F(LowerTest, CostlyWorkIsNotRepeatedUnderABroadcast) {
  Value angles = b.map(Fn::sin, {b.map(Fn::exp, {input({length, 64})})});
  EXPECT_THAT(fuse(b.mul(input({batch, length, 64}), angles)), ElementsAre("exp_sin", "mul"));
}

TEST_F(LowerTest, NoKernelGrowsWithoutBound) {
  Value x = input({length, 64});
  for (int i = 0; i < 1000; ++i) x = b.add(x, b.concat({b.slice(x, 1, 1, 63), b.slice(x, 1, 0, 1)}, 1));
  fuse(x);
  for (const Kernel& fused : plan.kernels) ASSERT_LT(fused.nodes.size(), 1000);
}

}  // namespace
}  // namespace gk::kir
