#pragma once

#include <cstdint>
#include <memory>

#include "runtime/target.h"

namespace gk::random_graphs {

/// Prints the smallest form of each graph that the target gets wrong. Returns whether all were right.
bool search(const std::shared_ptr<runtime::Target>& target, std::uint64_t first, std::uint64_t count);

}  // namespace gk::random_graphs
