#pragma once

#include <cstdint>
#include <string>

namespace gk::gpu {

/// What kernels and their launches may rely on. With no device, the counts are those of a typical card.
struct Architecture {
  std::string name;  ///< As "sm_90a".
  int multiprocessors = 1;
  int warp_size = 32;
  int threads_per_multiprocessor = 2048;
  std::int64_t shared_bytes_per_block = 0;  ///< The most, static and dynamic together.
  std::int64_t shared_bytes_per_multiprocessor = 0;
  std::int64_t l2_bytes = 0;
  bool has_mma = false;    ///< mma_16x8x16, load_matrices and copy_async of intrinsics.cuh.
  bool has_wgmma = false;  ///< Warpgroup products, tensor maps, mbarriers and clusters.
  bool has_dependent_launch = false;
  bool has_mfma = false;  ///< The matrix cores of AMD's CDNA, which also take fp32.
  bool has_wmma = false;  ///< Those of RDNA.
  /// Whether a kernel declares the memory of fixed_shared_memory() itself. If not, its launch asks for it.
  bool declares_shared_memory = false;
};

}  // namespace gk::gpu
