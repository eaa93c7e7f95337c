// Writing a program out, in the form that the flags choose.
#pragma once

#include "api/program.h"
#include "options.h"

namespace gk::driver {

/// To the file of -o, or else to stdout. It does nothing unless a form is set.
void emit(const api::Program& program, const Options& options);

}  // namespace gk::driver
