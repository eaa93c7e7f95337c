#include "ops/builders/packing.h"

#include <array>
#include <bit>

#include "base/error.h"
#include "ops/builders/elementwise.h"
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

/// Reads the fields of GGUF blocks, [blocks, bytes], from front to back. Each has a row for each block.
class BlockReader {
 public:
  BlockReader(Builder& b, Value blocks) : b_(b), blocks_(blocks) {}

  Value bytes(std::int64_t count) {
    return b_.slice(blocks_, 1, std::exchange(offset_, offset_ + count), count);
  }
  Value signed_bytes(std::int64_t count) { return real(b_.bitcast(bytes(count), DType::i8)); }

  Value half() {
    Value bits = from_digits(b_, b_.convert(bytes(2), DType::i64), 256, 2);
    return real(b_.bitcast(b_.convert(bits, DType::u16), DType::f16));
  }

  /// 32 codes: the low halves of 16 bytes, then their high halves.
  Value nibbles() { return flatten(b_, b_.swap_axes(bit_fields(b_, bytes(16), 4), 1, 2), 1); }

  /// 32 codes: their top bits, then the nibbles below.
  Value five_bit_codes() {
    Value top = flatten(b_, bit_fields(b_, bytes(4), 1), 1);
    return b_.add(map_scalar(b_, Fn::mul, top, 16), nibbles());
  }

  Value real(Value x) { return b_.convert(x, DType::f32); }

 private:
  Builder& b_;
  Value blocks_;
  std::int64_t offset_ = 0;
};

/// A scale, perhaps a minimum, then the codes. Without a minimum, the middle code is 0.
template <int bits, bool has_minimum>
Value decode_linear(Builder& b, BlockReader& block) {
  Value scale = block.half();
  Value minimum = has_minimum ? block.half() : nullptr;
  Value codes = block.real(bits == 4 ? block.nibbles() : block.five_bit_codes());
  return has_minimum ? b.add(b.mul(codes, scale), minimum)
                     : b.mul(map_scalar(b, Fn::sub, codes, 1 << (bits - 1)), scale);
}

template <bool has_sum>
Value decode_bytes(Builder& b, BlockReader& block) {
  Value scale = block.half();
  if (has_sum) block.bytes(2);
  return b.mul(block.signed_bytes(32), scale);
}

Value decode_nonlinear(Builder& b, BlockReader& block) {
  constexpr std::array<double, 16> levels{-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};
  Value scale = block.half();
  return b.mul(look_up(b, block.nibbles(), levels), scale);
}

/// The levels are those of fp4, doubled, and the scale is halved: so its last exponent does not overflow.
Value decode_microscaled(Builder& b, BlockReader& block) {
  constexpr std::array<double, 16> levels{0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  Value exponent = map_scalar(b, Fn::add, b.convert(block.bytes(1), DType::i64), 1023 - 128);
  Value scale = block.real(b.bitcast(map_scalar(b, Fn::shift_left, exponent, 52), DType::f64));
  return b.mul(look_up(b, block.nibbles(), levels), scale);
}

struct BlockFormat {
  std::string_view name;
  std::int64_t bytes;
  Value (*decode)(Builder&, BlockReader&);
};

constexpr BlockFormat block_formats[] = {
    {"q4_0", 18, decode_linear<4, false>}, {"q4_1", 20, decode_linear<4, true>},
    {"q5_0", 22, decode_linear<5, false>}, {"q5_1", 24, decode_linear<5, true>},
    {"q8_0", 34, decode_bytes<false>},     {"q8_1", 36, decode_bytes<true>},
    {"iq4_nl", 18, decode_nonlinear},      {"mxfp4", 17, decode_microscaled},
};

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

Value decode_gguf(Builder& b, Value bytes, std::string_view format) {
  std::vector<std::string_view> names;
  for (const BlockFormat& known : block_formats) {
    names.push_back(known.name);
    if (known.name != format) continue;
    BlockReader block(b, b.reshape(bytes, {floor_div(bytes->elements(), known.bytes), known.bytes}));
    return ravel(b, known.decode(b, block));
  }
  fail(ErrorKind::unsupported, "the GGUF format {} is not supported. These are: {}", quote(format),
       join(names));
}

Value look_up(Builder& b, Value codes, std::span<const double, 16> table) {
  return b.gather(b.constant(Tensor::of_doubles(DType::f32, {std::ssize(table)}, table)), codes, 0);
}

}  // namespace gk::ops
