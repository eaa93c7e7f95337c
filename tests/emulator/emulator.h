// A GPU made of the host: kernels are compiled by the host's compiler, under AddressSanitizer, and their
// threads run as fibres. Fresh memory holds NaN, and warps run as far apart as barriers let them, so that
// reads of unwritten memory and missing barriers show as wrong results.
#pragma once

#include <memory>
#include <optional>
#include <string>

#include "targets/gpu/driver.h"

namespace gk::emulator {

/// A small card with `has_mma` and `has_dependent_launch`, but not `has_wgmma`.
gpu::Architecture default_architecture();

/// As small a card of AMD's, such as "gfx942". It runs the very source that hipRTC is given.
gpu::Architecture amd_architecture(const std::string& name);

std::shared_ptr<gpu::Platform> make_platform(const gpu::Architecture& architecture = default_architecture());

/// The real GPU target over the emulator. Its cache is in the build folder.
std::shared_ptr<runtime::Target> make_target(const gpu::Architecture& architecture = default_architecture());

/// Lets only this many more allocations succeed, on all emulators. Gives what was left of the last limit.
std::optional<int> limit_allocations(std::optional<int> count);

/// What a real driver would have been asked for.
struct Calls {
  int queued = 0;  ///< Launches of graphs and of kernels, and copies.
  int waits = 0;
  int allocations = 0;
  int graphs = 0;   ///< Those made.
  int updates = 0;  ///< Of their nodes.
};

/// The calls that this thread has made, on all emulators, since it last asked.
Calls take_calls();

}  // namespace gk::emulator
