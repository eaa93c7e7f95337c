// Branches and loops. ref/control_flow.h says how sizes cross the edges of their bodies.
#pragma once

#include <functional>
#include <memory>

#include "ops/builder.h"

namespace gk::ops {

/// Adds a branch or loop, and gives the parts of its tuple.
Values add_control_flow(Builder& b, const ir::Instruction& instruction);

/// Gives the next state, then the values to stack. It may use only its arguments and outer symbols.
using Step = std::function<Values(Builder& b, Value iteration, const Values& state, const Values& captured)>;

/// Runs `step` `count` times, on a state that keeps its shapes. Gives the last state, then the stacked
/// values. Null entries of `captured` stay null.
Values repeat(Builder& b, Expr count, const Values& state, const Values& captured, const Step& step);

}  // namespace gk::ops
