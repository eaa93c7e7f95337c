#include "targets/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/libraries.h"
#include "targets/gpu/rtc.h"

namespace gk::cuda {
namespace {

struct NvrtcApi {
  GK_NVRTC_FUNCTIONS(GK_DECLARE_FUNCTION)
  std::string version;
};

NvrtcApi load_nvrtc(int driver_version) {
  const std::vector<std::string> files = versioned_files("libnvrtc.so", driver_version);
  const SharedLibrary library =
      open_library({"NVIDIA's run-time compiler NVRTC", files, "cuda_nvrtc",
                    format("Install the CUDA toolkit, or run: pip install nvidia-cuda-nvrtc{}",
                           files.size() > 1 ? "" : "-cu12")});
  NvrtcApi api;
  GK_NVRTC_FUNCTIONS(GK_BIND_FUNCTION)
  int major = 0;
  int minor = 0;
  api.nvrtcVersion(&major, &minor);
  api.version = format("{}.{}", major, minor);

  // NVRTC opens its other half by name alone, which finds it outside the loader's path only if it is loaded.
  Dl_info info{};
  if (::dladdr(library.find("nvrtcVersion"), &info) != 0) {
    const std::string path = info.dli_fname;
    std::string ignored;
    SharedLibrary::open(
        {format("{}libnvrtc-builtins.so.{}", path.substr(0, path.rfind('/') + 1), api.version)}, ignored);
  }
  return api;
}

void require_support(const NvrtcApi& api, const std::string& architecture) {
  int count = 0;
  api.nvrtcGetNumSupportedArchs(&count);
  std::vector<int> generations(count);
  api.nvrtcGetSupportedArchs(generations.data());
  const long generation = std::strtol(architecture.c_str() + architecture.find('_') + 1, nullptr, 10);
  if (std::count(generations.begin(), generations.end(), generation) == 0) {
    fail(ErrorKind::unavailable, "NVRTC {} cannot compile for {}. Install a newer CUDA toolkit.", api.version,
         architecture);
  }
}

class Nvrtc final : public gpu::RtcCompiler {
 public:
  Nvrtc(const NvrtcApi& api, const std::string& architecture)
      : RtcCompiler(
            "NVRTC " + api.version,
            {api.nvrtcCreateProgram, api.nvrtcCompileProgram, api.nvrtcGetProgramLogSize,
             api.nvrtcGetProgramLog, api.nvrtcGetCUBINSize, api.nvrtcGetCUBIN, api.nvrtcDestroyProgram},
            {"--gpu-architecture=" + architecture, "--std=c++17", "--device-as-default-execution-space",
             "--disable-warnings"},
            embedded_headers()) {}

  std::string extension() const override { return "cubin"; }
};

}  // namespace

std::unique_ptr<gpu::Compiler> make_compiler(const std::string& architecture, int driver_version) {
  const NvrtcApi api = load_nvrtc(driver_version);
  require_support(api, architecture);
  return std::make_unique<Nvrtc>(api, architecture);
}

}  // namespace gk::cuda
