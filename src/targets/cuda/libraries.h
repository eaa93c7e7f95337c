#pragma once

#include <string>
#include <vector>

#include "base/shared_library.h"

namespace gk::cuda {

/// One of NVIDIA's libraries.
struct LibraryName {
  std::string title;               ///< As "NVRTC".
  std::vector<std::string> files;  ///< Newest first.
  std::string pip_folder;          ///< Its folder in nvidia/ before CUDA 13 gathered them in cu13.
  std::string remedy;
};

/// The library's files for CUDA 13 and 12, as far as a driver, such as 12040, can run them; both if that is
/// 0.
std::vector<std::string> versioned_files(const std::string& stem, int driver_version);

/// Where the library may be, best first: on the loader's path, beside graphkiln, in a toolkit, in pip's
/// folders.
std::vector<std::string> library_candidates(const LibraryName& name);

/// Throws `unavailable`, with the remedy, if none of the candidates loads.
SharedLibrary open_library(const LibraryName& name);

}  // namespace gk::cuda
