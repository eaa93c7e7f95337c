#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "api/c/handles.h"
#include "api/program.h"

struct graphkiln_program {
  gk::api::Program program;
  /// Whether results stay where the kernels wrote them, so that a key/value cache can grow in place.
  bool keeps_results = false;
  /// Whether that is a GPU's memory, as borrowed inputs then are too.
  bool uses_device_buffers = false;
  /// Runs and queries share it; compiling and quantizing hold it alone.
  mutable std::shared_mutex mutex;
};

struct graphkiln_program_parameters {
  std::map<std::string, graphkiln_argument> by_name;
};

namespace gk::api {

/// The parameter that receives result `index` of a program that uses device buffers.
inline std::string output_parameter_name(std::size_t index) { return format("main:#output_{}", index); }

/// The arguments for the inputs of `handle`, in its order. Throws if one is unknown or missing.
std::vector<const graphkiln_argument*> order_inputs(const graphkiln_program& handle,
                                                    const graphkiln_program_parameters& parameters);

}  // namespace gk::api
