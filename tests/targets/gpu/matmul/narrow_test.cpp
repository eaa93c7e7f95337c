#include <algorithm>
#include <random>

#include "ops/builders/quantization.h"
#include "targets/gpu/matmul/layers.h"

namespace gk::gpu::matmul {
namespace {

using gpu_suite::Inputs;

constexpr DType u8 = DType::u8;
constexpr DType i8 = DType::i8;
constexpr DType f8 = DType::f8e4m3fn;

/// Integers over their whole range, and floats in [-1, 1).
Tensor drawn(DType type, Ints shape, unsigned seed = 1) {
  Tensor tensor = gpu_suite::random_tensor(type, std::move(shape), seed);
  std::mt19937 random(seed);
  for (std::int64_t i = 0; !is_float(type) && i < tensor.size(); ++i)
    tensor.set_int(i, static_cast<std::int64_t>(random() % 256) - (type == i8 ? 128 : 0));
  return tensor;
}

Value codes(Graph& g, DType type, Ints shape) {
  return g.constant(drawn(type, std::move(shape), g.id_limit()));
}

Value product(Graph& g, Value x, Value w) { return g.make(Op::matmul, {x, w}, {{"type", f32}}); }

Value layer(Graph& g, Value x, std::int64_t width) {
  return product(g, x, codes(g, x->dtype() == f8 ? f8 : i8, {x->dim(-1).value(), width}));
}

Value narrow_conv(Graph& g, Value x, const Ints& weights, const Window& window) {
  const Value model = conv(g, g.convert(x, f32), weights, window);
  ir::Attributes attributes = model->attributes;
  attributes.set({"type", f32});
  return g.make(Op::conv, {x, codes(g, x->dtype() == f8 ? f8 : i8, weights)}, attributes);
}

/// A power of two for each channel, so that no rounding depends on the order of operations.
Value exact_scales(Graph& g, Ints shape, int exponent) {
  Tensor scales(f32, std::move(shape));
  for (std::int64_t i = 0; i < scales.size(); ++i)
    scales.set(i, std::ldexp(1, exponent - static_cast<int>(i % 3)));
  return g.constant(scales);
}

/// `channels` broadcasts along the channels of the sums.
Value requantized(Graph& g, Value sums, const Ints& channels, DType type, Value residual = nullptr) {
  Value y = g.add(g.mul(sums, exact_scales(g, channels, -9)), exact_scales(g, channels, 5));
  if (residual != nullptr) y = g.add(y, g.mul(g.convert(residual, f32), exact_scales(g, channels, 0)));
  return ops::round_to_quantized(g, y, nullptr, type);
}

class Narrow : public gpu_suite::GpuTest {
 protected:
  void check_shapes(const Graph& g, const std::vector<gpu_suite::Shapes>& runs, double tolerance = 0) {
    std::vector<Inputs> all;
    for (const gpu_suite::Shapes& shapes : runs) {
      Inputs& inputs = all.emplace_back();
      for (const Ints& shape : shapes)
        inputs.push_back(drawn(g.parameters().at(inputs.size())->dtype(), shape, inputs.size() + all.size()));
    }
    check_on(g, all, tolerance);
  }

  std::ptrdiff_t widened() const {
    return std::ranges::count_if(report_.notes, [](const std::string& note) {
      return note.find("is computed in floats") != std::string::npos;
    });
  }
  bool emulates() const { return GetParam() == gpu_suite::Backend::emulator; }
  /// Only Hopper has 8-bit kernels, and the emulator is no Hopper.
  void expect_8bit_kernels() const {
    if (GetParam() == gpu_suite::Backend::device) return;
    EXPECT_EQ(widened() > 0, emulates() || is_amd());
  }
};

INSTANTIATE_TEST_SUITE_P(Gpu, Narrow,
                         ::testing::Values(gpu_suite::Backend::emulator, gpu_suite::Backend::nvrtc,
                                           gpu_suite::Backend::device),
                         gpu_suite::backend_name);

TEST_P(Narrow, ConversionsRoundAndSaturate) {
  Graph g;
  const Value x = g.input(f32, {kN});
  for (const DType type : {u8, i8, f8}) g.output(ops::round_to_quantized(g, x, nullptr, type));
  g.output(g.convert(x, f8));
  g.output(g.convert(g.input(f8, {256}), f32));
  std::vector<double> values = {NAN, INFINITY, -INFINITY, 1e20, 464, 465, -465, 0x1p-10, 0x1.8p-9, 0x1.fp-7};
  for (int i = -1100; i <= 1100; ++i) values.push_back(i / 4.0);
  Tensor all(f8, {256});
  for (int i = 0; i < 256; ++i) all.data()[i] = static_cast<std::byte>(i);
  check_on(g, {{Tensor::of_doubles(f32, {std::ssize(values)}, values), all}}, 1e-9);
}

TEST_P(Narrow, Int8StaysNarrowBetweenLayers) {
  Graph g;
  const Value x = g.input(i8, {Expr::symbol("rows", {1, 150}), 192});
  const Value hidden = requantized(g, layer(g, x, 77), {77}, u8);
  g.output(requantized(g, layer(g, hidden, 192), {192}, i8, x));
  check_shapes(g, {{{1, 192}}, {{131, 192}}});
  expect_8bit_kernels();
}

TEST_P(Narrow, Int8ProductOfTwoInputs) {
  Graph g;
  const Value left = g.swap_axes(g.input(u8, {2, 50, 33}), 1, 2);
  g.output(product(g, left, g.input(i8, {2, 50, 21})));
  check_shapes(g, {{{2, 50, 33}, {2, 50, 21}}}, 1e-9);
  expect_8bit_kernels();
}

TEST_P(Narrow, Int8Convolutions) {
  Graph g;
  const Value image = g.input(u8, {2, 3, 19, 22});
  const Ints channels = {64, 1, 1};
  const Value first = requantized(
      g, narrow_conv(g, image, {64, 3, 5, 5}, {.stride = 2, .before = 2, .after = 2}), channels, u8);
  const Value second =
      requantized(g, narrow_conv(g, first, {64, 64, 3, 3}, {.before = 1, .after = 1}), channels, i8, first);
  g.output(narrow_conv(g, second, {32, 16, 2, 2}, {.dilation = 2, .groups = 4}));
  check_shapes(g, {{{2, 3, 19, 22}}}, 1e-9);
  expect_8bit_kernels();
}

TEST_P(Narrow, Fp8GatedUnitAndConvolution) {
  Graph g;
  const Value both = layer(g, g.input(f8, {70, 200}), 256);
  g.output(g.convert(g.mul(g.map(Fn::relu, {g.slice(both, 1, 0, 128)}), g.slice(both, 1, 128, 128)), f16));
  g.output(narrow_conv(g, g.input(f8, {1, 40, 9, 7}), {24, 40, 3, 3}, {.before = 1}));
  // Hopper adds fp8 products with 14 bits.
  check_shapes(g, {{{70, 200}, {1, 40, 9, 7}}}, 4e-3);
  expect_8bit_kernels();
}

TEST_P(Narrow, OtherShapesAreWidenedWithANote) {
  Graph g;
  g.output(narrow_conv(g, g.input(u8, {1, 16, 3, 4, 5}), {8, 16, 2, 2, 2}, {}));
  check_shapes(g, {{{1, 16, 3, 4, 5}}});
  EXPECT_EQ(widened(), 1);
}

TEST_P(Narrow, LongInt8SumsAndManyTiles) {
  if (GetParam() != gpu_suite::Backend::device) GTEST_SKIP() << "Only a device runs these schedules.";
  Graph g;
  g.output(layer(g, g.input(u8, {19, 8192}), 72));
  g.output(requantized(g, layer(g, g.input(i8, {40, 4096}), 128), {128}, i8));
  const Value x = g.input(u8, {kN, 64});
  g.output(requantized(g, layer(g, x, 256), {256}, u8, g.input(u8, {kN, 256})));
  g.output(narrow_conv(g, g.input(u8, {1, 384, 9, 9}), {128, 192, 3, 3}, {.groups = 2}));
  check_shapes(g, {{{19, 8192}, {40, 4096}, {20011, 64}, {20011, 256}, {1, 384, 9, 9}}}, 1e-6);
}

Value int4_layer(Graph& g, Value x, std::int64_t width, std::int64_t group, bool has_zeros = true) {
  const std::int64_t depth = x->dim(-1).value();
  const Ints groups = {depth / group, width};
  ir::Values inputs = {x, codes(g, u8, {depth / 2, width}),
                       g.mul(g.weights(x->dtype(), groups), g.scalar(x->dtype(), 0x1p-6))};
  if (has_zeros) inputs.push_back(g.convert(g.constant(gpu_suite::random_tensor(u8, groups, 5)), x->dtype()));
  return g.make(Op::matmul, inputs, {{"int4_group", group}});
}

TEST_P(Narrow, Int4AtAnyNumberOfRows) {
  Graph g;
  const Value y = int4_layer(g, g.input(f16, {kN, 1216}), 147, 64);
  g.output(g.add(g.add(y, g.weights(f16, {147})), g.input(f16, {kN, 147})));
  std::vector<gpu_suite::Shapes> runs;
  for (const std::int64_t rows : {1, 7, 9, 131}) runs.push_back({{rows, 1216}, {rows, 147}});
  check_shapes(g, runs);
  EXPECT_EQ(widened(), is_amd() ? 1 : 0);
}

TEST_P(Narrow, Int4GatedUnitAfterANorm) {
  Graph g;
  const Value x = g.input(f16, {2, 1280});
  const Value wide = g.convert(x, f32);
  const Value normed = g.mul(wide, g.map(Fn::rsqrt, {g.mean(g.mul(wide, wide), {1})}));
  const auto gated = [&](Value input, std::int64_t width) {
    const Value both = int4_layer(g, input, 2 * width, 256, false);
    return g.mul(g.map(Fn::silu, {g.slice(both, 1, 0, width)}), g.slice(both, 1, width, width));
  };
  g.output(gated(g.convert(normed, f16), 176));
  g.output(gated(g.input(f16, {20, 256}), 80));
  g.output(gated(g.input(f16, {1, 256}), 21));
  check_shapes(g, {{{2, 1280}, {20, 256}, {1, 256}}}, 8e-3);
}

TEST_P(Narrow, Int4InOtherTypesWithSmallGroups) {
  Graph g;
  const Expr rows = Expr::symbol("rows", {1, 20});
  g.output(int4_layer(g, g.input(f32, {rows, 176}), 37, 16));
  g.output(int4_layer(g, g.input(DType::bf16, {rows, 160}), 50, 32));
  check_shapes(g, {{{3, 176}, {3, 160}}, {{19, 176}, {19, 160}}});
}

}  // namespace
}  // namespace gk::gpu::matmul
