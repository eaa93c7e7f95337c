#include "targets/cuda/target.h"

#include <mutex>
#include <optional>

#include "base/error.h"
#include "targets/cuda/architectures.h"
#include "targets/cuda/cublas.h"
#include "targets/cuda/cudnn.h"
#include "targets/cuda/driver.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/nvrtc.h"
#include "targets/gpu/target.h"

namespace gk::cuda {
namespace {

class CudaPlatform final : public gpu::Platform {
 public:
  explicit CudaPlatform(const std::string& architecture) : asks_device_(architecture.empty()) {
    if (!asks_device_) architecture_ = named_architecture(architecture);
  }

  const gpu::Architecture& architecture() override {
    const std::scoped_lock lock(mutex_);
    if (!architecture_) architecture_ = device_architecture();
    return *architecture_;
  }

  const gpu::Compiler& compiler() override {
    const std::string& name = architecture().name;
    const std::scoped_lock lock(mutex_);
    if (!compiler_) compiler_ = make_compiler(name, asks_device_ ? driver_api().version : 0);
    return *compiler_;
  }

  gpu::Driver& driver() override { return open_driver(); }

  std::unique_ptr<gpu::Step> make_library_step(gpu::Context& context, const kir::Kernel& kernel) override {
    const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor);
    const auto* conv = std::get_if<kir::Conv>(&kernel.anchor);
    if (matmul == nullptr && conv == nullptr) return nullptr;
    // Loading a library takes a large part of a second, which is wasted where our own kernels are as fast.
    const bool own_is_best =
        architecture().has_wgmma && is_half(matmul != nullptr ? matmul->a.type : conv->x.type);
    if (own_is_best && !context.options().exhaustive_tune) return nullptr;
    if (asks_device_) {
      const std::string missing = matmul != nullptr ? cublas::why_unavailable() : cudnn::why_unavailable();
      if (!missing.empty()) {
        context.note(format("Large {} run on portable kernels, which are slower. {}",
                            matmul != nullptr ? "matrix products" : "convolutions", missing));
        return nullptr;
      }
    }
    return gpu::make_library_step(
        context, kernel, matmul != nullptr ? cublas::make_planner(*matmul) : cudnn::make_planner(*conv));
  }

 private:
  bool asks_device_;
  std::mutex mutex_;
  std::optional<gpu::Architecture> architecture_;
  std::unique_ptr<gpu::Compiler> compiler_;
};

}  // namespace

std::shared_ptr<runtime::Target> make_target(const std::string& architecture) {
  return gpu::make_target(std::make_shared<CudaPlatform>(architecture));
}

std::string why_unavailable() {
  try {
    CudaPlatform("").compiler();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace gk::cuda
