// The sums of sums.cuh on Hopper, where four warps multiply together and read A straight from shared memory.
#pragma once

#include "targets/gpu/device/register_products.cuh"
#include "targets/gpu/matmul/int4/sums.cuh"

namespace gk::gpu::device {

template <int Rows>
class WgmmaPairSums : public MmaPairSums<Rows> {
 public:
  /// Lets wgmma see what this thread has copied into shared memory.
  static GK_DEVICE void publish_copies() { asm volatile("fence.proxy.async.shared::cta;" ::: "memory"); }

  /// One strip is unpacked while the other is multiplied.
  template <class Weights, class A>
  GK_DEVICE void add(const Weights& record, const A& a) {
    u32 weights[2][4][4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const int depth = i / 2 * 64;
      if (i >= 2) wgmma_wait<1>();
      record.unpack(weights[i % 2], i % 2, depth);
      const u64 rows = swizzled_rows(shared_address(a.at(0, depth)));
      wgmma_fence();
#pragma unroll
      for (int step = 0; step < 4; ++step) {
        wgmma_from_registers<typename Weights::Element, false>(this->sums_[i % 2], weights[i % 2][step],
                                                               rows + 2 * step);
      }
      wgmma_commit();
    }
    wgmma_wait<0>();
    pin_registers(this->sums_[0]);
    pin_registers(this->sums_[1]);
  }
};

}  // namespace gk::gpu::device
