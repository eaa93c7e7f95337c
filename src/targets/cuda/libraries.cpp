#include "targets/cuda/libraries.h"

#include <glob.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace gk::cuda {
namespace {

/// The nvidia/ folders of the Python environment at `prefix`.
void add_pip_roots(const std::string& prefix, std::vector<std::string>& roots) {
  glob_t found{};
  if (::glob((prefix + "/lib/python3*/site-packages/nvidia").c_str(), 0, nullptr, &found) == 0) {
    roots.insert(roots.end(), found.gl_pathv, found.gl_pathv + found.gl_pathc);
  }
  ::globfree(&found);
}

std::vector<std::string> folders_for(const LibraryName& name) {
  const std::string own = own_folder();
  std::vector<std::string> folders = {own + "/../lib"};
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* home = std::getenv(variable))
      folders.insert(folders.end(), {home + std::string("/lib64"), home + std::string("/lib")});
  }
  folders.emplace_back("/usr/local/cuda/lib64");
  std::vector<std::string> pip_roots = {own + "/../../nvidia"};
  for (const char* variable : {"VIRTUAL_ENV", "CONDA_PREFIX"}) {
    if (const char* prefix = std::getenv(variable)) add_pip_roots(prefix, pip_roots);
  }
  for (const std::string& root : pip_roots) {
    folders.insert(folders.end(), {root + "/cu13/lib", format("{}/{}/lib", root, name.pip_folder)});
  }
  return folders;
}

}  // namespace

std::vector<std::string> versioned_files(const std::string& stem, int driver_version) {
  if (driver_version != 0 && driver_version < 13000) return {stem + ".12"};
  return {stem + ".13", stem + ".12"};
}

std::vector<std::string> library_candidates(const LibraryName& name) {
  const std::vector<std::string> folders = folders_for(name);
  std::vector<std::string> candidates;
  for (const std::string& file : name.files) {
    candidates.push_back(file);
    for (const std::string& folder : folders) {
      std::string path = format("{}/{}", folder, file);
      if (::access(path.c_str(), F_OK) == 0) candidates.push_back(std::move(path));
    }
  }
  return candidates;
}

SharedLibrary open_library(const LibraryName& name) {
  std::string why_not;
  auto library = SharedLibrary::open(library_candidates(name), why_not);
  if (!library) fail(ErrorKind::unavailable, "{} is missing ({}). {}", name.title, why_not, name.remedy);
  return *library;
}

}  // namespace gk::cuda
