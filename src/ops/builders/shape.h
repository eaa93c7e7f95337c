// Operations that rearrange a tensor without dropping elements.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// The axes counted from the front, in the order given. Throws if one is out of range or repeated.
Ints normalize_axes(const Ints& axes, std::int64_t rank);

/// dims[first], ..., dims[last - 1].
Dims dim_range(const Dims& dims, std::int64_t first, std::int64_t last);
Dims joined(Dims front, const Dims& back);

/// One size may be -1, for whatever the others leave.
Value reshape_inferred(Builder& b, Value x, Dims dims);
/// A matrix whose rows are the axes before `axis`, which may be the rank itself.
Value flatten(Builder& b, Value x, std::int64_t axis);
/// A vector of all elements.
Value ravel(Builder& b, Value x);
Value squeeze(Builder& b, Value x, const Ints& axes);
/// The axes are those of the result.
Value unsqueeze(Builder& b, Value x, const Ints& axes);
Value move_axis(Builder& b, Value x, std::int64_t from, std::int64_t to);
/// A vector reshaped so that it broadcasts along `axis` of a tensor of rank `rank`. Null stays null.
Value along_axis(Builder& b, Value vector, std::int64_t axis, std::int64_t rank);
/// Joins tensors along a new axis.
Value stack(Builder& b, const Values& parts, std::int64_t axis);

/// Broadcasts `x` and `dims` against each other, so a 1 in `dims` keeps the size of `x`.
Value expand(Builder& b, Value x, const Dims& dims);
/// Repeats the whole tensor along each axis.
Value tile(Builder& b, Value x, const Dims& repeats);
/// Repeats each element in place along each axis.
Value repeat_elements(Builder& b, Value x, const Dims& repeats);

/// Where the block's offsets lie among the channels: outermost (ONNX's DCR) or innermost (CRD, pixel
/// shuffle).
enum class BlockOrder : std::uint8_t { offsets_first, channels_first };
Value depth_to_space(Builder& b, Value x, std::int64_t block, BlockOrder order);
Value space_to_depth(Builder& b, Value x, std::int64_t block, BlockOrder order);

/// start, start + step, ... up to `limit`, from three scalars of one type.
Value arange(Builder& b, Value start, Value limit, Value step);

}  // namespace gk::ops
