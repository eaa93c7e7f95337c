// Running reductions along one axis.
#pragma once

#include "targets/gpu/loops/teams.cuh"
#include "targets/gpu/sweep/row.cuh"

namespace gk::gpu::device::sweep {

/// Gives the total of the threads before this one in its team of blockDim.x, and leaves that of the whole
/// team in `total`. It needs a Total of shared memory for each warp of the block.
template <class Total, class Merge>
GK_DEVICE Total total_before(Total& total, Total identity, Merge merge) {
  const int team = blockDim.x;
  Total before = identity;
#pragma unroll
  for (int mask = 1; mask < kWarpSize; mask *= 2) {
    if (mask >= team) break;
    const Total other = shuffle_xor(total, mask);
    if ((threadIdx.x & mask) != 0) before = merge(other, before);
    total = merge(total, other);
  }
  if (team <= kWarpSize) return before;

  const int warps = team / kWarpSize;
  const int own = threadIdx.x / kWarpSize;
  Total* totals = reinterpret_cast<Total*>(shared_memory()) + threadIdx.y * warps;
  __syncthreads();
  if (lane_index() == 0) totals[own] = total;
  __syncthreads();
  total = identity;
  for (int warp = 0; warp < warps; ++warp) {
    if (warp == own) before = merge(total, before);
    total = merge(total, totals[warp]);
  }
  return before;
}

/// A team of blockDim.x threads goes along one part of a row, a tile at a time.
template <class In, class Out, class Total, int Axes, class Merge>
GK_DEVICE void scan(const Params<ScanPass, Axes>& params, Total identity, Merge merge) {
  const Problem& problem = params.problem;
  const i64 place = static_cast<i64>(blockIdx.x) * blockDim.y + threadIdx.y;
  // Teams past the last row still take part in the exchanges.
  const bool is_spare = place >= problem.rows;
  const i64 number = lesser(place, problem.rows - 1);
  const Row<In, Out> row(params, number);
  const i64 first = blockIdx.y * params.pass.part_length;
  const i64 last = lesser(first + params.pass.part_length, problem.length);
  Total* totals = static_cast<Total*>(params.pass.totals);
  release_dependents();
  wait_for_inputs();

  Vec<Total, 1> carried{{identity}};
  if (params.pass.only_totals != 0) {
#pragma unroll 4
    for (i64 i = first + threadIdx.x; i < last; i += blockDim.x)
      carried[0] = merge(carried[0], static_cast<Total>(row[i]));
    reduce_row(carried, blockDim.x, merge);
    if (threadIdx.x == 0 && !is_spare) totals[blockIdx.y * problem.rows + number] = carried[0];
    return;
  }
  if (blockIdx.y > 0) {
    for (i64 part = threadIdx.x; part < blockIdx.y; part += blockDim.x)
      carried[0] = merge(carried[0], totals[part * problem.rows + number]);
    reduce_row(carried, blockDim.x, merge);
  }

  for (i64 tile = first; tile < last; tile += blockDim.x * kScanItems) {
    const i64 start = tile + threadIdx.x * kScanItems;
    Total running[kScanItems];
    Total total = identity;
#pragma unroll
    for (int i = 0; i < kScanItems; ++i)
      running[i] = total = merge(total, start + i < last ? static_cast<Total>(row[start + i]) : identity);
    const Total before = merge(carried[0], total_before(total, identity, merge));
    carried[0] = merge(carried[0], total);
#pragma unroll
    for (int i = 0; i < kScanItems; ++i) {
      if (start + i < last && !is_spare) row.set(start + i, convert<Out>(merge(before, running[i])));
    }
  }
}

}  // namespace gk::gpu::device::sweep
