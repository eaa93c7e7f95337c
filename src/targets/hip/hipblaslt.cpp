#include "targets/hip/hipblaslt.h"

#include "targets/gpu/blas_lt.h"
#include "targets/hip/libraries.h"
#include "targets/hip/runtime_api.h"

namespace gk::hip {
namespace {

GK_HIPBLASLT_CONSTANTS(GK_DEFINE_CONSTANT)

SharedLibrary find_library() {
  return open_library("hipBLASLt", {"libhipblaslt.so.1", "libhipblaslt.so.0"}, "It comes with ROCm.");
}

const gpu::blas_lt::Library& library_of(int device) {
  return gpu::for_device<gpu::blas_lt::Library>(device, [&] {
    const CurrentDevice current(device);
    return gpu::blas_lt::Library(find_library,
                                 {.title = "hipBLASLt",
                                  .prefix = "hipblasLt",
                                  .algorithm_bytes = kBlasAlgorithmBytes,
                                  .true_fp32 = HIPBLAS_COMPUTE_32F,
                                  .as_stored = HIPBLAS_OP_N,
                                  .first_operation = HIPBLASLT_MATMUL_DESC_TRANSA,
                                  .second_operation = HIPBLASLT_MATMUL_DESC_TRANSB,
                                  .epilogue = HIPBLASLT_MATMUL_DESC_EPILOGUE,
                                  .bias_pointer = HIPBLASLT_MATMUL_DESC_BIAS_POINTER,
                                  .batch_count = HIPBLASLT_MATRIX_LAYOUT_BATCH_COUNT,
                                  .batch_stride = HIPBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET});
  });
}

}  // namespace

std::unique_ptr<gpu::Step> make_library_step(gpu::Context& context, const kir::Kernel& kernel, int device,
                                             bool has_device) {
  const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor);
  if (matmul == nullptr || !context.options().exhaustive_tune) return nullptr;
  if (matmul->a.type != matmul->b.type || (matmul->a.type != DType::f32 && !is_half(matmul->a.type)))
    return nullptr;
  if (has_device && !library_of(device).why_unavailable().empty()) {
    context.note("Tuning tries only graphkiln's own matrix products. " +
                 library_of(device).why_unavailable());
    return nullptr;
  }
  return gpu::make_library_step(
      context, kernel,
      [matmul, device](const kir::SimpleEpilogue& epilogue, const Bindings& sizes, int count) {
        if (!has_gpu(device)) return std::vector<gpu::Algorithm>();
        const CurrentDevice current(device);
        return library_of(device).plan(*matmul, epilogue, sizes, count);
      });
}

}  // namespace gk::hip
