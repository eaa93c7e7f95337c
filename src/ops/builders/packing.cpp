#include "ops/builders/packing.h"

#include <bit>

#include "base/error.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

/// The number of bits that a group takes.
std::int64_t group_width(const Packing& packing) {
  bool is_valid = packing.radix >= 2 && packing.radix <= 256 && packing.group >= 1;
  std::int64_t values = 1;
  for (std::int64_t i = 0; is_valid && i < packing.group; ++i) {
    is_valid = !__builtin_mul_overflow(values, packing.radix, &values);
  }
  if (!is_valid) {
    fail(ErrorKind::invalid_model,
         "the radix must be from 2 to 256 and a group must fit in 63 bits, but they are {} and {} codes",
         packing.radix, packing.group);
  }
  return static_cast<std::int64_t>(std::bit_width(static_cast<std::uint64_t>(values - 1)));
}

/// 1, radix, radix^2, ...
Value place_values(Builder& b, std::int64_t radix, std::int64_t count) {
  Ints values{1};
  while (std::ssize(values) < count) values.push_back(values.back() * radix);
  return b.constant(Tensor::of_ints(DType::i64, {count}, values));
}

Value with_last_dims(Builder& b, Value x, std::int64_t replaced, const Dims& last) {
  return b.reshape(x, joined(dim_range(x->dims(), 0, x->rank() - replaced), last));
}

/// Replaces each int64 by `count` digits, the lowest first.
Value to_digits(Builder& b, Value x, std::int64_t radix, std::int64_t count) {
  Value digits = b.map(Fn::rem, {b.div(b.unsqueeze(x, -1), place_values(b, radix, count)), b.integer(radix)});
  return with_last_dims(b, digits, 2, {x->dim(-1) * count});
}

/// The inverse. Zeros fill the last number.
Value from_digits(Builder& b, Value digits, std::int64_t radix, std::int64_t count) {
  const Expr numbers = ceil_div(digits->dim(-1), count);
  Dims after(digits->rank(), 0);
  after.back() = numbers * count - digits->dim(-1);
  Value grouped = with_last_dims(b, b.pad(digits, Dims(digits->rank(), 0), after), 1, {numbers, count});
  return b.squeeze(b.reduce(Fn::add, b.mul(grouped, place_values(b, radix, count)), {-1}), -1);
}

}  // namespace

Value pack(Builder& b, Value codes, const Packing& packing, DType word) {
  const std::int64_t width = group_width(packing);
  Value groups = from_digits(b, b.convert(codes, DType::i64), packing.radix, packing.group);
  return b.convert(from_digits(b, to_digits(b, groups, 2, width), 2, bits_of(word)), word);
}

Value unpack(Builder& b, Value words, const Packing& packing, Expr count) {
  const std::int64_t width = group_width(packing);
  Value bits = to_digits(b, b.convert(words, DType::i64), 2, bits_of(words->dtype()));
  Value groups = from_digits(b, b.slice(bits, -1, 0, ceil_div(count, packing.group) * width), 2, width);
  return b.convert(b.slice(to_digits(b, groups, packing.radix, packing.group), -1, 0, count), DType::u8);
}

Value bit_fields(Builder& b, Value words, std::int64_t bits) {
  Value shifts = b.convert(b.mul(b.iota(bits_of(words->dtype()) / bits), b.integer(bits)), DType::i32);
  Value shifted = b.map(Fn::shift_right, {b.unsqueeze(b.convert(words, DType::i32), -1), shifts});
  return b.map(Fn::bit_and, {shifted, b.integer((std::int64_t{1} << bits) - 1, DType::i32)});
}

Value look_up(Builder& b, Value codes, std::span<const double, 16> table) {
  return b.gather(b.constant(Tensor::of_doubles(DType::f32, {std::ssize(table)}, table)), codes, 0);
}

}  // namespace gk::ops
