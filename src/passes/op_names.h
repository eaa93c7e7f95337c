// Picks operators by the names that MIGraphX gives them, or by our own.
#pragma once

#include <algorithm>
#include <span>
#include <string>

#include "ir/module.h"

namespace gk::passes {

/// No names, or "all", stand for every operator.
inline bool is_named(ir::Value value, std::span<const std::string> names) {
  using ir::Op;
  return names.empty() || std::ranges::any_of(names, [&](const std::string& name) {
           if (name == "dot") return value->is(Op::matmul) || value->is(Op::attention);
           if (name == "convolution") return value->is(Op::conv) || value->is(Op::conv_transpose);
           return name == "all" ||
                  name == (value->is(Op::map) ? to_string(value->attributes.fn()) : to_string(value->op));
         });
}

}  // namespace gk::passes
