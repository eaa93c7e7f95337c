#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device::sweep {

constexpr int kSelectThreads = 512;

/// One of the axes that tell rows apart. Params hold them after a Problem, innermost first.
struct RowAxis {
  i64 extent;
  i64 x_stride;
  i64 out_stride;
};

/// An element of a row, as something to sort in rising order.
struct Candidate {
  u64 key;
  u32 position;
};

struct Problem {
  const void* x;
  void* out;
  Candidate* candidates;  ///< [rows, out_length], or null if a top-k ranks whole rows.
  i64 rows;
  i64 length;
  i64 out_length;
  i64 x_step;  ///< The strides along a row.
  i64 out_step;
};

}  // namespace gk::gpu::device::sweep
