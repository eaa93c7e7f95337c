#include "targets/cuda/cublas.h"

#include "targets/cuda/context.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/libraries.h"

namespace gk::cuda::cublas {
namespace {

GK_CUBLAS_CONSTANTS(GK_DEFINE_CONSTANT)

SharedLibrary find_library() {
  return open_library({"cuBLASLt", versioned_files("libcublasLt.so", driver_api().version), "cublas",
                       "It comes with the CUDA toolkit."});
}

gpu::blas_lt::Dialect dialect() {
  return {
      .title = "cuBLASLt",
      .prefix = "cublasLt",
      .algorithm_bytes = kAlgorithmBytes,
      .true_fp32 = CUBLAS_COMPUTE_32F,
      .as_stored = CUBLAS_OP_N,
      .first_operation = CUBLASLT_MATMUL_DESC_TRANSA,
      .second_operation = CUBLASLT_MATMUL_DESC_TRANSB,
      .epilogue = CUBLASLT_MATMUL_DESC_EPILOGUE,
      .bias_pointer = CUBLASLT_MATMUL_DESC_BIAS_POINTER,
      .batch_count = CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
      .batch_stride = CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET,
      .first_alignment = CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
      // Partial sums never go through half precision.
      .preferences = {{CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE}}};
}

/// A handle serves one device.
const gpu::blas_lt::Library& library() {
  return for_current_device<gpu::blas_lt::Library>(
      [] { return gpu::blas_lt::Library(find_library, dialect()); });
}

}  // namespace

std::string why_unavailable() { return library().why_unavailable(); }

gpu::Planner make_planner(const kir::Matmul& matmul) {
  return [matmul](const kir::SimpleEpilogue& epilogue, const Bindings& sizes, int count) {
    return library().plan(matmul, epilogue, sizes, count);
  };
}

}  // namespace gk::cuda::cublas
