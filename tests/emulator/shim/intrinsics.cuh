// src/targets/cuda/device/intrinsics.cuh, and what CUDA itself provides, for the host.
#pragma once

#include "machine.h"
#include "targets/gpu/device/types.cuh"

#define GK_DEVICE inline
#define GK_FIRST(first, ...) first
#define GK_ENTRY(name, ...)                                                          \
  static void enter(const Params& params);                                           \
  extern "C" __attribute__((visibility("default")))                                  \
  const emulator::Entry name = {[](emulator::Machine& running, const void* params) { \
                                  machine = &running;                                \
                                  enter(*static_cast<const Params*>(params));        \
                                },                                                   \
                                sizeof(Params), GK_FIRST(__VA_ARGS__, 0)};           \
  static void enter(const Params& params)

// Blocks run one at a time.
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (::gk::gpu::device::machine->thread)
#define blockIdx (::gk::gpu::device::machine->block)
#define blockDim (::gk::gpu::device::machine->block_size)
#define gridDim (::gk::gpu::device::machine->grid_size)
#define memcpy __builtin_memcpy

// Parsing <math.h> would take longer than compiling most kernels.
// clang-format off
#define GK_UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define GK_BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
GK_UNARY(floor) GK_UNARY(ceil) GK_UNARY(rint) GK_UNARY(sqrt) GK_UNARY(fabs) GK_UNARY(erf) GK_UNARY(erfc)
GK_UNARY(exp) GK_UNARY(exp2) GK_UNARY(log) GK_UNARY(log2) GK_UNARY(sin) GK_UNARY(cos) GK_UNARY(tan)
GK_UNARY(asin) GK_UNARY(acos) GK_UNARY(atan) GK_UNARY(sinh) GK_UNARY(cosh) GK_UNARY(tanh)
GK_UNARY(asinh) GK_UNARY(acosh) GK_UNARY(atanh) GK_BINARY(fmod) GK_BINARY(pow) GK_BINARY(fmin) GK_BINARY(fmax)
    // clang-format on
    extern "C" float fmaf(float, float, float);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

struct alignas(8) uint2 {
  unsigned x, y;
};
struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

namespace gk::gpu::device {

static emulator::Machine* machine;

constexpr int kWarpSize = emulator::kWarpThreads;

template <int Bytes>
struct Word;
// clang-format off
template <> struct Word<1> { using Type = u8; };
template <> struct Word<2> { using Type = u16; };
template <> struct Word<4> { using Type = u32; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };
// clang-format on

inline void __syncthreads() { machine->barrier(0, 0, false); }
inline void __syncwarp() { machine->exchange({}); }
inline void __threadfence() {}

inline u8* shared_memory() { return machine->shared_memory; }
inline void wait_for_inputs() { machine->has_waited = true; }
inline void release_dependents() {}
inline u64 clock_nanoseconds() { return machine->nanoseconds(); }

inline u32 multiply_high(u32 a, u32 b) { return static_cast<u32>(static_cast<u64>(a) * b >> 32); }
inline f32 f16_to_f32(u16 bits) { return machine->from_half(bits, false); }
inline u32 pack_f16(f32 low, f32 high) {
  return machine->to_half(low, false) | u32{machine->to_half(high, false)} << 16;
}
inline u32 pack_bf16(f32 low, f32 high) {
  return machine->to_half(low, true) | u32{machine->to_half(high, true)} << 16;
}

inline f32 flushed(f32 x) { return fabsf(x) < __FLT_MIN__ ? 0 * x : x; }
inline f32 approximate_exp2(f32 x) { return flushed(exp2f(x)); }
inline f32 approximate_reciprocal(f32 x) { return flushed(1 / flushed(x)); }
inline f32 approximate_divide(f32 a, f32 b) {
  return static_cast<f32>(static_cast<f64>(a) / b * (1 - 0x1p-23));
}
inline f32 max_or_nan(f32 a, f32 b) { return a > b || a != a ? a : b; }
inline f32 min_or_nan(f32 a, f32 b) { return a < b || a != a ? a : b; }

inline u32 shuffle_bits(u32 value, int lane) {
  return machine->exchange({{value}})[lane & (kWarpSize - 1)].words[0];
}
inline u32 shuffle_xor_bits(u32 value, int mask) { return shuffle_bits(value, machine->lane ^ mask); }
inline bool any_in_warp(bool value) {
  const emulator::Offer* offers = machine->exchange({{value}});
  for (int lane = 0; lane < kWarpSize; ++lane) value = value || offers[lane].words[0] != 0;
  return value;
}
inline bool any_in_block(bool value) { return machine->barrier(0, 0, value); }
inline void sync_threads(int barrier, int threads) { machine->barrier(barrier, threads, false); }

template <class T>
T atomic_add(T* address, T value) {
  const T old = *address;
  *address = old + value;
  return old;
}
template <class T>
T compare_and_swap(T* address, T expected, T value) {
  const T old = *address;
  if (old == expected) *address = value;
  return old;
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
  machine->multiply(c, {{a[0], a[1], a[2], a[3], b0, b1}}, kSame<T, bf16>);
}

}  // namespace gk::gpu::device
