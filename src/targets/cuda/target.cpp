#include "targets/cuda/target.h"

#include "targets/cuda/architectures.h"
#include "targets/cuda/driver.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/library_steps.h"
#include "targets/cuda/nvrtc.h"

namespace gk::cuda {

const gpu::Vendor& vendor() {
  static constexpr gpu::Vendor kNvidia{has_gpu,
                                       named_architecture,
                                       device_architecture,
                                       [](const std::string& architecture, bool has_device) {
                                         return make_compiler(architecture,
                                                              has_device ? driver_api().version : 0);
                                       },
                                       open_driver,
                                       make_library_step};
  return kNvidia;
}

}  // namespace gk::cuda
