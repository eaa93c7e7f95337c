#include "api/target.h"

#include "base/error.h"
#include "targets/cpu/target.h"
#include "targets/cuda/target.h"

namespace gk::api {
namespace {

const std::shared_ptr<runtime::Target>& installed_gpu() {
  // Never destroyed: at exit the vendor's driver may have shut down first.
  static const auto* const target = [] {
    if (const std::string missing = cuda::why_unavailable(); !missing.empty()) {
      fail(ErrorKind::unavailable, "the gpu target cannot run here: {}", missing);
    }
    return new std::shared_ptr<runtime::Target>(cuda::make_target());
  }();
  return *target;
}

}  // namespace

bool is_target_name(const std::string& name) { return name == "ref" || name == "cpu" || name == "gpu"; }

Target get_target(const std::string& name, const std::string& architecture) {
  if (!is_target_name(name)) {
    fail(ErrorKind::invalid_input, "there is no target {}: choose gpu, cpu or ref", quote(name));
  }
  if (name == "gpu") {
    return {name, architecture.empty() ? installed_gpu() : cuda::make_target(architecture), architecture};
  }
  if (!architecture.empty()) {
    fail(ErrorKind::invalid_input, "the architecture {} is for the gpu target, not {}", quote(architecture),
         name);
  }
  return {name, name == "cpu" ? cpu::make_target() : nullptr};
}

std::string best_target_name() { return cuda::why_unavailable().empty() ? "gpu" : "cpu"; }

runtime::Device& gpu_device() { return installed_gpu()->device(); }

}  // namespace gk::api
