// Operations whose result has a size that depends on data.
#pragma once

#include "ops/builder.h"

namespace gk::ops {

/// The int64 positions of the elements of a vector that are not zero.
Value nonzero_positions(Builder& b, Value vector);
/// Their coordinates in a tensor, as [rank, count].
Value nonzero(Builder& b, Value x);
/// The slices for which `condition`, a vector no longer than the axis, is true.
Value compress(Builder& b, Value x, Value condition, std::int64_t axis);

struct Unique {
  Value values;
  Value first_positions;  ///< Of each value in the input.
  Value inverse;          ///< For each slice of the input, its position among the values.
  Value counts;
};

/// The distinct slices along an axis, in ascending order or else in the order in which they first occur.
Unique unique(Builder& b, Value x, std::int64_t axis, bool sorted);

/// From [batch, boxes, 4] of two centres and then two sizes.
Value corners_of_centered_boxes(Builder& b, Value boxes);

/// [kept, 3] int64 rows of batch, class and box. `corners` is [batch, boxes, 4] and `scores` is
/// [batch, classes, boxes]; the rest are scalars.
Value non_max_suppression(Builder& b, Value corners, Value scores, Value limit, Value overlap_threshold,
                          Value score_threshold);

}  // namespace gk::ops
