// Products of 8-bit integers, and with 4-bit weights.
#include <gmock/gmock.h>

#include <cmath>

#include "base/format.h"
#include "ops/builders/quantization.h"
#include "targets/cpu/compare.h"
#include "targets/cpu/onednn/library.h"

namespace gk::cpu::testing {
namespace {

using enum DType;
using ::testing::HasSubstr;
using ::testing::Not;

/// Integers up to `most` on either side of 0.
Value codes(Graph& g, const Ints& shape, std::int64_t most) {
  Tensor tensor = random_tensor(i8, shape, 7);
  for (Index i = 0; i < tensor.size(); ++i) tensor.set_int(i, tensor.get_int(i) * most / 100);
  return g.b.constant(tensor);
}

/// Powers of two, so that no rounding depends on the order of operations.
Value scales(Graph& g, const Ints& shape, int exponent) {
  Tensor tensor(f32, shape);
  for (Index i = 0; i < tensor.size(); ++i) tensor.set(i, std::ldexp(1, exponent - static_cast<int>(i % 3)));
  return g.b.constant(tensor);
}

Value conv(Graph& g, Value x, Value w, Index stride, Index padding) {
  return g.b.make(Op::conv, {x, w},
                  {{"strides", Ints(2, stride)},
                   {"dilations", Ints(2, 1)},
                   {"before", Dims(2, padding)},
                   {"after", Dims(2, padding)},
                   {"groups", x->dim(1).value() / w->dim(1).value()},
                   {"type", f32}});
}

Value matmul(Graph& g, Value x, Value w) { return g.b.make(Op::matmul, {x, w}, {{"type", f32}}); }

/// Each epilogue that quantizing makes, on sums with their channels last.
void requantize(Graph& g, const std::function<Value()>& product) {
  const auto biased = [&] {
    const Value sums = product();
    const Ints columns{sums->dim(-1).value()};
    return g.b.add(g.b.mul(sums, scales(g, columns, -7)), scales(g, columns, 4));
  };
  g.output(biased());
  g.output(ops::round_to_quantized(g.b, biased(), nullptr, u8));
  for (const DType type : {u8, i8}) {
    const Value y = biased();
    const Value residual = g.input(*to_constants(y->dims()), type);
    const Value sum = g.b.add(y, ops::dequantize(g.b, residual, {scales(g, {y->dim(-1).value()}, 0)}));
    g.output(ops::round_to_quantized(g.b, g.b.map(Fn::relu, {sum}), g.b.scalar(f32, -3), type));
  }
  g.output(g.b.map(Fn::tanh, {biased()}));
}

void build_layers(Graph& g, DType input, std::int64_t most) {
  for (const Ints& size : std::vector<Ints>{{1, 64, 48}, {29, 1100, 32}, {7, 33, 21}}) {
    const Value x = g.input({size[0], size[1]}, input);
    requantize(g, [&] { return matmul(g, x, codes(g, {size[1], size[2]}, most)); });
  }
  const Value image = g.b.transpose(g.input({2, 9, 7, 12}, input), {0, 3, 1, 2});
  for (const Ints& w : std::vector<Ints>{{32, 12, 3, 3}, {24, 12, 1, 1}, {18, 4, 3, 3}, {12, 1, 3, 3}}) {
    requantize(g, [&] {
      return g.b.transpose(conv(g, image, codes(g, w, most), w[0] == 24 ? 2 : 1, w[2] / 2), {0, 2, 3, 1});
    });
  }
  g.output(conv(g, g.input({1, 3, 12, 11}, input), codes(g, {16, 3, 7, 7}, most), 2, 3));
}

TEST(CpuInt8, SumsAreExactAndRequantized) {
  for (const DType input : {u8, i8}) {
    Graph g;
    build_layers(g, input, 127);
    g.output(matmul(g, g.input({2, 5, 30}, input), g.input({2, 30, 9}, i8)));
    EXPECT_THAT(g.expect_matches(), HasSubstr("int8 "));
  }
}

TEST(CpuInt8, TheLargestCodesDoNotSaturate) {
  const auto filled = [](DType type, const Ints& shape, Index value) {
    return Tensor::of_ints(type, shape, Ints(element_count(shape), value));
  };
  Graph g;
  g.tolerance = 0;
  const Value x = g.input(filled(u8, {7, 64}, 255));
  for (const Index weight : {127, -128, 64, -64})
    g.output(matmul(g, x, g.b.constant(filled(i8, {64, 24}, weight))));
  g.expect_matches();
}

TEST(CpuInt8, WinogradOnlyWhereSumsAreRounded) {
  Graph g;
  const Value x = g.input({1, 32, 16, 16}, u8);
  const auto sums = [&] { return conv(g, x, codes(g, {32, 32, 3, 3}, 127), 1, 1); };
  g.output(g.b.convert(sums(), i32));
  EXPECT_THAT(g.expect_matches(), Not(HasSubstr("winograd")));

  Graph rounded;
  const Value y =
      conv(rounded, rounded.input({1, 32, 16, 16}, u8), codes(rounded, {32, 32, 3, 3}, 127), 1, 1);
  const Value bytes =
      ops::round_to_quantized(rounded.b, rounded.b.mul(y, scales(rounded, {}, -12)), nullptr, i8);
  rounded.output(rounded.b.convert(bytes, f32));
  rounded.output(conv(rounded, bytes, rounded.b.full({1, 32, 1, 1}, i8, 1), 1, 0));
  // A sum that lies next to a tie may round either way.
  rounded.floor = 1000;
  rounded.tolerance = 2e-3;
  EXPECT_THAT(rounded.expect_matches(all_settings().front()), HasSubstr("winograd"));
}

TEST(CpuInt8, OnednnDoesTheEpilogueToo) {
  if (std::string why_not; onednn::find_library(why_not) == nullptr) GTEST_SKIP() << why_not;
  Graph g;
  // With so few bits, its sums are exact on every processor.
  build_layers(g, u8, 63);
  EXPECT_THAT(g.expect_matches({.prefer_onednn = true}), HasSubstr("oneDNN int8 requantizing"));
}

TEST(CpuInt4, FewAndManyRows) {
  for (const Index rows : {1, 3, 20}) {
    for (const Index group : {16, 128}) {
      SCOPED_TRACE(format("{} rows, groups of {}", rows, group));
      Graph g;
      g.tolerance = 1e-3;
      const Value x = g.input({rows, 640});
      const Ints groups{640 / group, 37};
      g.output(ops::int4_matmul(g.b, x, {g.weight({320, 37}, u8), g.weight(groups)}, f32));
      g.output(ops::int4_matmul(g.b, x, {g.weight({320, 37}, u8), g.weight(groups), g.weight(groups)}, f32));
      EXPECT_THAT(g.expect_matches(), HasSubstr("int4 "));
    }
  }
}

}  // namespace
}  // namespace gk::cpu::testing
