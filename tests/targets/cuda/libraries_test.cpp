// cuBLASLt and cuDNN, at sizes for which they are chosen. Elsewhere these check the code around them.
#include <gmock/gmock.h>

#include <cmath>

#include "base/error.h"
#include "gpu_suite/graph.h"
#include "ref/interpreter.h"
#include "targets/cuda/architectures.h"
#include "targets/cuda/libraries.h"
#include "targets/cuda/target.h"

namespace gk::gpu_suite {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(Cuda, AnUnknownArchitectureListsTheKnownOnes) {
  EXPECT_THAT([] { cuda::make_target("sm_12"); },
              ThrowsMessage<Error>(AllOf(HasSubstr("sm_12"), HasSubstr("sm_90a"))));
}

TEST(Cuda, AMissingLibraryIsNamedWithItsRemedy) {
  EXPECT_THAT(
      [] { cuda::open_library({"Nothing", {"libgraphkiln_nothing.so.1"}, "nothing", "Install it."}); },
      ThrowsMessage<Error>(AllOf(HasSubstr("Nothing is missing"), HasSubstr("Install it."))));
}

GK_GPU_SUITE(Libraries);

Value convolve(Graph& g, Value x, std::int64_t outputs, std::int64_t stride) {
  const Value w = g.weights(x->dtype(), {outputs, x->dim(1).value(), 3, 3});
  const Value y = g.make(Op::conv, {x, w},
                         {{"strides", Ints{stride, stride}},
                          {"dilations", Ints{1, 1}},
                          {"before", Dims{1, 1}},
                          {"after", Dims{1, 1}},
                          {"groups", 1}});
  return g.add(y, g.weights(x->dtype(), {outputs, 1, 1}));
}

void expect_library_agrees(const Graph& g, const std::shared_ptr<runtime::Target>& target, Inputs inputs,
                           const char* library, int least_uses) {
  runtime::Executable executable(g.clone(), target);
  inputs[0].set(0, std::nan(""));
  const std::vector<Tensor> want = ref::run(g, inputs);
  const std::vector<Tensor> got = executable.run(inputs);
  for (std::size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(is_close(got[i], want[i])) << "in output " << i;
  std::vector<runtime::DeviceTensor> on_device;
  for (const Tensor& input : inputs) on_device.push_back(runtime::to_device(target->device(), input));
  std::vector<std::string> used = executable.report().notes;
  for (const runtime::KernelTime& time : executable.profile(on_device)) used.push_back(time.implementation);
  EXPECT_THAT(used, ::testing::Contains(HasSubstr(library))
                        .Times(::testing::Ge(executable.report().notes.empty() ? least_uses : 1)));
}

TEST_P(Libraries, Products) {
  if (GetParam() == Backend::emulator || is_amd())
    GTEST_SKIP() << "Only NVIDIA's cards have these libraries.";
  Graph g;
  const Value x = g.input(DType::f32, {kN, 256});
  const Value residual = g.input(DType::f32, {kN, 1024});
  const Value biased = g.add(g.matmul(x, g.weights(DType::f32, {256, 1024})), g.weights(DType::f32, {1024}));
  g.output(g.map(Fn::relu, {g.add(biased, residual)}));
  g.output(g.map(Fn::gelu, {g.matmul(x, g.weights(DType::f32, {256, 1022}))}));
  if (!runs()) return check(g, {});
  expect_library_agrees(
      g, target(), {random_tensor(DType::f32, {2301, 256}, 1), random_tensor(DType::f32, {2301, 1024}, 2)},
      "cuBLASLt", 2);
}

TEST_P(Libraries, Convolutions) {
  if (GetParam() == Backend::emulator || is_amd())
    GTEST_SKIP() << "Only NVIDIA's cards have these libraries.";
  Graph g;
  const Value x = g.input(DType::f16, {kN, 32, kM, kM});
  const Value first = g.map(Fn::relu, {convolve(g, x, 128, 1)});
  const Value second = g.map(Fn::relu, {g.add(convolve(g, x, 128, 1), first)});
  g.output(g.reduce(Fn::max, second, {0}));
  if (!runs()) return check(g, {});
  // Our own kernels would win on wgmma.
  const std::string architecture = cuda::device_architecture().name;
  expect_library_agrees(g, architecture == "sm_90a" ? cuda::make_target("sm_90") : target(),
                        {random_tensor(DType::f16, {6, 32, 57, 57}, 1)}, "cuDNN", 1);
}

TEST_P(Libraries, TuningKeepsResultsRight) {
  Graph g;
  const Value x = g.input(DType::f16, {kN, 32, 6, 6});
  const Value features = g.reshape(g.map(Fn::relu, {convolve(g, x, 32, 2)}), {kN, 32 * 9});
  g.output(g.add(g.matmul(features, g.weights(DType::f16, {32 * 9, 16})), g.weights(DType::f16, {16})));
  options_.exhaustive_tune = true;
  check(g, {{{GetParam() == Backend::device ? 200 : 1, 32, 6, 6}}});
}

}  // namespace
}  // namespace gk::gpu_suite
