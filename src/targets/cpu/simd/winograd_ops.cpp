// The transforms of Winograd's F(4x4, 3x3), at the points 0, 1, -1, 2, -2 and infinity.
#include "targets/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/simd/winograd_ops.cpp"
#include <hwy/foreach_target.h>

#include "targets/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {
namespace {

constexpr int kSide = WinogradOps::kPatchSide;

/// Each transforms one line: `in` and `out` are `step` apart.
HWY_INLINE void spread_weights(const Vector* in, Vector* out, int step) {
  const Vector first = in[0];
  const Vector middle = in[step];
  const Vector last = in[2 * step];
  const Vector even = hn::MulAdd(last, splat(4), first);
  out[0] = first * splat(0.25F);
  out[step] = (first + last + middle) / splat(-6);
  out[2 * step] = (first + last - middle) / splat(-6);
  out[3 * step] = hn::MulAdd(middle, splat(2), even) / splat(24);
  out[4 * step] = hn::NegMulAdd(middle, splat(2), even) / splat(24);
  out[5 * step] = last;
}

HWY_INLINE void spread_line(const Vector (&in)[kSide], Vector (&out)[kSide]) {
  const Vector even_at_one = hn::NegMulAdd(in[2], splat(4), in[4]);
  const Vector odd_at_one = hn::NegMulAdd(in[1], splat(4), in[3]);
  const Vector even_at_two = in[4] - in[2];
  const Vector odd_at_two = in[3] - in[1];
  out[0] = hn::MulAdd(in[0] - in[2], splat(4), even_at_two);
  out[1] = even_at_one + odd_at_one;
  out[2] = even_at_one - odd_at_one;
  out[3] = hn::MulAdd(odd_at_two, splat(2), even_at_two);
  out[4] = hn::NegMulAdd(odd_at_two, splat(2), even_at_two);
  out[5] = hn::NegMulAdd(odd_at_two, splat(4), in[5] - in[3]);
}

HWY_INLINE void gather_line(const Vector (&in)[kSide], Vector (&out)[4]) {
  const Vector even_at_one = in[1] + in[2];
  const Vector odd_at_one = in[1] - in[2];
  const Vector even_at_two = in[3] + in[4];
  const Vector odd_at_two = in[3] - in[4];
  out[0] = in[0] + even_at_one + even_at_two;
  out[1] = hn::MulAdd(odd_at_two, splat(2), odd_at_one);
  out[2] = hn::MulAdd(even_at_two, splat(4), even_at_one);
  out[3] = hn::MulAdd(odd_at_two, splat(8), odd_at_one) + in[5];
}

void transform_weights(const float* taps, float* points, Index count) {
  for (Index lane = 0; lane < count; lane += kLanes) {
    Vector grid[kSide * kSide];
    for (int tap = 0; tap < 9; ++tap) grid[tap / 3 * kSide + tap % 3] = load(taps + tap * count + lane);
    for (int row = 0; row < 3; ++row) spread_weights(grid + row * kSide, grid + row * kSide, 1);
    for (int column = 0; column < kSide; ++column) spread_weights(grid + column, grid + column, kSide);
    for (int point = 0; point < kSide * kSide; ++point) store(grid[point], points + point * count + lane);
  }
}

void transform_input(const float* const* pixels, Index channels, float* points, Index point_stride) {
  for (Index lane = 0; lane < channels; lane += kLanes) {
    Vector columns[kSide][kSide];
    Vector in[kSide];
    Vector out[kSide];
    for (int row = 0; row < kSide; ++row) {
      GK_UNROLL for (int column = 0; column < kSide; ++column) in[column] =
          load(pixels[row * kSide + column] + lane);
      spread_line(in, out);
      GK_UNROLL for (int column = 0; column < kSide; ++column) columns[column][row] = out[column];
    }
    for (int column = 0; column < kSide; ++column) {
      spread_line(columns[column], out);
      GK_UNROLL for (int row = 0; row < kSide; ++row)
          store(out[row], points + (row * kSide + column) * point_stride + lane);
    }
  }
}

void transform_output(const float* points, Index point_stride, Index height, Index pitch,
                      const Product& result) {
  const Product to = result;
  for (Index lane = 0; lane < to.columns; lane += kLanes) {
    Vector rows[4][kSide];
    Vector in[kSide];
    Vector out[4];
    for (int column = 0; column < kSide; ++column) {
      GK_UNROLL for (int row = 0; row < kSide; ++row) in[row] =
          load(points + (row * kSide + column) * point_stride + lane);
      gather_line(in, out);
      GK_UNROLL for (int row = 0; row < 4; ++row) rows[row][column] = out[row];
    }
    const Vector bias = to.bias ? load(to.bias + lane) : splat(0);
    for (Index row = 0; row < height; ++row) {
      gather_line(rows[row], out);
      GK_UNROLL for (int column = 0; column < 4; ++column) {
        if (column >= to.rows) break;
        const Index pixel = row * pitch + column;
        Vector value = out[column] + bias;
        if (to.addend) value = value + load(to.addend + pixel * to.addend_stride + lane);
        store(to.relu ? relu(value) : value, to.c + pixel * to.c_stride + lane);
      }
    }
  }
}

constexpr WinogradOps kWinogradOps{transform_weights, transform_input, transform_output};

}  // namespace
}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gk::cpu {

const WinogradOps& winograd_ops(InstructionSet set) { return GK_FOR_INSTRUCTION_SET(set, kWinogradOps); }

}  // namespace gk::cpu
#endif
