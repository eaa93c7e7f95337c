#pragma once

#include <string>
#include <vector>

#include "base/shared_library.h"

namespace gk::hip {

/// Opens one of ROCm's libraries, whose `files` come newest first. One that the process has loaded, as
/// PyTorch does, is best; then come the loader's path, graphkiln's own folder, $ROCM_PATH, $CONDA_PREFIX and
/// /opt/rocm. Throws `unavailable`, with the title and the remedy, if none loads.
SharedLibrary open_library(const std::string& title, const std::vector<std::string>& files,
                           const std::string& remedy);

/// The real path of the file that holds a function.
std::string file_of(void* function);

}  // namespace gk::hip
