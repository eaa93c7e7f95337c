// NVIDIA's instructions under neutral names. No toolkit header is needed.
#pragma once

#include "targets/gpu/device/types.cuh"

#define GK_DEVICE __device__ __forceinline__
#define GK_ENTRY(name, ...) \
  extern "C" __global__ void __launch_bounds__(__VA_ARGS__) name(const __grid_constant__ Params params)

namespace gk::gpu::device {

constexpr int kWarpSize = 32;

/// The unsigned type that moves this many bytes in one access.
template <int Bytes>
struct Word;
// clang-format off
template <> struct Word<1> { using Type = u8; };
template <> struct Word<2> { using Type = u16; };
template <> struct Word<4> { using Type = u32; };
template <> struct Word<8> { using Type = uint2; };
template <> struct Word<16> { using Type = uint4; };
// clang-format on

/// The launch's dynamic shared memory. It is aligned to 1024 bytes.
GK_DEVICE u8* shared_memory() {
  extern __shared__ __align__(1024) u8 dynamic_shared_memory[];
  return dynamic_shared_memory;
}

/// Shared memory whose size is known when compiling. See Architecture::declares_shared_memory.
template <int Bytes>
GK_DEVICE u8* fixed_shared_memory() {
  return shared_memory();
}

GK_DEVICE u32 shared_address(const void* pointer) {
  return static_cast<u32>(__cvta_generic_to_shared(pointer));
}

/// Waits until earlier kernels have ended. Before it, a thread may read constant buffers but touch no other
/// global memory. Some thread of every launch must call it, or later kernels could overtake earlier ones.
GK_DEVICE void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// Lets the next kernel start, up to its wait_for_inputs(), once every block has called this or ended.
GK_DEVICE void release_dependents() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// See Driver::tick_nanoseconds.
GK_DEVICE u64 clock_ticks() {
  u64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}

// Arithmetic.

GK_DEVICE u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }

GK_DEVICE f32 f16_to_f32(u16 bits) {
  f32 value;
  asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
  return value;
}

GK_DEVICE u32 pack_f16(f32 low, f32 high) {
  u32 bits;
#if __CUDA_ARCH__ >= 800
  asm("cvt.rn.f16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
#else
  asm("{.reg .f16 l, h; cvt.rn.f16.f32 l, %1; cvt.rn.f16.f32 h, %2; mov.b32 %0, {l, h};}"
      : "=r"(bits)
      : "f"(low), "f"(high));
#endif
  return bits;
}

GK_DEVICE u32 pack_bf16(f32 low, f32 high) {
#if __CUDA_ARCH__ >= 800
  u32 bits;
  asm("cvt.rn.bf16x2.f32 %0, %2, %1;" : "=r"(bits) : "f"(low), "f"(high));
  return bits;
#else
  const auto rounded = [](f32 x) {
    const u32 bits = __float_as_uint(x);
    return x != x ? 0x7fffU : (bits + 0x7fffU + (bits >> 16 & 1)) >> 16;
  };
  return rounded(low) | rounded(high) << 16;
#endif
}

/// These two flush subnormal values to zero.
GK_DEVICE f32 approximate_exp2(f32 x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}
GK_DEVICE f32 approximate_reciprocal(f32 x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// Good to two units in the last place, over the whole range.
GK_DEVICE f32 approximate_divide(f32 a, f32 b) {
  asm("div.full.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
}

/// These two give NaN if either operand is.
GK_DEVICE f32 max_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("max.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a > b || a != a ? a : b;
#endif
}
GK_DEVICE f32 min_or_nan(f32 a, f32 b) {
#if __CUDA_ARCH__ >= 800
  asm("min.NaN.f32 %0, %0, %1;" : "+f"(a) : "f"(b));
  return a;
#else
  return a < b || a != a ? a : b;
#endif
}

// Between threads.

GK_DEVICE u32 shuffle_bits(u32 value, int lane) { return __shfl_sync(~0U, value, lane); }
GK_DEVICE u32 shuffle_xor_bits(u32 value, int mask) { return __shfl_xor_sync(~0U, value, mask); }
GK_DEVICE bool any_in_warp(bool value) { return __any_sync(~0U, value); }
/// Also a barrier for the block.
GK_DEVICE bool any_in_block(bool value) { return __syncthreads_or(value); }

/// A barrier, numbered from 1 to 15, for this many of the block's threads, in whole warps.
GK_DEVICE void sync_threads(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// For f32, f64, i32, u32 and u64. These return the old value.
template <class T>
GK_DEVICE T atomic_add(T* address, T value) {
  return atomicAdd(address, value);
}
/// For u32 and u64.
template <class T>
GK_DEVICE T compare_and_swap(T* address, T expected, T value) {
  return atomicCAS(address, expected, value);
}

// Global memory.

/// A Word that no kernel writes.
template <class T>
GK_DEVICE T load_constant(const T* address) {
  return __ldg(address);
}

/// A number or Word that another block of this launch wrote.
template <class T>
GK_DEVICE T load_coherent(const T* address) {
  return __ldcg(address);
}

GK_DEVICE void prefetch_to_l2(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

// With Architecture::has_mma.

/// Starts copying 4, 8 or 16 aligned bytes from global to shared memory; zeros, reading nothing, unless
/// `valid`.
template <int Bytes = 16>
GK_DEVICE void copy_async(void* shared, const void* global, bool valid = true) {
  const u32 address = shared_address(shared);
  const u32 ignored = !valid;
  if constexpr (Bytes == 16) {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %2, 0; cp.async.cg.shared.global [%0], [%1], 16, p;}" ::"r"(address),
        "l"(global), "r"(ignored)
        : "memory");
  } else {
    asm volatile(
        "{.reg .pred p; setp.ne.u32 p, %3, 0; cp.async.ca.shared.global [%0], [%1], %2, p;}" ::"r"(address),
        "l"(global), "n"(Bytes), "r"(ignored)
        : "memory");
  }
}

/// Closes a group of this thread's copies.
GK_DEVICE void commit_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

/// Waits for all of this thread's groups but the newest Pending.
template <int Pending>
GK_DEVICE void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
}

/// Four 8x8 matrices of 16-bit elements from shared memory. Lane 8 * i + r names row r of matrix i. Lane l
/// gets columns 2 * (l % 4) and the next of row l / 4 of each, or of its transpose.
template <bool Transpose = false>
GK_DEVICE void load_matrices(u32 (&m)[4], const void* row) {
  if constexpr (Transpose) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row))
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(shared_address(row))
                 : "memory");
  }
}

/// c[16, 8] += a[16, 16] b[16, 8] for the half type T, in the fragments of PTX's mma.m16n8k16.row.col.
template <class T>
GK_DEVICE void mma_16x8x16(f32 (&c)[4], const u32 (&a)[4], u32 b0, u32 b1) {
#define GK_MMA(type)                                                                  \
  asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." type "." type                 \
               ".f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};" \
               : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])                       \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1))
  if constexpr (kSame<T, f16>) {
    GK_MMA("f16");
  } else {
    GK_MMA("bf16");
  }
#undef GK_MMA
}

}  // namespace gk::gpu::device
