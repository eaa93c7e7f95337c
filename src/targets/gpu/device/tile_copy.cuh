// A block's copy of a tile from global to shared memory, which other work may overlap.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

/// Where a piece comes from. One that is not valid is zeros, and its address is not read.
template <class T>
struct Origin {
  const T* address;
  bool valid;
};

/// address + count * stride, in one piece. The compiler would work out terms of it for each piece ahead of
/// the loop, and spill them.
template <class T>
GK_DEVICE const T* advanced(const T* address, int count, i64 stride) {
#if __CUDA_ARCH__ >= 800
  asm("mad.lo.s64 %0, %1, %2, %0;" : "+l"(address) : "l"(stride), "l"(count * i64{sizeof(T)}));
  return address;
#else
  return address + count * stride;
#endif
}

/// Copies Lines by Across aligned pieces of Width elements, which land Spread elements apart. With Async, the
/// device's copy_async does it. Otherwise the pieces wait in registers between `start` and `finish`, unless
/// they are small. `from(line, later, piece)` gives an Origin, and `to` likewise an address, for the line
/// `line + later`. Only `later`, which is the same for all threads, differs among a thread's pieces if it
/// can, so that their addresses need few registers. It is then a multiple of a power of two that is more than
/// `line`.
template <class T, int Width, int Lines, int Across, int Threads, bool Async, int Spread = 1>
class TileCopy {
 public:
  /// Whether `start` leaves shared memory alone.
  static GK_DEVICE constexpr bool holds() { return kHolds; }

  /// It may be started in parts, between which other instructions go.
  template <class From, class To>
  GK_DEVICE void start(From from, To to, int part = 0, int parts = 1) {
    if (!kIsFew && part > 0) return;
    for_each_piece([&](int turn, int line, int later, int piece) {
      if (kIsFew && turn % parts != part) return;
      const Origin<T> origin = from(line, later, piece);
      if constexpr (Async && sizeof(Piece) >= 4) {
        start_async<sizeof(Piece)>(to(line, later, piece), origin);
      } else {
        Piece value = {};
        if (origin.valid) value = *reinterpret_cast<const Piece*>(origin.address);
        if constexpr (kHolds) {
          held_[turn] = value;
        } else {
          put(to(line, later, piece), value);
        }
      }
    });
  }

  template <class To>
  GK_DEVICE void finish(To to) const {
    if constexpr (kHolds)
      for_each_piece(
          [&](int turn, int line, int later, int piece) { put(to(line, later, piece), held_[turn]); });
  }

 private:
  using Piece = typename Word<Width * sizeof(T)>::Type;
  static constexpr int kTurns = (Lines * Across + Threads - 1) / Threads;
  static constexpr bool kIsFew = kTurns <= 8 && sizeof(Piece) >= 8;
  static constexpr bool kHolds = !Async && kIsFew;

  template <class Visit>
  static GK_DEVICE void visit_turn(int turn, Visit& visit) {
    const u32 thread = threadIdx.x;
    const u32 number = thread + turn * Threads;
    if (Lines * Across % Threads != 0 && number >= Lines * Across) return;
    if constexpr (Threads % Across == 0) {
      visit(turn, thread / Across, turn * (Threads / Across), thread % Across);
    } else {
      visit(turn, number / Across, 0, number % Across);
    }
  }

  template <class Visit>
  static GK_DEVICE void for_each_piece(Visit visit) {
    if constexpr (kIsFew) {
#pragma unroll
      for (int turn = 0; turn < kTurns; ++turn) visit_turn(turn, visit);
    } else {
#pragma unroll 4
      for (int turn = 0; turn < kTurns; ++turn) visit_turn(turn, visit);
    }
  }

  template <int Bytes>
  static GK_DEVICE void start_async(T* to, const Origin<T>& origin) {
#ifndef GK_AMD
    static_assert(Bytes > 0 && Spread == 1);
    copy_async<Bytes>(to, origin.address, origin.valid);
#endif
  }

  static GK_DEVICE void put(T* to, Piece value) {
    if constexpr (Spread == 1) {
      *reinterpret_cast<Piece*>(to) = value;
    } else {
      const auto elements = bit_cast<Vec<T, Width>>(value);
#pragma unroll
      for (int i = 0; i < Width; ++i) to[i * Spread] = elements[i];
    }
  }

  Piece held_[kHolds ? kTurns : 1];
};

/// Closes a group of copies that have started.
template <bool Async>
GK_DEVICE void close_copies() {
#ifndef GK_AMD
  if constexpr (Async) commit_copies();
#endif
}

/// Waits for the block's finished copies, but for the newest Pending groups.
template <bool Async, int Pending>
GK_DEVICE void await_copies() {
#ifndef GK_AMD
  if constexpr (Async) wait_for_copies<Pending>();
#endif
  __syncthreads();
}

}  // namespace gk::gpu::device
