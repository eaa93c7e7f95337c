// Our own declarations of NVIDIA's interfaces, against the real headers where they are installed.
#include <gtest/gtest.h>

#include <cstddef>
#include <type_traits>
#include <vector>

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

namespace gk::cuda {
namespace {

/// How parameters are passed: by their sizes, and floats apart from integers and pointers.
template <class Status, class... Parameters>
std::vector<std::size_t> passing(Status (* /*function*/)(Parameters...)) {
  return {sizeof(Status), (sizeof(Parameters) + (std::is_floating_point_v<Parameters> ? 100 : 0))...};
}

// Newer headers no longer declare these versions, which every driver still exports.
#undef cuStreamUpdateCaptureDependencies
constexpr PFN_cuStreamUpdateCaptureDependencies_v11030 cuStreamUpdateCaptureDependencies = nullptr;
constexpr PFN_cuStreamGetCaptureInfo_v11030 cuStreamGetCaptureInfo_v2 = nullptr;

#define GK_CHECK_FUNCTION(name, ...)                                                                      \
  EXPECT_EQ(passing(std::decay_t<decltype(name)>()), passing(static_cast<int (*)(__VA_ARGS__)>(nullptr))) \
      << #name;
#define GK_CHECK_CONSTANT(name, value) static_assert((name) == (value));

TEST(Declarations,
     FunctionsMatch){GK_CUDA_DRIVER_FUNCTIONS(GK_CHECK_FUNCTION) GK_NVRTC_FUNCTIONS(GK_CHECK_FUNCTION)
                         GK_CUBLAS_FUNCTIONS(GK_CHECK_FUNCTION) GK_CUDNN_FUNCTIONS(GK_CHECK_FUNCTION)}

GK_CUBLAS_CONSTANTS(GK_CHECK_CONSTANT) GK_CUDNN_CONSTANTS(GK_CHECK_CONSTANT)

    template <class A, class B>
    constexpr bool same(A a, B b) {
  return static_cast<int>(a) == static_cast<int>(b);
}

static_assert(same(kOutOfMemory, CUDA_ERROR_OUT_OF_MEMORY) &&
              same(kNoBinaryForGpu, CUDA_ERROR_NO_BINARY_FOR_GPU));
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
static_assert(same(kStreamNonBlocking, CU_STREAM_NON_BLOCKING) &&
              same(kEventWithoutTiming, CU_EVENT_DISABLE_TIMING));
static_assert(same(kHostPortableAndMapped, CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP));
static_assert(same(kCaptureRelaxed, CU_STREAM_CAPTURE_MODE_RELAXED));
static_assert(same(kSetCaptureDependencies, CU_STREAM_SET_CAPTURE_DEPENDENCIES));

static_assert(sizeof(LaunchAttribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(LaunchAttribute, value) == offsetof(CUlaunchAttribute, value));
static_assert(sizeof(LaunchConfig) == sizeof(CUlaunchConfig));
static_assert(offsetof(LaunchConfig, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(sizeof(KernelNodeParams) == sizeof(CUDA_KERNEL_NODE_PARAMS_v2));
static_assert(offsetof(KernelNodeParams, parameters) == offsetof(CUDA_KERNEL_NODE_PARAMS_v2, kernelParams));
static_assert(sizeof(gpu::device::TensorMap) == sizeof(CUtensorMap));
static_assert(sizeof(cublas::Suggestion) == sizeof(cublasLtMatmulHeuristicResult_t));
static_assert(offsetof(cublas::Suggestion, status) == offsetof(cublasLtMatmulHeuristicResult_t, state));

}  // namespace
}  // namespace gk::cuda

#else

TEST(Declarations, FunctionsMatch) { GTEST_SKIP() << "The headers of CUDA and cuDNN are not installed."; }

#endif
