// Tests that run three times: on the emulator, through NVRTC with no device, and on a GPU if there is one.
//
//     GK_GPU_SUITE(Softmax);
//     TEST_P(Softmax, LongRows) { ...; check(module, {{{3, 4097}}, {{1, 1}}}); }
//
// With GRAPHKILN_TEST_ARCH=gfx942, or another of AMD's, the emulator plays that and hipRTC stands in for
// NVRTC.
// With sm_90, or another of NVIDIA's, that is compiled for, so that a Hopper card runs the portable kernels.
#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "runtime/executable.h"

namespace gk::gpu_suite {

enum class Backend : std::uint8_t { emulator, nvrtc, device };

using Inputs = std::vector<Tensor>;
using Shapes = std::vector<Ints>;  ///< One for each parameter.

/// Floats in [-1, 1), integers in [0, 8), or booleans.
Tensor random_tensor(DType type, Ints shape, unsigned seed);

/// Integers must be equal, and NaN and infinity in the same places. Other floats may differ by `tolerance`,
/// or by one that suits their type if it is 0, times the sum of their own size and the RMS of `want`.
::testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance = 0);

class GpuTest : public ::testing::TestWithParam<Backend> {
 protected:
  /// Skips the test if its back end is not on this machine.
  void SetUp() override;

  bool runs() const { return GetParam() != Backend::nvrtc; }
  bool is_amd() const;
  const std::shared_ptr<runtime::Target>& target() const { return target_; }

  /// Compiles the module once and, where the back end runs, compares each run with the reference.
  void check_on(const ir::Module& module, const std::vector<Inputs>& runs, double tolerance = 0);
  /// Likewise on random inputs.
  void check(const ir::Module& module, const std::vector<Shapes>& runs, double tolerance = 0);

  runtime::CompileOptions options_;
  runtime::CompileReport report_;  ///< Of the last check.

 private:
  std::shared_ptr<runtime::Target> target_;
};

std::string backend_name(const ::testing::TestParamInfo<Backend>& info);

}  // namespace gk::gpu_suite

#define GK_GPU_SUITE(Name)                                                                   \
  class Name : public ::gk::gpu_suite::GpuTest {};                                           \
  INSTANTIATE_TEST_SUITE_P(                                                                  \
      Gpu, Name,                                                                             \
      ::testing::Values(::gk::gpu_suite::Backend::emulator, ::gk::gpu_suite::Backend::nvrtc, \
                        ::gk::gpu_suite::Backend::device),                                   \
      ::gk::gpu_suite::backend_name)
