#include "emulator/host_compiler.h"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/mapped_file.h"
#include "base/shared_library.h"
#include "targets/gpu/cache.h"

namespace gk::emulator {
namespace {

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

class HostCompiler final : public gpu::Compiler {
 public:
  HostCompiler() : headers_(gpu::embedded_headers()) {
    for (const gpu::Header& header : embedded_headers()) headers_.push_back(header);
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

std::unique_ptr<gpu::Compiler> make_host_compiler() { return std::make_unique<HostCompiler>(); }

std::string work_folder() { return own_folder() + "/../emulator"; }

}  // namespace gk::emulator
