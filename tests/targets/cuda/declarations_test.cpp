// Our own declarations of NVIDIA's interfaces, against the real headers where they are installed.
#include <cstddef>

#include "gpu_suite/declarations.h"
#include "targets/cuda/cublas.h"
#include "targets/cuda/cudnn.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/nvrtc.h"

#if __has_include(<cuda.h>) && __has_include(<nvrtc.h>) && __has_include(<cublasLt.h>) && __has_include(<cudnn.h>)
#include <cublasLt.h>
#include <cuda.h>
#include <cudaTypedefs.h>
#include <cudnn.h>
#include <nvrtc.h>

// Newer headers no longer declare these versions, which every driver still exports.
#undef cuStreamUpdateCaptureDependencies
namespace {
constexpr PFN_cuStreamUpdateCaptureDependencies_v11030 cuStreamUpdateCaptureDependencies = nullptr;
constexpr PFN_cuStreamGetCaptureInfo_v11030 cuStreamGetCaptureInfo_v2 = nullptr;
}  // namespace

namespace gk::cuda {
namespace {

using gpu_suite::same;
namespace blas_lt = gpu::blas_lt;

TEST(Declarations, FunctionsMatch) {
  GK_CUDA_DRIVER_FUNCTIONS(GK_CHECK_FUNCTION);
  GK_NVRTC_FUNCTIONS(GK_CHECK_FUNCTION);
  GK_BLAS_LT_FUNCTIONS(GK_CHECK_FUNCTION, cublasLt);
  GK_CUDNN_FUNCTIONS(GK_CHECK_FUNCTION);
}

GK_CUBLAS_CONSTANTS(GK_CHECK_CONSTANT);
GK_CUDNN_CONSTANTS(GK_CHECK_CONSTANT);

static_assert(same(gpu::kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY) &&
              same(gpu::kNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
static_assert(same(DeviceAttribute::multiprocessors, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT));
static_assert(same(DeviceAttribute::kilohertz, CU_DEVICE_ATTRIBUTE_CLOCK_RATE));
static_assert(same(DeviceAttribute::memory_kilohertz, CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE));
static_assert(same(DeviceAttribute::memory_bus_bits, CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH));
static_assert(same(DeviceAttribute::l2_bytes, CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE));
static_assert(same(DeviceAttribute::threads_per_multiprocessor,
                   CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR));
static_assert(same(DeviceAttribute::major, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR));
static_assert(same(DeviceAttribute::minor, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR));
static_assert(same(DeviceAttribute::shared_bytes_per_multiprocessor,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR));
static_assert(same(DeviceAttribute::shared_bytes_per_block,
                   CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN));
static_assert(same(FunctionAttribute::static_shared_bytes, CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
static_assert(same(FunctionAttribute::max_dynamic_shared_bytes,
                   CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES));
static_assert(same(FunctionAttribute::shared_percentage, CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT));
static_assert(same(FunctionAttribute::large_clusters, CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED));
static_assert(same(LaunchAttribute::Id::cluster, CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION));
static_assert(same(LaunchAttribute::Id::programmatic_serialization,
                   CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION));
static_assert(same(gpu::kStreamNonBlocking, CU_STREAM_NON_BLOCKING) &&
              same(gpu::kEventWithoutTiming, CU_EVENT_DISABLE_TIMING));
static_assert(same(gpu::kHostPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(same(gpu::kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(same(gpu::kSetCaptureDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES));

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(sizeof(KernelNodeParams) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
static_assert(offsetof(KernelNodeParams, parameters) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
static_assert(sizeof(gpu::device::TensorMap) == sizeof(CUtensorMap));

static_assert(cublas::kAlgorithmBytes + sizeof(blas_lt::Verdict) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(cublas::kAlgorithmBytes + offsetof(blas_lt::Verdict, status) ==
              offsetof(cublasLtMatmulHeuristicResult_t, state));
static_assert(same(blas_lt::kFloat, CUDA_R_32F) && same(blas_lt::kHalf, CUDA_R_16F) &&
              same(blas_lt::kBrainHalf, CUDA_R_16BF));
static_assert(same(blas_lt::kNoEpilogue, CUBLASLT_EPILOGUE_DEFAULT) &&
              same(blas_lt::kRelu, CUBLASLT_EPILOGUE_RELU));
static_assert(same(blas_lt::kBias, CUBLASLT_EPILOGUE_BIAS) && same(blas_lt::kGelu, CUBLASLT_EPILOGUE_GELU));
static_assert(same(blas_lt::kMostWorkspaceAttribute, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
static_assert(CUBLAS_OP_T == CUBLAS_OP_N + 1);
static_assert(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES == CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES + 3);

}  // namespace
}  // namespace gk::cuda

#else

TEST(Declarations, FunctionsMatch) { GTEST_SKIP() << "The headers of CUDA and cuDNN are not installed."; }

#endif
