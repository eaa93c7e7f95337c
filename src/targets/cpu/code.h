#pragma once

#include "targets/cpu/target.h"

namespace gk::cpu {

/// Nothing is compiled: each kernel is planned when its sizes are known, which takes microseconds.
std::unique_ptr<runtime::Code> make_code(const kir::Plan& plan, const Settings& settings,
                                         const runtime::CompileOptions& options);

}  // namespace gk::cpu
