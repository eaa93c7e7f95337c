// Compares a target with the reference on random graphs.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "random/recipe.h"
#include "runtime/target.h"

namespace gk::random_graphs {

enum class Passes : std::uint8_t {
  none,  ///< Fusion then meets what they would have simplified.
  optimize,
  half,  ///< Also stores in fp16, so that only gross errors show.
};

struct Subject {
  std::shared_ptr<runtime::Target> target;
  Passes passes = Passes::optimize;
};

struct Verdict {
  int runs =
      0;  ///< How many sets of inputs were compared. Those for which the graph is not valid are left out.
  std::optional<std::string> fault;
};

/// Compiles the graph once and runs it at several sizes.
Verdict compare(const Recipe& recipe, const Subject& subject);

/// Leaves out outputs and steps for as long as a fault remains.
Recipe shrink(Recipe recipe, const Subject& subject);

}  // namespace gk::random_graphs
