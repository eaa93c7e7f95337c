// src/targets/cuda/device/intrinsics.cuh for the host.
#pragma once

#include "language.h"

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

namespace gk::gpu::device {

constexpr int kWarpSize = 32;

template <int Bytes>
struct Word;
// clang-format off
template <> struct Word<1> { using Type = u8; };
template <> struct Word<2> { using Type = u16; };
template <> struct Word<4> { using Type = u32; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };
// clang-format on

inline void __syncwarp() { machine->exchange({}); }

inline u8* shared_memory() { return machine->shared_memory; }
template <int Bytes>
u8* fixed_shared_memory() {
  return shared_memory();
}
inline void wait_for_inputs() { machine->has_waited = true; }
inline void release_dependents() {}
inline u64 clock_ticks() { return machine->nanoseconds(); }

inline u32 multiply_high(u32 a, u32 b) { return static_cast<u32>(static_cast<u64>(a) * b >> 32); }
inline f32 f16_to_f32(u16 bits) { return machine->from_half(bits, false); }
inline u32 pack_f16(f32 low, f32 high) {
  return machine->to_half(low, false) | u32{machine->to_half(high, false)} << 16;
}
inline u32 pack_bf16(f32 low, f32 high) {
  return machine->to_half(low, true) | u32{machine->to_half(high, true)} << 16;
}

inline f32 approximate_exp2(f32 x) { return flushed(exp2f(x)); }
inline f32 approximate_reciprocal(f32 x) { return flushed(1 / flushed(x)); }
inline f32 approximate_divide(f32 a, f32 b) {
  return static_cast<f32>(static_cast<f64>(a) / b * (1 - 0x1p-23));
}
inline f32 max_or_nan(f32 a, f32 b) { return a > b || a != a ? a : b; }
inline f32 min_or_nan(f32 a, f32 b) { return a < b || a != a ? a : b; }

inline u32 shuffle_bits(u32 value, int lane) { return __shfl(value, lane); }
inline u32 shuffle_xor_bits(u32 value, int mask) { return __shfl_xor(value, mask); }
inline bool any_in_warp(bool value) { return __any(value); }
inline bool any_in_block(bool value) { return __syncthreads_or(value); }
inline void sync_threads(int barrier, int threads) { machine->barrier(barrier, threads, false); }

template <class T>
T atomic_add(T* address, T value) {
  return atomicAdd(address, value);
}
template <class T>
T compare_and_swap(T* address, T expected, T value) {
  return atomicCAS(address, expected, value);
}

template <class T>
T load_constant(const T* address) {
  return *address;
}
template <class T>
T load_coherent(const T* address) {
  return *address;
}
inline void prefetch_to_l2(const void* /*address*/) {}

template <int Bytes = 16>
void copy_async(void* shared, const void* global, bool valid = true) {
  // These accesses let the sanitizers check both ends.
  using Piece = typename Word<Bytes>::Type;
  *static_cast<Piece*>(shared) = valid ? *static_cast<const Piece*>(global) : Piece{};
  machine->start_copy(shared, valid ? global : nullptr, Bytes);
}
inline void commit_copies() { machine->commit_copies(); }
template <int Pending>
void wait_for_copies() {
  machine->wait_for_copies(Pending);
}

template <bool Transpose = false>
void load_matrices(u32 (&m)[4], const void* row) {
  const uint4 own = *static_cast<const uint4*>(row);
  const emulator::Offer* rows = machine->exchange({{own.x, own.y, own.z, own.w}});
  const int line = machine->lane / 4;
  const int pair = machine->lane % 4;
  for (int i = 0; i < 4; ++i, rows += 8) {
    const auto element = [&](int r) { return rows[r].words[line / 2] >> (line % 2 * 16) & 0xffff; };
    m[i] = Transpose ? element(2 * pair) | element(2 * pair + 1) << 16 : rows[line].words[pair];
  }
}

template <class T>
void mma_16x8x16(f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
  machine->multiply(emulator::MatrixInstruction::mma, c, {{a[0], a[1], a[2], a[3], b0, b1}}, kSame<T, bf16>);
}

}  // namespace gk::gpu::device
