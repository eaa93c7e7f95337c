#include "passes/masks.h"

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "ops/fold.h"
#include "passes/axes.h"
#include "passes/positions.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

constexpr std::size_t kMostConditions = 16;
constexpr int kMostSums = 3;

/// Looks through broadcasts and added leading axes: masks are often built as matrices, and given batch and
/// heads afterwards.
Value before_spreading(Value value) {
  const auto adds_axes = [](Value reshape) {
    const Dims& from = reshape->inputs[0]->dims();
    return from.size() <= reshape->dims().size() &&
           std::equal(from.rbegin(), from.rend(), reshape->dims().rbegin()) &&
           std::all_of(reshape->dims().begin(), reshape->dims().end() - std::ssize(from),
                       [](Expr size) { return size == 1; });
  };
  while (value->is(Op::broadcast) || (value->is(Op::reshape) && adds_axes(value))) value = value->inputs[0];
  return value;
}

/// Narrows `window` to what `other` leaves open too.
void intersect(Window& window, const Window& other) {
  if (other.behind) window.behind = std::min(*other.behind, window.behind.value_or(*other.behind));
  if (other.ahead) window.ahead = std::min(*other.ahead, window.ahead.value_or(*other.ahead));
}

/// The window that a mask of the scores' dimensions is, if it is one.
std::optional<Window> as_window(Value mask) {
  const Dims position = any_position(mask->dims());
  const Expr distance = position[3] - (position[2] + mask->dim(3) - mask->dim(2));
  const std::vector<Expr> margins = mask_margins(mask, position);
  if (margins.empty()) return std::nullopt;
  Window window;
  for (const Expr margin : margins) {
    const std::int64_t ahead = (margin + distance).constant().value_or(-1);
    const std::int64_t behind = (margin - distance).constant().value_or(-1);
    if (ahead < 0 && behind < 0) return std::nullopt;
    intersect(window, ahead >= 0 ? Window{.ahead = ahead} : Window{.behind = behind});
  }
  return window;
}

/// Conditions of these dimensions that all hold exactly where `condition` does, or where it does not.
Values conditions_of(Builder& builder, Value condition, bool holds, const Dims& dims) {
  std::vector<std::pair<Value, bool>> pending{{condition, holds}};
  Values conditions;
  while (!pending.empty()) {
    const auto [whole, truth] = pending.back();
    pending.pop_back();
    const Value value = before_spreading(whole);
    if (value->is(Fn::bit_not)) {
      pending.emplace_back(value->inputs[0], !truth);
    } else if (value->is(truth ? Fn::bit_and : Fn::bit_or) &&
               conditions.size() + pending.size() < kMostConditions) {
      for (const Value operand : value->inputs) pending.emplace_back(operand, truth);
    } else {
      conditions.push_back(builder.broadcast(truth ? value : builder.map(Fn::bit_not, {value}), dims));
    }
  }
  return conditions;
}

/// The least dimensions that the operands of these broadcasts fit in.
Dims shared_dims(const Values& values, Dims dims) {
  for (std::int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (std::ranges::all_of(values, [&](Value value) { return unbroadcast(value)->dim(axis) == 1; }))
      dims[axis] = 1;
  }
  return dims;
}

/// `kept` where all conditions hold and `fill` elsewhere, computed at the least size.
Value masked(Builder& builder, const Values& conditions, Value kept, double fill, const Dims& dims) {
  Values all = conditions;
  all.push_back(builder.broadcast(before_spreading(kept), dims));
  const Dims least = shared_dims(all, dims);
  for (Value& value : all) value = builder.broadcast(unbroadcast(value), least);
  Value open = all[0];
  for (std::size_t i = 1; i < conditions.size(); ++i) open = builder.map(Fn::bit_and, {open, all[i]});
  return builder.broadcast(builder.select(open, all.back(), builder.scalar(kept->dtype(), fill)), dims);
}

using Wanted = std::function<bool(const Window&)>;

/// `may_be_finite` says that each query sees its own key unless this select hides it.
std::optional<WindowedBias> split_select(Builder& builder, Value bias, const Wanted& wanted,
                                         bool may_be_finite) {
  const Value select = skip_float_converts(before_spreading(bias));
  if (!select->is(Fn::select)) return std::nullopt;
  const bool keeps_first = ops::known_scalar(select->inputs[2]).value_or(0) <= kMaskedScore;
  const double fill = ops::known_scalar(select->inputs[keeps_first ? 2 : 1]).value_or(0);
  const Value kept = select->inputs[keeps_first ? 1 : 2];
  const bool keeps_zero = ops::known_scalar(kept) == 0.0;
  if (std::isnan(fill) || fill > kMaskedScore || (select != before_spreading(bias) && !keeps_zero))
    return std::nullopt;

  WindowedBias split;
  Values others;
  for (const Value condition : conditions_of(builder, select->inputs[0], keeps_first, bias->dims())) {
    if (const auto window = as_window(condition); window && wanted(*window)) {
      intersect(split.window, *window);
    } else {
      others.push_back(condition);
    }
  }
  if (!split.window.behind && !split.window.ahead) return std::nullopt;
  const bool is_all = others.empty() && keeps_zero;
  // A row that a finite value closes wholly spreads over all keys, those outside the window too.
  if (!std::isinf(fill) && !(is_all && may_be_finite)) return std::nullopt;
  if (is_all) return split;
  const Value open = keeps_zero ? builder.scalar(bias->dtype(), 0) : kept;
  split.rest = others.empty() ? builder.broadcast(before_spreading(open), bias->dims())
                              : masked(builder, others, open, fill, bias->dims());
  return split;
}

/// Of a sum whose terms hide keys by minus infinity.
std::optional<WindowedBias> split_sum(Builder& builder, Value bias, const Wanted& wanted, int depth) {
  const Value sum = before_spreading(bias);
  if (!sum->is(Fn::add) || depth == kMostSums) return split_select(builder, bias, wanted, false);
  WindowedBias split;
  Values terms;
  for (const Value operand : sum->inputs) {
    Value term = builder.broadcast(before_spreading(operand), bias->dims());
    if (const auto part = split_sum(builder, term, wanted, depth + 1)) {
      intersect(split.window, part->window);
      term = part->rest;
    }
    if (term != nullptr) terms.push_back(term);
  }
  if (!split.window.behind && !split.window.ahead) return std::nullopt;
  if (terms.size() == 2) {
    const Dims least = shared_dims(terms, bias->dims());
    for (Value& term : terms) term = builder.broadcast(unbroadcast(term), least);
    terms = {builder.broadcast(builder.make(Op::map, terms, {{"fn", Fn::add}, {"type", sum->dtype()}}),
                               bias->dims())};
  }
  if (!terms.empty()) split.rest = terms[0];
  return split;
}

}  // namespace

std::optional<WindowedBias> split_window(Builder& builder, Value bias, const Wanted& wanted) {
  if (before_spreading(bias)->is(Fn::add)) return split_sum(builder, bias, wanted, 0);
  // With no more queries than keys, each sees its own key, so how low a window alone goes does not matter.
  const bool rows_are_open = provably_le(bias->dim(2), bias->dim(3));
  if (const auto window = as_window(bias); window && rows_are_open && wanted(*window))
    return WindowedBias{*window};
  return split_select(builder, bias, wanted, rows_are_open);
}

}  // namespace gk::passes
