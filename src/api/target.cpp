#include "api/target.h"

#include <map>
#include <mutex>

#include "base/error.h"
#include "targets/cpu/target.h"
#include "targets/vendors/choice.h"

namespace gk::api {
namespace {

struct Gpus {
  std::mutex mutex;
  std::map<std::int64_t, Target> opened;
};

Gpus& gpus() {
  // Never destroyed: at exit the vendor's driver may have shut down first.
  static auto& all = *new Gpus;
  return all;
}

void check_gpu(int device, bool needs_compiler) {
  if (const std::string missing = vendors::why_unavailable(device, needs_compiler); !missing.empty())
    fail(ErrorKind::unavailable, "the gpu target cannot run here: {}", missing);
}

bool names_one_gpu(const std::string& name) {
  return name.starts_with("gpu:") && name.size() > 4 && name.size() < 10 &&
         name.find_first_not_of("0123456789", 4) == std::string::npos;
}

}  // namespace

bool is_target_name(const std::string& name) {
  return name == "ref" || name == "cpu" || name == "gpu" || names_one_gpu(name);
}

Target installed_gpu(std::int64_t device) {
  const std::scoped_lock lock(gpus().mutex);
  if (const auto known = gpus().opened.find(device); known != gpus().opened.end()) return known->second;
  if (const std::size_t count = gpu_count(); count > 0 && (device < 0 || device >= count))
    fail(ErrorKind::unavailable, "there is no GPU {}: this machine shows {}, numbered from 0", device, count);
  const int index = gpu_count() > 0 ? static_cast<int>(device) : 0;
  check_gpu(index, false);
  return gpus().opened[device] = {"gpu", vendors::installed().make_target({}, index), {}, index};
}

Target get_target(const std::string& name, const std::string& architecture, std::int64_t device) {
  if (!is_target_name(name)) {
    fail(ErrorKind::invalid_input, "there is no target {}: choose gpu, cpu or ref", quote(name));
  }
  if (names_one_gpu(name)) {
    const int named = std::stoi(name.substr(4));
    if (device != 0 && device != named)
      fail(ErrorKind::invalid_input, "the target {} is not device {}", quote(name), device);
    return get_target("gpu", architecture, named);
  }
  if (name == "gpu" && architecture.empty()) {
    Target target = installed_gpu(device);
    check_gpu(target.device, true);
    return target;
  }
  if (name == "gpu") {
    const int index = device == 0 ? 0 : installed_gpu(device).device;
    return {name, vendors::maker_of(architecture).make_target(architecture, index), architecture, index};
  }
  if (!architecture.empty()) {
    fail(ErrorKind::invalid_input, "the architecture {} is for the gpu target, not {}", quote(architecture),
         name);
  }
  if (device != 0) fail(ErrorKind::invalid_input, "the {} target has no device {}", name, device);
  return {name, name == "cpu" ? cpu::make_target() : nullptr};
}

std::string best_target_name() { return vendors::why_unavailable().empty() ? "gpu" : "cpu"; }

std::size_t gpu_count() {
  int count = 0;
  while (vendors::installed().has_gpu(count)) ++count;
  return count;
}

runtime::Device& gpu_device(std::int64_t device) { return installed_gpu(device).backend->device(); }

void synchronize_gpus() {
  std::vector<std::int64_t> devices;
  {
    const std::scoped_lock lock(gpus().mutex);
    for (const auto& [device, target] : gpus().opened) devices.push_back(device);
  }
  if (devices.empty()) devices.push_back(0);
  for (const std::int64_t device : devices) gpu_device(device).synchronize();
}

}  // namespace gk::api
