#pragma once

#include "targets/cpu/onednn/library.h"
#include "targets/cpu/target.h"

namespace gk::cpu {

bool wants_onednn(const kir::Kernel& kernel, const Settings& settings,
                  const runtime::CompileOptions& options);

/// Nothing is compiled: each kernel is planned when its sizes are known, which takes microseconds.
/// `library` is null if oneDNN is missing or not wanted.
std::unique_ptr<runtime::Code> make_code(const kir::Plan& plan, const Settings& settings,
                                         const runtime::CompileOptions& options,
                                         const onednn::Library* library);

}  // namespace gk::cpu
