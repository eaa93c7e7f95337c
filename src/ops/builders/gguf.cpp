#include "ops/builders/gguf.h"

#include <array>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/packing.h"
#include "ops/builders/shape.h"

namespace gk::ops {
namespace {

/// Reads the fields of GGUF blocks, [blocks, bytes], from front to back. Each has a row for each block.
class BlockReader {
 public:
  BlockReader(Builder& b, Value blocks) : b_(b), blocks_(blocks) {}

  Value bytes(std::int64_t count) {
    return b_.slice(blocks_, 1, std::exchange(offset_, offset_ + count), count);
  }
  Value signed_bytes(std::int64_t count) { return real(b_.bitcast(bytes(count), DType::i8)); }

  Value number(DType type) {
    const auto size = static_cast<std::int64_t>(size_of(type));
    Value bits = pack(b_, bytes(size), {.radix = 256}, size == 2 ? DType::u16 : DType::u32);
    return real(b_.bitcast(bits, type));
  }
  Value half() { return number(DType::f16); }

  /// The codes in `count` bytes: for each `run` bytes, the lowest field of each, then the next, and so on.
  Value codes(std::int64_t count, std::int64_t bits, std::int64_t run) {
    Value runs = b_.reshape(bytes(count), {blocks_->dim(0), count / run, run});
    return flatten(b_, b_.swap_axes(bit_fields(b_, runs, bits), 2, 3), 1);
  }
  Value nibbles() { return codes(16, 4, 16); }

  /// 32 codes: their top bits, then the nibbles below.
  Value five_bit_codes() {
    Value top = codes(4, 1, 1);
    return stacked(top, nibbles(), 4);
  }

  /// Puts the bits of `high` above the `low_bits` of `low`.
  Value stacked(Value high, Value low, int low_bits) {
    return b_.add(map_scalar(b_, Fn::mul, high, 1 << low_bits), low);
  }

  /// scale * sub_scales for each of a block's 256 codes. Each sub-scale serves an equal stretch of them.
  Value stretch_out(Value scale, Value sub_scales) {
    return repeat_elements(b_, b_.mul(scale, real(sub_scales)), {1, floor_div(256, sub_scales->dim(1))});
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

Value decode_q2_k(Builder& b, BlockReader& block) {
  Value pairs = block.codes(16, 4, 16);
  Value codes = block.real(block.codes(64, 2, 32));
  Value scales = block.stretch_out(block.half(), b.slice(pairs, 1, 0, 16));
  return b.sub(b.mul(scales, codes), block.stretch_out(block.half(), b.slice(pairs, 1, 16, 16)));
}

Value decode_q3_k(Builder& b, BlockReader& block) {
  Value top = block.codes(32, 1, 32);
  Value codes = map_scalar(b, Fn::sub, block.stacked(top, block.codes(64, 2, 32), 2), 4);
  Value low = block.codes(8, 4, 8);
  Value sub_scales = map_scalar(b, Fn::sub, block.stacked(block.codes(4, 2, 4), low, 4), 32);
  return b.mul(block.stretch_out(block.half(), sub_scales), block.real(codes));
}

/// q4_k and q5_k. Of eight 6-bit scales (or minimums), four fill the low bits of bytes whose high bits, with
/// a nibble each, make the other four.
template <int bits>
Value decode_k_with_minimums(Builder& b, BlockReader& block) {
  const std::array factors{block.half(), block.half()};
  Value sixes = b.convert(block.bytes(8), DType::i32);
  Value later = block.stacked(map_scalar(b, Fn::shift_right, sixes, 6), block.codes(4, 4, 4), 4);
  Value earlier = map_scalar(b, Fn::bit_and, sixes, 63);
  const auto stretched = [&](std::int64_t which) {
    return block.stretch_out(
        factors[which], b.concat({b.slice(earlier, 1, 4 * which, 4), b.slice(later, 1, 4 * which, 4)}, 1));
  };
  Value top = bits == 5 ? block.codes(32, 1, 32) : b.integer(0, DType::i32);
  return b.sub(b.mul(stretched(0), block.real(block.stacked(top, block.codes(128, 4, 32), 4))), stretched(1));
}

Value decode_q6_k(Builder& b, BlockReader& block) {
  Value low = block.codes(128, 4, 64);
  Value codes = map_scalar(b, Fn::sub, block.stacked(block.codes(64, 2, 32), low, 4), 32);
  Value sub_scales = block.signed_bytes(16);
  return b.mul(block.stretch_out(block.half(), sub_scales), block.real(codes));
}

Value decode_q8_k(Builder& b, BlockReader& block) {
  Value scale = block.number(DType::f32);
  return b.mul(block.signed_bytes(256), scale);
}

struct BlockFormat {
  std::string_view name;
  std::int64_t bytes;
  Value (*decode)(Builder&, BlockReader&);
};

constexpr BlockFormat block_formats[] = {
    {"q4_0", 18, decode_linear<4, false>},
    {"q4_1", 20, decode_linear<4, true>},
    {"q5_0", 22, decode_linear<5, false>},
    {"q5_1", 24, decode_linear<5, true>},
    {"q8_0", 34, decode_bytes<false>},
    {"q8_1", 36, decode_bytes<true>},
    {"iq4_nl", 18, decode_nonlinear},
    {"mxfp4", 17, decode_microscaled},
    {"q2_k", 84, decode_q2_k},
    {"q3_k", 110, decode_q3_k},
    {"q4_k", 144, decode_k_with_minimums<4>},
    {"q5_k", 176, decode_k_with_minimums<5>},
    {"q6_k", 210, decode_q6_k},
    {"q8_k", 292, decode_q8_k},
};

}  // namespace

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

}  // namespace gk::ops
