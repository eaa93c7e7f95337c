#include "gpu_suite/suite.h"

#include <cmath>
#include <cstdlib>
#include <random>

#include "base/error.h"
#include "emulator/emulator.h"
#include "emulator/host_compiler.h"
#include "ref/interpreter.h"
#include "targets/hip/target.h"
#include "targets/vendors/choice.h"

namespace gk::gpu_suite {
namespace {

double tolerance_for(DType type) {
  switch (type) {
    case DType::f16: return 4e-3;
    case DType::bf16: return 3e-2;
    case DType::f64: return 1e-12;
    default: return 2e-5;
  }
}

double finite_rms(const Tensor& tensor) {
  double sum = 0;
  for (const double value : tensor.to_doubles()) sum += std::isfinite(value * value) ? value * value : 0;
  return std::sqrt(sum / static_cast<double>(tensor.size()));
}

std::string chosen_architecture() {
  const char* name = std::getenv("GRAPHKILN_TEST_ARCH");
  return name != nullptr ? name : "";
}

std::string why_no_compiler(const std::string& architecture) {
  try {
    vendors::maker_of(architecture).make_compiler(architecture, false);
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace

Tensor random_tensor(DType type, Ints shape, unsigned seed) {
  Tensor tensor(type, std::move(shape));
  std::mt19937 random(seed);
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (is_float(type)) {
      tensor.set(i, static_cast<double>(random()) / 0x1p31 - 1);
    } else {
      tensor.set_int(i, static_cast<std::int64_t>(random() % (type == DType::boolean ? 2 : 8)));
    }
  }
  return tensor;
}

::testing::AssertionResult is_close(const Tensor& got, const Tensor& want, double tolerance) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return ::testing::AssertionFailure() << format("got {} [{}], want {} [{}]", got.type(), join(got.shape()),
                                                   want.type(), join(want.shape()));
  }
  if (tolerance == 0) tolerance = tolerance_for(want.type());
  const double scale = finite_rms(want);
  for (std::int64_t i = 0; i < want.size(); ++i) {
    const double a = got.get(i);
    const double b = want.get(i);
    const bool close = !is_float(want.type()) ? got.get_int(i) == want.get_int(i)
                       : std::isfinite(b)     ? std::abs(a - b) <= tolerance * (std::abs(b) + scale)
                                              : a == b || (std::isnan(a) && std::isnan(b));
    if (!close) {
      return ::testing::AssertionFailure()
             << format("element {} of {} [{}] is {}, want {}", i, want.type(), join(want.shape()), a, b);
    }
  }
  return ::testing::AssertionSuccess();
}

void GpuTest::SetUp() {
  ::setenv("GRAPHKILN_CACHE", (emulator::work_folder() + "/cache").c_str(), 1);
  if (GetParam() == Backend::emulator) {
    target_ = emulator::make_target(is_amd() ? emulator::amd_architecture(chosen_architecture())
                                             : emulator::default_architecture());
    return;
  }
  const std::string architecture = chosen_architecture().empty() ? "sm_90a" : chosen_architecture();
  const std::string missing = runs() ? vendors::why_unavailable() : why_no_compiler(architecture);
  if (!missing.empty()) GTEST_SKIP() << missing;
  target_ =
      runs() ? vendors::installed().make_target(chosen_architecture().starts_with("sm_") ? architecture : "")
             : vendors::maker_of(architecture).make_target(architecture);
}

bool GpuTest::is_amd() const {
  return GetParam() == Backend::device ? &vendors::installed() == &hip::vendor()
                                       : chosen_architecture().starts_with("gfx");
}

void GpuTest::check_on(const ir::Module& module, const std::vector<Inputs>& runs, double tolerance) {
  runtime::Executable executable(module.clone(), target_, options_);
  report_ = executable.report();
  EXPECT_GT(report_.kernels_compiled + report_.kernels_cached, 0);
  if (!this->runs()) return;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    const std::vector<Tensor> want = ref::run(module, runs[run]);
    const std::vector<Tensor> got = executable.run(runs[run]);
    ASSERT_EQ(got.size(), want.size());
    for (std::size_t i = 0; i < want.size(); ++i) {
      EXPECT_TRUE(is_close(got[i], want[i], tolerance))
          << "in output " << module.outputs()[i].name << " of run " << run;
    }
  }
}

void GpuTest::check(const ir::Module& module, const std::vector<Shapes>& runs, double tolerance) {
  std::vector<Inputs> all;
  unsigned seed = 0;
  for (const Shapes& shapes : this->runs() ? runs : std::vector<Shapes>()) {
    Inputs& inputs = all.emplace_back();
    for (const Ints& shape : shapes)
      inputs.push_back(random_tensor(module.parameters().at(inputs.size())->dtype(), shape, ++seed));
  }
  check_on(module, all, tolerance);
}

std::string backend_name(const ::testing::TestParamInfo<Backend>& info) {
  if (info.param == Backend::emulator) return "emulator";
  return info.param == Backend::nvrtc ? "nvrtc" : "device";
}

}  // namespace gk::gpu_suite
