// Non-maximum suppression, of boxes that are in order already.
#pragma once

#include "targets/gpu/sweep/row.cuh"

namespace gk::gpu::device::sweep {

/// A near tie with the threshold decides which boxes survive, so the product must be rounded by itself, as in
/// the reference. The compiler may fuse a plain product into the next sum, but not this one.
GK_DEVICE f32 area_of(const Box& box) {
  return fmaf(greater(box.bottom - box.top, 0.0F), greater(box.right - box.left, 0.0F), 0.0F);
}

GK_DEVICE bool overlap(const Box& a, const Box& b, f64 most) {
  const f32 shared = area_of(
      {greater(a.top, b.top), greater(a.left, b.left), lesser(a.bottom, b.bottom), lesser(a.right, b.right)});
  return shared > 0 ? shared / (area_of(a) + area_of(b) - shared) > most : most < 0;
}

/// A block takes a row, a chunk of boxes at a time. Its threads compare them with the boxes kept so far and
/// with each other, which leaves only work on bits to be done in order.
template <int Axes>
GK_DEVICE void suppress(const Params<Suppression, Axes>& params) {
  using Bytes = Vec<u8, kThreadsPerBox>;
  static_assert(kChunkBoxes == 8 * sizeof(Bytes) && sizeof(Bytes) == sizeof(u64));
  __shared__ Box chunk[kChunkBoxes];
  __shared__ Bytes hidden[kChunkBoxes];  // Not all 0 if a box kept from an earlier chunk hides it.
  __shared__ Bytes rivals[kChunkBoxes];  // A bit for each box of the chunk that hides it if kept.
  const Suppression& pass = params.pass;
  const i64 length = params.problem.length;
  const Row<f32, bool> row(params, blockIdx.x);
  Box* kept = pass.kept + blockIdx.x * length;
  const int own = threadIdx.x;
  const int share = threadIdx.y;
  release_dependents();
  wait_for_inputs();

  const i64 count = lesser(pass.counts[blockIdx.x * pass.count_step], length);
  const i64 limit = *pass.limit;
  const f64 most = *pass.most_overlap;
  i64 kept_count = 0;
  i64 first = 0;
  for (; first < count && kept_count < limit; first += kChunkBoxes) {
    const int size = static_cast<int>(lesser<i64>(kChunkBoxes, count - first));
    const f32* corners = row.x + (first + lesser(own, size - 1)) * row.x_step;
    const auto at = [&](int i) { return corners[i * pass.corner_step]; };
    const Box box{lesser(at(0), at(2)), lesser(at(1), at(3)), greater(at(0), at(2)), greater(at(1), at(3))};
    if (share == 0) chunk[own] = box;
    __syncthreads();

    bool is_hidden = false;
#pragma unroll 4
    for (i64 i = share; i < kept_count; i += kThreadsPerBox) is_hidden |= overlap(box, kept[i], most);
    u32 bits = 0;
    for (int i = 0; i < 8; ++i) bits |= static_cast<u32>(overlap(box, chunk[8 * share + i], most)) << i;
    hidden[own][share] = is_hidden;
    rivals[own][share] = bits;
    __syncthreads();

    u64 chosen = 0;
    i64 place = -1;
    for (int i = 0; i < size && kept_count < limit; ++i) {
      if ((bit_cast<u64>(hidden[i]) | (bit_cast<u64>(rivals[i]) & chosen)) != 0) continue;
      chosen |= 1ULL << i;
      if (i == own) place = kept_count;
      ++kept_count;
    }
    if (share == 0 && place >= 0) kept[place] = box;
    if (share == 0 && first + own < length) row.set(first + own, place >= 0);
  }
  for (i64 i = first + share * kChunkBoxes + own; i < length; i += kChunkBoxes * kThreadsPerBox)
    row.set(i, false);
}

}  // namespace gk::gpu::device::sweep
