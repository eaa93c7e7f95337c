#include "targets/hip/libraries.h"

#include <dlfcn.h>

#include <cstdlib>
#include <memory>

#include "base/error.h"

namespace gk::hip {
namespace {

/// Empty if there is no such file.
std::string real_path(const std::string& path) {
  const std::unique_ptr<char, void (*)(void*)> real(::realpath(path.c_str(), nullptr), std::free);
  return real ? real.get() : "";
}

std::vector<std::string> folders() {
  std::vector<std::string> all = {own_folder() + "/../lib"};
  for (const char* variable : {"ROCM_PATH", "CONDA_PREFIX"}) {
    if (const char* root = std::getenv(variable)) all.push_back(root + std::string("/lib"));
  }
  all.emplace_back("/opt/rocm/lib");
  return all;
}

}  // namespace

SharedLibrary open_library(const std::string& title, const std::vector<std::string>& files,
                           const std::string& remedy) {
  std::vector<std::string> candidates;
  for (const std::string& file : files) {
    if (::dlopen(file.c_str(), RTLD_LAZY | RTLD_NOLOAD) != nullptr) candidates.push_back(file);
  }
  candidates.insert(candidates.end(), files.begin(), files.end());
  for (const std::string& folder : folders()) {
    for (const std::string& file : files) {
      // Through a link, a library would not find those beside it.
      if (std::string path = real_path(format("{}/{}", folder, file)); !path.empty())
        candidates.push_back(std::move(path));
    }
  }
  std::string why_not;
  auto library = SharedLibrary::open(candidates, why_not);
  if (!library) fail(ErrorKind::unavailable, "{} is missing ({}). {}", title, why_not, remedy);
  return *library;
}

std::string file_of(void* function) {
  Dl_info info{};
  return ::dladdr(function, &info) != 0 ? real_path(info.dli_fname) : "";
}

}  // namespace gk::hip
