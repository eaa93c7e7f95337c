#include "targets/gpu/vendor.h"

#include <cstdlib>
#include <mutex>
#include <optional>

#include "base/error.h"
#include "targets/gpu/target.h"

namespace gk::gpu {
namespace {

bool may_use_libraries() {
  const char* setting = std::getenv("GRAPHKILN_GPU_LIBRARIES");
  return setting == nullptr || std::string_view(setting) != "0";
}

class VendorPlatform final : public Platform {
 public:
  VendorPlatform(const Vendor& vendor, const std::string& architecture, int device)
      : vendor_(vendor), device_(device), asks_device_(architecture.empty()) {
    if (!asks_device_) architecture_ = vendor.named_architecture(architecture);
  }

  const Architecture& architecture() override {
    const std::scoped_lock lock(mutex_);
    if (!architecture_) architecture_ = vendor_.device_architecture(device_);
    return *architecture_;
  }

  const Compiler& compiler() override {
    const std::string& name = architecture().name;
    const std::scoped_lock lock(mutex_);
    if (!compiler_) compiler_ = vendor_.make_compiler(name, asks_device_);
    return *compiler_;
  }

  Driver& driver() override { return vendor_.open_driver(device_); }

  std::unique_ptr<Step> make_library_step(Context& context, const kir::Kernel& kernel) override {
    return may_use_libraries() ? vendor_.make_library_step(context, kernel, device_, asks_device_) : nullptr;
  }

 private:
  Vendor vendor_;
  int device_;
  bool asks_device_;
  std::mutex mutex_;
  std::optional<Architecture> architecture_;
  std::unique_ptr<Compiler> compiler_;
};

}  // namespace

std::shared_ptr<runtime::Target> Vendor::make_target(const std::string& architecture, int device) const {
  return gpu::make_target(std::make_shared<VendorPlatform>(*this, architecture, device));
}

std::string Vendor::why_unavailable(int device, bool needs_compiler) const {
  try {
    VendorPlatform platform(*this, "", device);
    platform.architecture();
    if (needs_compiler) platform.compiler();
    return {};
  } catch (const Error& error) {
    return error.what();
  }
}

}  // namespace gk::gpu
