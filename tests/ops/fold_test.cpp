#include "ops/fold.h"

#include <gtest/gtest.h>

namespace gk::ops {
namespace {

class Fold : public testing::Test {
 protected:
  Value real(Expr size) { return b.convert(b.size_value(size), DType::f32); }
  Value number(double value) { return b.scalar(DType::f32, value); }
  std::optional<Dims> rounded(Fn fn, Value x) { return known_sizes(b.convert(b.map(fn, {x}), DType::i64)); }

  const Expr n = Expr::symbol("n");
  const Expr m = Expr::symbol("m");
  ir::Module module;
  Builder b{module};
};

TEST_F(Fold, ShapeArithmeticVanishes) {
  Value shape = b.size_values({n, 4, m});
  Value rest = b.reduce(Fn::mul, b.slice(shape, 0, 1, 2), {0});
  Value merged = b.concat({b.unsqueeze(b.gather(shape, b.integer(-3), 0), 0), rest}, 0);
  EXPECT_TRUE(merged->is(Op::dim_value));
  EXPECT_EQ(known_sizes(merged), (Dims{n, 4 * m}));
}

TEST_F(Fold, TheSelectBeforeAnExportedExpandIsDecided) {
  Value shape = b.size_values({n, -1, 3});
  Value ones = b.full({3}, DType::i64, 1);
  EXPECT_EQ(known_sizes(b.select(b.map(Fn::equal, {shape, b.mul(ones, b.integer(-1))}), ones, shape)),
            (Dims{n, 1, 3}));
}

TEST_F(Fold, ExactFloatDetoursAreFollowed) {
  EXPECT_EQ(rounded(Fn::floor, b.mul(real(n), number(2))), Dims{2 * n});
  EXPECT_EQ(rounded(Fn::floor, b.mul(real(n), number(0.5))), Dims{floor_div(n, 2)});
  EXPECT_EQ(rounded(Fn::ceil, b.div(real(n), number(7))), Dims{ceil_div(n, 7)});
  EXPECT_EQ(rounded(Fn::floor, b.add(b.div(real(n), number(3)), number(1))), Dims{floor_div(n, 3) + 1});
}

TEST_F(Fold, DetoursThatRoundAreNot) {
  EXPECT_FALSE(rounded(Fn::floor, b.mul(real(n), number(0.7))));
  EXPECT_FALSE(rounded(Fn::floor, b.mul(b.div(real(n), number(41)), number(41))));
  EXPECT_FALSE(rounded(Fn::floor, b.convert(real(n), DType::f16)));
  EXPECT_FALSE(known_sizes(b.convert(b.size_value(n), DType::u8)));
}

TEST_F(Fold, ExpressionsAgreeWithTheReference) {
  for (const Fn fn :
       {Fn::add, Fn::sub, Fn::mul, Fn::div, Fn::rem, Fn::min, Fn::max, Fn::equal, Fn::less, Fn::less_equal}) {
    const std::optional<Dims> folded =
        known_sizes(b.map(fn, {b.size_values({n - 5, n}), b.size_values({m + 1, -3})}));
    ASSERT_TRUE(folded) << to_string(fn);
    for (std::int64_t i = 0; i < 40; ++i) {
      Bindings sizes;
      sizes.set(n, i / 4);
      sizes.set(m, i % 4);
      Value constant = b.map(fn, {b.size_values({i / 4 - 5, i / 4}), b.size_values({i % 4 + 1, -3})});
      EXPECT_EQ(sizes(*folded), constant->literal.to_ints()) << to_string(fn) << " at " << i;
    }
  }
}

TEST_F(Fold, SplatsStayBroadcastScalars) {
  for (const Dims& dims : {Dims{4, 8}, Dims{n, 100'000}}) {
    Value x = b.swap_axes(b.mul(b.full(dims, DType::f32, 3), number(2)), 0, 1);
    ASSERT_TRUE(x->is(Op::broadcast));
    EXPECT_EQ(x->inputs[0]->literal.size(), 1);
    EXPECT_EQ(known_scalar(x), 6);
  }
}

TEST_F(Fold, LargeConstantsAreComputedOnlyOnRequest) {
  Value squares = b.mul(b.iota(5000), b.iota(5000));
  EXPECT_TRUE(squares->is(Fn::mul));
  EXPECT_EQ(known_tensor(squares).value().get_int(4999), 4999 * 4999);
  EXPECT_FALSE(known_tensor(b.iota(n)));
}

TEST_F(Fold, ABadIndexIsLeftForTheRun) {
  EXPECT_TRUE(b.gather(b.size_values({1, 2}), b.integer(2), 0)->is(Op::gather));
}

TEST_F(Fold, OnlySizesFromDataAreReadAndOnlyOnce) {
  Value data = b.param("data", {DType::i64, {2}});
  const Dims sizes = read_sizes(b, b.concat({b.size_values({n}), data}, 0));
  EXPECT_EQ(sizes[0], n);
  EXPECT_NE(module.definer(sizes[2]), nullptr);
  EXPECT_EQ(read_sizes(b, data), (Dims{sizes[1], sizes[2]}));
}

}  // namespace
}  // namespace gk::ops
