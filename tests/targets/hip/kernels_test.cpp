// The source that hipRTC is given, run on the host.
#include <gmock/gmock.h>

#include "api/samples.h"
#include "emulator/emulator.h"
#include "gpu_suite/suite.h"
#include "ref/interpreter.h"

namespace gk::gpu_suite {
namespace {

/// Runs the samples whose names contain one of `words`, and returns the names of the kernels that ran.
std::string expect_agreement(const std::string& architecture, const std::vector<std::string>& words) {
  const auto target = emulator::make_target(emulator::amd_architecture(architecture));
  std::string kernels;
  for (const api::Sample& sample : api::kernel_samples()) {
    if (std::ranges::none_of(
            words, [&](const std::string& word) { return sample.name.find(word) != std::string::npos; }))
      continue;
    runtime::Executable executable(sample.module.clone(), target);
    for (const std::int64_t size : std::span(sample.sizes).first(sample.sizes.size() - 1)) {
      const Inputs inputs = sample.inputs(size);
      const std::vector<Tensor> want = ref::run(sample.module, inputs);
      const std::vector<Tensor> got = executable.run(inputs);
      for (std::size_t i = 0; i < want.size(); ++i)
        EXPECT_TRUE(is_close(got[i], want[i])) << sample.name << " at size " << size;
    }
    for (const runtime::KernelTime& kernel :
         executable.profile(executable.place(sample.inputs(sample.sizes[0]))))
      kernels += kernel.implementation + "\n";
  }
  return kernels;
}

using ::testing::HasSubstr;

TEST(AmdSource, EveryKernelRunsInWavesOf64) {
  EXPECT_THAT(expect_agreement("gfx942", {""}), AllOf(HasSubstr("mfma 64x64"), HasSubstr("tiles on mfma")));
}

// Other kernels are the same in waves of 32 as on NVIDIA's cards.

TEST(AmdSource, MatrixKernelsRunOnRdna3) {
  EXPECT_THAT(expect_agreement("gfx1100", {" in f16", " in bf16", "transposed"}),
              AllOf(HasSubstr("wmma 64x64"), HasSubstr("tiles on wmma")));
}

TEST(AmdSource, MatrixKernelsRunOnRdna4) {
  EXPECT_THAT(expect_agreement("gfx1201", {"product in f16", "attention", "transposed"}),
              AllOf(HasSubstr("wmma 64x64"), HasSubstr("tiles on wmma")));
}

}  // namespace
}  // namespace gk::gpu_suite
