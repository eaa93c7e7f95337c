#include "passes/positions.h"

#include <span>

#include "base/error.h"
#include "ops/fold.h"
#include "passes/axes.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using Formula = std::optional<Expr>;

/// These keep the work for each question constant.
constexpr int kVisits = 200;
constexpr std::int64_t kScannedIntegers = 1 << 14;
constexpr std::int64_t kScannedMask = 1 << 22;
/// Larger integers are sentinels, not positions.
constexpr std::int64_t kLargestPosition = std::int64_t{1} << 31;

bool holds_positions(DType type) { return type == DType::i64 || type == DType::i32; }
bool is_position(std::int64_t value) { return value > -kLargestPosition && value < kLargestPosition; }

Expr flat_position(const Dims& dims, const Dims& position, const Ints& axes) {
  Expr flat = 0;
  for (const std::int64_t axis : axes) flat = flat * dims[axis] + position[axis];
  return flat;
}

Dims position_before_reshape(Value reshape, const Dims& position) {
  const Dims& from = reshape->inputs[0]->dims();
  Dims source(from.size(), 0);
  for (const AxisGroup& group : reshape_groups(from, reshape->dims())) {
    Expr flat = flat_position(reshape->dims(), position, group.to);
    for (std::size_t i = group.from.size(); i-- > 0;) {
      const std::int64_t axis = group.from[i];
      source[axis] = i == 0 ? flat : mod(flat, from[axis]);
      if (i > 0) flat = floor_div(flat, from[axis]);
    }
  }
  return source;
}

/// Where a view reads its operand. Nothing for other instructions, or if only the run knows.
std::optional<Dims> source_position(Value view, const Dims& position) {
  Dims source = position;
  if (view->is(Op::reshape)) return position_before_reshape(view, position);
  if (view->is(Op::transpose)) {
    const Ints& permutation = view->attributes.ints("permutation");
    for (std::size_t axis = 0; axis < source.size(); ++axis) source[permutation[axis]] = position[axis];
  } else if (view->is(Op::slice)) {
    const std::vector<Stride> strides = strides_of(view);
    for (std::size_t axis = 0; axis < source.size(); ++axis) {
      source[axis] = strides[axis].start + position[axis] * strides[axis].step;
    }
  } else if (view->is(Op::broadcast)) {
    for (std::int64_t axis = 0; axis < view->rank(); ++axis) {
      const Expr size = view->inputs[0]->dim(axis);
      if (size != view->dim(axis)) source[axis] = min(position[axis], size - 1);
      if (size == 1) source[axis] = 0;
    }
  } else {
    return std::nullopt;
  }
  return source;
}

/// The formula of a constant whose elements are evenly spaced along each axis.
Formula progression(const Tensor& tensor, const Dims& position) {
  if (tensor.size() == 0 || tensor.size() > kScannedIntegers || !is_position(tensor.get_int(0))) return {};
  const Ints strides = dense_strides(tensor.shape());
  const std::int64_t first = tensor.get_int(0);
  Expr formula = first;
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    const std::int64_t size = tensor.shape()[axis];
    if (size == 1) continue;
    if (!is_position(tensor.get_int(strides[axis]))) return {};
    const std::int64_t step = tensor.get_int(strides[axis]) - first;
    for (std::int64_t i = strides[axis]; i < strides[axis] * size; ++i) {
      const std::int64_t element = tensor.get_int(i);
      if (!is_position(element) || element - step != tensor.get_int(i - strides[axis])) return {};
    }
    formula = formula + position[axis] * step;
  }
  return formula;
}

/// The margin of a constant matrix that is open on one side of a diagonal.
Formula triangle_margin(const Tensor& mask, const Dims& position) {
  const Ints& shape = mask.shape();
  if (shape.size() < 2 || mask.size() == 0 || mask.size() > kScannedMask) return {};
  const std::int64_t columns = shape.back();
  if (mask.size() != shape[shape.size() - 2] * columns) return {};

  const bool real = is_float(mask.type());
  const auto is_open = [&](std::int64_t i) { return (mask.get(i) == 0) == real; };
  const bool lower = is_open(0);
  std::int64_t width = 1;
  while (width < columns && is_open(width) == lower) ++width;
  for (std::int64_t i = 0; i < mask.size(); ++i) {
    const bool open = (i % columns < i / columns + width) == lower;
    if (is_open(i) != open || (real && !open && !(mask.get(i) <= kMaskedScore))) return {};
  }
  const Expr below = position[shape.size() - 2] + (width - 1) - position.back();
  return lower ? below : -below - 1;
}

/// The two margins of a constant matrix that is open between two diagonals.
std::vector<Expr> band_margins(const Tensor& mask, const Dims& position) {
  const Ints& shape = mask.shape();
  if (shape.size() < 2 || mask.size() == 0 || mask.size() > kScannedMask) return {};
  const std::int64_t columns = shape.back();
  const std::int64_t rows = shape[shape.size() - 2];
  if (mask.size() != rows * columns) return {};

  const bool real = is_float(mask.type());
  const auto is_open = [&](std::int64_t i) { return (mask.get(i) == 0) == real; };
  std::int64_t right = 0;
  std::int64_t down = 0;
  while (right < columns && is_open(right)) ++right;
  while (down < rows && is_open(down * columns)) ++down;
  for (std::int64_t i = 0; i < mask.size(); ++i) {
    const std::int64_t distance = i % columns - i / columns;
    const bool open = distance < right && -distance < down;
    if (is_open(i) != open || (real && !open && !(mask.get(i) <= kMaskedScore))) return {};
  }
  const Expr distance = position.back() - position[shape.size() - 2];
  return {right - 1 - distance, down - 1 + distance};
}

Formula opposite(const Formula& margin) { return margin ? Formula(-*margin - 1) : std::nullopt; }

class Reader {
 public:
  Formula element(Value value, const Dims& position) {
    if (++visits_ > kVisits || !holds_positions(value->dtype())) return {};
    if (const auto source = source_position(value, position)) return element(value->inputs[0], *source);
    switch (value->op) {
      case Op::iota: return position[0];
      case Op::constant: return progression(value->literal, position);
      case Op::dim_value: return size_element(value, position);
      case Op::convert:
        return value->dtype() == DType::i64 ? element(value->inputs[0], position) : narrowed(value, position);
      case Op::gather: return gathered(value, position);
      case Op::concat: return joined(value, position);
      case Op::map: return value->is(Fn::select) ? selected(value, position) : arithmetic(value, position);
      default: return {};
    }
  }

  Formula margin(Value value, const Dims& position) {
    if (++visits_ > kVisits) return {};
    if (const auto source = source_position(value, position)) return margin(value->inputs[0], *source);
    if (value->is(Op::constant)) return triangle_margin(value->literal, position);
    if (value->is(Fn::bit_not)) return opposite(margin(value->inputs[0], position));
    if (value->is(Fn::less) || value->is(Fn::less_equal)) return comparison_margin(value, position);
    if (value->is(Fn::select) && is_float(value->dtype())) return bias_margin(value, position);
    if (value->is(Op::convert) && is_float(value->dtype()) && is_float(value->inputs[0]->dtype())) {
      return margin(value->inputs[0], position);
    }
    return {};
  }

  /// Of where the mask is open, or of where a bool one is not.
  std::vector<Expr> margins(Value value, const Dims& position, bool open = true) {
    if (++visits_ > kVisits) return {};
    if (const auto source = source_position(value, position)) return margins(value->inputs[0], *source, open);
    if (value->is(Fn::bit_not)) return margins(value->inputs[0], position, !open);
    if (const Formula one = open ? margin(value, position) : opposite(margin(value, position))) return {*one};
    if (value->is(Op::constant) && open) return band_margins(value->literal, position);
    if (!value->is(Fn::less) && !value->is(Fn::less_equal)) return {};
    const Value small = value->inputs[open ? 0 : 1];
    if (!small->is(Fn::abs)) return {};
    const Formula inner = element(small->inputs[0], position);
    const Formula bound = element(value->inputs[open ? 1 : 0], position);
    if (!inner || !bound) return {};
    const Expr most = *bound - (value->is(Fn::less) == open ? 1 : 0);
    return {most - *inner, most + *inner};
  }

 private:
  static Formula size_element(Value value, const Dims& position) {
    const auto flat = flat_position(value->dims(), position, ops::axis_range(0, value->rank())).constant();
    const Dims& sizes = value->attributes.dims("values");
    return flat && *flat >= 0 && *flat < std::ssize(sizes) ? Formula(sizes[*flat]) : std::nullopt;
  }

  Formula narrowed(Value convert, const Dims& position) {
    const Formula wide = element(convert->inputs[0], position);
    return wide && is_position(wide->range().low) && is_position(wide->range().high) ? wide : std::nullopt;
  }

  Formula gathered(Value gather, const Dims& position) {
    const Value indices = gather->inputs[1];
    const auto first = position.begin() + gather->attributes.integer("axis");
    const Formula index = element(indices, {first, first + indices->rank()});
    if (!index || !provably_le(0, *index)) return {};
    Dims source(position.begin(), first);
    source.push_back(*index);
    source.insert(source.end(), first + indices->rank(), position.end());
    return element(gather->inputs[0], source);
  }

  /// The formula of the last operand, if the others follow it too.
  Formula joined(Value concat, const Dims& position) {
    const std::int64_t axis = concat->attributes.integer("axis");
    const Dims anywhere = any_position(concat->dims());
    Dims in_last = anywhere;
    in_last[axis] = anywhere[axis] - (concat->dim(axis) - concat->inputs.back()->dim(axis));
    const Formula formula = element(concat->inputs.back(), in_last);
    if (!formula) return {};
    const auto formula_at = [&](const Dims& place) {
      Substitution substitution;
      for (std::size_t i = 0; i < place.size(); ++i) {
        if (!anywhere[i].is_constant()) substitution.emplace_back(anywhere[i], place[i]);
      }
      return substitute(*formula, substitution);
    };
    Expr start = 0;
    for (const Value part : std::span(concat->inputs).first(concat->inputs.size() - 1)) {
      Dims place = any_position(part->dims());
      const Formula own = element(part, place);
      place[axis] = place[axis] + start;
      if (own != formula_at(place)) return {};
      start = start + part->dim(axis);
    }
    return formula_at(position);
  }

  Formula selected(Value select, const Dims& position) {
    const Formula condition = margin(select->inputs[0], position);
    if (!condition) return {};
    if (provably_le(0, *condition)) return element(select->inputs[1], position);
    const Formula no = element(select->inputs[2], position);
    if (!no || provably_lt(*condition, 0)) return no;
    // An index that is capped at the size of its axis.
    const Formula yes = element(select->inputs[1], position);
    return yes && *condition == *no - *yes - 1 ? Formula(min(*yes, *no)) : std::nullopt;
  }

  Formula arithmetic(Value map, const Dims& position) {
    const Fn fn = map->attributes.fn();
    if (fn != Fn::add && fn != Fn::sub && fn != Fn::mul && fn != Fn::neg) return {};
    const Formula a = element(map->inputs[0], position);
    if (!a) return {};
    if (fn == Fn::neg) return -*a;
    const Formula b = element(map->inputs[1], position);
    if (!b) return {};
    if (fn == Fn::mul) return *a * *b;
    return fn == Fn::add ? *a + *b : *a - *b;
  }

  Formula comparison_margin(Value comparison, const Dims& position) {
    const Formula left = element(comparison->inputs[0], position);
    const Formula right = left ? element(comparison->inputs[1], position) : std::nullopt;
    if (!left || !right) return {};
    return *right - *left - (comparison->is(Fn::less) ? 1 : 0);
  }

  Formula bias_margin(Value select, const Dims& position) {
    const auto yes = ops::known_scalar(select->inputs[1]);
    const auto no = ops::known_scalar(select->inputs[2]);
    if (!yes || !no) return {};
    if (*yes == 0 && *no <= kMaskedScore) return margin(select->inputs[0], position);
    return *no == 0 && *yes <= kMaskedScore ? opposite(margin(select->inputs[0], position)) : std::nullopt;
  }

  int visits_ = 0;
};

/// Tensor arithmetic wraps where that of expressions throws: such a tensor simply has no formula.
auto unless_overflowing(const auto& read) -> decltype(read()) {
  try {
    return read();
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

Dims any_position(const Dims& dims) {
  Dims position;
  for (const Expr size : dims) position.push_back(Expr::index(static_cast<int>(position.size()), size));
  return position;
}

std::optional<Expr> element_at(Value value, const Dims& position) {
  return unless_overflowing([&] { return Reader().element(value, position); });
}

std::optional<Expr> mask_margin(Value mask, const Dims& position) {
  return unless_overflowing([&] { return Reader().margin(mask, position); });
}

std::vector<Expr> mask_margins(Value mask, const Dims& position) {
  return unless_overflowing([&] { return Reader().margins(mask, position); });
}

}  // namespace gk::passes
