#pragma once

#include <string>
#include <vector>

#include "targets/gpu/compiler.h"

namespace gk::emulator {

/// The files in shim/.
std::vector<gpu::Header> embedded_headers();

/// Compiles an architecture's device code into shared libraries for this machine.
const gpu::Compiler& host_compiler(const std::string& architecture);

/// The folder of the build in which tests keep their files.
std::string work_folder();

}  // namespace gk::emulator
