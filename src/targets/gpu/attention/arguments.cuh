// What the host passes to the attention kernels.
#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device::attention {

/// An array [batch, head, row, column] with a last stride of 1. Strides count elements.
struct Operand {
  void* data;
  i64 batch;
  i64 head;
  i64 row;
};

struct Problem {
  Operand q;
  Operand k;
  Operand v;
  Operand bias;
  Operand key_bias;  ///< Only its first row is read.
  Operand out;
  Divisor bias_batches;  ///< The bias repeats after this many.
  int batches;
  int heads;
  int heads_per_group;  ///< Query heads that share one head of keys and values.
  int queries;
  int keys;
  int key_width;
  int value_width;
  int first_to_see_end;   ///< The first query that sees the last key. Each before it sees one key less.
  int last_to_see_start;  ///< The last query that sees the first key. Each after it starts one key later.
  f32 scale;              ///< With a soft cap, over that.
  f32 softcap;
  f32 fp8_scale;  ///< Of a result in e4m3.
  bool causal;
  bool zero_masked;
  bool bias_is_paired;  ///< Whether every row of the bias starts at an even element.
};

/// The queries of a block in the portable kernel, and of a warpgroup in the Hopper one.
constexpr int kTileQueries = 64;

/// The passes of the Hopper kernel (see passes.h), in the form that is quickest to decode.
struct Schedule {
  /// These split the number of a pass into its stream, which is a slice of a head, and its position there.
  Divisor large_divisor;
  Divisor small_divisor;
  Divisor slices;
  Divisor heads;
  Divisor heads_per_group;
  int count;
  int large_count;
  int size;
  /// Positions count back from these tiles of queries.
  int large_end;
  int small_end;
};

struct HopperArgs {
  TensorMap q;  ///< Boxes of 64 columns and a tile of rows.
  TensorMap k;
  TensorMap v;
  TensorMap bias;  ///< Boxes of 128 bytes and a tile of queries.
  Problem problem;
  Schedule schedule;
};

struct DecodeArgs {
  Problem problem;
  Divisor splits;
  Divisor row_sets;  ///< The rows that share a head of keys are cut into this many sets.
  Divisor key_heads;
  Divisor queries;
  int first_key;  ///< That any query sees.
  int keys_per_split;
  f32* partials;  ///< For each block and row: the weighted values, the largest score and the sum of weights.
  u32* counters;  ///< One for each set of splits.
};

}  // namespace gk::gpu::device::attention
