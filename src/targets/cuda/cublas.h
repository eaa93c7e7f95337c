#pragma once

#include <string>

#include "targets/gpu/blas_lt.h"

// X(name, value) for each constant, under its name in the library's header.
#define GK_CUBLAS_CONSTANTS(X)                      \
  X(CUBLAS_COMPUTE_32F, 68)                         \
  X(CUBLAS_OP_N, 0)                                 \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                 \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                 \
  X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)               \
  X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)           \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)          \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)  \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

namespace gk::cuda::cublas {

inline constexpr std::size_t kAlgorithmBytes = 64;

/// Loads cuBLASLt, and says what is missing if it cannot.
std::string why_unavailable();

gpu::Planner make_planner(const kir::Matmul& matmul);

}  // namespace gk::cuda::cublas
