// Reading and writing by index. Indices may be negative, to count from the end; one out of range fails the
// run.
#pragma once

#include <optional>

#include "ops/builder.h"

namespace gk::ops {

/// The int64 position along `axis`, shaped to broadcast against `dims`.
Value positions(Builder& b, const Dims& dims, std::int64_t axis);
/// The indices as int64, with `size` added to the negative ones.
Value wrap_negative(Builder& b, Value indices, Expr size);

/// numpy.take_along_axis, where the indices may be smaller than `x` on the other axes.
Value gather_elements(Builder& b, Value x, Value indices, std::int64_t axis);
/// The last axis of `indices` holds coordinates in the axes of `x` that follow the first `batch_dims`.
Value gather_nd(Builder& b, Value x, Value indices, std::int64_t batch_dims = 0);

/// The inverses of the gathers. They overwrite, or merge with `combine`: add, mul, min or max.
Value scatter_elements(Builder& b, Value x, Value indices, Value updates, std::int64_t axis,
                       std::optional<Fn> combine = {});
Value scatter_nd(Builder& b, Value x, Value indices, Value updates, std::optional<Fn> combine = {});
/// At row-major positions in the whole of `x`. `positions` and `updates` have one shape.
Value scatter_flat(Builder& b, Value x, Value positions, Value updates, std::optional<Fn> combine = {});

struct TopK {
  Value values;
  Value indices;
};
TopK top_k(Builder& b, Value x, std::int64_t axis, Expr k, bool largest);

/// Adds an axis of size `depth` that is `on` at the index and `off` elsewhere. Here an index out of range,
/// a negative one included, gives only `off`.
Value one_hot(Builder& b, Value indices, Expr depth, std::int64_t axis, Value on, Value off);

}  // namespace gk::ops
