#include "emulator/host_compiler.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/shared_library.h"
#include "targets/gpu/cache.h"
#include "targets/gpu/function_table.h"
#include "targets/hip/hiprtc.h"

namespace gk::emulator {

void write_file(const std::string& path, std::string_view text) {
  const std::size_t slash = path.rfind('/');
  if (const auto cause = gpu::write_atomically(path.substr(0, slash), path.substr(slash + 1), text)) {
    fail(ErrorKind::io, "Cannot write {}: {}.", quote(path), *cause);
  }
}

bool succeeds(std::vector<std::string> command) {
  std::vector<char*> arguments;
  for (std::string& argument : command) arguments.push_back(argument.data());
  arguments.push_back(nullptr);
  pid_t child = 0;
  int status = 0;
  return ::posix_spawn(&child, arguments[0], nullptr, nullptr, arguments.data(), environ) == 0 &&
         ::waitpid(child, &status, 0) == child && status == 0;
}

namespace {

class HostCompiler final : public gpu::Compiler {
 public:
  /// `amd_generation` is as 9 for gfx942, or 0 for NVIDIA.
  explicit HostCompiler(int amd_generation) : headers_(gpu::embedded_headers()) {
    for (const gpu::Header& header : embedded_headers()) {
      const bool is_replaced = amd_generation != 0 && std::string_view(header.name) == "intrinsics.cuh";
      headers_.push_back(is_replaced ? hip::embedded_headers().front() : header);
    }
    if (amd_generation != 0)
      command_.insert(command_.end(), {format("-D__GFX{}__", amd_generation), "-include", "hip.h"});
    identity_ = join(command_);
    for (const gpu::Header& header : headers_) identity_ += header.text;
    folder_ = format("{}/sources/{}", work_folder(), gpu::content_hash(identity_));
    for (const gpu::Header& header : headers_) write_file(folder_ + "/" + header.name, header.text);
  }

  std::string identity() const override { return identity_; }
  std::string extension() const override { return "so"; }

  std::string compile(const std::string& source) const override {
    // The source stays, for the sanitizers' reports to point into.
    const std::string path = format("{}/{}.cpp", folder_, gpu::content_hash(source));
    const std::string library = format("{}.{}.so", path, ::gettid());
    write_file(path, source);
    std::vector<std::string> command = command_;
    command.insert(command.end(), {"-I" + folder_, path, "-o", library});
    if (!succeeds(command)) fail(ErrorKind::internal, "The host compiler refused {}.", path);
    const auto file = MappedFile::open(library);
    std::remove(library.c_str());
    return {reinterpret_cast<const char*>(file->bytes().data()), file->bytes().size()};
  }

 private:
  // Fibres switch stacks behind AddressSanitizer's back, so it must not watch those.
  std::vector<std::string> command_ = {GK_HOST_COMPILER,
                                       "-std=c++17",
                                       "-g1",
                                       "-w",
                                       "-Wno-psabi",
                                       "-pipe",
                                       "-fPIC",
                                       "-shared",
                                       "-nostdlib",
                                       "-fvisibility=hidden",
                                       "-fno-exceptions",
                                       "-fno-rtti",
                                       "-fmax-errors=5",
                                       "-fsanitize=address,alignment",
                                       "-fno-sanitize-recover=all",
#ifdef __clang__
                                       "-mllvm",
                                       "-asan-stack=0"
#else
                                       "--param=asan-stack=0"
#endif
  };
  std::vector<gpu::Header> headers_;
  std::string identity_;
  std::string folder_;
};

}  // namespace

const gpu::Compiler& host_compiler(const std::string& architecture) {
  // The last two digits of AMD's names tell the chips of a generation apart.
  const int generation =
      architecture.starts_with("gfx") ? std::stoi(architecture.substr(3, architecture.size() - 5)) : 0;
  return gpu::for_device<HostCompiler>(generation, [&] { return HostCompiler(generation); });
}

std::string work_folder() { return own_folder() + "/../emulator"; }

}  // namespace gk::emulator
