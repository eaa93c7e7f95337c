#include "targets/hip/hiprtc.h"

#include "base/error.h"
#include "targets/gpu/function_table.h"
#include "targets/gpu/rtc.h"
#include "targets/hip/libraries.h"

namespace gk::hip {
namespace {

struct HiprtcApi {
  GK_HIPRTC_FUNCTIONS(GK_DECLARE_FUNCTION)
  std::string folder;
  std::string file;  ///< Its name holds the version, which no function gives.
};

struct ComgrApi {
  GK_COMGR_FUNCTIONS(GK_DECLARE_FUNCTION)
};

HiprtcApi load_hiprtc() {
  const SharedLibrary library = open_library(
      "AMD's run-time compiler hipRTC", {"libhiprtc.so.7", "libhiprtc.so.6"},
      "Install ROCm 6 or 7, and set ROCM_PATH if it is not in /opt/rocm. To compile with no GPU, "
      "conda-forge's hip-runtime-amd is enough.");
  HiprtcApi api;
  GK_HIPRTC_FUNCTIONS(GK_BIND_FUNCTION)
  const std::string path = file_of(library.find("hiprtcCreateProgram"));
  api.folder = path.substr(0, path.rfind('/') + 1);
  api.file = path.substr(api.folder.size());
  return api;
}

/// hipRTC crashes on an architecture that it does not know, so the library that compiles for it is asked.
void require_support(const HiprtcApi& hiprtc, const std::string& architecture) {
  std::string why_not;
  const auto comgr =
      SharedLibrary::open({hiprtc.folder + "libamd_comgr.so.3", hiprtc.folder + "libamd_comgr.so.2",
                           hiprtc.folder + "libamd_comgr.so", "libamd_comgr.so.3", "libamd_comgr.so.2"},
                          why_not);
  if (!comgr)
    fail(ErrorKind::unavailable, "hipRTC lacks its library comgr ({}). Install all of ROCm.", why_not);
  const SharedLibrary& library = *comgr;
  ComgrApi api;
  GK_COMGR_FUNCTIONS(GK_BIND_FUNCTION)
  std::size_t count = 0;
  api.amd_comgr_get_isa_count(&count);
  for (std::size_t i = 0; i < count; ++i) {
    const char* name = nullptr;
    if (api.amd_comgr_get_isa_name(i, &name) == 0 && std::string_view(name).ends_with("-" + architecture))
      return;
  }
  fail(ErrorKind::unavailable, "{}{} cannot compile for {}. Install a newer ROCm.", hiprtc.folder,
       hiprtc.file, architecture);
}

class Hiprtc final : public gpu::RtcCompiler {
 public:
  Hiprtc(const HiprtcApi& api, const std::string& architecture)
      : RtcCompiler(
            format("hipRTC ({})", api.file),
            {api.hiprtcCreateProgram, api.hiprtcCompileProgram, api.hiprtcGetProgramLogSize,
             api.hiprtcGetProgramLog, api.hiprtcGetCodeSize, api.hiprtcGetCode, api.hiprtcDestroyProgram},
            {"--offload-arch=" + architecture, "-std=c++17", "-O3", "-fno-strict-aliasing", "-w"},
            embedded_headers()) {}

  std::string extension() const override { return "hsaco"; }
  std::string source_extension() const override { return "hip"; }
  /// comgr holds one lock while it works.
  bool is_parallel() const override { return false; }
};

}  // namespace

std::unique_ptr<gpu::Compiler> make_compiler(const std::string& architecture) {
  const HiprtcApi api = load_hiprtc();
  require_support(api, architecture);
  return std::make_unique<Hiprtc>(api, architecture);
}

}  // namespace gk::hip
