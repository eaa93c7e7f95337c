#include "kir/indexing.h"

#include <algorithm>

#include "base/error.h"
#include "passes/axes.h"

namespace gk::kir {
namespace {

Index slice_source(Value slice, Index index) {
  const ir::Attributes& attributes = slice->attributes;
  const Ints& axes = attributes.ints("axes");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const std::int64_t step = attributes.has("steps") ? attributes.ints("steps")[i] : 1;
    index[axes[i]] = attributes.dims("starts")[i] + index[axes[i]] * step;
  }
  return index;
}

Index window_source(Value window, const Index& index) {
  const Ints& strides = window->attributes.ints("strides");
  const Ints& dilations = window->attributes.ints("dilations");
  Index source(index.begin(), index.end() - std::ssize(strides));
  const std::size_t lead = source.size() - strides.size();
  for (std::size_t i = 0; i < strides.size(); ++i) {
    source[lead + i] = source[lead + i] * strides[i] + index[source.size() + i] * dilations[i];
  }
  return source;
}

Index broadcast_source(Value broadcast, Index index) {
  for (std::int64_t axis = 0; axis < broadcast->rank(); ++axis) {
    const Expr size = broadcast->inputs[0]->dim(axis);
    // The factor is 0 for a size of 1 and else 1, which keeps the index linear when only the run can tell.
    if (size != broadcast->dim(axis)) index[axis] = index[axis] * min(floor_div(size, 2), 1);
  }
  return index;
}

/// Adds the operand, shifted by `starts` on `axes`, unless the index surely misses it.
void add_piece(std::vector<Piece>& pieces, Value operand, Index index, const Ints& axes, const Dims& starts) {
  Ints unsure;
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr size = operand->dim(axes[i]);
    const Expr position = index[axes[i]] = index[axes[i]] - starts[i];
    if (size == 0 || provably_lt(position, 0) || provably_le(size, position)) return;
    if (!provably_le(0, position) || !provably_lt(position, size)) unsure.push_back(axes[i]);
  }
  pieces.push_back({operand, std::move(index), std::move(unsure)});
}

}  // namespace

std::vector<Axis> make_axes(const Dims& dims, std::size_t first) {
  std::vector<Axis> axes;
  for (const Expr dim : dims) axes.push_back({Expr::index(static_cast<int>(first + axes.size()), dim), dim});
  return axes;
}

Index variables_of(const std::vector<Axis>& axes) {
  Index index;
  for (const Axis& axis : axes) index.push_back(axis.variable);
  return index;
}

Dims extents_of(const std::vector<Axis>& axes) {
  Dims dims;
  for (const Axis& axis : axes) dims.push_back(axis.extent);
  return dims;
}

Expr dot(const Index& index, const Dims& strides) {
  Expr sum = 0;
  for (std::size_t i = 0; i < index.size(); ++i) sum = sum + index[i] * strides[i];
  return sum;
}

Index reshape_index(const Index& index, const Dims& from, const Dims& to) {
  Index result(to.size(), 0);
  const Ints from_axes = passes::long_axes(from);
  const Ints to_axes = passes::long_axes(to);
  std::span<const std::int64_t> old_axes = from_axes;
  std::span<const std::int64_t> new_axes = to_axes;

  // Axes that both shapes start or end with keep their index.
  while (!old_axes.empty() && !new_axes.empty() && from[old_axes.back()] == to[new_axes.back()]) {
    result[new_axes.back()] = index[old_axes.back()];
    old_axes = old_axes.first(old_axes.size() - 1);
    new_axes = new_axes.first(new_axes.size() - 1);
  }
  while (!old_axes.empty() && !new_axes.empty() && from[old_axes.front()] == to[new_axes.front()]) {
    result[new_axes.front()] = index[old_axes.front()];
    old_axes = old_axes.subspan(1);
    new_axes = new_axes.subspan(1);
  }
  if (new_axes.empty()) return result;

  Expr position = 0;
  for (const std::int64_t axis : old_axes) position = position * from[axis] + index[axis];
  for (; new_axes.size() > 1; new_axes = new_axes.first(new_axes.size() - 1)) {
    const Expr size = to[new_axes.back()];
    result[new_axes.back()] = mod(position, size);
    position = floor_div(position, size);
  }
  result[new_axes.front()] = position;
  return result;
}

Index source_index(Value view, const Index& index) {
  switch (view->op) {
    case Op::reshape: return reshape_index(index, view->dims(), view->inputs[0]->dims());
    case Op::broadcast: return broadcast_source(view, index);
    case Op::slice: return slice_source(view, index);
    case Op::window: return window_source(view, index);
    default: break;
  }
  GK_ASSERT(view->is(Op::transpose));
  const Ints& permutation = view->attributes.ints("permutation");
  Index source(index.size());
  for (std::size_t i = 0; i < index.size(); ++i) source[permutation[i]] = index[i];
  return source;
}

Base look_through_views(Value value, Index index) {
  for (; is_pure_view(value); value = value->inputs[0]) index = source_index(value, index);
  return {value, std::move(index)};
}

std::vector<Piece> pieces_at(Value value, const Index& index) {
  std::vector<Piece> pieces;
  if (value->is(Op::pad)) {
    Ints axes;
    Dims starts;
    for (std::int64_t axis = 0; axis < value->rank(); ++axis) {
      if (value->dim(axis) == value->inputs[0]->dim(axis)) continue;
      axes.push_back(axis);
      starts.push_back(value->attributes.dims("before")[axis]);
    }
    add_piece(pieces, value->inputs[0], index, axes, starts);
    return pieces;
  }
  const std::int64_t axis = value->attributes.integer("axis");
  Expr start = 0;
  for (Value operand : value->inputs) {
    add_piece(pieces, operand, index, {axis}, {start});
    start = start + operand->dim(axis);
  }
  return pieces;
}

Index gather_indices_index(Value gather, const Index& index) {
  const auto first = index.begin() + gather->attributes.integer("axis");
  return {first, first + gather->inputs[1]->rank()};
}

Index gather_data_index(Value gather, const Index& index, Expr position) {
  Index source = index;
  const auto first = source.begin() + gather->attributes.integer("axis");
  source.insert(source.erase(first, first + gather->inputs[1]->rank()), position);
  return source;
}

Dims strides_in_order(const Dims& dims, const Ints& order) {
  Dims strides(dims.size());
  Expr stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    strides[*axis] = stride;
    stride = stride * dims[*axis];
  }
  return strides;
}

std::optional<View> linear_view(Expr offset, const std::vector<Axis>& axes) {
  View view{.offset = offset, .dims = extents_of(axes)};
  for (const Axis& axis : axes) {
    const std::optional<Expr> stride = axis.extent == 1 ? Expr(0) : coefficient(offset, axis.variable);
    if (!stride || stride->has_index()) return std::nullopt;
    view.strides.push_back(*stride);
    view.offset = view.offset - *stride * axis.variable;
  }
  if (view.offset.has_index()) return std::nullopt;
  if (!axes.empty() && axes.back().extent == 1) view.strides.back() = 1;
  return view;
}

bool is_aligned(const View& view, std::int64_t unit_axis, std::int64_t bytes) {
  const std::int64_t elements =
      std::max<std::int64_t>(bytes / static_cast<std::int64_t>(size_of(view.type)), 1);
  const auto divisible = [&](Expr expr) { return expr.known_divisor() % elements == 0; };
  if (!divisible(view.dims[unit_axis])) return true;
  for (std::int64_t axis = 0; axis < std::ssize(view.dims); ++axis) {
    if (axis != unit_axis && !divisible(view.strides[axis])) return false;
  }
  return divisible(view.offset);
}

bool runs_backward(const View& view) {
  return std::any_of(view.strides.begin(), view.strides.end(), [](Expr stride) {
    Bindings sizes;
    std::vector<Expr> symbols;
    collect_variables(stride, symbols);
    // Large enough that no dimension computed from it is negative.
    constexpr std::int64_t kAmpleSize = 1024;
    for (const Expr symbol : symbols) {
      sizes.set(symbol, std::max(symbol.hint(), std::min(kAmpleSize, symbol.range().high)));
    }
    return sizes(stride) < 0;
  });
}

std::int64_t typical_value(Expr expr) {
  constexpr std::int64_t kLeastTypicalSize = 4;
  std::vector<Expr> variables;
  collect_variables(expr, variables);
  Bindings values;
  for (const Expr variable : variables) {
    const std::int64_t size = std::max(variable.hint(), std::min(kLeastTypicalSize, variable.range().high));
    values.set(variable, variable.has_index() ? 0 : size);
  }
  try {
    return values(expr);
  } catch (const Error&) {
    return INT64_MAX;  // Too large for these guesses, which says nothing of the real sizes.
  }
}

}  // namespace gk::kir
