#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

#include "base/error.h"
#include "ref/elements.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

using ir::Fn;

double sigmoid(double x) { return 1 / (1 + std::exp(-x)); }

double gelu_tanh(double x) {
  const double inner = std::numbers::sqrt2 * std::numbers::inv_sqrtpi * (x + 0.044715 * x * x * x);
  return x * sigmoid(2 * inner);
}

std::int64_t wrap(std::uint64_t bits) { return static_cast<std::int64_t>(bits); }

bool is_less(DType type, std::int64_t a, std::int64_t b) {
  return type == DType::u64 ? static_cast<std::uint64_t>(a) < static_cast<std::uint64_t>(b) : a < b;
}

std::int64_t quotient(DType type, std::int64_t a, std::int64_t b) {
  if (b == 0) return 0;
  if (type == DType::u64) return wrap(static_cast<std::uint64_t>(a) / static_cast<std::uint64_t>(b));
  return b == -1 ? wrap(-static_cast<std::uint64_t>(a)) : a / b;
}

std::int64_t power(DType type, std::int64_t base, std::int64_t exponent) {
  // The reciprocal of any other integer truncates to 0.
  if (is_less(type, exponent, 0) && base != 1 && base != -1) return 0;
  std::uint64_t result = 1;
  std::uint64_t square = base;
  for (std::uint64_t bits = exponent; bits != 0; bits >>= 1, square *= square) {
    if ((bits & 1) != 0) result *= square;
  }
  return wrap(result);
}

std::int64_t shift_right(DType type, std::int64_t a, std::uint64_t count) {
  if (is_signed(type)) return a >> std::min<std::uint64_t>(count, 63);
  return count < 64 ? wrap(static_cast<std::uint64_t>(a) >> count) : 0;
}

template <class Number>
void map_as(const Call& call, Tensor& result) {
  const Fn fn = call.attributes().fn();
  const DType type = call.inputs[fn == Fn::select ? 1 : 0].type();
  for_ranges(result.size(), 16, [&](std::int64_t first, std::int64_t last) {
    const std::int64_t count = last - first;
    std::array<std::vector<Number>, 3> x;
    for (std::size_t i = 0; i < x.size(); ++i) {
      x[i].resize(count);
      if (i < call.inputs.size()) load(call.inputs[i], first, count, x[i].data());
    }
    for (std::int64_t i = 0; i < count; ++i) x[0][i] = apply(fn, type, x[0][i], x[1][i], x[2][i]);
    store(result, first, count, x[0].data());
  });
}

}  // namespace

double apply(Fn fn, DType /*type*/, double a, double b, double c) {
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return std::abs(a);
    case Fn::sign: return a == 0 || std::isnan(a) ? a : std::copysign(1.0, a);
    case Fn::floor: return std::floor(a);
    case Fn::ceil: return std::ceil(a);
    case Fn::round: return std::nearbyint(a);
    case Fn::sqrt: return std::sqrt(a);
    case Fn::rsqrt: return 1 / std::sqrt(a);
    case Fn::exp: return std::exp(a);
    case Fn::log: return std::log(a);
    case Fn::sin: return std::sin(a);
    case Fn::cos: return std::cos(a);
    case Fn::tan: return std::tan(a);
    case Fn::asin: return std::asin(a);
    case Fn::acos: return std::acos(a);
    case Fn::atan: return std::atan(a);
    case Fn::sinh: return std::sinh(a);
    case Fn::cosh: return std::cosh(a);
    case Fn::tanh: return std::tanh(a);
    case Fn::asinh: return std::asinh(a);
    case Fn::acosh: return std::acosh(a);
    case Fn::atanh: return std::atanh(a);
    case Fn::erf: return std::erf(a);
    case Fn::sigmoid: return sigmoid(a);
    case Fn::relu: return a < 0 ? 0 : a;
    case Fn::silu: return a * sigmoid(a);
    case Fn::gelu: return 0.5 * a * std::erfc(-a / std::numbers::sqrt2);
    case Fn::gelu_tanh: return gelu_tanh(a);
    case Fn::is_nan: return static_cast<double>(std::isnan(a));
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div: return a / b;
    case Fn::rem: return std::fmod(a, b);
    case Fn::pow: return std::pow(a, b);
    case Fn::min: return std::isnan(b) ? b : std::min(a, b);
    case Fn::max: return std::isnan(b) ? b : std::max(a, b);
    case Fn::equal: return static_cast<double>(a == b);
    case Fn::less: return static_cast<double>(a < b);
    case Fn::less_equal: return static_cast<double>(a <= b);
    case Fn::select: return a != 0 ? b : c;
    default: fail(ErrorKind::internal, "{} is not defined for floats", fn);
  }
}

std::int64_t apply(Fn fn, DType type, std::int64_t a, std::int64_t b, std::int64_t c) {
  const std::uint64_t x = a;
  const std::uint64_t y = b;
  switch (fn) {
    case Fn::neg: return wrap(-x);
    case Fn::abs: return is_less(type, a, 0) ? wrap(-x) : a;
    case Fn::sign: return is_less(type, a, 0) ? -1 : static_cast<std::int64_t>(a != 0);
    case Fn::floor:
    case Fn::ceil:
    case Fn::round: return a;
    case Fn::relu: return is_less(type, a, 0) ? 0 : a;
    case Fn::bit_not: return type == DType::boolean ? 1 - a : wrap(~x);
    case Fn::add: return wrap(x + y);
    case Fn::sub: return wrap(x - y);
    case Fn::mul: return wrap(x * y);
    case Fn::div: return quotient(type, a, b);
    case Fn::rem: return b == 0 ? 0 : wrap(x - y * quotient(type, a, b));
    case Fn::pow: return power(type, a, b);
    case Fn::min: return is_less(type, a, b) ? a : b;
    case Fn::max: return is_less(type, a, b) ? b : a;
    case Fn::bit_and: return wrap(x & y);
    case Fn::bit_or: return wrap(x | y);
    case Fn::bit_xor: return wrap(x ^ y);
    case Fn::shift_left: return y < 64 ? wrap(x << y) : 0;
    case Fn::shift_right: return shift_right(type, a, y);
    case Fn::is_nan: return 0;
    case Fn::equal: return static_cast<std::int64_t>(a == b);
    case Fn::less: return static_cast<std::int64_t>(is_less(type, a, b));
    case Fn::less_equal: return static_cast<std::int64_t>(!is_less(type, b, a));
    case Fn::select: return a != 0 ? b : c;
    default: fail(ErrorKind::internal, "{} is not defined for integers", fn);
  }
}

Tensor map(const Call& call) {
  Tensor result = call.allocate();
  bool has_float = false;
  for (const Tensor& input : call.inputs) {
    GK_ASSERT(input.size() == result.size());
    has_float = has_float || is_float(input.type());
  }
  if (has_float) {
    map_as<double>(call, result);
  } else {
    map_as<std::int64_t>(call, result);
  }
  return result;
}

}  // namespace gk::ref
