// A warp's product of two 16-row operands on matrix cores, in terms that suit every vendor:
//
//     sums[row, column] += the sum over depth of left[row, depth] * right[column, depth]
//
// A lane holds runs of kRun columns in kLaneRows rows, and kRowLanes lanes share a row. Sums that are wider
// than 16 columns simply follow each other in a lane's array. Each vendor's file defines:
//
//     lane_row(), lane_part()   the lane's first row, and its rank among the lanes of that row
//     kPartMask                 the distance between neighbours among those lanes
//     kBestDepth<T>             the depth that is quickest to read; 16 always works
//     kReadsTransposed          whether an operand is read as quickly when its rows are contiguous
//     Fragment<T, Depth>        a lane's share of an operand
//     read_left, read_right     from shared memory, where `at(row, depth)` gives each address
//     as_left                   from 16 columns in the layout of sums
//     multiply
//     settle                    has a sum worked out here, and not where it is next used
#pragma once

#ifdef GK_AMD
#include "targets/gpu/device/fragments_amd.cuh"
#else
#include "targets/gpu/device/fragments_nvidia.cuh"
#endif

namespace gk::gpu::device {

/// A lane's sums for each 16 columns.
constexpr int kLaneSums = 256 / kWarpSize;

/// The row of a lane's row number `r`.
GK_DEVICE int fragment_row(int r) { return lane_row() + 8 * r; }
/// The first column of run `j` in each of a lane's rows.
GK_DEVICE int fragment_column(int j) { return kRun * (kRowLanes * j + lane_part()); }

/// The row number of a lane's element, and its column counted from fragment_column(0).
GK_DEVICE constexpr int row_number(int element) { return element / kRun % kLaneRows; }
GK_DEVICE constexpr int column_offset(int element) {
  return element / (kRun * kLaneRows) * (kRun * kRowLanes) + element % kRun;
}

/// Merges a value of all the lanes that share a row, in each of them.
template <class Merge>
GK_DEVICE f32 merge_row(f32 value, Merge merge) {
#pragma unroll
  for (int part = kRowLanes / 2; part > 0; part /= 2)
    value = merge(value, shuffle_xor(value, part * kPartMask));
  return value;
}

}  // namespace gk::gpu::device
