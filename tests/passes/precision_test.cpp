#include <gmock/gmock.h>

#include <limits>

#include "base/error.h"
#include "import/onnx/import.h"
#include "passes/graph_test.h"
#include "passes/overflow.h"
#include "passes/pipeline.h"
#include "ref/interpreter.h"

namespace gk::passes {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Optional;

class Precision : public GraphTest {
 protected:
  Value linear(Value x, double reach = 1) { return b.matmul(x, weight({x->dim(-1).value(), 16}, reach)); }
  Value hidden(double reach = 1) { return linear(input({batch, 16}, DType::f32, reach)); }

  /// Its inputs, weights and outputs fit in half, but its gated activation does not.
  Value feed_forward() {
    const Value gate = hidden(300);
    const Value up = hidden(300);
    b.set_origin("gating");
    const Value gated = b.mul(gate, up);
    b.set_origin("down");
    return linear(gated, 1e-3);
  }

  static void expect_operands(Value product, DType type) {
    for (const Value operand : product->inputs) EXPECT_EQ(operand->dtype(), type);
  }
};

TEST_F(Precision, LayersAreHalfAndTheirEndsAreNot) {
  EXPECT_THAT(quantize({linear(apply(Fn::relu, b.add(hidden(), weight({16}))))}), IsEmpty());
  for (const Value product : all("matmul")) expect_operands(product, DType::f16);
  EXPECT_EQ(only("relu")->dtype(), DType::f16);
  EXPECT_EQ(module.outputs()[0].value->op, Op::matmul);
  EXPECT_EQ(module.outputs()[0].value->dtype(), DType::f32);
}

TEST_F(Precision, BrainFloatTakesHugeWeights) {
  EXPECT_THAT(quantize({linear(input({batch, 16}), 1e6)}, false, DType::bf16), IsEmpty());
  expect_operands(only("matmul"), DType::bf16);
}

TEST_F(Precision, OnlyACacheThatCanGrowKeepsAttentionWide) {
  Values results;
  for (const Expr rows : {length, Expr(5)}) {
    const Value x = input({batch, 2, 1, 16});
    const Value present = b.concat({input({batch, 2, rows, 16}), x}, 2);
    results.insert(results.end(), {b.make(Op::attention, {x, present, present}, {{"scale", 0.25}}), present});
  }
  EXPECT_THAT(quantize(results), ElementsAre(HasSubstr("key/value cache")));
  ASSERT_EQ(count("attention"), 2);
  for (const Value attention : all("attention"))
    expect_operands(attention, attention->inputs[1]->dim(2) == 6 ? DType::f16 : DType::f32);
}

TEST_F(Precision, OtherTypesAreRefused) { EXPECT_THROW(quantize_half(module, DType::i8), Error); }

TEST_F(Precision, SquaresAndSumsStayWideUntilDivided) {
  const Value x = hidden(400);
  const Value length_of_x = apply(Fn::sqrt, b.reduce(Fn::add, b.mul(x, x), {1}));
  EXPECT_THAT(quantize({linear(b.div(x, b.map(Fn::max, {length_of_x, scalar(1e-12)})))}), IsEmpty());
  for (const char* name : {"mul", "reduce", "max"}) EXPECT_EQ(only(name)->dtype(), DType::f32) << name;
  EXPECT_EQ(only("div")->dtype(), DType::f16);
}

TEST_F(Precision, MeansAndEluDoNotWidenTheNextLayer) {
  const Value x = b.mean(linear(input({batch, length, 16})), {1});
  const Value y = linear(x);
  const Value elu = b.select(b.map(Fn::less, {y, scalar(0)}), b.sub(apply(Fn::exp, y), scalar(1)), y);
  EXPECT_THAT(quantize({linear(elu)}), IsEmpty());
  for (const Value product : all("matmul")) expect_operands(product, DType::f16);
}

TEST_F(Precision, InfinitePaddingDoesNotWidenAPool) {
  const Value padded = b.pad(linear(input({batch, 3, 16})), {0, 1, 0}, {0, 1, 0},
                             scalar(-std::numeric_limits<double>::infinity()));
  EXPECT_THAT(quantize({linear(b.reduce(Fn::max, padded, {1}))}), IsEmpty());
  EXPECT_EQ(only("reduce")->dtype(), DType::f16);
}

TEST_F(Precision, TheResidualStreamOfAnRmsNormStaysWide) {
  const Value x = hidden(100);
  const Value stream = b.add(x, linear(x, 1000));
  quantize({linear(b.make(Op::norm, {stream}, {{"axes", Ints{1}}, {"epsilon", 1e-6}, {"center", false}}))});
  for (const Value product : all("matmul")) expect_operands(product, DType::f16);
  EXPECT_EQ(only("norm")->dtype(), DType::f16);
}

TEST_F(Precision, SoDoesThatOfANormWhoseEpsilonIsAnInput) {
  const Value x = hidden(100);
  const Value stream = b.add(x, linear(x, 1000));
  const Value epsilon = b.map(Fn::abs, {input({1, 1})});
  const Value squares = b.reduce(Fn::add, b.mul(stream, stream), {1});
  quantize({linear(b.mul(stream, apply(Fn::rsqrt, b.add(squares, epsilon))))});
  EXPECT_EQ(count("norm"), 0);
  for (const Value product : all("matmul")) expect_operands(product, DType::f16);
}

TEST_F(Precision, UnfusedScoresAndMasksStayWide) {
  const Value scores = b.matmul(input({6, 64}, DType::f32, 300), input({64, 6}, DType::f32, 300));
  const Value masked = b.add(scores, b.select(input({6, 1}, DType::boolean), scalar(0), scalar(-3e38)));
  quantize({apply(Fn::tanh, b.softmax(masked, 1))});
  expect_operands(only("matmul"), DType::f16);
  expect_operands(only("add"), DType::f32);
}

TEST_F(Precision, AnglesAndCoordinatesStayWide) {
  const Value angles = b.mul(input({batch, 1}, DType::f32, 1000), weight({16}));
  const Value projected = linear(input({batch, 2}), 500);
  quantize({linear(b.add(apply(Fn::sin, angles), apply(Fn::cos, projected)))});
  EXPECT_EQ(only("sin")->inputs[0]->dtype(), DType::f32);
  expect_operands(only("cos")->inputs[0], DType::f32);
  EXPECT_EQ(only("sin")->dtype(), DType::f16);
}

TEST_F(Precision, EmbeddingTablesAreNarrowed) {
  quantize({linear(b.gather(weight({100, 16}), input({batch}, DType::i64, 99), 0))});
  EXPECT_EQ(only("gather")->inputs[0]->dtype(), DType::f16);
}

TEST_F(Precision, WeightsOutOfRangeAreCaught) {
  Tensor large = weight({16, 2001})->literal;
  large.set(20000, -1e5);
  b.set_origin("projection");
  EXPECT_THAT(quantize({b.matmul(input({batch, 16}), b.constant(large))}),
              ElementsAre(AllOf(HasSubstr("projection"), HasSubstr("100000"))));
  expect_operands(only("matmul"), DType::f32);
}

TEST_F(Precision, FoldedWeightsAreBoundedToo) {
  const auto scaled_layer = [&](double weights, double scales) {
    return b.mul(b.matmul(input({batch, 16}), weight({16, 2000}, weights)), weight({2000}, scales));
  };
  quantize({scaled_layer(1000, 1000), scaled_layer(1e-4, 1e-4), scaled_layer(10, 10)});
  const Values products = all("matmul");
  expect_operands(products.at(0), DType::f32);
  expect_operands(products.at(1), DType::f32);
  expect_operands(products.at(2), DType::f16);
}

TEST_F(Precision, SamplesKeepWideWhatWouldOverflow) {
  EXPECT_THAT(quantize({feed_forward()}, true), ElementsAre(HasSubstr("gating"), HasSubstr("down")));
  EXPECT_EQ(only("mul")->dtype(), DType::f32);
  expect_operands(all("matmul").at(0), DType::f16);
}

TEST_F(Precision, AnOverflowIsExplained) {
  module.add_output("y", feed_forward());
  EXPECT_EQ(explain_overflow(module, inputs), std::nullopt);
  quantize_half(module, DType::f16);
  EXPECT_THAT(explain_overflow(module, inputs),
              Optional(AllOf(HasSubstr("gating"), HasSubstr("65504"), HasSubstr("sample inputs"))));
}

TEST_F(Precision, TheSearchForAnOverflowKeepsToItsTime) {
  module.add_output("y", feed_forward());
  quantize_half(module, DType::f16);
  EXPECT_THAT(explain_overflow(module, inputs, 0), Optional(HasSubstr("cut short")));
}

TEST_F(Precision, ANanOfTheModelsOwnIsNotBlamedOnHalf) {
  const Value x = hidden();
  b.set_origin("root");
  module.add_output("y", apply(Fn::sqrt, x));
  quantize_half(module, DType::f16);
  EXPECT_THAT(explain_overflow(module, inputs),
              Optional(AllOf(HasSubstr("root"), HasSubstr("Nothing overflowed"))));
}

TEST_F(Precision, AHalfModelIsWidenedWhereItWouldOverflow) {
  const Value x = input(Tensor::of_doubles(DType::f16, {1, 2}, std::vector{300.0, 400.0}));
  module.add_output("y", apply(Fn::sqrt, b.reduce(Fn::add, b.mul(x, x), {1})));
  passes::optimize(module);
  const Tensor result = ref::run(module, inputs)[0];
  EXPECT_EQ(result.type(), DType::f16);
  EXPECT_EQ(result.get(0), 500);
}

class FieldCase : public testing::TestWithParam<const char*> {};

TEST_P(FieldCase, IsRightInHalf) {
  const std::string folder = format("tests/cases/{}", GetParam());
  const auto read = [&](const char* kind, std::size_t index) {
    return onnx::read_tensor_file(format("{}/test_data_set_0/{}_{}.pb", folder, kind, index)).value;
  };
  ir::Module module = onnx::import_file(folder + "/model.onnx");
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < module.parameters().size(); ++i) inputs.push_back(read("input", i));
  quantize_half(module, DType::f16);
  EXPECT_LT(relative_error(ref::run(module, inputs)[0], read("output", 0)), 1e-2);
}

INSTANTIATE_TEST_SUITE_P(Precision, FieldCase,
                         testing::Values("fp16_attention_logits_7e5", "fp16_rmsnorm_square_5e5",
                                         "fp16_float_min_mask_full_row"));

}  // namespace
}  // namespace gk::passes
