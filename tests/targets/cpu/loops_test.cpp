#include <cmath>
#include <limits>

#include "base/error.h"
#include "ref/interpreter.h"
#include "runtime/executable.h"
#include "targets/cpu/compare.h"

namespace gk::cpu::testing {
namespace {

using enum DType;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr DType kTypes[] = {boolean, i8, u8, i16, u16, i32, u32, i64, u64, f16, bf16, f32, f64};

/// The values at which functions and conversions change their behaviour.
Tensor edge_values(DType type) {
  if (is_float(type)) {
    const std::vector<double> values = {0,    -0.0, 1,     -1,    0.5,       -0.5,       0.49999997,
                                        1.5,  2.5,  -2.5,  3,     1e-6,      0.61,       -7,
                                        20,   -20,  127.9, 255.5, -129,      65520,      3e9,
                                        -3e9, 1e19, -1e30, 1e30,  kInfinity, -kInfinity, std::nan("")};
    return Tensor::of_doubles(type, {std::ssize(values)}, values);
  }
  using Limits = std::numeric_limits<Index>;
  const Ints values = {0,
                       1,
                       -1,
                       2,
                       -2,
                       3,
                       7,
                       8,
                       31,
                       32,
                       63,
                       64,
                       127,
                       -128,
                       255,
                       32767,
                       -32768,
                       2147483647,
                       -2147483648,
                       Limits::max(),
                       Limits::min()};
  return Tensor::of_ints(type, {std::ssize(values)}, values);
}

bool is_defined(Fn fn, DType type) {
  const bool on_bits = fn == Fn::bit_not || (fn >= Fn::bit_and && fn <= Fn::bit_xor);
  const bool shifts = fn == Fn::shift_left || fn == Fn::shift_right;
  if (is_float(type)) return !on_bits && !shifts;
  if (type == boolean) return on_bits || fn == Fn::equal;
  return fn <= Fn::sign || fn == Fn::relu || fn >= Fn::bit_not;
}

TEST(CpuLoops, EveryFunctionOnEveryPairOfEdgeValues) {
  for (const DType type : kTypes) {
    SCOPED_TRACE(to_string(type));
    Graph g;
    g.floor = 1e-2;
    const Value x = g.input(edge_values(type));
    const Value y = g.b.unsqueeze(g.input(edge_values(type)), 1);
    for (int number = 0; number < static_cast<int>(Fn::select); ++number) {
      const auto fn = static_cast<Fn>(number);
      if (is_defined(fn, type)) g.output(ir::arity(fn) == 1 ? g.b.map(fn, {x}) : g.b.map(fn, {x, y}));
    }
    g.output(g.b.select(g.input({x->dim(0).value()}, boolean), x, y));
    g.expect_matches();
  }
}

TEST(CpuLoops, EveryConversion) {
  for (const DType from : kTypes) {
    SCOPED_TRACE(to_string(from));
    Graph g;
    g.tolerance = 0;
    const Value x = g.input(edge_values(from));
    for (const DType to : kTypes) g.output(g.b.convert(x, to));
    g.expect_matches();
  }
}

TEST(CpuLoops, ChainsOfNarrowTypes) {
  Graph g;
  g.tolerance = 0;
  const Value x = g.input(edge_values(f32));
  for (const DType narrow : {i8, u8, i16, i32, f16}) {
    const Value value = g.b.convert(x, narrow);
    const Value sum = g.b.add(g.b.convert(value, i32), g.input(to_constants(x->dims()).value(), i32));
    g.output(g.b.convert(g.b.mul(sum, sum), f32));
    g.output(g.b.convert(g.b.bitcast(g.b.convert(value, i64), f64), f32));
  }
  g.expect_matches();
}

TEST(CpuLoops, ValuesSharedByAllHeads) {
  Graph g;
  const Value angle = g.b.mul(g.b.unsqueeze(g.b.convert(g.b.iota(37), f32), 1), g.input({24}));
  const Value x = g.input({2, 9, 37, 24});
  g.output(g.b.add(g.b.mul(x, g.b.map(Fn::cos, {angle})), g.b.map(Fn::sin, {angle})));
  g.expect_matches();
}

TEST(CpuLoops, HalvesRoundToNearestEven) {
  Graph g;
  const Value x = g.input({4099});
  for (const DType half : {f16, bf16}) g.output(g.b.bitcast(g.b.convert(x, half), u16));
  g.output(g.b.bitcast(g.b.add(g.b.bitcast(x, i32), g.b.integer(1, i32)), f32));
  g.expect_matches();
}

TEST(CpuLoops, VectorFunctionsAreGoodToAFewUnitsInTheLastPlace) {
  Tensor sweep(f32, {8001});
  for (Index index = 0; index < sweep.size(); ++index) sweep.set(index, std::pow((index - 4000) / 900.0, 3));
  for (const Fn fn : {Fn::exp, Fn::tanh, Fn::erf, Fn::sigmoid, Fn::silu, Fn::gelu, Fn::gelu_tanh, Fn::log,
                      Fn::sin, Fn::cos}) {
    SCOPED_TRACE(to_string(fn));
    Graph g;
    g.tolerance = 5e-7;
    g.floor = fn == Fn::gelu || fn == Fn::gelu_tanh ? 0.1 : 1e-30;
    g.output(g.b.map(fn, {g.input(sweep)}));
    g.expect_matches();
  }
}

TEST(CpuLoops, ReductionsOverEverySetOfAxes) {
  for (const Ints& shape :
       {Ints{3, 37, 70}, Ints{2, 1, 9001}, Ints{700, 5, 3}, Ints{4, 0, 6}, Ints{1, 1, 1}}) {
    for (const Ints& axes : {Ints{0}, Ints{1}, Ints{2}, Ints{0, 1}, Ints{0, 2}, Ints{1, 2}, Ints{0, 1, 2}}) {
      SCOPED_TRACE(format("{} over {}", join(shape), join(axes)));
      Graph g;
      g.tolerance = 1e-4;
      const Value x = g.input(shape);
      for (const Fn fn : {Fn::add, Fn::max}) g.output(g.b.reduce(fn, x, axes));
      g.output(g.b.reduce(Fn::min, g.input(shape, i32), axes));
      g.expect_matches();
    }
  }
}

TEST(CpuLoops, ReductionsOfEveryType) {
  for (const DType type : kTypes) {
    for (const Index length : {0, 19}) {
      SCOPED_TRACE(format("{} {}", type, length));
      Graph g;
      const Value x = g.input({5, length}, type);
      for (const Fn fn : {Fn::min, Fn::max}) g.output(g.b.reduce(fn, x, {1}));
      if (type != boolean) {
        for (const Fn fn : {Fn::add, Fn::mul}) g.output(g.b.reduce(fn, x, {1}));
      }
      g.output(g.b.reduce(Fn::max, g.input(edge_values(type)), {0}));
      g.expect_matches();
    }
  }
}

TEST(CpuLoops, ReductionsOfSeveralPasses) {
  for (const Ints& shape : {Ints{7, 100}, Ints{2, 9000}, Ints{300, 33}, Ints{3, 1}}) {
    for (const Index axis : {0, 1}) {
      SCOPED_TRACE(format("{} along {}", join(shape), axis));
      Graph g;
      g.tolerance = 1e-4;
      const Value x = g.b.add(g.input(shape), g.input({shape[1]}));
      g.output(g.b.softmax(x, axis));
      const Value normal =
          g.b.make(Op::norm, {x}, {{"axes", Ints{axis}}, {"epsilon", 1e-3}, {"center", true}});
      g.output(g.b.mul(normal, g.weight({shape[1]})));
      g.expect_matches();
    }
  }
}

TEST(CpuLoops, ViewsPadsAndConcatenations) {
  for (const DType type : {u8, f16, f32, i64}) {
    SCOPED_TRACE(to_string(type));
    Graph g;
    const Value x = g.input({3, 70, 45}, type);
    g.output(g.b.transpose(x, {2, 0, 1}));
    g.output(g.b.reshape(g.b.transpose(x, {1, 2, 0}), {35, 270}));
    g.output(g.b.transpose(g.b.reshape(g.b.swap_axes(x, 0, 2), {27, 350}), {1, 0}));
    g.output(g.b.slice(g.b.slice(x, 2, 44, 15, -3), 1, 1, 30, 2));
    g.output(g.b.pad(x, {1, 0, 2}, {0, 3, 1}, g.b.scalar(type, 7)));
    g.output(g.b.concat({x, g.input({3, 70, 1}, type), x}, 2));
    g.output(g.b.concat({g.input({3, 0, 45}, type), x}, 1));
    g.output(g.b.broadcast(g.input({3, 1, 1}, type), {3, 4, 33}));
    g.expect_matches();
  }
}

TEST(CpuLoops, PoolingInBothLayouts) {
  for (const bool channels_last : {false, true}) {
    Graph g;
    Value x =
        channels_last ? g.b.transpose(g.input({2, 13, 13, 24}), {0, 3, 1, 2}) : g.input({2, 24, 13, 13});
    x = g.b.pad(x, {0, 0, 1, 1}, {0, 0, 1, 1}, g.b.scalar(f32, -kInfinity));
    x = g.b.make(
        Op::window, {x},
        {{"sizes", Dims{3, 3}}, {"strides", Ints{2, 2}}, {"dilations", Ints{1, 1}}, {"counts", Dims{7, 7}}});
    x = g.b.reshape(g.b.reduce(Fn::max, x, {4, 5}), {2, 24, 7, 7});
    g.output(channels_last ? g.b.transpose(x, {0, 2, 3, 1}) : x);
    g.expect_matches();
  }
}

TEST(CpuLoops, GathersAndScatters) {
  const Tensor indices = Tensor::of_ints(i64, {6}, Ints{3, -1, 0, 3, -5, 2});
  for (const DType type : {f32, i16}) {
    for (const Index width : {1, 300}) {
      Graph g;
      const Value x = g.input({5, width}, type);
      const Value at = g.input(indices);
      const Value updates = g.input({6, width}, type);
      g.output(g.b.gather(x, at, 0));
      g.output(g.b.gather(g.input({width, 5}, type), at, 1));
      g.output(g.b.reduce(Fn::add, g.b.gather(x, at, 0), {0}));
      g.output(g.b.make(Op::scatter, {x, at, updates}));
      for (const Fn fn : {Fn::add, Fn::mul, Fn::max})
        g.output(g.b.make(Op::scatter, {x, at, updates}, {{"combine", fn}}));
      g.expect_matches();
    }
  }
}

TEST(CpuLoops, AnIndexOutOfRangeFailsTheRun) {
  for (const Index rows : {0, 1, 5}) {
    ir::Module module;
    ops::Builder b(module);
    const Value table = b.param("table", {f32, {Expr::symbol("rows"), 4}});
    module.add_output("y", b.gather(table, b.param("at", {i64, {2}}), 0));
    runtime::Executable executable(std::move(module), make_target());
    const std::vector<Tensor> inputs = {random_tensor(f32, {rows, 4}),
                                        Tensor::of_ints(i64, {2}, Ints{0, 1 << 30})};
    EXPECT_THROW(executable.run(inputs), Error);
  }
}

TEST(CpuLoops, OneCompileServesEverySize) {
  ir::Module module;
  ops::Builder b(module);
  const Expr rows = Expr::symbol("rows");
  const Expr length = Expr::symbol("length");
  const Value x = b.param("x", {f32, {rows, length, 8}});
  const Value projected = b.matmul(x, b.constant(random_tensor(f32, {8, 24})));
  module.add_output("y", b.softmax(b.reshape(b.swap_axes(projected, 0, 1), {length * 3, rows * 8}), 0));
  runtime::Executable executable(module.clone(), make_target());
  for (const Ints& shape :
       {Ints{2, 50, 8}, Ints{1, 1, 8}, Ints{0, 3, 8}, Ints{3, 0, 8}, Ints{9, 31, 8}, Ints{2, 50, 8}}) {
    const std::vector<Tensor> inputs = {random_tensor(f32, shape)};
    expect_close(executable.run(inputs)[0], ref::run(module, inputs)[0], 1e-5, 1e-3);
  }
}

}  // namespace
}  // namespace gk::cpu::testing
