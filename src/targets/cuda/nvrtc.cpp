#include "targets/cuda/nvrtc.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "targets/cuda/driver_api.h"
#include "targets/cuda/libraries.h"

namespace gk::cuda {
namespace {

constexpr int kNvrtcOutOfMemory = 1;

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

class Nvrtc final : public gpu::Compiler {
 public:
  Nvrtc(const std::string& architecture, int driver_version)
      : api_(load_nvrtc(driver_version)),
        options_{"--gpu-architecture=" + architecture, "--std=c++17", "--device-as-default-execution-space",
                 "--disable-warnings"} {
    require_support(architecture);
    for (const auto& headers : {gpu::embedded_headers(), embedded_headers()}) {
      for (const gpu::Header& header : headers) {
        header_names_.push_back(header.name);
        header_texts_.push_back(header.text);
      }
    }
  }

  std::string identity() const override {
    std::string identity = format("NVRTC {} {}", api_.version, join(options_, " "));
    for (const gpu::Header& header : embedded_headers()) identity += header.text;
    return identity;
  }

  std::string extension() const override { return "cubin"; }

  std::string compile(const std::string& source) const override {
    void* handle = nullptr;
    int result =
        api_.nvrtcCreateProgram(&handle, source.c_str(), "kernels.cu", static_cast<int>(header_names_.size()),
                                header_texts_.data(), header_names_.data());
    const std::shared_ptr<void> program(handle, [this](void* done) { api_.nvrtcDestroyProgram(&done); });
    std::vector<const char*> options;
    for (const std::string& option : options_) options.push_back(option.c_str());
    if (result == 0)
      result = api_.nvrtcCompileProgram(handle, static_cast<int>(options.size()), options.data());
    if (result == kNvrtcOutOfMemory) fail(ErrorKind::out_of_memory, "NVRTC ran out of memory.");
    if (result != 0) {
      constexpr std::size_t kLongestLog = 4000;
      const std::string log = read(handle, api_.nvrtcGetProgramLogSize, api_.nvrtcGetProgramLog);
      fail(ErrorKind::internal, "NVRTC {} could not compile a kernel (error {}):\n{}", api_.version, result,
           log.substr(0, std::min(log.find('\0'), kLongestLog)));
    }
    return read(handle, api_.nvrtcGetCUBINSize, api_.nvrtcGetCUBIN);
  }

 private:
  static std::string read(void* program, int (*get_size)(void*, std::size_t*), int (*get)(void*, char*)) {
    std::size_t size = 0;
    get_size(program, &size);
    std::string bytes(size, '\0');
    if (size > 0) get(program, bytes.data());
    return bytes;
  }

  void require_support(const std::string& architecture) const {
    int count = 0;
    api_.nvrtcGetNumSupportedArchs(&count);
    std::vector<int> generations(count);
    api_.nvrtcGetSupportedArchs(generations.data());
    const long generation = std::strtol(architecture.c_str() + architecture.find('_') + 1, nullptr, 10);
    if (std::count(generations.begin(), generations.end(), generation) == 0) {
      fail(ErrorKind::unavailable, "NVRTC {} cannot compile for {}. Install a newer CUDA toolkit.",
           api_.version, architecture);
    }
  }

  NvrtcApi api_;
  std::vector<std::string> options_;
  std::vector<const char*> header_names_;
  std::vector<const char*> header_texts_;
};

}  // namespace

std::unique_ptr<gpu::Compiler> make_compiler(const std::string& architecture, int driver_version) {
  return std::make_unique<Nvrtc>(architecture, driver_version);
}

}  // namespace gk::cuda
