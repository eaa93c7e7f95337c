#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "api/c/handles.h"
#include "api/program.h"

struct graphkiln_program {
  gk::api::Program program;
  /// Runs and queries share it; compiling and quantizing hold it alone.
  mutable std::shared_mutex mutex;
};

struct graphkiln_target {
  gk::api::Target target;
};

struct graphkiln_program_parameters {
  std::map<std::string, graphkiln_argument> by_name;
};

namespace gk::api {

/// The arguments for the inputs of `handle`, in its order. Throws if one is unknown or missing.
std::vector<const graphkiln_argument*> order_inputs(const graphkiln_program& handle,
                                                    const graphkiln_program_parameters& parameters);

}  // namespace gk::api
