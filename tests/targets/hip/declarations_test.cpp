// Our own declarations of AMD's interfaces, against the real headers where they are installed.
#include "gpu_suite/declarations.h"

#include <cstddef>

#include "targets/gpu/blas_lt.h"
#include "targets/gpu/rtc.h"
#include "targets/gpu/stream_driver.h"
#include "targets/hip/hipblaslt.h"
#include "targets/hip/hiprtc.h"
#include "targets/hip/runtime_api.h"

#ifdef GK_HAS_ROCM_HEADERS
// The headers' templates would hide the functions of the same names.
#define __HIP_DISABLE_CPP_FUNCTIONS__  // NOLINT
#include <hip/hip_runtime_api.h>
#include <hip/hiprtc.h>
#if __has_include(<amd_comgr/amd_comgr.h>)
#include <amd_comgr/amd_comgr.h>
#endif
#if __has_include(<hipblaslt/hipblaslt.h>)
#include <hipblaslt/hipblaslt.h>
#endif

namespace {

using gk::gpu_suite::same;
namespace gpu = gk::gpu;
namespace hip = gk::hip;

TEST(Declarations, TheRuntimeAndCompilerMatch) {
  GK_HIP_FUNCTIONS(GK_CHECK_FUNCTION);
  GK_HIPRTC_FUNCTIONS(GK_CHECK_FUNCTION);
#ifdef AMD_COMGR_H_
  GK_COMGR_FUNCTIONS(GK_CHECK_FUNCTION);
#endif
}

GK_HIP_CONSTANTS(GK_CHECK_CONSTANT);
static_assert(same(gpu::kOutOfMemory, hipErrorOutOfMemory) &&
              same(gpu::kNoBinaryForGpu, hipErrorNoBinaryForGpu));
static_assert(same(gpu::kStreamNonBlocking, hipStreamNonBlocking));
static_assert(same(gpu::kEventWithoutTiming, hipEventDisableTiming));
static_assert(same(gpu::kHostPortableAndMapped, hipHostMallocPortable | hipHostMallocMapped));
static_assert(same(gpu::kCaptureRelaxed, hipStreamCaptureModeRelaxed));
static_assert(same(gpu::kRtcOutOfMemory, HIPRTC_ERROR_OUT_OF_MEMORY));

static_assert(sizeof(hip::DeviceProperties) == sizeof(hipDeviceProp_tR0600));
static_assert(offsetof(hip::DeviceProperties, name) == offsetof(hipDeviceProp_tR0600, name));
static_assert(offsetof(hip::DeviceProperties, architecture) == offsetof(hipDeviceProp_tR0600, gcnArchName));
static_assert(sizeof(hip::KernelNodeParams) == sizeof(hipKernelNodeParams));
static_assert(offsetof(hip::KernelNodeParams, block) == offsetof(hipKernelNodeParams, blockDim));
static_assert(offsetof(hip::KernelNodeParams, function) == offsetof(hipKernelNodeParams, func));
static_assert(offsetof(hip::KernelNodeParams, grid) == offsetof(hipKernelNodeParams, gridDim));
static_assert(offsetof(hip::KernelNodeParams, parameters) == offsetof(hipKernelNodeParams, kernelParams));
static_assert(offsetof(hip::KernelNodeParams, shared_bytes) == offsetof(hipKernelNodeParams, sharedMemBytes));

#if __has_include(<hipblaslt/hipblaslt.h>)

namespace blas_lt = gpu::blas_lt;

TEST(Declarations, HipblasltMatches) { GK_BLAS_LT_FUNCTIONS(GK_CHECK_FUNCTION, hipblasLt); }

GK_HIPBLASLT_CONSTANTS(GK_CHECK_CONSTANT);
static_assert(hip::kBlasAlgorithmBytes + sizeof(blas_lt::Verdict) ==
              sizeof(hipblasLtMatmulHeuristicResult_t));
static_assert(hip::kBlasAlgorithmBytes + offsetof(blas_lt::Verdict, status) ==
              offsetof(hipblasLtMatmulHeuristicResult_t, state));
static_assert(same(blas_lt::kFloat, HIP_R_32F) && same(blas_lt::kHalf, HIP_R_16F) &&
              same(blas_lt::kBrainHalf, HIP_R_16BF));
static_assert(same(blas_lt::kNoEpilogue, HIPBLASLT_EPILOGUE_DEFAULT) &&
              same(blas_lt::kRelu, HIPBLASLT_EPILOGUE_RELU));
static_assert(same(blas_lt::kBias, HIPBLASLT_EPILOGUE_BIAS) && same(blas_lt::kGelu, HIPBLASLT_EPILOGUE_GELU));
static_assert(same(blas_lt::kMostWorkspaceAttribute, HIPBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES));
static_assert(HIPBLAS_OP_T == HIPBLAS_OP_N + 1);

#else

TEST(Declarations, HipblasltMatches) { GTEST_SKIP() << "hipBLASLt's headers are not installed."; }

#endif

}  // namespace

#else

TEST(Declarations, TheRuntimeAndCompilerMatch) { GTEST_SKIP() << "ROCm's headers are not installed."; }

#endif
