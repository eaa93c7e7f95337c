// Top-k along one axis, which is a sort if k is the whole length.
#pragma once

#include "targets/gpu/sweep/row.cuh"

namespace gk::gpu::device::sweep {

/// Bits, at the top of the key, that rise as the value does, or fall if Largest. NaN is above all else.
template <bool Largest, class T>
GK_DEVICE u64 key_of(T value) {
  constexpr u64 kTop = 1ULL << 63;
  constexpr int kShift = 64 - 8 * sizeof(T);
  u64 key = 0;
  if constexpr (kIsFloat<T>) {
    const u64 bits = static_cast<u64>(bit_cast<typename Atom<sizeof(T)>::Type>(value)) << kShift;
    key = value != value ? ~0ULL : value < 0 ? ~bits : bits | kTop;
  } else {
    key = (static_cast<u64>(value) << kShift) ^ (kIsSigned<T> ? kTop : 0);
  }
  return (Largest ? ~key : key) >> kShift << kShift;
}

GK_DEVICE bool precedes(const Candidate& a, const Candidate& b) {
  return a.key < b.key || (a.key == b.key && a.position < b.position);
}

/// The leading bytes of the last candidate that belongs to the top k: those of its key, then of its position.
struct Threshold {
  Candidate bytes{};
  Candidate mask{};

  GK_DEVICE Candidate masked(const Candidate& c) const {
    return {c.key & mask.key, c.position & mask.position};
  }
  GK_DEVICE bool ties_with(const Candidate& c) const {
    return masked(c).key == bytes.key && masked(c).position == bytes.position;
  }
  GK_DEVICE bool admits(const Candidate& c) const { return !precedes(bytes, masked(c)); }

  /// Places 0 to 7 are the key's.
  static GK_DEVICE u32 byte_at(const Candidate& c, int place) {
    return (place < 8 ? c.key >> (56 - 8 * place) : c.position >> (88 - 8 * place)) & 255;
  }
  GK_DEVICE void fix(int place, u32 byte) {
    if (place < 8) {
      bytes.key |= static_cast<u64>(byte) << (56 - 8 * place);
      mask.key |= 255ULL << (56 - 8 * place);
    } else {
      bytes.position |= byte << (88 - 8 * place);
      mask.position |= 255U << (88 - 8 * place);
    }
  }
};

/// A block finds the top k of a row, in no order, by counting one byte after another.
template <class In, bool Largest, int Axes>
GK_DEVICE void select(const Params<SortPass, Axes>& params) {
  __shared__ u32 counts[256];
  __shared__ u32 found;
  const Problem& problem = params.problem;
  const Row<In, i64> row(params, blockIdx.x);
  const auto for_each_candidate = [&](auto visit) {
#pragma unroll 4
    for (u32 i = threadIdx.x; i < problem.length; i += kSelectThreads)
      visit(Candidate{key_of<Largest>(row[i]), i});
  };
  release_dependents();
  wait_for_inputs();

  if (threadIdx.x == 0) found = 0;
  Threshold threshold;
  auto wanted = static_cast<u32>(problem.out_length);  // Of those that tie with the threshold.
  constexpr int kKeyBytes = sizeof(row[0]);
  // Positions differ, so by the last place at the latest all that tie are wanted.
  for (int place = 0;; place = place + 1 == kKeyBytes ? 8 : place + 1) {
    if (threadIdx.x < 256) counts[threadIdx.x] = 0;
    __syncthreads();
    for_each_candidate([&](const Candidate& c) {
      if (threshold.ties_with(c)) atomic_add(&counts[Threshold::byte_at(c, place)], 1U);
    });
    __syncthreads();
    u32 byte = 0;
    for (; counts[byte] < wanted; ++byte) wanted -= counts[byte];
    threshold.fix(place, byte);
    if (counts[byte] == wanted) break;
    __syncthreads();
  }
  for_each_candidate([&](const Candidate& c) {
    if (threshold.admits(c)) params.pass.to[blockIdx.x * problem.out_length + atomic_add(&found, 1U)] = c;
  });
}

/// The candidates of one row, on their way through one launch.
template <class In, bool Largest>
struct Candidates {
  template <int Axes>
  GK_DEVICE Candidates(const Params<SortPass, Axes>& params, i64 number)
      : row(params, number),
        from(params.pass.from == nullptr ? nullptr : params.pass.from + number * params.pass.count),
        to(params.pass.to == nullptr ? nullptr : params.pass.to + number * params.pass.count),
        wanted(params.problem.out_length) {}

  GK_DEVICE Candidate operator[](u32 i) const {
    return from != nullptr ? from[i] : Candidate{key_of<Largest>(row[i]), i};
  }
  GK_DEVICE void set(u32 place, const Candidate& candidate) const {
    if (to != nullptr) {
      to[place] = candidate;
    } else if (place < wanted) {
      row.set(place, candidate.position);
    }
  }

  Row<In, i64> row;
  const Candidate* from;
  Candidate* to;
  i64 wanted;
};

/// blockDim.x threads, up to a warp, count the candidates that precede one in its run, and so find its place.
template <class In, bool Largest, int Axes>
GK_DEVICE void rank(const Params<SortPass, Axes>& params) {
  const SortPass& pass = params.pass;
  const i64 items = params.problem.rows * pass.count;
  const i64 item = static_cast<i64>(blockIdx.x) * blockDim.y + threadIdx.y;
  const i64 number = lesser(item, items - 1) / pass.count;
  const Candidates<In, Largest> candidates(params, number);
  const auto index = static_cast<u32>(lesser(item, items - 1) - number * pass.count);
  const u32 first = index - index % static_cast<u32>(pass.run);
  const auto last = static_cast<u32>(lesser(first + pass.run, pass.count));
  release_dependents();
  wait_for_inputs();

  const Candidate own = candidates[index];
  u32 place = 0;
#pragma unroll 4
  for (u32 i = first + threadIdx.x; i < last; i += blockDim.x) place += precedes(candidates[i], own);
  for (u32 mask = blockDim.x / 2; mask > 0; mask /= 2) place += shuffle_xor(place, mask);
  if (threadIdx.x == 0 && item < items) candidates.set(first + place, own);
}

/// Joins each kMergeWays sorted runs. A thread finds by bisection how many of each run precede one candidate.
template <class In, bool Largest, int Axes>
GK_DEVICE void merge(const Params<SortPass, Axes>& params) {
  const SortPass& pass = params.pass;
  const i64 item = static_cast<i64>(blockIdx.x) * blockDim.x + threadIdx.x;
  release_dependents();
  wait_for_inputs();
  if (item >= params.problem.rows * pass.count) return;

  const i64 number = item / pass.count;
  const i64 index = item - number * pass.count;
  const i64 first = index - index % (pass.run * kMergeWays);
  const Candidates<In, Largest> candidates(params, number);
  const Candidate own = candidates.from[index];
  // The searches go in step, so that their loads overlap. The length of a run is a power of two.
  u32 before[kMergeWays] = {};
  for (auto step = static_cast<u32>(pass.run); step > 0; step /= 2) {
#pragma unroll
    for (int way = 0; way < kMergeWays; ++way) {
      const i64 probe = first + way * pass.run + before[way] + step - 1;
      const bool is_inside = before[way] + step <= pass.run && probe < pass.count;
      const Candidate other = candidates.from[is_inside ? probe : index];
      if (precedes(other, own)) before[way] += step;
    }
  }
  auto place = static_cast<u32>(first);
#pragma unroll
  for (int way = 0; way < kMergeWays; ++way) place += before[way];
  candidates.set(place, own);
}

}  // namespace gk::gpu::device::sweep
