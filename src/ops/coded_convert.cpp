#include "ops/coded_convert.h"

#include <cmath>
#include <limits>

namespace gk::ops {
namespace {

double value_of(DType type, std::int64_t code) {
  const auto byte = static_cast<std::byte>(code);
  return load_double(type, &byte);
}

std::int64_t code_of(DType type, double value) {
  std::byte byte{};
  store_double(type, &byte, value);
  return static_cast<std::int64_t>(byte);
}

/// Only the type that is all exponent lacks them, and 0 with them.
bool has_subnormals(DType type) { return value_of(type, 0) == 0; }

/// Maps `x` with a constant of its own type.
Value with(Builder& builder, Fn fn, Value x, std::int64_t constant) {
  return builder.map(fn, {x, builder.integer(constant, x->dtype())});
}

Value table(Builder& builder, DType type, const std::vector<double>& values) {
  return builder.constant(Tensor::of_doubles(type, {std::ssize(values)}, values));
}

/// To fp32 or int32, which hold every coded value.
Value decode(Builder& builder, Value x) {
  const DType type = x->dtype();
  const std::int64_t codes = std::int64_t{1} << bits_of(type);
  const Value byte = builder.convert(builder.bitcast(x, DType::u8), DType::i32);
  const Value code = with(builder, Fn::bit_and, byte, codes - 1);
  if (is_float(type)) {
    std::vector<double> values(codes);
    for (std::int64_t i = 0; i < codes; ++i) values[i] = value_of(type, i);
    return builder.gather(table(builder, DType::f32, values), code, 0);
  }
  if (!is_signed(type)) return code;
  return with(builder, Fn::sub, with(builder, Fn::bit_xor, code, codes / 2), codes / 2);
}

Value encode_integer(Builder& builder, Value x, DType type) {
  Value number = builder.convert(x, DType::i32);
  if (is_float(x->dtype())) {
    const auto highest = static_cast<std::int64_t>(max_value(type));
    number =
        with(builder, Fn::max, with(builder, Fn::min, number, highest), is_signed(type) ? -highest - 1 : 0);
  }
  const Value code = with(builder, Fn::bit_and, number, (std::int64_t{1} << bits_of(type)) - 1);
  return builder.bitcast(builder.convert(code, DType::u8), type);
}

/// The code that a finite magnitude rounds to, as if the exponents of `type` had no upper end.
Value magnitude_code(Builder& builder, Value magnitude, DType type) {
  const std::int64_t steps = code_of(type, 2) - code_of(type, 1);  // Codes for each power of two.
  const std::int64_t bias = code_of(type, 1) / steps;
  const bool is_double = magnitude->dtype() == DType::f64;
  const DType word = is_double ? DType::i64 : DType::i32;
  const std::int64_t fraction_bits = is_double ? 52 : 23;
  const std::int64_t lowest = (is_double ? 1023 : 127) - bias + (has_subnormals(type) ? 1 : 0);

  // Subnormal numbers share the lowest exponent.
  const Value field = with(builder, Fn::shift_right, builder.bitcast(magnitude, word), fraction_bits);
  const Value exponent = with(builder, Fn::max, field, lowest);
  const Value power =
      builder.bitcast(with(builder, Fn::shift_left, exponent, fraction_bits), magnitude->dtype());
  const Value scaled =
      builder.mul(builder.div(magnitude, power), builder.scalar_like(magnitude, static_cast<double>(steps)));
  const Value code = builder.add(with(builder, Fn::mul, with(builder, Fn::sub, exponent, lowest), steps),
                                 builder.convert(builder.map(Fn::round, {scaled}), word));
  return has_subnormals(type) ? code : builder.map(Fn::relu, {with(builder, Fn::sub, code, steps)});
}

/// The formats differ in their signs, infinities and NaNs, so a table gives the final code.
Value encode_float(Builder& builder, Value x, DType type) {
  const std::int64_t overflow = code_of(type, max_value(type)) + 1;
  std::vector<double> values;
  for (const double sign : {1.0, -1.0}) {
    for (std::int64_t code = 0; code < overflow; ++code) values.push_back(sign * value_of(type, code));
    values.push_back(sign * std::numeric_limits<double>::infinity());
    values.push_back(std::copysign(std::numeric_limits<double>::quiet_NaN(), sign));
  }

  // The least power of two of the type without subnormals is itself subnormal in fp32.
  const Value wide =
      builder.convert(x, x->dtype() == DType::f64 || !has_subnormals(type) ? DType::f64 : DType::f32);
  const Value magnitude = builder.map(Fn::abs, {wide});
  const Value is_finite =
      builder.map(Fn::less_equal, {magnitude, builder.scalar_like(wide, max_value(wide->dtype()))});
  const Value code = with(builder, Fn::min, magnitude_code(builder, magnitude, type), overflow);
  const DType word = code->dtype();
  const Value special =
      with(builder, Fn::add, builder.convert(builder.map(Fn::is_nan, {wide}), word), overflow);
  // Without a sign bit, -0 is just 0.
  const Value signed_part = is_signed(type) ? builder.bitcast(wide, word) : wide;
  const Value negative = builder.convert(with(builder, Fn::less, signed_part, 0), word);
  const Value index =
      builder.add(builder.select(is_finite, code, special), with(builder, Fn::mul, negative, overflow + 2));
  const Value codes = builder.bitcast(table(builder, type, values), DType::u8);
  return builder.bitcast(builder.gather(codes, index, 0), type);
}

}  // namespace

Value convert_coded(Builder& builder, Value x, DType type) {
  if (is_coded(x->dtype())) x = decode(builder, x);
  if (!is_coded(type)) return builder.convert(x, type);
  return is_float(type) ? encode_float(builder, x, type) : encode_integer(builder, x, type);
}

}  // namespace gk::ops
