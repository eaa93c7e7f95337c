// Applies rewrite rules to a module.
#pragma once

#include <functional>

#include "ir/module.h"

namespace gk::ir {

/// Gives a replacement for a value, or null. It may add instructions and requirements, but changes none.
using Rule = std::function<Value(Value)>;

/// Offers `rule` each live instruction once, operands first, and the instructions that it adds right after.
/// Returns whether anything was replaced. Bodies of branches and loops are not entered.
///
/// A rule applies whole or not at all: if it gives null, the value itself or a value of another type, or
/// throws, whatever it added is taken out again. Rules that feed each other for ever are an internal error.
bool rewrite(Module& module, const Rule& rule);

}  // namespace gk::ir
