#include "targets/hip/target.h"

#include "targets/hip/architectures.h"
#include "targets/hip/driver.h"
#include "targets/hip/hipblaslt.h"
#include "targets/hip/hiprtc.h"
#include "targets/hip/runtime_api.h"

namespace gk::hip {

const gpu::Vendor& vendor() {
  static constexpr gpu::Vendor kAmd{
      .has_gpu = has_gpu,
      .named_architecture = named_architecture,
      .device_architecture = device_architecture,
      .make_compiler = [](const std::string& architecture,
                          bool /*has_device*/) { return make_compiler(architecture); },
      .open_driver = open_driver,
      .make_library_step = make_library_step};
  return kAmd;
}

}  // namespace gk::hip
