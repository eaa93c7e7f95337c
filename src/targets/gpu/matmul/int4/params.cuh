// The parameters of the kernels with 4-bit weights, whose layout is in kir/int4.h. Host code includes this
// too.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device {

/// A warp multiplies a *pair* of strips, a record at a time. They are neighbours, or one from each part.
constexpr int kStripColumns = 16;
constexpr int kPairColumns = 2 * kStripColumns;
constexpr int kRecordDepth = 128;
constexpr int kRecordCodeBytes = kStripColumns * kRecordDepth / 2;

constexpr int kInt4GemmWarps = 4;
/// The matrix-vector kernel's shared memory starts with this much for its prologue.
constexpr int kInt4CrewBytes = 256;
/// Its rows of A are this much longer than their contents, which spreads them over the banks.
constexpr int kInt4PaddingBytes = 16;

struct Int4Params {
  const void* a;
  i64 a_stride;
  const u8* codes;
  const u8* scales;
  int m;
  int n;  ///< Of one part.
  int k;
  int records;  ///< In a strip.
  int pairs;
  int b_is_constant;

  // Of the matrix-vector kernel.
  int pairs_per_block;

  // Of the GEMM kernel, where the grid's y splits the summed axis.
  Divisor tiles_across;
  int records_per_split;
  f32* partial_sums;
  u32* counters;
};

}  // namespace gk::gpu::device
