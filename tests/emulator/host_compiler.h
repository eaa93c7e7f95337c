#pragma once

#include <memory>
#include <vector>

#include "targets/gpu/compiler.h"

namespace gk::emulator {

/// The files in shim/.
std::vector<gpu::Header> embedded_headers();

/// Compiles device code into shared libraries for this machine.
std::unique_ptr<gpu::Compiler> make_host_compiler();

/// The folder of the build in which tests keep their files.
std::string work_folder();

}  // namespace gk::emulator
