// hipBLASLt, which competes with graphkiln's own matrix products when a program is tuned.
#pragma once

#include <cstddef>
#include <memory>

#include "targets/gpu/step.h"

#define GK_HIPBLASLT_CONSTANTS(X)           \
  X(HIPBLAS_COMPUTE_32F, 2)                 \
  X(HIPBLAS_OP_N, 111)                      \
  X(HIPBLASLT_MATMUL_DESC_TRANSA, 0)        \
  X(HIPBLASLT_MATMUL_DESC_TRANSB, 1)        \
  X(HIPBLASLT_MATMUL_DESC_EPILOGUE, 2)      \
  X(HIPBLASLT_MATMUL_DESC_BIAS_POINTER, 3)  \
  X(HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 0) \
  X(HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 1)

namespace gk::hip {

inline constexpr std::size_t kBlasAlgorithmBytes = 24;

/// As gpu::Vendor::make_library_step.
std::unique_ptr<gpu::Step> make_library_step(gpu::Context& context, const kir::Kernel& kernel, int device,
                                             bool has_device);

}  // namespace gk::hip
