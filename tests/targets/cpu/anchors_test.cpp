#include <gmock/gmock.h>

#include <cmath>
#include <limits>

#include "base/format.h"
#include "runtime/executable.h"
#include "targets/cpu/compare.h"
#include "targets/cpu/onednn/library.h"

namespace gk::cpu::testing {
namespace {

using enum DType;
using ::testing::HasSubstr;
using ::testing::Not;

struct ConvCase {
  Ints x;
  Ints w;
  Index stride = 1;
  Index dilation = 1;
  Index before = 0;
  Index after = 0;
};

const ConvCase kConvs[] = {
    {{2, 3, 19, 17}, {20, 3, 7, 7}, 2, 1, 3, 3},
    {{1, 24, 9, 9}, {80, 24, 1, 1}},
    {{1, 16, 9, 8}, {32, 16, 1, 1}, 2},
    {{1, 150, 5, 5}, {16, 150, 3, 3}, 1, 1, 1, 1},
    {{1, 5, 11, 11}, {7, 5, 3, 3}, 1, 3, 0, 4},
    {{2, 12, 8, 8}, {18, 4, 3, 3}, 1, 1, 1, 1},
    {{1, 48, 10, 10}, {48, 1, 3, 3}, 2, 1, 1, 1},
    {{2, 21, 7, 7}, {21, 1, 5, 5}, 1, 1, 2, 2},
    {{1, 4, 6, 6}, {8, 1, 3, 3}},
    {{1, 64, 6, 6}, {64, 4, 3, 3}, 1, 1, 1, 1},
    {{2, 6, 40}, {9, 6, 5}, 3, 2, 4, 1},
    {{1, 4, 5, 6, 7}, {8, 4, 3, 2, 3}, 1, 1, 1, 1},
    {{1, 1, 1, 1}, {1, 1, 3, 3}, 1, 1, 1, 1},
};

Value convolve(Graph& g, const ConvCase& shape, DType type = f32, bool constant = true) {
  const std::size_t sides = shape.x.size() - 2;
  const Value x = g.input(shape.x, type);
  return g.b.make(Op::conv, {x, constant ? g.weight(shape.w, type) : g.input(shape.w, type)},
                  {{"strides", Ints(sides, shape.stride)},
                   {"dilations", Ints(sides, shape.dilation)},
                   {"before", Dims(sides, shape.before)},
                   {"after", Dims(sides, shape.after)},
                   {"groups", shape.x[1] / shape.w[1]}});
}

/// Bias, residual and an activation, with the channels last as they are inside a network.
Value finish_conv(Graph& g, Value y, Fn activation) {
  Ints order = ops::axis_range(1, y->rank() + 1);
  order.front() = 0;
  order.back() = 1;
  y = g.b.transpose(y, order);
  const Ints shape = *to_constants(y->dims());
  return g.b.map(activation, {g.b.add(g.b.add(y, g.weight({shape.back()})), g.input(shape))});
}

TEST(CpuMatmul, OddSizesWithConstantAndVaryingWeights) {
  const Ints sizes[] = {{1, 1, 1},    {1, 70, 48},   {2, 33, 37}, {11, 1200, 20}, {7, 800, 16},
                        {13, 5, 100}, {200, 17, 65}, {40, 64, 1}, {5, 0, 8},      {0, 4, 8}};
  for (const Ints& size : sizes) {
    for (const DType type : {f32, f16, bf16}) {
      SCOPED_TRACE(format("{} {}", join(size), type));
      const auto [m, k, n] = std::tuple(size[0], size[1], size[2]);
      Graph g;
      g.tolerance = 1e-4;
      const Value a = g.input({m, k}, type);
      g.output(g.b.matmul(a, g.weight({k, n}, type)));
      g.output(g.b.matmul(a, g.input({k, n}, type)));
      g.output(g.b.matmul(a, g.b.swap_axes(g.input({n, k}, type), 0, 1)));
      g.output(g.b.matmul(g.b.swap_axes(g.input({k, m}, type), 0, 1),
                          g.b.swap_axes(g.weight({n, k}, type), 0, 1)));
      g.expect_matches();
    }
  }
}

TEST(CpuMatmul, BatchesAndStridedViews) {
  Graph g;
  const Value heads = g.b.swap_axes(g.input({2, 9, 3, 20}), 1, 2);
  g.output(g.b.matmul(heads, g.b.swap_axes(heads, 2, 3)));
  g.output(g.b.matmul(heads, g.weight({1, 3, 20, 16})));
  g.output(g.b.matmul(g.weight({5, 9}), heads));
  g.output(g.b.matmul(g.b.slice(heads, 3, 4, 10), g.b.slice(g.weight({12, 40}), 0, 1, 10)));
  g.expect_matches();
}

TEST(CpuMatmul, Epilogues) {
  Graph g;
  g.tolerance = 1e-4;
  const Value a = g.input({26, 500});
  const auto product = [&] { return g.b.add(g.b.matmul(a, g.weight({500, 48})), g.weight({48})); };
  g.output(g.b.map(Fn::relu, {g.b.add(product(), g.input({26, 48}))}));
  g.output(g.b.map(Fn::gelu, {product()}));
  g.output(g.b.mul(product(), g.input({26, 1})));
  g.output(g.b.transpose(g.b.reshape(product(), {2, 13, 4, 12}), {0, 2, 1, 3}));
  g.expect_matches();
}

TEST(CpuMatmul, AFusedReluPassesNanOn) {
  Tensor a = random_tensor(f32, {8, 16});
  a.set(20, std::nan(""));
  Graph g;
  g.output(g.b.map(Fn::relu, {g.b.matmul(g.input(a), g.weight({16, 32}))}));
  g.expect_matches();
  g.expect_matches({.prefer_onednn = true});
}

TEST(CpuMatmul, WeightsThatOtherKernelsAlsoRead) {
  Graph g;
  const Value table = g.b.map(Fn::tanh, {g.weight({40, 300})});
  g.output(g.b.matmul(g.input({3, 40}), table));
  g.output(g.b.add(g.b.matmul(g.input({40, 40}), table), table));
  g.output(g.b.gather(table, g.input(Tensor::of_ints(i64, {2}, Ints{39, 4})), 0));
  g.expect_matches();
}

TEST(CpuMatmul, IntegersAndDoubles) {
  Graph g;
  g.tolerance = 1e-12;
  for (const DType type : {i32, i64, f64})
    g.output(g.b.matmul(g.input({9, 21}, type), g.weight({21, 35}, type)));
  g.expect_matches();
  const runtime::Executable executable(g.module().clone(), make_target());
  EXPECT_THAT(join(executable.report().notes), HasSubstr("is not in fp32 or half precision"));
}

TEST(CpuConv, Shapes) {
  for (const ConvCase& shape : kConvs) {
    SCOPED_TRACE(format("{} with {}", join(shape.x), join(shape.w)));
    Graph g;
    g.tolerance = 1e-4;
    g.output(finish_conv(g, convolve(g, shape), Fn::relu));
    g.output(convolve(g, shape, f32, /*constant=*/false));
    g.output(convolve(g, shape, f16));
    g.output(convolve(g, shape, bf16));
    g.expect_matches();
  }
}

TEST(CpuConv, WinogradOnlyWithFastMath) {
  for (const ConvCase& shape :
       {ConvCase{{1, 32, 14, 15}, {80, 32, 3, 3}, 1, 1, 1, 1}, ConvCase{{3, 48, 15, 13}, {32, 48, 3, 3}},
        ConvCase{{1, 16, 30, 32}, {80, 16, 3, 3}, 1, 1, 2, 0}}) {
    Graph g;
    g.tolerance = 3e-4;
    g.output(finish_conv(g, convolve(g, shape), Fn::relu));
    g.output(convolve(g, shape, f16));
    EXPECT_THAT(g.expect_matches(), HasSubstr("winograd"));
    EXPECT_THAT(g.expect_matches({}, {.fast_math = false}), Not(HasSubstr("winograd")));
  }
}

TEST(CpuTuning, GivesTheSameResults) {
  Graph g;
  g.tolerance = 3e-4;
  g.output(finish_conv(g, convolve(g, {{1, 32, 14, 15}, {32, 32, 3, 3}, 1, 1, 1, 1}), Fn::silu));
  g.output(g.b.matmul(g.input({30, 40}), g.weight({40, 50})));
  EXPECT_THAT(g.expect_matches({}, {.exhaustive_tune = true}), Not(HasSubstr("not tuned")));
}

TEST(CpuOnednn, RunsProductsOrIsReportedMissing) {
  Graph g;
  g.tolerance = 1e-4;
  for (const ConvCase& shape : kConvs) g.output(finish_conv(g, convolve(g, shape), Fn::relu));
  g.output(g.b.map(Fn::gelu, {g.b.matmul(g.input({3, 11, 70}), g.weight({70, 50}))}));
  g.output(g.b.matmul(g.input({1, 70}), g.b.swap_axes(g.weight({50, 70}), 0, 1)));
  const std::string kernels = g.expect_matches({.prefer_onednn = true});

  if (std::string why_not; onednn::find_library(why_not) != nullptr) {
    EXPECT_THAT(kernels, HasSubstr("oneDNN"));
  } else {
    const runtime::Executable executable(g.module().clone(), make_target({.prefer_onednn = true}));
    EXPECT_THAT(join(executable.report().notes), HasSubstr("oneDNN is not available"));
  }
}

struct AttentionCase {
  Index heads, key_heads, queries, keys, depth, width;
};

Value attend(Graph& g, const AttentionCase& shape, DType type, Value bias, bool causal, bool zero_masked) {
  const auto split = [&](Index heads, Index length, Index width) {
    return g.b.swap_axes(g.input({2, length, heads, width}, type), 1, 2);
  };
  ops::Values operands = {split(shape.heads, shape.queries, shape.depth),
                          split(shape.key_heads, shape.keys, shape.depth),
                          split(shape.key_heads, shape.keys, shape.width)};
  if (bias != nullptr) operands.push_back(g.b.broadcast(bias, {2, shape.heads, shape.queries, shape.keys}));
  return g.b.make(Op::attention, operands,
                  {{"scale", 0.7}, {"causal", causal}, {"zero_masked", zero_masked}});
}

TEST(CpuAttention, Shapes) {
  const AttentionCase shapes[] = {{2, 2, 50, 50, 40, 40}, {4, 2, 1, 300, 16, 32}, {16, 2, 1, 70, 16, 8},
                                  {2, 1, 14, 530, 5, 7},  {1, 1, 2, 9, 3, 3},     {1, 1, 20, 6, 8, 8},
                                  {1, 1, 1, 1, 1, 1}};
  for (const AttentionCase& shape : shapes) {
    SCOPED_TRACE(format("{} queries, {} keys", shape.queries, shape.keys));
    Graph g;
    g.output(attend(g, shape, f32, nullptr, /*causal=*/true, /*zero_masked=*/false));
    g.output(attend(g, shape, f32, g.input({2, 1, 1, shape.keys}), /*causal=*/false, /*zero_masked=*/false));
    g.output(attend(g, shape, f16, g.input({shape.heads, shape.queries, shape.keys}, f16), /*causal=*/true,
                    /*zero_masked=*/true));
    EXPECT_THAT(g.expect_matches(), HasSubstr("attention "));
  }
}

TEST(CpuAttention, MaskedRows) {
  constexpr Index kKeys = 300;
  for (const double masked :
       {-std::numeric_limits<double>::infinity(), double{std::numeric_limits<float>::lowest()}}) {
    // The rows see no key, only the last, only the first, and all.
    Tensor bias(f32, {4, kKeys});
    for (Index index = 0; index < bias.size(); ++index) {
      bias.set(index, index == 2 * kKeys - 1 || index == 2 * kKeys || index >= 3 * kKeys ? 0 : masked);
    }
    Graph g;
    for (const bool zero_masked : {false, true}) {
      g.output(attend(g, {1, 1, 4, kKeys, 8, 8}, f32, g.input(bias), /*causal=*/false, zero_masked));
    }
    g.expect_matches();
  }
}

TEST(CpuGroupNorm, KeepsItsPrecisionFarFromZero) {
  for (const Ints& shape : {Ints{2, 24, 40, 30}, Ints{1, 6, 1, 3}}) {
    Tensor far = random_tensor(f32, shape);
    for (Index index = 0; index < far.size(); ++index) far.set(index, far.get(index) + 300);
    Graph g;
    g.tolerance = 3e-4;
    for (const Value x : {g.input(far), g.input(shape, f16)}) {
      const Value normal = g.b.make(
          Op::norm, {x}, {{"axes", Ints{1, 2, 3}}, {"epsilon", 1e-5}, {"center", true}, {"groups", 3}});
      g.output(g.b.map(Fn::silu, {g.b.mul(normal, g.weight({shape[1], 1, 1}, x->dtype()))}));
    }
    EXPECT_THAT(g.expect_matches(), HasSubstr("group norm"));
  }
}

}  // namespace
}  // namespace gk::cpu::testing
