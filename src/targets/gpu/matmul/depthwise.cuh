// Depthwise convolutions, on any GPU. A thread keeps the sums of a small tile of pixels in registers, so that
// each input and weight that it reads serves several of them. Neighbouring threads take neighbouring
// channels.
#pragma once

#include "targets/gpu/device/functions.cuh"
#include "targets/gpu/matmul/depthwise_params.cuh"
#include "targets/gpu/matmul/position.cuh"

namespace gk::gpu::device {

/// One axis of a tile. Its results lie a dilation apart, and so do its inputs: result r takes tap t from
/// input r * Stride + t.
template <int Results, int Taps, int Stride>
struct TileAxis {
  static constexpr int kResults = Results;
  static constexpr int kTaps = Taps;
  static constexpr int kStride = Stride;
  static constexpr int kInputs = (Results - 1) * Stride + Taps;
};

/// A thread has Width channels. X and Y are TileAxis; taps along a third axis are a loop.
template <class T, int Width, class X, class Y, bool kHasPlanes, class Epilogue>
class DepthwiseKernel {
 public:
  GK_DEVICE DepthwiseKernel(const DepthwiseParams& params, const typename Epilogue::Args& args)
      : p_(params), args_(args) {}

  GK_DEVICE void run() {
    release_dependents();
    int rest = static_cast<int>(blockIdx.x * kDepthwiseThreads + threadIdx.x);
    if (rest >= p_.threads) return;
    channel_ = take(rest, p_.channel_groups) * Width;
    column_ = first_result(take(rest, p_.axes[0].tiles), p_.axes[0], X::kResults);
    row_ = first_result(take(rest, p_.axes[1].tiles), p_.axes[1], Y::kResults);
    const int plane = kHasPlanes ? take(rest, p_.axes[2].tiles) : 0;
    const T* image = static_cast<const T*>(p_.x) + rest * p_.image_stride + channel_;
    const T* weights = static_cast<const T*>(p_.weights) + channel_;
    const auto columns = Epilogue::load_columns(args_, channel_);
    wait_for_inputs();

    if constexpr (kHasPlanes) {
      const DepthwiseAxis& axis = p_.axes[2];
#pragma unroll 1
      for (int tap = 0; tap < p_.planes; ++tap, weights += X::kTaps * Y::kTaps * p_.channels) {
        const Input z = input_of(axis, plane, tap);
        add_plane(image + z.at * axis.element_stride, weights, z.mask);
      }
      finish(rest * axis.out + plane, columns);
    } else {
      add_plane(image, weights, ~0U);
      finish(rest, columns);
    }
  }

 private:
  using Piece = Packed<T, Width>;

  static GK_DEVICE int take(int& rest, const Divisor& count) {
    const int whole = rest;
    rest = divide(whole, count);
    return whole - rest * size(count);
  }

  /// The tiles of one stretch interleave.
  static GK_DEVICE int first_result(int tile, const DepthwiseAxis& axis, int results) {
    const int phase = take(tile, axis.dilation);
    return tile * results * size(axis.dilation) + phase;
  }

  /// Padding is read from a place that exists and then masked, which costs less than a branch.
  struct Input {
    int at;
    u32 mask;
  };

  static GK_DEVICE Input input_of(const DepthwiseAxis& axis, int first_result, int number) {
    const int at = first_result * axis.stride - axis.before + number * size(axis.dilation);
    const bool is_inside = static_cast<u32>(at) < static_cast<u32>(axis.extent);
    return {is_inside ? at : 0, is_inside ? ~0U : 0U};
  }

  static GK_DEVICE void read(f32 (&values)[Width], const T* address, u32 mask) {
    Piece piece = load_first<Width, Width, false>(address, Width);
#pragma unroll
    for (auto& word : piece.words.lanes) word &= mask;
#pragma unroll
    for (int i = 0; i < Width; ++i) values[i] = widen(piece[i]);
  }

  GK_DEVICE void add_plane(const T* plane, const T* weights, u32 plane_mask) {
    f32 factors[Y::kTaps][X::kTaps][Width];
#pragma unroll
    for (int line = 0; line < Y::kInputs; ++line) {
      // The first row of results meets each row of the window first.
      if (line < Y::kTaps) {
#pragma unroll
        for (int tap = 0; tap < X::kTaps; ++tap)
          read(factors[line][tap], weights + (line * X::kTaps + tap) * p_.channels, ~0U);
      }
      const Input y = input_of(p_.axes[1], row_, line);
      const T* pixels = plane + y.at * p_.axes[1].element_stride;
#pragma unroll
      for (int place = 0; place < X::kInputs; ++place) {
        const Input x = input_of(p_.axes[0], column_, place);
        f32 values[Width];
        read(values, pixels + x.at * static_cast<int>(p_.axes[0].element_stride),
             x.mask & y.mask & plane_mask);
        add_pixel(values, factors, line, place);
      }
    }
  }

  GK_DEVICE void add_pixel(const f32 (&values)[Width], const f32 (&factors)[Y::kTaps][X::kTaps][Width],
                           int line, int place) {
#pragma unroll
    for (int row = 0; row < Y::kResults; ++row) {
#pragma unroll
      for (int column = 0; column < X::kResults; ++column) {
        const int down = line - row * Y::kStride;
        const int across = place - column * X::kStride;
        if (down < 0 || down >= Y::kTaps || across < 0 || across >= X::kTaps) continue;
        f32(&sums)[Width] = sums_[row][column][0];
#pragma unroll
        for (int i = 0; i < Width; ++i) sums[i] = fmaf(values[i], factors[down][across][i], sums[i]);
      }
    }
  }

  /// `plane` counts through all images.
  GK_DEVICE void finish(int plane, const typename Epilogue::Columns& columns) const {
    const DepthwiseAxis& across = p_.axes[0];
    const DepthwiseAxis& down = p_.axes[1];
#pragma unroll
    for (int row = 0; row < Y::kResults; ++row) {
      const int y = row_ + row * size(down.dilation);
      if (y >= down.out) return;
      const int first_pixel = (plane * down.out + y) * across.out;
      // A row's loads come before its stores, which the compiler could not move them past.
      typename Epilogue::Loaded loaded[X::kResults];
#pragma unroll
      for (int column = 0; column < X::kResults; ++column) {
        const int x = lesser(column_ + column * size(across.dilation), across.out - 1);
        loaded[column] = Epilogue::load(args_, {first_pixel + x, channel_});
      }
#pragma unroll
      for (int column = 0; column < X::kResults; ++column) {
        const int x = column_ + column * size(across.dilation);
        if (x < across.out)
          Epilogue::apply(args_, {first_pixel + x, channel_}, columns, loaded[column], sums_[row][column]);
      }
    }
  }

  const DepthwiseParams& p_;
  const typename Epilogue::Args& args_;
  int channel_ = 0;
  int column_ = 0;
  int row_ = 0;
  f32 sums_[Y::kResults][X::kResults][1][Width] = {};
};

}  // namespace gk::gpu::device
