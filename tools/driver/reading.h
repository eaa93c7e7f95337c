// From the files that the command line names to a program and its arguments.
#pragma once

#include <map>
#include <string>

#include "api/program.h"
#include "options.h"
#include "test_data.h"

namespace gk::driver {

/// "onnx", "tf" or "saved".
std::string format_of(const Options& options, const std::string& path);

/// Those of --load-arg, by input.
std::map<std::string, Tensor> read_arguments(const Options& options);

/// Applies --trim and --apply-pass. The shapes of `loaded` and of the first data set are the hints for open
/// dimensions.
api::Program read_program(const Options& options, const ModelFiles& files,
                          const std::map<std::string, Tensor>& loaded);

}  // namespace gk::driver
