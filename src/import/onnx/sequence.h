// Operations on both kinds of sequence. A position is an integer scalar, and may count from the end.
#pragma once

#include "import/onnx/node.h"

namespace gk::onnx {

/// An input that must be a sequence.
const Item& sequence_input(const Node& node, std::size_t index);
Expr length_of(const Item& sequence);

/// The same sequence as a stacked one. An empty one gets elements of the type `like`.
Item to_stacked(Builder& b, const Item& sequence, const ir::Type& like);

Value element_at(Builder& b, const Item& sequence, Value position);
/// At the end if `position` is null.
Item with_element(Builder& b, const Item& sequence, Value element, Value position);
Item without_element(Builder& b, const Item& sequence, Value position);

/// The parts of `x` along an axis, whose sizes are in a vector. None is above `longest`.
Item split_stacked(Builder& b, Value x, std::int64_t axis, Value sizes, Expr longest);
Value concatenate(Builder& b, const Item& sequence, std::int64_t axis, bool new_axis);

}  // namespace gk::onnx
