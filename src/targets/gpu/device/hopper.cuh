// The instructions of Architecture::has_wgmma. Shared memory is named by 32-bit addresses (shared_address).
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

constexpr int kWarpgroupSize = 128;

/// The number of this thread's warp, in a form that the compiler knows to be the same in all its lanes.
GK_DEVICE int uniform_warp() { return shuffle(static_cast<int>(threadIdx.x) / kWarpSize, 0); }

/// True in one lane of a converged warp.
GK_DEVICE bool elect_lane() {
  u32 elected;
  asm volatile("{.reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p;}" : "=r"(elected));
  return elected != 0;
}

/// These move registers between whole warpgroups.
template <int Count>
GK_DEVICE void shrink_registers() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}
template <int Count>
GK_DEVICE void grow_registers() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Counts towards another warp's sync_threads without waiting.
GK_DEVICE void signal_threads(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

// Clusters.

GK_DEVICE int cluster_rank() {
  int rank;
  asm("mov.u32 %0, %%cluster_ctarank;" : "=r"(rank));
  return rank;
}

/// The same place in the shared memory of another block of the cluster.
GK_DEVICE u32 peer_address(u32 address, int rank) {
  asm("mapa.shared::cluster.u32 %0, %0, %1;" : "+r"(address) : "r"(rank));
  return address;
}

/// Writes to a peer's shared memory, and counts 16 bytes on its mbarrier.
GK_DEVICE void send_to_peer(u32 address, u32 barrier, f32 x, f32 y, f32 z, f32 w) {
  asm volatile(
      "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.f32 [%0], {%2, %3, %4, %5}, [%1];" ::"r"(
          address),
      "r"(barrier), "f"(x), "f"(y), "f"(z), "f"(w)
      : "memory");
}

// Barriers in shared memory, of 8 bytes each. A phase ends when all arrivals and expected bytes have come.

GK_DEVICE void mbarrier_init(u32 barrier, int arrivals) {
  asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(barrier), "r"(arrivals) : "memory");
}

/// Makes initialised mbarriers usable in the block, or in the whole cluster. All threads must call it.
GK_DEVICE void publish_mbarriers(bool to_cluster) {
  asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
  __syncthreads();
  if (to_cluster) {
    asm volatile("barrier.cluster.arrive.relaxed.aligned; barrier.cluster.wait.aligned;" ::: "memory");
  }
}

GK_DEVICE void mbarrier_arrive(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(barrier) : "memory");
}

/// On a peer_address.
GK_DEVICE void mbarrier_arrive_at_peer(u32 barrier) {
  asm volatile("mbarrier.arrive.shared::cluster.b64 _, [%0];" ::"r"(barrier) : "memory");
}

GK_DEVICE void mbarrier_arrive_expecting(u32 barrier, int bytes) {
  asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "r"(bytes)
               : "memory");
}

/// Waits for the end of the phase of this parity. On a new barrier, parity 1 has ended.
GK_DEVICE void mbarrier_wait(u32 barrier, int parity) {
  asm volatile(
      "{.reg .pred p; again: mbarrier.try_wait.parity.shared::cta.b64 p, [%0], %1; @!p bra again;}" ::"r"(
          barrier),
      "r"(parity)
      : "memory");
}

// The tensor copy engine. A copy counts its whole box on `barrier`. Coordinates are innermost first. With a
// mask of `peers`, the box and its count arrive at the same addresses in each of those blocks.

GK_DEVICE void prefetch_tensor_map(const TensorMap& map) {
  asm volatile("prefetch.tensormap [%0];" ::"l"(&map) : "memory");
}

#define GK_COPY(shape, source, tail, ...)                                                             \
  if (peers == 0) {                                                                                   \
    asm volatile("cp.async.bulk.tensor." shape ".mbarrier::complete_tx::bytes [%0], [%1, " source     \
                 "], [%2]" tail ";" ::"r"(to),                                                        \
                 "l"(&map), "r"(barrier), "h"(peers), __VA_ARGS__                                     \
                 : "memory");                                                                         \
  } else {                                                                                            \
    asm volatile("cp.async.bulk.tensor." shape                                                        \
                 ".mbarrier::complete_tx::bytes.multicast::cluster [%0], [%1, " source "], [%2]" tail \
                 ", %3;" ::"r"(to),                                                                   \
                 "l"(&map), "r"(barrier), "h"(peers), __VA_ARGS__                                     \
                 : "memory");                                                                         \
  }

GK_DEVICE void copy_box(u32 to, const TensorMap& map, u32 barrier, const int (&at)[4], u16 peers = 0) {
  GK_COPY("4d.shared::cluster.global", "{%4, %5, %6, %7}", "", "r"(at[0]), "r"(at[1]), "r"(at[2]),
          "r"(at[3]));
}

GK_DEVICE void copy_box(u32 to, const TensorMap& map, u32 barrier, const int (&at)[5], u16 peers = 0) {
  GK_COPY("5d.shared::cluster.global", "{%4, %5, %6, %7, %8}", "", "r"(at[0]), "r"(at[1]), "r"(at[2]),
          "r"(at[3]), "r"(at[4]));
}

/// From an im2col map: the pixels at (dx, dy) in successive windows, the first with its corner `at`.
GK_DEVICE void copy_pixels(u32 to, const TensorMap& map, u32 barrier, const int (&at)[4], u16 dx, u16 dy,
                           u16 peers = 0) {
  GK_COPY("4d.shared::cluster.global.im2col", "{%4, %5, %6, %7}", ", {%8, %9}", "r"(at[0]), "r"(at[1]),
          "r"(at[2]), "r"(at[3]), "h"(dx), "h"(dy));
}

GK_DEVICE void copy_pixels(u32 to, const TensorMap& map, u32 barrier, const int (&at)[5], u16 dx, u16 dy,
                           u16 dz, u16 peers) {
  GK_COPY("5d.shared::cluster.global.im2col", "{%4, %5, %6, %7, %8}", ", {%9, %10, %11}", "r"(at[0]),
          "r"(at[1]), "r"(at[2]), "r"(at[3]), "r"(at[4]), "h"(dx), "h"(dy), "h"(dz));
}
#undef GK_COPY

/// Starts bringing a multiple of 16 bytes into the L2 cache.
GK_DEVICE void prefetch_range_to_l2(const void* address, int bytes) {
  asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" ::"l"(address), "r"(bytes) : "memory");
}

// Warpgroup products.

/// Describes rows of 64 or 128 bytes, swizzled as the copy engine does it, from a multiple of eight rows.
/// Adding 1 moves it on by 16 bytes.
template <int RowBytes = 128>
GK_DEVICE u64 swizzled_rows(u32 address) {
  constexpr u64 kSwizzle = (128ULL / RowBytes) << 62;
  constexpr u64 kEightRows = (8ULL * RowBytes / 16) << 32;
  return kSwizzle | kEightRows | (address & 0x3ffff) / 16;
}

GK_DEVICE void wgmma_fence() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }
GK_DEVICE void wgmma_commit() { asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory"); }

/// Waits for all committed groups but the newest Pending.
template <int Pending>
GK_DEVICE void wgmma_wait() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" ::"n"(Pending) : "memory");
}

/// Keeps the compiler from moving uses of `values` across a wgmma_wait.
template <int N>
GK_DEVICE void pin_registers(f32 (&values)[N]) {
#pragma unroll
  for (int i = 0; i < N; ++i) asm volatile("" : "+f"(values[i])::"memory");
}

// clang-format off
#define GK_NAMES_32 "%3, %4, %5, %6, %7, %8, %9, %10, %11, %12, %13, %14, %15, %16, %17, %18"
#define GK_NAMES_64 GK_NAMES_32 ", %19, %20, %21, %22, %23, %24, %25, %26, %27, %28, %29, %30, %31, %32, %33, %34"
#define GK_NAMES_96 GK_NAMES_64 ", %35, %36, %37, %38, %39, %40, %41, %42, %43, %44, %45, %46, %47, %48, %49, %50"
#define GK_NAMES_128 GK_NAMES_96 ", %51, %52, %53, %54, %55, %56, %57, %58, %59, %60, %61, %62, %63, %64, %65, %66"
#define GK_NAMES_160 GK_NAMES_128 ", %67, %68, %69, %70, %71, %72, %73, %74, %75, %76, %77, %78, %79, %80, %81, %82"
#define GK_NAMES_192 GK_NAMES_160 ", %83, %84, %85, %86, %87, %88, %89, %90, %91, %92, %93, %94, %95, %96, %97, %98"
#define GK_NAMES_256 GK_NAMES_192 ", %99, %100, %101, %102, %103, %104, %105, %106, %107, %108, %109, %110, %111, %112, %113, %114" \
  ", %115, %116, %117, %118, %119, %120, %121, %122, %123, %124, %125, %126, %127, %128, %129, %130"
#define GK_SUM "+f"
#define GK_FOUR(i) GK_SUM(d[i]), GK_SUM(d[(i) + 1]), GK_SUM(d[(i) + 2]), GK_SUM(d[(i) + 3])
#define GK_SIXTEEN(i) GK_FOUR(i), GK_FOUR((i) + 4), GK_FOUR((i) + 8), GK_FOUR((i) + 12)
#define GK_SUMS_32 GK_SIXTEEN(0)
#define GK_SUMS_64 GK_SUMS_32, GK_SIXTEEN(16)
#define GK_SUMS_96 GK_SUMS_64, GK_SIXTEEN(32)
#define GK_SUMS_128 GK_SUMS_96, GK_SIXTEEN(48)
#define GK_SUMS_160 GK_SUMS_128, GK_SIXTEEN(64)
#define GK_SUMS_192 GK_SUMS_160, GK_SIXTEEN(80)
#define GK_SUMS_256 GK_SUMS_192, GK_SIXTEEN(96), GK_SIXTEEN(112)
// The other operands pose as outputs so that they come first, and have the same numbers for every n.
#define GK_WGMMA_OF(n, type)                                                                          \
  asm volatile("{.reg .pred p; setp.ne.b32 p, %2, 0; wgmma.mma_async.sync.aligned.m64n" #n "k16.f32." \
               type "." type " {" GK_NAMES_##n "}, %0, %1, p, 1, 1, 0, 0;}"                           \
               : "+l"(a), "+l"(b), "+r"(accumulate), GK_SUMS_##n)
#define GK_WGMMA(n)                                                     \
  template <class T>                                                    \
  GK_DEVICE void wgmma(f32 (&d)[(n) / 2], u64 a, u64 b, int accumulate) { \
    if constexpr (kSame<T, f16>) GK_WGMMA_OF(n, "f16");                 \
    else GK_WGMMA_OF(n, "bf16");                                        \
  }

/// Starts d[64, n] = a[64, 16] b[n, 16]^T, plus d if `accumulate`. Lane l of warp w holds in d[4 * j + i] row
/// 16 * w + l / 4 + 8 * (i / 2), column 8 * j + 2 * (l % 4) + i % 2.
GK_WGMMA(32) GK_WGMMA(64) GK_WGMMA(96) GK_WGMMA(128) GK_WGMMA(160) GK_WGMMA(192) GK_WGMMA(256)
// clang-format on

}  // namespace gk::gpu::device
