// Products with up to kMatvecRows rows, on any GPU. A warp streams through one column of B.
#pragma once

#include "targets/gpu/matmul/portable_params.cuh"
#include "targets/gpu/matmul/position.cuh"

namespace gk::gpu::device {

/// Both operands are contiguous along the summed axis, in aligned pieces of Width. The epilogue's width is 1.
template <class T, int Width, class Epilogue>
GK_DEVICE void matvec(const PortableParams& p, const typename Epilogue::Args& args) {
  constexpr int kParts = Epilogue::kParts;
  const int lane = static_cast<int>(threadIdx.x) % kWarpSize;
  const int batch = divide(static_cast<int>(blockIdx.x), p.tiles_across);
  const int across = static_cast<int>(blockIdx.x) - batch * size(p.tiles_across);
  const int column = (across * kMatvecThreads + static_cast<int>(threadIdx.x)) / kWarpSize;
  const int outer = divide(batch, p.inner);
  const int inner = batch - outer * size(p.inner);
  const auto row_of = [&](const StridedMatrices& matrices, int row) {
    return static_cast<const T*>(matrices.data) + outer * matrices.batch_strides[0] +
           inner * matrices.batch_strides[1] + row * matrices.stride;
  };
  wait_for_inputs();
  release_dependents();
  if (column >= p.n) return;

  f32 sums[kMatvecRows][kParts] = {};
  constexpr int kInFlight = 4;
  constexpr int kStep = kWarpSize * Width;
  for (int depth = lane * Width; depth < p.k; depth += kInFlight * kStep) {
    Vec<T, Width> right[kInFlight][kParts] = {};
#pragma unroll
    for (int i = 0; i < kInFlight * kParts; ++i) {
      const int at = depth + i / kParts * kStep;
      if (at < p.k) right[i / kParts][i % kParts] = load<Width>(row_of(p.b, i % kParts * p.n + column) + at);
    }
#pragma unroll
    for (int row = 0; row < kMatvecRows; ++row) {
#pragma unroll
      for (int i = 0; i < kInFlight; ++i) {
        if (row >= p.m || depth + i * kStep >= p.k) continue;
        const auto left = load<Width>(row_of(p.a, row) + depth + i * kStep);
#pragma unroll
        for (int j = 0; j < Width * kParts; ++j) {
          sums[row][j % kParts] += widen(left[j / kParts]) * widen(right[i][j % kParts][j / kParts]);
        }
      }
    }
  }

  // Lane r finishes row r.
  f32 values[kParts][1] = {};
#pragma unroll
  for (int i = 0; i < kMatvecRows * kParts; ++i) {
    if (i / kParts >= p.m) continue;
    const f32 total = warp_sum(sums[i / kParts][i % kParts]);
    if (lane == i / kParts) values[i % kParts][0] = total;
  }
  if (lane >= p.m) return;
  const auto at = epilogue_position<Epilogue>(outer, inner, lane, column);
  Epilogue::apply(args, at.lanes, Epilogue::load_columns(args, column), Epilogue::load(args, at.lanes),
                  values);
}

}  // namespace gk::gpu::device
