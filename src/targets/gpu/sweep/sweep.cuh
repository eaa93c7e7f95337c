// Running reductions and top-k along one axis.
#pragma once

#include "targets/gpu/device/functions.cuh"
#include "targets/gpu/sweep/params.cuh"

namespace gk::gpu::device::sweep {

template <int Axes>
struct Params {
  Problem problem;
  RowAxis axes[Axes];
};

template <class In, class Out>
struct Row {
  template <int Axes>
  GK_DEVICE Row(const Params<Axes>& params, i64 number)
      : x(static_cast<const In*>(params.problem.x)),
        out(static_cast<Out*>(params.problem.out)),
        x_step(params.problem.x_step),
        out_step(params.problem.out_step) {
#pragma unroll
    for (int i = 0; i < Axes; ++i) {
      const RowAxis& axis = params.axes[i];
      const i64 rest = i + 1 == Axes ? 0 : number / axis.extent;
      x += (number - rest * axis.extent) * axis.x_stride;
      out += (number - rest * axis.extent) * axis.out_stride;
      number = rest;
    }
  }

  GK_DEVICE auto operator[](i64 position) const { return widen(x[position * x_step]); }
  GK_DEVICE void set(i64 position, Out value) const { out[position * out_step] = value; }

  const In* x;
  Out* out;
  i64 x_step;
  i64 out_step;
};

/// blockDim.x threads share a row, each taking a slice: it totals its own, then learns what came before it.
/// Each needs a Total of shared memory.
template <class In, class Out, class Total, int Axes, class Merge>
GK_DEVICE void scan(const Params<Axes>& params, Total identity, Merge merge) {
  const Problem& problem = params.problem;
  const i64 number = static_cast<i64>(blockIdx.x) * blockDim.y + threadIdx.y;
  const Row<In, Out> row(params, lesser(number, problem.rows - 1));
  const i64 slice = (problem.length + blockDim.x - 1) / blockDim.x;
  const i64 first = threadIdx.x * slice;
  const i64 last = number < problem.rows ? lesser(first + slice, problem.length) : 0;
  release_dependents();
  wait_for_inputs();

  Total total = identity;
  if (blockDim.x > 1) {
    for (i64 i = first; i < last; ++i) total = merge(total, static_cast<Total>(row[i]));
    Total* own = reinterpret_cast<Total*>(shared_memory()) + threadIdx.y * blockDim.x + threadIdx.x;
    for (u32 distance = 1; distance < blockDim.x; distance *= 2) {
      *own = total;
      __syncthreads();
      if (threadIdx.x >= distance) total = merge(*(own - distance), total);
      __syncthreads();
    }
    *own = total;
    __syncthreads();
    total = threadIdx.x > 0 ? *(own - 1) : identity;
  }
  for (i64 i = first; i < last; ++i) {
    total = merge(total, static_cast<Total>(row[i]));
    row.set(i, convert<Out>(total));
  }
}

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
GK_DEVICE void select(const Params<Axes>& params) {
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
    if (threshold.admits(c)) problem.candidates[blockIdx.x * problem.out_length + atomic_add(&found, 1U)] = c;
  });
}

/// blockDim.x threads, up to a warp, count the candidates that precede one, and so find its place in the
/// result.
template <class In, bool Largest, int Axes>
GK_DEVICE void rank(const Params<Axes>& params) {
  const Problem& problem = params.problem;
  const i64 count = problem.candidates != nullptr ? problem.out_length : problem.length;
  const i64 item = lesser(static_cast<i64>(blockIdx.x) * blockDim.y + threadIdx.y, problem.rows * count - 1);
  const i64 number = item / count;
  const Row<In, i64> row(params, number);
  const auto candidate = [&](u32 i) {
    return problem.candidates != nullptr ? problem.candidates[number * count + i]
                                         : Candidate{key_of<Largest>(row[i]), i};
  };
  release_dependents();
  wait_for_inputs();

  const Candidate own = candidate(static_cast<u32>(item - number * count));
  u32 place = 0;
#pragma unroll 4
  for (u32 i = threadIdx.x; i < count; i += blockDim.x) place += precedes(candidate(i), own);
  for (u32 mask = blockDim.x / 2; mask > 0; mask /= 2) place += shuffle_xor(place, mask);
  if (threadIdx.x == 0 && place < problem.out_length) row.set(place, own.position);
}

}  // namespace gk::gpu::device::sweep
