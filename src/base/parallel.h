#pragma once

#include <cstddef>
#include <functional>

namespace gk {

/// The number of cores that this process may use.
int core_count();

/// Calls `task(0..count-1)` on threads that end with the call, and rethrows the first exception. It is for
/// coarse work such as compiling; the CPU target keeps its own threads.
void parallel_for(std::size_t count, const std::function<void(std::size_t)>& task);

}  // namespace gk
