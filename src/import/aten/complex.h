// Operators on complex tensors, each of which is a pair of real ones.
#pragma once

#include "import/aten/node.h"

namespace gk::aten {

/// Whether an argument or a result is complex.
bool is_complex(const Node& node);

/// The names, with spaces between, of the operators that have no form for real tensors.
std::string_view complex_operator_names();

/// `real_form` is the same operator on real tensors, or null.
std::vector<Parts> import_complex(Node& node, const Operator* real_form);

/// To and from a last axis of two, which is how complex numbers lie in memory.
Value interleave(Builder& b, Parts z);
Parts deinterleave(Builder& b, Value pairs);

}  // namespace gk::aten
