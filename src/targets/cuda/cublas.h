#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "targets/gpu/library_step.h"

// As GK_CUDA_DRIVER_FUNCTIONS.
#define GK_CUBLAS_FUNCTIONS(X)                                                                      \
  X(cublasLtCreate, void**)                                                                         \
  X(cublasLtMatmulDescCreate, void**, int, int)                                                     \
  X(cublasLtMatmulDescSetAttribute, void*, int, const void*, std::size_t)                           \
  X(cublasLtMatmulDescDestroy, void*)                                                               \
  X(cublasLtMatrixLayoutCreate, void**, int, std::uint64_t, std::uint64_t, std::int64_t)            \
  X(cublasLtMatrixLayoutSetAttribute, void*, int, const void*, std::size_t)                         \
  X(cublasLtMatrixLayoutDestroy, void*)                                                             \
  X(cublasLtMatmulPreferenceCreate, void**)                                                         \
  X(cublasLtMatmulPreferenceSetAttribute, void*, int, const void*, std::size_t)                     \
  X(cublasLtMatmulPreferenceDestroy, void*)                                                         \
  X(cublasLtMatmulAlgoGetHeuristic, void*, void*, void*, void*, void*, void*, void*, int,           \
    gk::cuda::cublas::Suggestion*, int*)                                                            \
  X(cublasLtMatmul, void*, void*, const void*, const void*, void*, const void*, void*, const void*, \
    const void*, void*, void*, void*, const void*, void*, std::size_t, void*)

// X(name, value) for each constant, under its name in the library's header.
#define GK_CUBLAS_CONSTANTS(X)                      \
  X(CUDA_R_32F, 0)                                  \
  X(CUDA_R_16F, 2)                                  \
  X(CUDA_R_16BF, 14)                                \
  X(CUBLAS_COMPUTE_32F, 68)                         \
  X(CUBLASLT_MATMUL_DESC_TRANSA, 3)                 \
  X(CUBLASLT_MATMUL_DESC_TRANSB, 4)                 \
  X(CUBLASLT_MATMUL_DESC_EPILOGUE, 7)               \
  X(CUBLASLT_MATMUL_DESC_BIAS_POINTER, 8)           \
  X(CUBLASLT_EPILOGUE_DEFAULT, 1)                   \
  X(CUBLASLT_EPILOGUE_RELU, 2)                      \
  X(CUBLASLT_EPILOGUE_BIAS, 4)                      \
  X(CUBLASLT_EPILOGUE_GELU, 32)                     \
  X(CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, 5)          \
  X(CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, 6) \
  X(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, 1)    \
  X(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, 3)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, 5)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, 6)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, 7)  \
  X(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, 8)  \
  X(CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE, 2)

namespace gk::cuda::cublas {

struct Suggestion {
  std::uint64_t algorithm[8];
  std::size_t workspace_bytes;
  int status;
  float waves;
  int reserved[4];
};

/// Loads cuBLASLt, and says what is missing if it cannot.
std::string why_unavailable();

gpu::Planner make_planner(const kir::Matmul& matmul);

}  // namespace gk::cuda::cublas
