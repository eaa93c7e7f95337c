// Every function and conversion, at the values where they are hard.
#include <cmath>
#include <limits>

#include "gpu_suite/graph.h"

namespace gk::gpu_suite {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr std::int64_t kMost = std::numeric_limits<std::int64_t>::max();

GK_GPU_SUITE(Functions);

/// Two tensors that hold every pair of the values.
template <class T>
Inputs all_pairs(DType type, const std::vector<T>& values) {
  const auto count = static_cast<std::int64_t>(values.size());
  Inputs pairs{Tensor(type, {count * count}), Tensor(type, {count * count})};
  for (std::int64_t i = 0; i < count * count; ++i) {
    if constexpr (std::is_integral_v<T>) {
      pairs[0].set_int(i, values[i / count]);
      pairs[1].set_int(i, values[i % count]);
    } else {
      pairs[0].set(i, values[i / count]);
      pairs[1].set(i, values[i % count]);
    }
  }
  return pairs;
}

void add_functions(Graph& g, DType type, const std::vector<Fn>& functions) {
  const Value x = g.input(type, {kN});
  const Value y = g.input(type, {kN});
  for (const Fn fn : functions) {
    g.output(ir::arity(fn) == 1 ? g.map(fn, {x}) : g.map(fn, {x, y}), format("{} {}", type, fn));
  }
}

void append(Inputs& inputs, const Inputs& more) { inputs.insert(inputs.end(), more.begin(), more.end()); }

TEST_P(Functions, OfFloats) {
  std::vector<Fn> functions = {Fn::equal, Fn::less, Fn::less_equal};
  for (int fn = 0; fn <= static_cast<int>(Fn::max); ++fn) {
    if (static_cast<Fn>(fn) != Fn::bit_not) functions.push_back(static_cast<Fn>(fn));
  }
  const std::vector<double> values = {0,   -0.0,  0.5,  -0.5, 1,  -1,        1.5,
                                      2.5, -3.25, 0.01, 6,    -7, kInfinity, std::nan("")};
  for (const auto& [type, fast_math] :
       {std::pair{DType::f32, true}, {DType::f32, false}, {DType::f64, true}}) {
    Graph g;
    add_functions(g, type, functions);
    options_.fast_math = fast_math;
    check_on(g, {all_pairs(type, values)});
  }
}

TEST_P(Functions, FastMathKeepsRoundingsAndSmallResults) {
  Graph g;
  const Value x = g.input(DType::f32, {kN});
  const Value divisor = g.input(DType::f32, {kN});
  g.output(g.convert(g.div(g.mul(x, divisor), divisor), DType::i32));
  g.output(g.map(Fn::log, {g.map(Fn::neg, {g.map(Fn::gelu, {g.mul(x, g.scalar(DType::f32, -0.25))})})}));
  check_on(g, {all_pairs<double>(DType::f32, {1, 2, 3, 5, 7, 11, 13, 15, 16})});
}

TEST_P(Functions, OfIntegersWrapAndNeverTrap) {
  const std::vector<std::int64_t> values = {
      0, 1, -1, 2, -3, 7, 8, 31, 32, 64, 127, -128, 0x7fffffff, -0x80000000LL, kMost, -kMost - 1};
  Graph g;
  Inputs inputs;
  for (const DType type : {DType::i8, DType::u16, DType::i32, DType::i64, DType::u64}) {
    add_functions(
        g, type,
        {Fn::neg, Fn::abs, Fn::sign, Fn::relu, Fn::bit_not, Fn::add, Fn::sub, Fn::mul, Fn::div, Fn::rem,
         Fn::pow, Fn::min, Fn::max, Fn::bit_xor, Fn::shift_left, Fn::shift_right, Fn::less});
    append(inputs, all_pairs(type, values));
  }
  add_functions(g, DType::boolean, {Fn::bit_not, Fn::bit_and, Fn::bit_or, Fn::bit_xor, Fn::equal});
  append(inputs, all_pairs(DType::boolean, values));
  check_on(g, {inputs});
}

TEST_P(Functions, ConversionsSaturateAndRoundOnce) {
  // The last two are just past halfway between two halves, by less than a float can tell.
  const std::vector<double> reals = {0,
                                     0.5,
                                     -0.5,
                                     -1.75,
                                     255.9,
                                     256,
                                     -129,
                                     65519,
                                     65520,
                                     3e9,
                                     -3e9,
                                     1e19,
                                     -1e19,
                                     2e19,
                                     kInfinity,
                                     -kInfinity,
                                     std::nan(""),
                                     1 + 0x1p-11 + 0x1p-40,
                                     1 + 0x1p-8 + 0x1p-40};
  const Ints integers = {0, 1, -1, 300, -300, 70000, (1 << 24) + (1 << 16) + 1, kMost, -kMost - 1};
  const auto count = [](const auto& values) { return static_cast<std::int64_t>(values.size()); };
  Graph g;
  const Inputs inputs = {Tensor::of_doubles(DType::f64, {count(reals)}, reals),
                         Tensor::of_doubles(DType::f32, {count(reals)}, reals),
                         Tensor::of_ints(DType::i64, {count(integers)}, integers)};
  for (const Tensor& input : inputs) {
    const Value x = g.input(input.type(), {input.size()});
    for (const DType type :
         {DType::boolean, DType::i8, DType::u8, DType::i32, DType::u32, DType::i64, DType::u64}) {
      g.output(g.convert(x, type), format("{} to {}", input.type(), type));
    }
    for (const DType type : {DType::f16, DType::bf16}) {
      // As bits, which are compared exactly; NaN has many.
      const Value number =
          is_float(input.type()) ? g.select(g.map(Fn::is_nan, {x}), g.scalar_like(x, 0), x) : x;
      g.output(g.bitcast(g.convert(number, type), DType::u16), format("{} to {}", input.type(), type));
    }
  }
  check_on(g, {inputs});
}

}  // namespace
}  // namespace gk::gpu_suite
