#include "ops/builders/selection.h"

#include <algorithm>

#include "ops/builders/control_flow.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::ops {
namespace {

/// A new symbol for how many of `total` things are picked.
Expr count_among(Expr total) {
  const Range range{0, std::min(total.range().high, Range().high)};
  return Expr::fresh("count", range, std::clamp<std::int64_t>(total.hint() / 2, 0, range.high));
}

/// The positions of a vector's elements in ascending order. Ties keep their order.
Value argsort(Builder& b, Value vector) {
  return b.make(Op::topk, {vector}, {{"axis", 0}, {"k", vector->dim(0)}, {"largest", false}});
}

/// The same for the rows of a matrix: stable sorts by each column, from the last to the first.
Value argsort_rows(Builder& b, Value rows) {
  const Step by_column = [](Builder& inner, Value step, const Values& order, const Values& captured) {
    Value column = inner.gather(captured[0], inner.sub(inner.integer(-1), step), 1);
    return Values{inner.gather(order[0], argsort(inner, inner.gather(column, order[0], 0)), 0)};
  };
  return repeat(b, rows->dim(1), {b.iota(rows->dim(0))}, {rows}, by_column)[0];
}

/// result[order[i]] = values[i], for a permutation.
Value unpermute(Builder& b, Value values, Value order) {
  return b.make(Op::scatter, {values, order, values});
}

/// Whether each row is the first of a run of equal ones.
Value starts_run(Builder& b, Value rows) {
  Value position = b.iota(rows->dim(0));
  Value previous = b.gather(rows, b.sub(position, b.integer(1)), 0);
  Value repeats = ravel(b, b.reduce(Fn::min, b.map(Fn::equal, {rows, previous}), {1}));
  return b.map(Fn::bit_or, {logical_not(b, repeats), b.map(Fn::equal, {position, b.integer(0)})});
}

}  // namespace

Value nonzero_positions(Builder& b, Value vector) {
  // Old exporters write arange(n) as the positions of n ones.
  if (known_scalar(vector).value_or(0) != 0) return b.iota(vector->dim(0));
  if (const std::optional<Tensor> known = known_tensor(vector)) {
    Ints positions;
    for (std::int64_t i = 0; i < known->size(); ++i) {
      if (known->get(i) != 0) positions.push_back(i);
    }
    return b.constant(Tensor::of_ints(DType::i64, {std::ssize(positions)}, positions));
  }
  return b.make(Op::nonzero, {vector}, {{"defines", Dims{count_among(vector->dim(0))}}});
}

Value nonzero(Builder& b, Value x) {
  Value positions = b.unsqueeze(nonzero_positions(b, ravel(b, x)), 0);
  if (x->rank() == 1) return positions;
  Value strides = b.unsqueeze(b.size_values(dense_strides(x->dims())), 1);
  return b.map(Fn::rem, {b.div(positions, strides), b.unsqueeze(b.size_values(x->dims()), 1)});
}

Value compress(Builder& b, Value x, Value condition, std::int64_t axis) {
  return b.gather(x, nonzero_positions(b, b.slice(condition, 0, 0, min(condition->dim(0), x->dim(axis)))),
                  axis);
}

Unique unique(Builder& b, Value x, std::int64_t axis, bool sorted) {
  Value rows = flatten(b, move_axis(b, x, axis, 0), 1);
  Value order = argsort_rows(b, rows);
  Value is_start = starts_run(b, b.gather(rows, order, 0));
  Value starts = nonzero_positions(b, is_start);
  const Expr count = starts->dim(0);
  Value ends = b.slice(b.pad(starts, {0}, {1}, b.size_value(rows->dim(0))), 0, 1, count);
  Value runs_begun = b.make(Op::scan, {b.convert(is_start, DType::i64)}, {{"fn", Fn::add}, {"axis", 0}});
  Unique result{.first_positions = b.gather(order, starts, 0),
                .inverse = unpermute(b, b.sub(runs_begun, b.integer(1)), order),
                .counts = b.sub(ends, starts)};
  if (!sorted) {
    Value by_occurrence = argsort(b, result.first_positions);
    result.first_positions = b.gather(result.first_positions, by_occurrence, 0);
    result.counts = b.gather(result.counts, by_occurrence, 0);
    result.inverse = b.gather(unpermute(b, b.iota(count), by_occurrence), result.inverse, 0);
  }
  result.values = b.gather(x, result.first_positions, axis);
  return result;
}

Value corners_of_centered_boxes(Builder& b, Value boxes) {
  Value centers = b.slice(boxes, 2, 0, 2);
  Value halves = scaled(b, b.slice(boxes, 2, 2, 2), 0.5);
  return b.concat({b.sub(centers, halves), b.add(centers, halves)}, 2);
}

Value non_max_suppression(Builder& b, Value corners, Value scores, Value limit, Value overlap_threshold,
                          Value score_threshold) {
  return b.make(Op::nms, {corners, scores, limit, overlap_threshold, score_threshold},
                {{"defines", Dims{count_among(scores->elements())}}});
}

}  // namespace gk::ops
