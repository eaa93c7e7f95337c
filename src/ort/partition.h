// Chooses which nodes of a graph the provider runs.
#pragma once

#include "ort/graph.h"

namespace gk::ort {

struct Partition {
  /// As few as can be. No path leaves a part and comes back to it.
  std::vector<Part> parts;
  /// For each node that is left to ONNX Runtime, a line that says why.
  std::vector<std::string> refusals;
};

/// Every part has been imported on trial, with guesses for ranks that are unknown.
Partition partition(const Host& host, const Graph& graph);

bool has_known_ranks(const Part& part);

}  // namespace gk::ort
