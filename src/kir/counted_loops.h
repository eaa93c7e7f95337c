// Rewrites the loops whose number of steps is known when they start, so that no step needs the host.
#pragma once

#include <cstdint>
#include <optional>

#include "kir/lower.h"

namespace gk::kir {

/// Rows of a counted loop's stacked results lie a multiple of this many bytes apart, as buffers do.
inline constexpr std::int64_t kRowAlignment = 256;

/// A copy of the module in which, outside its bodies, each loop is *counted* if its body never changes the
/// condition or a shape and has a kernel for everything. Nothing if there is no such loop.
///
/// The body of a counted loop maps (iteration, carried..., captured...) to (carried..., rows..., checks...).
/// Its stacked results are [steps, pitch]: each row is flat, and what follows it up to the pitch is never
/// written. Work that is the same in each step has left the body or become its set-up.
std::optional<ir::Module> count_loops(const ir::Module& module, const Capabilities& capabilities);

inline bool is_counted_loop(const ir::Instruction& instruction) {
  return instruction.is(ir::Op::loop) && instruction.attributes.flag("counted");
}

}  // namespace gk::kir
