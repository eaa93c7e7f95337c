#include "targets/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/simd/vector_ops.cpp"
#include <hwy/foreach_target.h>

#include <utility>

#include "targets/cpu/simd/math-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {
namespace {

using ir::Fn;

template <class Mask>
HWY_INLINE Vector truth(Mask mask) {
  return hn::IfThenElseZero(mask, splat(1));
}

template <Fn fn>
HWY_INLINE Vector evaluate(Vector x) {
  if constexpr (fn == Fn::neg) return hn::Neg(x);
  if constexpr (fn == Fn::abs) return hn::Abs(x);
  if constexpr (fn == Fn::sqrt) return hn::Sqrt(x);
  if constexpr (fn == Fn::rsqrt) return splat(1) / hn::Sqrt(x);
  if constexpr (fn == Fn::exp) return exp(x);
  if constexpr (fn == Fn::log) return log(x);
  if constexpr (fn == Fn::sin) return sin(x);
  if constexpr (fn == Fn::cos) return cos(x);
  if constexpr (fn == Fn::tanh) return tanh(x);
  if constexpr (fn == Fn::erf) return erf(x);
  if constexpr (fn == Fn::sigmoid) return sigmoid(x);
  if constexpr (fn == Fn::relu) return relu(x);
  if constexpr (fn == Fn::silu) return silu(x);
  if constexpr (fn == Fn::gelu) return gelu(x);
  if constexpr (fn == Fn::gelu_tanh) return gelu_tanh(x);
  if constexpr (fn == Fn::is_nan) return truth(hn::IsNaN(x));
  if constexpr (fn == Fn::bit_not) return truth(x == splat(0));
  if constexpr (fn == Fn::floor) return hn::Floor(x);
  if constexpr (fn == Fn::ceil) return hn::Ceil(x);
  if constexpr (fn == Fn::round) return hn::Round(x);
}

template <Fn fn>
HWY_INLINE Vector evaluate(Vector a, Vector b) {
  if constexpr (fn == Fn::add) return a + b;
  if constexpr (fn == Fn::sub) return a - b;
  if constexpr (fn == Fn::mul) return a * b;
  if constexpr (fn == Fn::div) return a / b;
  if constexpr (fn == Fn::min) return lesser(a, b);
  if constexpr (fn == Fn::max) return greater(a, b);
  if constexpr (fn == Fn::bit_and) return hn::And(a, b);
  if constexpr (fn == Fn::bit_or) return hn::Or(a, b);
  if constexpr (fn == Fn::bit_xor) return hn::Xor(a, b);
  if constexpr (fn == Fn::equal) return truth(a == b);
  if constexpr (fn == Fn::less) return truth(a < b);
  if constexpr (fn == Fn::less_equal) return truth(a <= b);
}

template <Fn fn>
HWY_INLINE Vector evaluate(Vector condition, Vector yes, Vector no) {
  return hn::IfThenElse(condition == splat(0), no, yes);
}

/// Walks down the rows of an operand that varies along them.
template <class T>
class RowReader {
 public:
  HWY_INLINE explicit RowReader(const Tile& tile) : data_(tile.row<T>(0)), stride_(tile.row_stride) {}
  HWY_INLINE void start_row() {}
  HWY_INLINE void end_row() { data_ += stride_; }
  HWY_INLINE Vector at(Index lane) const { return load(data_ + lane); }
  HWY_INLINE Vector first(Index lane, Index count) const { return load_first(data_ + lane, count); }

 private:
  const T* data_;
  Index stride_;
};

/// Likewise for one with a lane stride of 0.
template <class T>
class RepeatReader {
 public:
  HWY_INLINE explicit RepeatReader(const Tile& tile) : data_(tile.row<T>(0)), stride_(tile.row_stride) {}
  HWY_INLINE void start_row() {
    if constexpr (std::is_same_v<T, float>) {
      value_ = splat(*data_);
    } else {
      value_ = splat(hn::GetLane(load_first(data_, 1)));
    }
  }
  HWY_INLINE void end_row() { data_ += stride_; }
  HWY_INLINE Vector at(Index /*lane*/) const { return value_; }
  HWY_INLINE Vector first(Index /*lane*/, Index /*count*/) const { return value_; }

 private:
  const T* data_;
  Index stride_;
  Vector value_ = splat(0);
};

template <class Loop, class... Readers, std::size_t... operand>
HWY_INLINE void run_loop(const Tile& out, const Tile* in, Index rows, Index lanes,
                         std::index_sequence<operand...>) {
  Loop::run(out, rows, lanes, Readers(in[operand])...);
}

/// Calls Loop::run with a reader for each operand, so that every mix of them gets a loop of its own.
template <class Loop, class T, int Operands, class... Readers>
void with_readers(const Tile& out, const Tile* in, Index rows, Index lanes) {
  if constexpr (sizeof...(Readers) == Operands) {
    run_loop<Loop, Readers...>(out, in, rows, lanes, std::make_index_sequence<Operands>());
  } else if (in[sizeof...(Readers)].lane_stride == 0) {
    with_readers<Loop, T, Operands, Readers..., RepeatReader<T>>(out, in, rows, lanes);
  } else {
    with_readers<Loop, T, Operands, Readers..., RowReader<T>>(out, in, rows, lanes);
  }
}

/// Stores what Operation::compute makes of the operands.
template <class Operation, class Out = float>
struct MapLoop {
  template <class... Readers>
  static HWY_INLINE void run(const Tile out, Index rows, Index lanes, Readers... in) {
    const Index rest = lanes % kLanes;
    const Index whole = lanes - rest;
    Out* result = out.row<Out>(0);
    for (Index row = 0; row < rows; ++row, result += out.row_stride) {
      (in.start_row(), ...);
#pragma GCC unroll 2
      for (Index lane = 0; lane < whole; lane += kLanes)
        store(Operation::compute(in.at(lane)...), result + lane);
      if (rest > 0) store_first(Operation::compute(in.first(whole, rest)...), result + whole, rest);
      (in.end_row(), ...);
    }
  }
};

template <Fn fn>
struct Function {
  template <class... Vectors>
  static HWY_INLINE Vector compute(Vectors... operands) {
    return evaluate<fn>(operands...);
  }
};

struct Identity {
  static HWY_INLINE Vector compute(Vector x) { return x; }
};

template <Fn fn, int Operands>
constexpr TileFn kMap = with_readers<MapLoop<Function<fn>>, float, Operands>;

template <class From, class To>
constexpr TileFn kConvert = with_readers<MapLoop<Identity, To>, From, 1>;

template <int Operands, Fn... fns>
TileFn find_among(Fn fn) {
  TileFn found = nullptr;
  ((found = fn == fns ? kMap<fns, Operands> : found), ...);
  return found;
}

TileFn find_map(Fn fn) {
  using enum Fn;
  if (fn == select) return kMap<select, 3>;
  if (ir::arity(fn) == 2) {
    return find_among<2, add, sub, mul, div, min, max, bit_and, bit_or, bit_xor, equal, less, less_equal>(fn);
  }
  // Highway's emulated rounding is wrong just under a half, and its sines need fused multiplication.
  if constexpr (kLanes >= 8) {
    if (const TileFn found = find_among<1, round, log, sin, cos>(fn)) return found;
  }
  return find_among<1, neg, abs, sqrt, rsqrt, exp, tanh, erf, sigmoid, relu, silu, gelu, gelu_tanh, is_nan,
                    bit_not, floor, ceil>(fn);
}

template <Fn fn>
HWY_INLINE float fold_vector(Vector value) {
  if constexpr (fn == Fn::add) return sum_of_lanes(value);
  if (!hn::AllFalse(kFloats, hn::IsNaN(value))) return std::numeric_limits<float>::quiet_NaN();
  return hn::GetLane(fn == Fn::min ? hn::MinOfLanes(kFloats, value) : hn::MaxOfLanes(kFloats, value));
}

template <Fn fn>
struct FoldLoop {
  template <class Reader>
  static HWY_INLINE void run(const Tile& out, Index rows, Index lanes, Reader x) {
    const Vector identity = splat(fn == Fn::add ? 0 : fn == Fn::min ? kInfinity : -kInfinity);
    for (Index row = 0; row < rows; ++row, x.end_row()) {
      x.start_row();
      Vector parts[4] = {identity, identity, identity, identity};
      Index lane = 0;
      for (; lane + 4 * kLanes <= lanes; lane += 4 * kLanes) {
        GK_UNROLL for (int part = 0; part < 4; ++part) parts[part] =
            evaluate<fn>(parts[part], x.at(lane + part * kLanes));
      }
      Vector all = evaluate<fn>(evaluate<fn>(parts[0], parts[1]), evaluate<fn>(parts[2], parts[3]));
      for (; lane + kLanes <= lanes; lane += kLanes) all = evaluate<fn>(all, x.at(lane));
      if (const Index rest = lanes - lane; rest > 0) {
        all = evaluate<fn>(all, hn::IfThenElse(hn::FirstN(kFloats, rest), x.first(lane, rest), identity));
      }
      *out.row<float>(row) = fold_vector<fn>(all);
    }
  }
};

TileFn find_fold(Fn fn) {
  if (fn == Fn::add) return with_readers<FoldLoop<Fn::add>, float, 1>;
  if (fn == Fn::min) return with_readers<FoldLoop<Fn::min>, float, 1>;
  if (fn == Fn::max) return with_readers<FoldLoop<Fn::max>, float, 1>;
  return nullptr;
}

template <class Byte>
void widen_bytes(const Tile& out, const Tile* in, Index rows, Index lanes) {
  const hn::ScalableTag<std::int16_t> words;
  const auto width = static_cast<Index>(hn::Lanes(words));
  for (Index row = 0; row < rows; ++row) {
    const Byte* const from = in->row<Byte>(row);
    auto* const to = out.row<std::int16_t>(row);
    Index lane = 0;
    for (; in->lane_stride == 1 && lane + width <= lanes; lane += width)
      hn::StoreU(hn::PromoteTo(words, hn::LoadU(hn::Rebind<Byte, decltype(words)>(), from + lane)), words,
                 to + lane);
    for (; lane < lanes; ++lane) to[lane] = std::int16_t{from[lane * in->lane_stride]};
  }
}

void copy_bytes(const Tile& out, const Tile* in, Index rows, Index lanes) {
  for (Index row = 0; row < rows; ++row) {
    if (in->lane_stride == 1) {
      std::memcpy(out.row<char>(row), in->row<char>(row), lanes);
    } else {
      std::memset(out.row<char>(row), *in->row<char>(row), lanes);
    }
  }
}

TileFn find_convert(DType from, DType to) {
  if (to == DType::u8 && from == DType::u8) return copy_bytes;
  if (to == DType::i16 && from == DType::u8) return widen_bytes<std::uint8_t>;
  if (to == DType::i16 && from == DType::i8) return widen_bytes<std::int8_t>;
  const auto between = [&]<class T>(T /*other*/) {
    return to == DType::f32 ? kConvert<T, float> : kConvert<float, T>;
  };
  if (from != DType::f32 && to != DType::f32) return nullptr;
  switch (to == DType::f32 ? from : to) {
    case DType::f32: return kConvert<float, float>;
    case DType::f16: return between(hwy::float16_t{});
    case DType::bf16: return between(hwy::bfloat16_t{});
    case DType::i8: return between(std::int8_t{});
    case DType::u8: return between(std::uint8_t{});
    case DType::i32: return between(std::int32_t{});
    default: return nullptr;
  }
}

/// The bits of the integers travel in fp32 vectors.
template <Fn fn>
struct IntegerFunction {
  static HWY_INLINE Vector compute(Vector left, Vector right) {
    const auto a = hn::BitCast(kBits, left);
    const auto b = hn::BitCast(kBits, right);
    return hn::BitCast(kFloats, fn == Fn::add ? a + b : fn == Fn::sub ? a - b : a * b);
  }
};

TileFn find_i32_map(Fn fn) {
  if (fn == Fn::add) return with_readers<MapLoop<IntegerFunction<Fn::add>>, float, 2>;
  if (fn == Fn::sub) return with_readers<MapLoop<IntegerFunction<Fn::sub>>, float, 2>;
  if (fn == Fn::mul) return with_readers<MapLoop<IntegerFunction<Fn::mul>>, float, 2>;
  return nullptr;
}

HWY_INLINE void transpose_four(std::uint32_t* out, Index out_stride, const std::uint32_t* in,
                               Index in_stride) {
#if HWY_TARGET == HWY_SCALAR
  for (int index = 0; index < 16; ++index)
    out[index / 4 * out_stride + index % 4] = in[index % 4 * in_stride + index / 4];
#else
  const hn::Full128<std::uint32_t> four;
  const auto a = hn::LoadU(four, in);
  const auto b = hn::LoadU(four, in + in_stride);
  const auto c = hn::LoadU(four, in + 2 * in_stride);
  const auto d = hn::LoadU(four, in + 3 * in_stride);
  const auto ac_low = hn::InterleaveLower(four, a, c);
  const auto ac_high = hn::InterleaveUpper(four, a, c);
  const auto bd_low = hn::InterleaveLower(four, b, d);
  const auto bd_high = hn::InterleaveUpper(four, b, d);
  hn::StoreU(hn::InterleaveLower(four, ac_low, bd_low), four, out);
  hn::StoreU(hn::InterleaveUpper(four, ac_low, bd_low), four, out + out_stride);
  hn::StoreU(hn::InterleaveLower(four, ac_high, bd_high), four, out + 2 * out_stride);
  hn::StoreU(hn::InterleaveUpper(four, ac_high, bd_high), four, out + 3 * out_stride);
#endif
}

/// Both extents are at least 4. The last blocks overlap those before them.
void transpose_tile(const Tile& out, const Tile* in, Index rows, Index lanes) {
  auto* const to = out.row<std::uint32_t>(0);
  const auto* const from = in->row<std::uint32_t>(0);
  const Index to_stride = out.row_stride;
  const Index from_stride = in->lane_stride;
  for (Index next_lane = 0; next_lane < lanes; next_lane += 4) {
    const Index lane = std::min(next_lane, lanes - 4);
    for (Index next_row = 0; next_row < rows; next_row += 4) {
      const Index row = std::min(next_row, rows - 4);
      transpose_four(to + row * to_stride + lane, to_stride, from + lane * from_stride + row, from_stride);
    }
  }
}

/// Scales and biases the scores, pads them to whole vectors with -inf, and returns the largest.
HWY_INLINE float finish_scores(float* scores, Index count, float scale, const float* bias) {
  Vector peaks = splat(-kInfinity);
  Index lane = 0;
  for (; lane + kLanes <= count; lane += kLanes) {
    const Vector score = hn::MulAdd(load(scores + lane), splat(scale), bias ? load(bias + lane) : splat(0));
    store(score, scores + lane);
    peaks = hn::Max(peaks, score);
  }
  if (const Index rest = count - lane; rest > 0) {
    Vector score =
        hn::MulAdd(load(scores + lane), splat(scale), bias ? load_first(bias + lane, rest) : splat(0));
    score = hn::IfThenElse(hn::FirstN(kFloats, rest), score, splat(-kInfinity));
    store(score, scores + lane);
    peaks = hn::Max(peaks, score);
  }
  return hn::GetLane(hn::MaxOfLanes(kFloats, peaks));
}

/// e^x for x <= 0. Weights too small to matter are 0, which keeps slow subnormal numbers out of the sums.
HWY_INLINE Vector weight(Vector x) {
  const auto vanishes = x < splat(-64);
  return hn::IfThenZeroElse(vanishes, exp_in_range(hn::IfThenZeroElse(vanishes, x)));
}

float soften(float* scores, Index count, float scale, const float* bias, float& peak, float& total) {
  const float earlier = peak;
  peak = std::max(peak, finish_scores(scores, count, scale, bias));
  // While every key is masked, -inf must not be taken from itself.
  const Vector shift = splat(peak == -kInfinity ? 0 : peak);
  Vector sum = splat(0);
  for (Index lane = 0; lane < count; lane += kLanes) {
    const Vector value = weight(load(scores + lane) - shift);
    store(value, scores + lane);
    sum = sum + value;
  }
  const float factor = hn::GetLane(weight(splat(earlier) - shift));
  total = total * factor + sum_of_lanes(sum);
  return factor;
}

constexpr VectorOps kVectorOps{find_map,       find_i32_map, find_fold, find_convert, kConvert<float, float>,
                               transpose_tile, soften};

}  // namespace
}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gk::cpu {

const VectorOps& vector_ops(InstructionSet set) { return GK_FOR_INSTRUCTION_SET(set, kVectorOps); }

}  // namespace gk::cpu
#endif
