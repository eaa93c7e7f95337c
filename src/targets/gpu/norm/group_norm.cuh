// Group normalisation over [image, pixel, channel].
//
// A thread keeps to one vector of channels, whichever groups they fall in. It sums in fp32, around a value
// that it has seen, so that a large mean cancels nothing; the threads' sums are added in fp64, in a fixed
// order.
#pragma once

#include "targets/gpu/device/functions.cuh"
#include "targets/gpu/norm/arguments.cuh"

namespace gk::gpu::device::group_norm {

/// A thread has `kDepth` vectors in flight. `kMomentColumns` is kir::Moments::columns, or 0.
template <class T, class Epilogue, int kDepth, int kMomentColumns>
class GroupNorm {
 public:
  GK_DEVICE GroupNorm(const Args& args, const typename Epilogue::Args& epilogue)
      : args_(args), epilogue_(epilogue) {
    const int block = static_cast<int>(blockIdx.x);
    set_ = divide(block, args.chunks);
    chunk_ = block - set_ * value_of(args.chunks);
    image_ = divide(set_, args.slabs);
    const int slab = set_ - image_ * value_of(args.slabs);
    row_ = divide(thread(), args.lanes);
    lane_ = thread() - row_ * value_of(args.lanes);
    const int channel = (slab * value_of(args.lanes) + lane_) * kWidth;
    channel_ = lesser(channel, args.channels - kWidth);
    first_pixel_ = chunk_ * args.rows + row_;
    end_pixel_ = row_ < args.rows && channel < args.channels ? args.pixels : 0;
    x_ = static_cast<const T*>(args.x) + image_ * args.image_stride + channel_;
#pragma unroll
    for (int c = 0; c < kWidth; ++c) groups_[c] = divide(lane_ * kWidth + c, args.group_channels);
  }

  GK_DEVICE void run() {
    const int chunks = value_of(args_.chunks);
    auto* scalings = reinterpret_cast<Scaling*>(shared_memory());
    auto* pieces = reinterpret_cast<Piece*>(scalings + args_.slab_groups + args_.slab_groups % 2);
    Sums* partials = args_.partials + i64{set_} * args_.slab_groups * chunks;
    const auto columns = Epilogue::load_columns(epilogue_, channel_);

    if (args_.phase == Phase::normalise) {
      // The first launch lets this one start only once x is there.
      release_dependents();
      load_batch(last_batch());
      wait_for_inputs();
      add_groups(
          args_.chunk_team_bits, [&](int group) { return Span{group * chunks, (group + 1) * chunks}; },
          [&](int i) { return partials[i]; },
          [&](int group, const Sums& sums) { scalings[group] = scaling_of(sums); });
    } else {
      wait_for_inputs();
      release_dependents();
      if (kMomentColumns > 0 && args_.moments != nullptr) {
        if (args_.phase == Phase::whole) load_batch(last_batch());
        sum_own_moments(pieces);
      } else {
        sum_own_pixels(pieces);
      }
      __syncthreads();
      add_groups(
          args_.team_bits, [&](int group) { return pieces_of(group); },
          [&](int i) { return sums_of(pieces[i]); },
          [&](int group, const Sums& sums) {
            if (args_.phase == Phase::whole) {
              scalings[group] = scaling_of(sums);
            } else {
              partials[group * chunks + chunk_] = sums;
            }
          });
      if (args_.phase == Phase::statistics) return;
    }
    __syncthreads();
    normalise(scalings, columns);
  }

 private:
  static constexpr int kWidth = Epilogue::kWidth;

  /// One thread's sums over those of its channels that are in one group, of distances from `origin`.
  struct alignas(16) Piece {
    f32 count;
    f32 origin;
    f32 plain;
    f32 squared;
  };

  struct alignas(8) Scaling {
    f32 factor;
    f32 shift;
  };

  struct Span {
    int begin;
    int end;
  };

  static GK_DEVICE int thread() { return static_cast<int>(threadIdx.x); }
  static GK_DEVICE int value_of(const Divisor& divisor) { return static_cast<int>(divisor.value); }

  static GK_DEVICE Sums sums_of(const Piece& piece) {
    const f64 origin = piece.origin;
    const f64 distances = piece.plain;
    const f64 plain = piece.count * origin + distances;
    return {plain, origin * (plain + distances) + piece.squared};
  }

  GK_DEVICE Scaling scaling_of(const Sums& sums) const {
    const f64 mean = sums.plain * args_.share;
    const f32 variance = max_or_nan(static_cast<f32>(sums.squared * args_.share - mean * mean), 0.0F);
    const f32 factor = rsqrtf(variance + args_.epsilon);
    return {factor, -static_cast<f32>(mean) * factor};
  }

  /// Pieces are ordered by the sum of their lane and their group, which keeps each group's together.
  GK_DEVICE Span pieces_of(int group) const {
    const int first = group * value_of(args_.group_channels);
    const int last = first + value_of(args_.group_channels) - 1;
    return {(first / kWidth + group) * args_.rows, (last / kWidth + group + 1) * args_.rows};
  }

  /// Pixels are counted from the end, which the kernel before this one wrote last and left in the cache.
  GK_DEVICE int place_of(int pixel) const { return args_.pixels - 1 - pixel; }
  GK_DEVICE int batch_pixels() const { return kDepth * args_.pixel_step; }
  GK_DEVICE int last_batch() const { return first_pixel_ + args_.last_batch; }

  GK_DEVICE void load_vector(int i, int pixel) {
    using Bits = typename Word<sizeof(T) * kWidth>::Type;
    if (pixel >= end_pixel_) return;
    const auto* address = reinterpret_cast<const Bits*>(x_ + i64{place_of(pixel)} * args_.pixel_stride);
    batch_[i] = bit_cast<Packed<T, kWidth>>(load_coherent(address));
  }

  GK_DEVICE void load_batch(int first) {
#pragma unroll
    for (int i = 0; i < kDepth; ++i) load_vector(i, first + i * args_.pixel_step);
  }

  /// Leaves the last batch loaded.
  GK_DEVICE void sum_own_pixels(Piece* pieces) {
    load_batch(first_pixel_);
    f32 origins[kWidth];
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      origins[c] = c > 0 && groups_[c] == groups_[c - 1] ? origins[c - 1] : widen(batch_[0][c]);
    }

    f32 count = 0;
    f32 plain[kWidth] = {};
    f32 squared[kWidth] = {};
#pragma unroll 1
    for (int first = first_pixel_; first <= last_batch(); first += batch_pixels()) {
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const int pixel = first + i * args_.pixel_step;
        if (pixel >= end_pixel_) break;
        count += 1;
#pragma unroll
        for (int c = 0; c < kWidth; ++c) {
          const f32 distance = widen(batch_[i][c]) - origins[c];
          plain[c] += distance;
          squared[c] = fmaf(distance, distance, squared[c]);
        }
        load_vector(i, pixel + batch_pixels());
      }
    }

    if (row_ >= args_.rows) return;
    Piece piece = {};
#pragma unroll
    for (int c = 0; c < kWidth; ++c) {
      piece = {piece.count + count, origins[c], piece.plain + plain[c], piece.squared + squared[c]};
      if (c == kWidth - 1 || groups_[c + 1] != groups_[c]) {
        pieces[(lane_ + groups_[c]) * args_.rows + row_] = piece;
        piece = {};
      }
    }
  }

  /// Likewise from what the kernel before has summed, which has a row for every 16 pixels.
  GK_DEVICE void sum_own_moments(Piece* pieces) const {
    constexpr int kColumns = kMomentColumns > 0 ? kMomentColumns : kWidth;
    constexpr int kBlocks = kWidth / kColumns;
    const int lines = args_.pixels / 16;
    const f32* first = args_.moments + (i64{image_} * lines * args_.channels + channel_) / kColumns * 2;
    f32 count = 0;
    Sums sums[kBlocks] = {};
#pragma unroll 4
    for (int line = first_pixel_; line < end_pixel_ / 16; line += args_.pixel_step) {
      const auto moments = load<2 * kBlocks>(first + i64{line} * (args_.channels / kColumns * 2));
      count += 16 * kColumns;
#pragma unroll
      for (int b = 0; b < kBlocks; ++b)
        sums[b] = {sums[b].plain + moments[2 * b], sums[b].squared + moments[2 * b + 1]};
    }

    if (row_ >= args_.rows) return;
    f32 values = 0;
    Sums total = {};
#pragma unroll
    for (int b = 0; b < kBlocks; ++b) {
      values += count;
      total = {total.plain + sums[b].plain, total.squared + sums[b].squared};
      const int group = groups_[b * kColumns];
      if (b < kBlocks - 1 && groups_[lesser(b + 1, kBlocks - 1) * kColumns] == group) continue;
      const f32 origin = static_cast<f32>(total.plain) / greater(values, 1.0F);
      const f64 distances = total.plain - f64{values} * origin;
      pieces[(lane_ + group) * args_.rows + row_] = {
          values, origin, static_cast<f32>(distances),
          static_cast<f32>(total.squared - origin * (total.plain + distances))};
      values = 0;
      total = {};
    }
  }

  /// For each group of the slab, a team of 2 ^ team_bits lanes adds `term(i)` over `span_of(group)` and calls
  /// `take(group, total)`.
  template <class SpanOf, class Term, class Take>
  GK_DEVICE void add_groups(int team_bits, SpanOf span_of, Term term, Take take) const {
    const int size = 1 << team_bits;
    const int lane = thread() & (size - 1);
#pragma unroll 1
    for (int group = thread() >> team_bits; any_in_warp(group < args_.slab_groups);
         group += static_cast<int>(blockDim.x) >> team_bits) {
      const Span span = group < args_.slab_groups ? span_of(group) : Span{};
      Sums total = {};
#pragma unroll 1
      for (int first = span.begin + lane; first < span.end; first += 4 * size) {
        Sums terms[4];
#pragma unroll
        for (int i = 0; i < 4; ++i) terms[i] = term(lesser(first + i * size, span.end - 1));
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (first + i * size < span.end)
            total = {total.plain + terms[i].plain, total.squared + terms[i].squared};
        }
      }
#pragma unroll
      for (int mask = 1; mask < 32; mask *= 2) {
        if (mask >= size) break;
        total = {total.plain + shuffle_xor(total.plain, mask),
                 total.squared + shuffle_xor(total.squared, mask)};
      }
      if (lane == 0 && group < args_.slab_groups) take(group, total);
    }
  }

  /// Goes backwards from the batch at hand, as what was read last is likeliest to be in the cache.
  GK_DEVICE void normalise(const Scaling* scalings, const typename Epilogue::Columns& columns) {
    Scaling own[kWidth];
#pragma unroll
    for (int c = 0; c < kWidth; ++c) own[c] = scalings[groups_[c]];
#pragma unroll 1
    for (int first = last_batch(); first >= first_pixel_; first -= batch_pixels()) {
#pragma unroll
      for (int i = 0; i < kDepth; ++i) {
        const int pixel = first + i * args_.pixel_step;
        f32 normalised[1][kWidth];
#pragma unroll
        for (int c = 0; c < kWidth; ++c)
          normalised[0][c] = fmaf(widen(batch_[i][c]), own[c].factor, own[c].shift);
        if (first > first_pixel_) load_vector(i, pixel - batch_pixels());
        if (pixel >= end_pixel_) continue;
        const int at[3] = {image_, place_of(pixel), channel_};
        Epilogue::apply(epilogue_, at, columns, Epilogue::load(epilogue_, at), normalised);
      }
    }
  }

  const Args& args_;
  const typename Epilogue::Args& epilogue_;
  const T* x_;  ///< This thread's channels of the image's first pixel.
  int image_;
  int set_;  ///< Shared by the blocks that differ only in their chunk.
  int chunk_;
  int row_;
  int lane_;
  int channel_;
  int groups_[kWidth];  ///< Within the slab, of each of this thread's channels.
  int first_pixel_;     ///< This thread has every `pixel_step`th pixel from here.
  int end_pixel_;
  Packed<T, kWidth> batch_[kDepth] = {};
};

}  // namespace gk::gpu::device::group_norm
