// Lists of axes, which ONNX gives as attributes, as constants, or even as data. For data, the result's rank
// still follows from the list's length, and its sizes are computed in the graph.
#pragma once

#include <optional>

#include "import/onnx/node.h"

namespace gk::onnx {

/// The attribute `axes` or else input `index`; empty if there is neither, and nothing if it depends on data.
std::optional<Ints> known_axes(const Node& node, std::size_t index);

/// The number of elements of a list, which must be constant.
std::int64_t list_length(Value list);

/// A copy of the int64 vector `defaults`, which has an element for each axis, with `values` at `axes`.
Value spread_over_axes(Builder& b, Value values, Value axes, Value defaults);

/// A bool for each of `rank` axes: whether it is listed.
Value axis_mask(Builder& b, Value axes, std::int64_t rank);

/// `dims` without the listed axes.
Dims drop_axes(Builder& b, const Dims& dims, Value axes);

}  // namespace gk::onnx
