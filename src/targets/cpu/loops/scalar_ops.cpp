// Plain loops for the functions and types that have no vector loop.
#include <cmath>
#include <limits>
#include <numbers>
#include <type_traits>

#include "base/error.h"
#include "targets/cpu/loops/tile.h"

namespace gk::cpu {
namespace {

using ir::Fn;
using Bits = std::uint64_t;

template <class T>
T element(const Tile& tile, Index row, Index lane) {
  return tile.row<T>(row)[lane * tile.lane_stride];
}

/// The tile operation of a lambda without captures. What it returns is stored as Out.
template <class In, class Out = In, class Function>
TileFn unary(Function) {
  return [](const Tile& out, const Tile* in, Index rows, Index lanes) {
    const Tile x = in[0];
    for (Index row = 0; row < rows; ++row) {
      Out* const result = out.row<Out>(row);
      for (Index lane = 0; lane < lanes; ++lane) {
        result[lane] = static_cast<Out>(Function{}(element<In>(x, row, lane)));
      }
    }
  };
}

template <class In, class Out = In, class Function>
TileFn binary(Function) {
  return [](const Tile& out, const Tile* in, Index rows, Index lanes) {
    const Tile a = in[0];
    const Tile b = in[1];
    for (Index row = 0; row < rows; ++row) {
      Out* const result = out.row<Out>(row);
      for (Index lane = 0; lane < lanes; ++lane) {
        result[lane] = static_cast<Out>(Function{}(element<In>(a, row, lane), element<In>(b, row, lane)));
      }
    }
  };
}

template <class T, class Function>
TileFn folded(Function) {
  return [](const Tile& out, const Tile* in, Index rows, Index lanes) {
    for (Index row = 0; row < rows; ++row) {
      T result = element<T>(*in, row, 0);
      for (Index lane = 1; lane < lanes; ++lane) result = Function{}(result, element<T>(*in, row, lane));
      *out.row<T>(row) = result;
    }
  };
}

void select_words(const Tile& out, const Tile* in, Index rows, Index lanes) {
  for (Index row = 0; row < rows; ++row) {
    for (Index lane = 0; lane < lanes; ++lane) {
      out.row<Bits>(row)[lane] = element<Bits>(in[element<float>(in[0], row, lane) != 0 ? 1 : 2], row, lane);
    }
  }
}

constexpr auto kAdd = [](auto a, auto b) { return a + b; };
constexpr auto kMultiply = [](auto a, auto b) { return a * b; };
constexpr auto kLesser = [](auto a, auto b) { return a < b || std::isnan(a) ? a : b; };
constexpr auto kGreater = [](auto a, auto b) { return a > b || std::isnan(a) ? a : b; };

/// What fp32 has no vector loop for.
template <class T>
TileFn rare_float_map(Fn fn) {
  switch (fn) {
    case Fn::sign: return unary<T>([](T x) { return x > 0 ? 1 : x < 0 ? -1 : x; });
    case Fn::round: return unary<T>([](T x) { return std::nearbyint(x); });
    case Fn::log: return unary<T>([](T x) { return std::log(x); });
    case Fn::sin: return unary<T>([](T x) { return std::sin(x); });
    case Fn::cos: return unary<T>([](T x) { return std::cos(x); });
    case Fn::tan: return unary<T>([](T x) { return std::tan(x); });
    case Fn::asin: return unary<T>([](T x) { return std::asin(x); });
    case Fn::acos: return unary<T>([](T x) { return std::acos(x); });
    case Fn::atan: return unary<T>([](T x) { return std::atan(x); });
    case Fn::sinh: return unary<T>([](T x) { return std::sinh(x); });
    case Fn::cosh: return unary<T>([](T x) { return std::cosh(x); });
    case Fn::asinh: return unary<T>([](T x) { return std::asinh(x); });
    case Fn::acosh: return unary<T>([](T x) { return std::acosh(x); });
    case Fn::atanh: return unary<T>([](T x) { return std::atanh(x); });
    case Fn::rem: return binary<T>([](T a, T b) { return std::fmod(a, b); });
    case Fn::pow: return binary<T>([](T a, T b) { return std::pow(a, b); });
    default: return nullptr;
  }
}

/// What depends on order, for every register type but fp32.
template <class T>
TileFn ordered_map(Fn fn) {
  switch (fn) {
    case Fn::relu: return unary<T>([](T x) { return kGreater(x, T{0}); });
    case Fn::is_nan: return unary<T, float>([](T x) { return std::isnan(x); });
    case Fn::min: return binary<T>(kLesser);
    case Fn::max: return binary<T>(kGreater);
    case Fn::equal: return binary<T, float>([](T a, T b) { return a == b; });
    case Fn::less: return binary<T, float>([](T a, T b) { return a < b; });
    case Fn::less_equal: return binary<T, float>([](T a, T b) { return a <= b; });
    case Fn::select: return select_words;
    default: return nullptr;
  }
}

/// Integers are unsigned here, so that they wrap.
template <class T>
TileFn ring_map(Fn fn) {
  switch (fn) {
    case Fn::neg: return unary<T>([](T x) { return -x; });
    case Fn::add: return binary<T>(kAdd);
    case Fn::sub: return binary<T>([](T a, T b) { return a - b; });
    case Fn::mul: return binary<T>(kMultiply);
    default: return nullptr;
  }
}

double gelu_tanh(double x) {
  return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
}

TileFn double_map(Fn fn) {
  using T = double;
  switch (fn) {
    case Fn::abs: return unary<T>([](T x) { return std::abs(x); });
    case Fn::floor: return unary<T>([](T x) { return std::floor(x); });
    case Fn::ceil: return unary<T>([](T x) { return std::ceil(x); });
    case Fn::sqrt: return unary<T>([](T x) { return std::sqrt(x); });
    case Fn::rsqrt: return unary<T>([](T x) { return 1 / std::sqrt(x); });
    case Fn::exp: return unary<T>([](T x) { return std::exp(x); });
    case Fn::tanh: return unary<T>([](T x) { return std::tanh(x); });
    case Fn::erf: return unary<T>([](T x) { return std::erf(x); });
    case Fn::sigmoid: return unary<T>([](T x) { return 1 / (1 + std::exp(-x)); });
    case Fn::silu: return unary<T>([](T x) { return x / (1 + std::exp(-x)); });
    case Fn::gelu: return unary<T>([](T x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
    case Fn::gelu_tanh: return unary<T>([](T x) { return gelu_tanh(x); });
    case Fn::div: return binary<T>([](T a, T b) { return a / b; });
    default: break;
  }
  if (const TileFn found = rare_float_map<T>(fn)) return found;
  if (const TileFn found = ring_map<T>(fn)) return found;
  return ordered_map<T>(fn);
}

template <class T>
bool is_negative(T x) {
  return std::is_signed_v<T> && static_cast<Index>(x) < 0;
}

template <class T>
Bits integer_power(T base, T exponent) {
  // The true result is then a fraction, unless the base is 1 or -1.
  if (is_negative(exponent) && base != 1 && base != T(-1)) return 0;
  Bits result = 1;
  Bits square = base;
  for (Bits rest = exponent; rest != 0; rest >>= 1, square *= square) {
    if ((rest & 1) != 0) result *= square;
  }
  return result;
}

template <class T>
TileFn integer_map(Fn fn) {
  switch (fn) {
    case Fn::abs: return unary<T>([](T x) { return is_negative(x) ? -Bits(x) : Bits(x); });
    case Fn::sign: return unary<T>([](T x) { return is_negative(x) ? -1 : x == 0 ? 0 : 1; });
    case Fn::floor:
    case Fn::ceil:
    case Fn::round: return unary<T>([](T x) { return x; });
    case Fn::bit_not: return unary<T>([](T x) { return ~x; });
    // Dividing the lowest integer by -1 would trap.
    case Fn::div:
      return binary<T>([](T a, T b) {
        return b == 0 ? 0 : is_negative(b) && b == T(-1) ? -Bits(a) : Bits(a / b);
      });
    case Fn::rem:
      return binary<T>([](T a, T b) { return b == 0 || (is_negative(b) && b == T(-1)) ? 0 : a % b; });
    case Fn::pow: return binary<T>([](T a, T b) { return integer_power(a, b); });
    case Fn::bit_and: return binary<T>([](T a, T b) { return a & b; });
    case Fn::bit_or: return binary<T>([](T a, T b) { return a | b; });
    case Fn::bit_xor: return binary<T>([](T a, T b) { return a ^ b; });
    case Fn::shift_left: return binary<T>([](Bits a, Bits b) { return b < 64 ? a << b : 0; });
    case Fn::shift_right: return binary<T>([](T a, Bits b) { return b < 64 ? a >> b : a >> 63 >> 1; });
    default: break;
  }
  if (const TileFn found = ring_map<Bits>(fn)) return found;
  return ordered_map<T>(fn);
}

template <class T>
TileFn scalar_fold(Fn fn) {
  using Wrapping = std::conditional_t<std::is_integral_v<T>, Bits, T>;
  if (fn == Fn::add) return folded<Wrapping>(kAdd);
  if (fn == Fn::mul) return folded<Wrapping>(kMultiply);
  return fn == Fn::min ? folded<T>(kLesser) : folded<T>(kGreater);
}

template <class From, class To>
TileFn converter() {
  return unary<From, To>([](From x) {
    if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To>) {
      using Limits = std::numeric_limits<To>;
      if (std::isnan(x)) return To{0};
      if (x <= static_cast<From>(Limits::min())) return Limits::min();
      if (x >= static_cast<From>(Limits::max())) return Limits::max();
    }
    return static_cast<To>(x);
  });
}

/// Rounds once, which going by way of fp32 would not.
template <class From, DType half>
TileFn half_converter() {
  return unary<From, std::uint16_t>([](From x) {
    std::uint16_t bits = 0;
    store_double(half, reinterpret_cast<std::byte*>(&bits), static_cast<double>(x));
    return bits;
  });
}

template <class From>
TileFn convert_register(DType to) {
  switch (to) {
    case DType::boolean: return unary<From, std::uint8_t>([](From x) { return x != 0; });
    case DType::i8: return converter<From, std::int8_t>();
    case DType::u8: return converter<From, std::uint8_t>();
    case DType::i16: return converter<From, std::int16_t>();
    case DType::u16: return converter<From, std::uint16_t>();
    case DType::i32: return converter<From, std::int32_t>();
    case DType::u32: return converter<From, std::uint32_t>();
    case DType::i64: return converter<From, std::int64_t>();
    case DType::u64: return converter<From, std::uint64_t>();
    case DType::f16: return half_converter<From, DType::f16>();
    case DType::bf16: return half_converter<From, DType::bf16>();
    case DType::f32: return converter<From, float>();
    case DType::f64: return converter<From, double>();
    default: return nullptr;
  }
}

TileFn scalar_convert(DType from, DType to) {
  switch (from) {
    case DType::boolean: return unary<std::uint8_t, float>([](std::uint8_t x) { return x != 0; });
    case DType::i8: return converter<std::int8_t, Index>();
    case DType::u8: return converter<std::uint8_t, Index>();
    case DType::i16: return converter<std::int16_t, Index>();
    case DType::u16: return converter<std::uint16_t, Index>();
    case DType::i32: return converter<std::int32_t, Index>();
    case DType::u32: return converter<std::uint32_t, Index>();
    case DType::i64: return convert_register<Index>(to);
    case DType::u64: return convert_register<Bits>(to);
    case DType::f32: return convert_register<float>(to);
    case DType::f64: return convert_register<double>(to);
    default: return nullptr;
  }
}

TileFn scalar_map(Fn fn, DType type) {
  if (type == DType::f32) return rare_float_map<float>(fn);
  if (type == DType::f64) return double_map(fn);
  return type == DType::u64 ? integer_map<Bits>(fn) : integer_map<Index>(fn);
}

}  // namespace

TileFn find_map(const VectorOps& vectors, Fn fn, DType type) {
  TileFn found = type == DType::f32 ? vectors.map(fn) : nullptr;
  if (found == nullptr) found = scalar_map(fn, type);
  if (found == nullptr) fail(ErrorKind::internal, "the CPU target has no {} for {}", fn, type);
  return found;
}

TileFn find_fold(const VectorOps& vectors, Fn fn, DType type) {
  if (type == DType::f32) return fn == Fn::mul ? folded<float>(kMultiply) : vectors.fold(fn);
  if (type == DType::f64) return scalar_fold<double>(fn);
  return type == DType::u64 ? scalar_fold<Bits>(fn) : scalar_fold<Index>(fn);
}

TileFn find_convert(const VectorOps& vectors, DType from, DType to) {
  GK_ASSERT(from == register_type(from) || to == register_type(from));
  TileFn found = vectors.convert(from, to);
  if (found == nullptr) found = scalar_convert(from, to);
  GK_ASSERT(found != nullptr);
  return found;
}

void floor_divide(const Tile& out, const Tile* in, Index rows, Index lanes) {
  binary<Index>([](Index a, Index b) -> Index {
    if (b == 0) return 0;
    return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
  })(out, in, rows, lanes);
}

}  // namespace gk::cpu
