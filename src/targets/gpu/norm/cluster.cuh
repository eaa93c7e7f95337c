#pragma once

#include "targets/gpu/device/hopper.cuh"
#include "targets/gpu/norm/arguments.cuh"

namespace gk::gpu::device::group_norm {

/// As SingleBlock, between the blocks of a cluster. Its stores need no fence, which would take a microsecond.
class BlockCluster {
 public:
  GK_DEVICE void open(int expected_sums) {
    if (threadIdx.x == 0) {
      mbarrier_init(shared_address(&barrier_), 1);
      mbarrier_arrive_expecting(shared_address(&barrier_), expected_sums * static_cast<int>(sizeof(Sums)));
    }
    publish_mbarriers(true);
  }

  GK_DEVICE void send(int block, Sums* place, const Sums& sums) {
    const auto words = bit_cast<Vec<f32, 4>>(sums);
    send_to_peer(peer_address(shared_address(place), block), peer_address(shared_address(&barrier_), block),
                 words[0], words[1], words[2], words[3]);
  }

  GK_DEVICE void await() { mbarrier_wait(shared_address(&barrier_), 0); }

 private:
  u64 barrier_;
};

}  // namespace gk::gpu::device::group_norm
