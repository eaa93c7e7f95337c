#pragma once

#include <map>
#include <mutex>
#include <shared_mutex>
#include <string>

#include "api/c/handles.h"
#include "api/editor.h"
#include "api/program.h"

struct graphkiln_module {
  graphkiln_program* program = nullptr;
  std::string name;
  bool owns_program = false;
};

struct graphkiln_context {
  gk::runtime::Device* device = nullptr;  ///< Null on the host.
  std::optional<void*> stream;            ///< Of a custom operator.
};

struct graphkiln_program {
  gk::api::Program program;
  /// Runs and queries share it; whatever changes the program holds it alone.
  mutable gk::api::Editor mutex{program};

  /// The handles that callers have borrowed.
  mutable std::mutex lending;
  std::map<std::string, graphkiln_module> modules;
  mutable std::map<gk::runtime::Device*, graphkiln_context> contexts;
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
