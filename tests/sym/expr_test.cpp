#include "sym/expr.h"

#include <gtest/gtest.h>

#include <random>

#include "base/error.h"

namespace gk {

std::ostream& operator<<(std::ostream& stream, Expr expr) { return stream << to_string(expr); }

namespace {

Expr size(const char* name) { return Expr::symbol(name); }

TEST(Expr, HasOneFormForAPolynomial) {
  const Expr a = size("a");
  const Expr b = size("b");
  EXPECT_EQ((a + b) * (a - b), a * a - b * b);
  EXPECT_EQ(exact_div((a + b) * b * 12, (a + b) * 4), b * 3);
  EXPECT_EQ(exact_div(a * 3, 2), std::nullopt);
  EXPECT_EQ(to_string(floor_div(a - 1, 2) + 1), "(a+1)/2");
}

TEST(Expr, SplitsAndRejoinsIndicesOfAnyExtent) {
  const Expr height = floor_div(size("h") + 1, 2);
  const Expr width = size("past") + size("w");
  const Expr n = Expr::index(0, size("n"));
  const Expr y = Expr::index(1, height);
  const Expr x = Expr::index(2, width);
  const Expr flat = (n * height + y) * width + x;
  EXPECT_EQ(mod(flat, width), x);
  EXPECT_EQ(mod(floor_div(flat, width), height), y);
  EXPECT_EQ(floor_div(flat, height * width), n);

  const Expr pixel = Expr::index(3, height * width);
  EXPECT_EQ(floor_div(pixel, width) * width + mod(pixel, width), pixel);
  EXPECT_TRUE(provably_lt(mod(pixel, width), width));
  EXPECT_TRUE(provably_lt(floor_div(pixel, width), height));
}

TEST(Expr, SeesThatVectorLanesShareAQuotient) {
  const Expr vector = Expr::index(0, size("n") * 8);
  const Expr lane = Expr::index(1, 8);
  EXPECT_EQ(floor_div(vector * 8 + lane, 64), floor_div(vector, 8));
  EXPECT_EQ(coefficient(mod(vector * 8 + lane, 64), lane), Expr(1));
  EXPECT_EQ(coefficient(floor_div(lane, 3), lane), std::nullopt);
}

TEST(Expr, UsesRangesButNeverHints) {
  const Expr n = Expr::symbol("n", {}, 128);
  EXPECT_EQ(min(n, INT64_MAX), n);
  EXPECT_EQ(max(n, 0), n);
  EXPECT_FALSE(provably_le(1, n));
  EXPECT_FALSE(provably_le(n, 512));
  EXPECT_TRUE(provably_le(min(n, 512), n));
}

TEST(Expr, ReportsOverflow) {
  const Expr n = size("n");
  Bindings sizes;
  sizes.set(n, INT32_MAX);
  EXPECT_THROW(sizes(n * n * n), Error);
  EXPECT_THROW(Expr(INT64_MAX) * 2, Error);
}

/// A random expression, with the value that plain arithmetic gives it at each of some points.
class Fuzzer {
 public:
  static constexpr std::size_t kPoints = 24;
  struct Sample {
    Expr expr;
    std::vector<std::int64_t> values;
  };

  explicit Fuzzer(unsigned seed) : random_(seed), points_(kPoints) {
    for (const char* name : {"a", "b"}) add_variable(Expr::symbol(name, {1, 1000}, 3), 1, 9);
    add_variable(size("z"), 0, 5);
    const Expr a = leaves_[0].expr;
    int number = 0;
    for (const Expr extent : {Expr(4), Expr(12), a, a * leaves_[1].expr, a + 2}) {
      add_variable(Expr::index(number++, extent), 0, extent);
    }
  }

  Sample make(int depth) {
    if (depth == 0) return below(3) == 0 ? constant(below(25) - 8) : leaves_[below(std::ssize(leaves_))];
    const Sample a = make(depth - 1);
    const std::int64_t operation = below(8);
    const Sample b = operation < 5 ? make(static_cast<int>(below(depth))) : divisor();
    Sample result{apply(operation, a.expr, b.expr), {}};
    for (std::size_t i = 0; i < kPoints; ++i)
      result.values.push_back(apply(operation, a.values[i], b.values[i]));
    return result;
  }

  const Bindings& point(std::size_t i) const { return points_[i]; }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(random_() % limit); }
  static Sample constant(std::int64_t value) { return {value, std::vector(kPoints, value)}; }
  Sample divisor() { return below(3) == 0 ? leaves_[below(2)] : constant(1 + below(12)); }

  void add_variable(Expr variable, std::int64_t low, Expr count) {
    Sample& sample = leaves_.emplace_back(Sample{variable, {}});
    for (Bindings& point : points_) {
      sample.values.push_back(low + below(point(count)));
      point.set(variable, sample.values.back());
    }
  }

  static std::int64_t quotient(std::int64_t a, std::int64_t b) { return (a - (a % b + b) % b) / b; }
  static Expr quotient(Expr a, Expr b) { return floor_div(a, b); }

  template <class T>
  static T apply(std::int64_t operation, T a, T b) {
    using std::max;
    using std::min;
    switch (operation) {
      case 0: return a + b;
      case 1: return a - b;
      case 2: return a * b;
      case 3: return min(a, b);
      case 4: return max(a, b);
      case 5: return a * b + a;
      case 6: return quotient(a, b);
      default: return a - b * quotient(a, b);
    }
  }

  std::mt19937 random_;
  std::vector<Bindings> points_;
  std::vector<Sample> leaves_;
};

TEST(Expr, SimplifyingAndProvingAgreeWithPlainArithmetic) {
  int proofs = 0;
  for (unsigned seed = 0; seed < 4000; ++seed) {
    Fuzzer fuzzer(seed);
    const auto [expr, values] = fuzzer.make(2 + static_cast<int>(seed % 3));
    const auto [other, other_values] = fuzzer.make(1);
    const bool proven = provably_le(expr, other);
    proofs += static_cast<int>(proven);
    for (std::size_t i = 0; i < Fuzzer::kPoints; ++i) {
      ASSERT_EQ(fuzzer.point(i)(expr), values[i]) << "seed " << seed << ": " << expr;
      ASSERT_TRUE(expr.range().low <= values[i] && values[i] <= expr.range().high) << seed << ": " << expr;
      ASSERT_EQ(values[i] % std::max<std::int64_t>(expr.known_divisor(), 1), 0) << seed << ": " << expr;
      ASSERT_TRUE(!proven || values[i] <= other_values[i]) << seed << ": " << expr << " <= " << other;
    }
  }
  EXPECT_GT(proofs, 400);
}

}  // namespace
}  // namespace gk
