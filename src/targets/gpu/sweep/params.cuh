#pragma once

#include "targets/gpu/device/types.cuh"

namespace gk::gpu::device::sweep {

constexpr int kScanItems = 4;  ///< The neighbouring elements that a thread takes at a time.
constexpr int kSelectThreads = 512;
constexpr int kMergeWays = 4;
constexpr int kChunkBoxes = 64;
constexpr int kThreadsPerBox = 8;

/// One of the axes that tell rows apart. Params hold them last, innermost first.
struct RowAxis {
  i64 extent;
  i64 x_stride;
  i64 out_stride;
};

struct Problem {
  const void* x;
  void* out;
  i64 rows;
  i64 length;
  i64 out_length;
  i64 x_step;  ///< The strides along a row.
  i64 out_step;
};

/// One launch of a scan, whose rows are cut into gridDim.y parts.
struct ScanPass {
  void* totals;  ///< [parts, rows]
  i64 part_length;
  i64 only_totals;  ///< Whether it writes the totals of the parts. If not, it reads them.
};

/// An element of a row, as something to sort in rising order.
struct Candidate {
  u64 key;
  u32 position;
};

/// One launch of a top-k.
struct SortPass {
  const Candidate* from;  ///< [rows, count], or null for the operand.
  Candidate* to;          ///< [rows, count], or null for the result.
  i64 count;
  i64 run;  ///< The length of the sorted runs that ranking makes, or that merging finds.
};

struct Box {
  f32 top;
  f32 left;
  f32 bottom;
  f32 right;
};

struct Suppression {
  Box* kept;  ///< [rows, length]
  const i64* counts;
  const i64* limit;
  const f64* most_overlap;
  i64 count_step;
  i64 corner_step;
};

}  // namespace gk::gpu::device::sweep
