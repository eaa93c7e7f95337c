#include "targets/cuda/target.h"

#include <mutex>
#include <optional>

#include "base/error.h"
#include "targets/cuda/architectures.h"
#include "targets/cuda/driver.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/library_steps.h"
#include "targets/cuda/nvrtc.h"
#include "targets/gpu/target.h"

namespace gk::cuda {
namespace {

class CudaPlatform final : public gpu::Platform {
 public:
  CudaPlatform(const std::string& architecture, int device)
      : device_(device), asks_device_(architecture.empty()) {
    if (!asks_device_) architecture_ = named_architecture(architecture);
  }

  const gpu::Architecture& architecture() override {
    const std::scoped_lock lock(mutex_);
    if (!architecture_) architecture_ = device_architecture(device_);
    return *architecture_;
  }

  const gpu::Compiler& compiler() override {
    const std::string& name = architecture().name;
    const std::scoped_lock lock(mutex_);
    if (!compiler_) compiler_ = make_compiler(name, asks_device_ ? driver_api().version : 0);
    return *compiler_;
  }

  gpu::Driver& driver() override { return open_driver(device_); }

  std::unique_ptr<gpu::Step> make_library_step(gpu::Context& context, const kir::Kernel& kernel) override {
    return cuda::make_library_step(context, kernel, device_, asks_device_);
  }

 private:
  int device_;
  bool asks_device_;
  std::mutex mutex_;
  std::optional<gpu::Architecture> architecture_;
  std::unique_ptr<gpu::Compiler> compiler_;
};

}  // namespace

std::shared_ptr<runtime::Target> make_target(const std::string& architecture, int device) {
  return gpu::make_target(std::make_shared<CudaPlatform>(architecture, device));
}

std::string why_unavailable(int device, bool needs_compiler) {
  try {
    CudaPlatform platform("", device);
    platform.architecture();
    if (needs_compiler) platform.compiler();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace gk::cuda
