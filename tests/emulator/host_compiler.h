#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "targets/gpu/compiler.h"

namespace gk::emulator {

/// The files in shim/.
std::vector<gpu::Header> embedded_headers();

/// Compiles an architecture's device code into shared libraries for this machine.
const gpu::Compiler& host_compiler(const std::string& architecture);

/// Makes the folders that it needs. Throws if it cannot.
void write_file(const std::string& path, std::string_view text);

/// Runs a program, given by its path, and waits for it.
bool succeeds(std::vector<std::string> command);

/// The folder of the build in which tests keep their files.
std::string work_folder();

}  // namespace gk::emulator
