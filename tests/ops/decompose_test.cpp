// Each decomposition against the reference's direct evaluation of the operator.
#include "ops/decompose.h"

#include <gtest/gtest.h>

#include <cmath>

#include "base/format.h"
#include "ref/interpreter.h"

namespace gk::ops {
namespace {

class Decompose : public testing::Test {
 protected:
  Value input(const Tensor& data, const Dims& dims) {
    inputs.push_back(data);
    return b.param(format("x{}", inputs.size()), {data.type(), dims});
  }

  /// Filled at the hinted sizes.
  Value input(const Dims& dims, DType type = DType::f32, double reach = 2) {
    Ints shape;
    for (const Expr dim : dims) shape.push_back(dim.hint());
    Tensor data(type, shape);
    for (std::int64_t i = 0; i < data.size(); ++i) data.set(i, reach * std::sin(++count_ * 1.7));
    return input(data, dims);
  }

  /// Compares `value` with its decomposition, and starts a new module.
  void check(Value value, double tolerance = 1e-5) {
    Value simpler = decompose(b, value);
    ASSERT_EQ(simpler->type, value->type);
    module.add_output("direct", value);
    module.add_output("decomposed", simpler);
    const std::vector<Tensor> results = ref::run(module, inputs);
    module = {};
    inputs.clear();
    for (std::int64_t i = 0; i < results[0].size(); ++i) {
      const double want = results[0].get(i);
      const double got = results[1].get(i);
      const bool agree = got == want || (std::isnan(got) && std::isnan(want)) ||
                         std::abs(got - want) < tolerance * (1 + std::abs(want));
      ASSERT_TRUE(agree) << "element " << i << " is " << got << ", not " << want;
    }
  }

  const Expr n = Expr::symbol("n", {}, 3);
  const Expr m = Expr::symbol("m", {}, 7);
  ir::Module module;
  Builder b{module};
  std::vector<Tensor> inputs;

 private:
  int count_ = 0;
};

TEST_F(Decompose, Softmax) {
  check(b.softmax(input({n, m, 2}, DType::f32, 200), 1));
  check(b.softmax(input({n, m}, DType::f16), 1), 1e-3);
}

TEST_F(Decompose, Norm) {
  for (const bool center : {false, true}) {
    check(
        b.make(Op::norm, {input({n, 4, m})}, {{"axes", Ints{0, 2}}, {"epsilon", 1e-3}, {"center", center}}));
    // The squares overflow half precision.
    check(b.make(Op::norm, {input({n, 6, m}, DType::f16, 1000)},
                 {{"axes", Ints{1, 2}}, {"epsilon", 1e-3}, {"center", center}, {"groups", 2}}),
          1e-3);
  }
}

TEST_F(Decompose, Attention) {
  for (int flags = 0; flags < 16; ++flags) {
    // With more queries than keys, causality masks whole rows.
    const Expr queries = (flags & 8) != 0 ? m : n;
    const Expr keys = n + m - queries;
    Values operands{input({2, 4, queries, 5}), input({2, 2, keys, 5}), input({2, 2, keys, 3})};
    if ((flags & 4) != 0) operands.push_back(input({2, 4, queries, keys}));
    check(b.make(Op::attention, operands,
                 {{"scale", 0.3}, {"causal", (flags & 1) != 0}, {"zero_masked", (flags & 2) != 0}}));
  }
}

TEST_F(Decompose, AttentionWithACapAWindowAndTwoBiases) {
  const Value per_key = b.broadcast(input({4, 1, 1, m}), {4, 2, n, m});
  check(b.make(Op::attention,
               {input({4, 2, n, 5}), input({4, 2, m, 5}), input({4, 2, m, 3}), input({2, 2, n, m}), per_key},
               {{"scale", 0.9},
                {"softcap", 0.5},
                {"zero_masked", true},
                {"behind", std::int64_t{2}},
                {"ahead", std::int64_t{1}},
                {"bias_period", std::int64_t{2}}}));
}

TEST_F(Decompose, Matmul) {
  check(b.matmul(input({2, n, m}), input({m, 70})));
  check(b.matmul(input({2, n, m}, DType::i8, 100), input({2, m, 4}, DType::i8, 100)), 0);
  check(b.matmul(input({n, 0}), input({0, 2})));
}

TEST_F(Decompose, Convolutions) {
  for (const Op op : {Op::conv, Op::conv_transpose}) {
    for (const std::int64_t stride : {1, 2, 3}) {
      for (const std::int64_t dilation : {1, 2}) {
        for (std::int64_t pad = op == Op::conv ? 0 : -3; pad < 4; ++pad) {
          SCOPED_TRACE(format("{} with stride {}, dilation {} and pad {}", op, stride, dilation, pad));
          Value x = input({2, 4, m, n});
          check(b.make(op, {x, input({4, 2, 3, 2})},
                       {{"strides", Ints{stride, 2}},
                        {"dilations", Ints{dilation, 1}},
                        {"before", Dims{pad, mod(n, 2)}},
                        {"after", Dims{1, pad}},
                        {"groups", 2}}));
        }
      }
    }
  }
}

TEST_F(Decompose, CodedConverts) {
  for (DType type = DType::f8e4m3fn; type <= DType::u2;
       type = static_cast<DType>(static_cast<int>(type) + 1)) {
    SCOPED_TRACE(to_string(type));
    Tensor codes(type, {std::int64_t{1} << bits_of(type)});
    for (std::int64_t i = 0; i < codes.size(); ++i) codes.data()[i] = static_cast<std::byte>(i);
    // Every value, every tie between neighbours, and either side of each tie.
    std::vector<double> values{
        0.0, -0.0, INFINITY, -INFINITY, NAN, 1e30, -1e30, 1e-30, max_value(type) * 1.04};
    for (std::int64_t i = 1; i < codes.size(); ++i) {
      const double tie = (codes.get(i - 1) + codes.get(i)) / 2;
      values.insert(values.end(), {codes.get(i), tie, tie * 0.999, tie * 1.001});
    }
    for (const DType other : {DType::f32, DType::f64, DType::f16, DType::i32, DType::f8e5m2, DType::u4}) {
      if (other == type) continue;
      SCOPED_TRACE(to_string(other));
      check(b.convert(input(codes, {codes.size()}), other), 0);
      check(b.convert(input(Tensor::of_doubles(other, {std::ssize(values)}, values), {std::ssize(values)}),
                      type),
            0);
    }
  }
}

}  // namespace
}  // namespace gk::ops
