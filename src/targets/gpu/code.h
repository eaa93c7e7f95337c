#pragma once

#include <memory>

#include "targets/gpu/program.h"

namespace gk::gpu {

/// Makes the Steps of a plan, which add their sources to the program's kernels.
std::unique_ptr<runtime::Code> make_code(std::shared_ptr<Program> program, const kir::Plan& plan,
                                         runtime::CompileReport& report);

}  // namespace gk::gpu
