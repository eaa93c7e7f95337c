// AMD's instructions under the neutral names that src/targets/cuda/device/intrinsics.cuh describes. hipRTC's
// own header is the only one needed.
#pragma once

#include "targets/gpu/device/types.cuh"

#define GK_AMD
#define memcpy __builtin_memcpy

// The tests define these in their own way, to run this file on the host.
#ifndef GK_DEVICE
#define GK_DEVICE __device__ __forceinline__
// The second bound means something else in HIP, where the compiler works it out from the shared memory.
#define GK_FIRST(first, ...) first
#define GK_ENTRY(name, ...) \
  extern "C" __global__ void __launch_bounds__(GK_FIRST(__VA_ARGS__, 0)) name(const Params params)
#define GK_DYNAMIC_SHARED(name) extern __shared__ __attribute__((aligned(16))) u8 name[]
#define GK_FIXED_SHARED(name, bytes) __shared__ __attribute__((aligned(16))) u8 name[bytes]
#endif

namespace gk::gpu::device {

#ifdef __GFX9__
constexpr int kWarpSize = 64;
#else
constexpr int kWarpSize = 32;
#endif

template <class T, int N>
struct Registers {
  using Type __attribute__((vector_size(sizeof(T) * N))) = T;
};

template <int Bytes>
struct Word : Registers<u32, Bytes / 4> {};
// clang-format off
template <> struct Word<1> { using Type = u8; };
template <> struct Word<2> { using Type = u16; };
template <> struct Word<4> { using Type = u32; };
// clang-format on

/// The launch's dynamic shared memory. It is aligned to 16 bytes.
GK_DEVICE u8* shared_memory() {
  GK_DYNAMIC_SHARED(dynamic_shared_memory);
  return dynamic_shared_memory;
}

/// Declared, so that the compiler checks it against the limit and budgets registers for the blocks that fit.
template <int Bytes>
GK_DEVICE u8* fixed_shared_memory() {
  GK_FIXED_SHARED(memory, Bytes);
  return memory;
}

// A kernel starts only when the one before it has ended.
GK_DEVICE void wait_for_inputs() {}
GK_DEVICE void release_dependents() {}

GK_DEVICE u64 clock_ticks() { return wall_clock64(); }

// Arithmetic. No fp8 instruction is used: gfx942's take another encoding than models do.

GK_DEVICE u32 multiply_high(u32 a, u32 b) { return static_cast<u32>(static_cast<u64>(a) * b >> 32); }

GK_DEVICE f32 f16_to_f32(u16 bits) { return __builtin_bit_cast(_Float16, bits); }

GK_DEVICE u32 pack_f16(f32 low, f32 high) {
  return __builtin_bit_cast(
      u32, Registers<_Float16, 2>::Type{static_cast<_Float16>(low), static_cast<_Float16>(high)});
}

GK_DEVICE u32 pack_bf16(f32 low, f32 high) {
  const auto rounded = [](f32 x) {
    const u32 bits = __builtin_bit_cast(u32, x);
    return x != x ? ~0U : bits + 0x7fffU + (bits >> 16 & 1);
  };
  return rounded(low) >> 16 | (rounded(high) & 0xffff0000U);
}

GK_DEVICE f32 approximate_exp2(f32 x) { return __builtin_amdgcn_exp2f(x); }
GK_DEVICE f32 approximate_reciprocal(f32 x) { return __builtin_amdgcn_rcpf(x); }
GK_DEVICE f32 approximate_divide(f32 a, f32 b) { return a / b; }
GK_DEVICE f32 max_or_nan(f32 a, f32 b) { return a > b || a != a ? a : b; }
GK_DEVICE f32 min_or_nan(f32 a, f32 b) { return a < b || a != a ? a : b; }

// Between threads.

GK_DEVICE u32 shuffle_bits(u32 value, int lane) { return __shfl(value, lane); }
GK_DEVICE u32 shuffle_xor_bits(u32 value, int mask) { return __shfl_xor(value, mask); }
GK_DEVICE bool any_in_warp(bool value) { return __any(value); }
GK_DEVICE bool any_in_block(bool value) {
  const bool any = __syncthreads_or(value);
  __syncthreads();  // The vote alone orders only shared memory.
  return any;
}

template <class T>
GK_DEVICE T atomic_add(T* address, T value) {
  return atomicAdd(address, value);
}
template <class T>
GK_DEVICE T compare_and_swap(T* address, T expected, T value) {
  return atomicCAS(address, expected, value);
}

// Global memory.

template <class T>
GK_DEVICE T load_constant(const T* address) {
  return *address;
}

/// The fence that must precede this has already dropped stale lines from the caches.
template <class T>
GK_DEVICE T load_coherent(const T* address) {
  return *address;
}

GK_DEVICE void prefetch_to_l2(const void* /*address*/) {}

// With Architecture::has_mfma or has_wmma.

/// A lane's elements of an operand of multiply_16x16x16. On gfx11, both halves of a warp hold all of it.
#ifdef __GFX11__
constexpr int kLaneDepth = 16;
#else
constexpr int kLaneDepth = 256 / kWarpSize;
#endif

/// d[16, 16] += a[16, 16] b[16, 16], in the registers that AMD's manuals give. T is a half type, or fp32 with
/// has_mfma.
template <class T>
GK_DEVICE void multiply_16x16x16(f32* d, const u32* a, const u32* b) {
  typename Registers<f32, 256 / kWarpSize>::Type sums;
  memcpy(&sums, d, sizeof(sums));
  const auto operand = [](auto element, const u32* words) {
    typename Registers<decltype(element), kLaneDepth>::Type registers;
    memcpy(&registers, words, sizeof(registers));
    return registers;
  };
#define GK_MULTIPLY(builtin, Element, ...) \
  sums = __builtin_amdgcn_##builtin(operand(Element{}, a), operand(Element{}, b), __VA_ARGS__)
  if constexpr (kSame<T, f16>) {
#if defined(__GFX9__)
    GK_MULTIPLY(mfma_f32_16x16x16f16, _Float16, sums, 0, 0, 0);
#elif defined(__GFX11__)
    GK_MULTIPLY(wmma_f32_16x16x16_f16_w32, _Float16, sums);
#elif defined(__GFX12__)
    GK_MULTIPLY(wmma_f32_16x16x16_f16_w32_gfx12, _Float16, sums);
#endif
  } else if constexpr (kSame<T, bf16>) {
#if defined(__GFX9__)
    GK_MULTIPLY(mfma_f32_16x16x16bf16_1k, i16, sums, 0, 0, 0);
#elif defined(__GFX11__)
    GK_MULTIPLY(wmma_f32_16x16x16_bf16_w32, i16, sums);
#elif defined(__GFX12__)
    GK_MULTIPLY(wmma_f32_16x16x16_bf16_w32_gfx12, i16, sums);
#endif
  } else {
    static_assert(kSame<T, f32> && kWarpSize == 64);
#ifdef __GFX9__
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      sums = __builtin_amdgcn_mfma_f32_16x16x4f32(operand(f32{}, a)[i], operand(f32{}, b)[i], sums, 0, 0, 0);
    }
#endif
  }
#undef GK_MULTIPLY
  memcpy(d, &sums, sizeof(sums));
}

}  // namespace gk::gpu::device
