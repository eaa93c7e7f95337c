// Views as arithmetic on indices. An index is one expression for each axis of a value.
#pragma once

#include <vector>

#include "kir/plan.h"

namespace gk::kir {

using ir::Op;
using ir::Value;
using ir::Values;
using Index = Dims;

/// A loop variable for each of `dims`, numbered from `first`.
std::vector<Axis> make_axes(const Dims& dims, std::size_t first = 0);
Index variables_of(const std::vector<Axis>& axes);
Dims extents_of(const std::vector<Axis>& axes);

Expr dot(const Index& index, const Dims& strides);

/// The index in shape `to` of the element that has `index` in shape `from`, both being row-major.
Index reshape_index(const Index& index, const Dims& from, const Dims& to);

/// The element of its operand that a view shows at `index`.
Index source_index(Value view, const Index& index);

/// A view that does not change how elements are stored either.
inline bool is_pure_view(Value value) {
  return is_view(value->op) && value->dtype() == value->inputs[0]->dtype();
}
inline bool is_elementwise(Value value) {
  return value->is(Op::map) || value->is(Op::convert) || value->is(Op::bitcast);
}

/// The value under a chain of pure views, and the index there.
struct Base {
  Value value;
  Index index;
};
Base look_through_views(Value value, Index index);

/// The part of a pad or concat that one operand supplies.
struct Piece {
  Value operand;
  Index index;
  /// The axes on which `index` may fall outside the operand, so that the piece does not apply.
  Ints unsure_axes;
};
/// The pieces that `index` may fall in. The padding itself is not among them.
std::vector<Piece> pieces_at(Value value, const Index& index);

/// Where a gather reads its indices, and its data once `position` is known.
Index gather_indices_index(Value gather, const Index& index);
Index gather_data_index(Value gather, const Index& index, Expr position);

/// Dense strides for axes that lie in memory in `order`, outermost first.
Dims strides_in_order(const Dims& dims, const Ints& order);

/// `offset` as a start and a stride for each axis, if it is linear in them and holds no other index.
std::optional<View> linear_view(Expr offset, const std::vector<Axis>& axes);

/// Whether each row along `unit_axis` starts at a multiple of `bytes`, or has a length that rules that out.
bool is_aligned(const View& view, std::int64_t unit_axis, std::int64_t bytes);

/// Whether a stride is negative. Each is a step times sizes, so one example of the sizes shows its sign.
bool runs_backward(const View& view);

/// The size of `expr` with every index at 0 and no symbol so small that it hides a product or a broadcast.
/// For choosing between layouts and between schedules only.
std::int64_t typical_value(Expr expr);

}  // namespace gk::kir
