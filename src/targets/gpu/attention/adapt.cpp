// Takes the bias of an attention apart into what the kernels read most cheaply: a window, a vector over the
// keys, and a small matrix with aligned rows. Also aligns the rows of its other operands.
#include <algorithm>
#include <cmath>
#include <map>
#include <optional>
#include <span>
#include <utility>

#include "ops/fold.h"
#include "passes/axes.h"
#include "passes/masks.h"
#include "targets/gpu/templates.h"

namespace gk::gpu::attention {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;
using passes::unbroadcast;

constexpr std::size_t kBias = 3;
constexpr std::int64_t kQueryAxis = 2;
/// Adding a value up to kLargestAbsorbed to kAbsorbing or less changes nothing.
constexpr double kAbsorbing = -1e30;
constexpr double kLargestAbsorbed = 1e9;
/// Half precision moves a bias up to here by no more than it moves a score of that size.
constexpr double kLargestHalfBias = 32;
constexpr std::int64_t kLargestTable = 1 << 16;
constexpr int kMostDepth = 4;

/// A bound on the elements of a value that only rearranges a small constant, as a position bias does. Nothing
/// for any other, or if an element is not finite.
std::optional<double> table_bound(Value value) {
  while (ir::is_view(value->op) || value->is(Op::gather) ||
         (value->is(Op::convert) && value->dtype() == DType::f32))
    value = value->inputs[0];
  if (!value->is(Op::constant) || value->literal.size() > kLargestTable) return std::nullopt;
  double bound = 0;
  for (const double element : value->literal.to_doubles()) {
    if (!std::isfinite(element)) return std::nullopt;
    bound = std::max(bound, std::abs(element));
  }
  return bound;
}

bool is_per_key(Value value) { return unbroadcast(value)->dim(kQueryAxis) == 1; }

struct Terms {
  Value matrix = nullptr;
  Value per_key = nullptr;
};

/// A bias as the sum of a matrix that is smaller than it, and a vector over the keys. Else it is the matrix.
Terms split_terms(Builder& builder, Value bias) {
  const Value map = unbroadcast(bias);
  if (!map->is(Op::map) || is_per_key(bias)) return {bias};
  const auto is_smaller = [&](Value term) { return unbroadcast(term)->dims() != map->dims(); };
  const auto whole = [&](Value term) { return builder.broadcast(unbroadcast(term), bias->dims()); };
  for (const std::size_t i : {0, 1}) {
    if (map->is(Fn::add) && is_per_key(map->inputs[i]) &&
        unbroadcast(map->inputs[i])->dim(3) == map->dim(3) && is_smaller(map->inputs[1 - i]))
      return {whole(map->inputs[1 - i]), whole(map->inputs[i])};
    if (!map->is(Fn::select) || !is_per_key(map->inputs[0])) continue;
    const Value kept = map->inputs[1 + i];
    const double fill = ops::known_scalar(map->inputs[2 - i]).value_or(0);
    const auto bound = fill <= kAbsorbing && is_smaller(kept) ? table_bound(kept) : std::nullopt;
    if (!bound || *bound > kLargestAbsorbed || map->dtype() != DType::f32) continue;
    const Value condition = unbroadcast(map->inputs[0]);
    const Value zero = builder.scalar(DType::f32, 0);
    const Value low = builder.scalar(DType::f32, fill);
    return {whole(kept),
            whole(i == 0 ? builder.select(condition, zero, low) : builder.select(condition, low, zero))};
  }
  return {bias};
}

/// After how many batch items the value repeats, as the masks of an image's windows do for each image.
Expr period_of(Value value, int depth = 0) {
  if (unbroadcast(value)->dim(0) == 1) return 1;
  const Expr batch = value->dim(0);
  if (value->is(Op::reshape) && value->inputs[0]->rank() > 0 && unbroadcast(value->inputs[0])->dim(0) == 1 &&
      value->inputs[0]->dim(0) != 0)
    return exact_div(batch, value->inputs[0]->dim(0)).value_or(batch);
  const bool keeps_batch = value->is(Op::map) || value->is(Op::convert) ||
                           (value->is(Op::broadcast) && value->inputs[0]->dim(0) == batch);
  if (!keeps_batch || depth == kMostDepth) return batch;
  Expr period = 1;
  for (const Value operand : value->inputs) {
    const Expr own = period_of(operand, depth + 1);
    if (own != 1 && period != 1 && own != period) return batch;
    if (own != 1) period = own;
  }
  return period;
}

/// The first items of a value whose period_of is `period` or 1.
Value first_period(Builder& builder, Value value, Expr period) {
  Dims dims = value->dims();
  dims[0] = period;
  if (unbroadcast(value)->dim(0) == 1) return builder.broadcast(unbroadcast(value), dims);
  if (value->is(Op::reshape)) {
    Dims once = dims;
    once[0] = period_of(value);
    return builder.broadcast(builder.reshape(first_period(builder, value->inputs[0], 1), once), dims);
  }
  Values operands;
  for (const Value operand : value->inputs) operands.push_back(first_period(builder, operand, period));
  return value->is(Op::broadcast) ? builder.broadcast(operands[0], dims) : builder.remake(*value, operands);
}

/// A matrix that several heads or items share, stored so that it is quick to read again and again.
Value compacted(Builder& builder, Value bias, bool in_half) {
  Value matrix = unbroadcast(bias);
  Value source = matrix;
  while (ir::is_view(source->op)) source = source->inputs[0];
  if (source->is(Op::param) || matrix->dim(3) != bias->dim(3)) return bias;
  if (in_half && matrix->dtype() == DType::f32 &&
      table_bound(matrix).value_or(kLargestAbsorbed) <= kLargestHalfBias)
    matrix = builder.convert(matrix, DType::f16);
  const Expr keys = matrix->dim(3);
  const auto piece = static_cast<std::int64_t>(16 / size_of(matrix->dtype()));
  if (keys.known_divisor() % piece != 0) {
    const Expr spare = floor_div(keys + (piece - 1), piece) * piece - keys;
    matrix = builder.slice(builder.pad(matrix, {0, 0, 0, 0}, {0, 0, 0, spare}), 3, 0, keys);
  }
  return matrix == unbroadcast(bias) ? bias : builder.broadcast(matrix, bias->dims());
}

struct Parts {
  passes::Window window;
  Values biases;
};

Parts take_apart(Builder& builder, Value bias, bool in_half) {
  Parts parts;
  if (const auto split = passes::split_window(builder, bias, [](const passes::Window&) { return true; })) {
    parts.window = split->window;
    bias = split->rest;
  }
  if (bias == nullptr) return parts;
  auto [matrix, per_key] = split_terms(builder, bias);
  if (!is_per_key(matrix)) {
    const Expr period = period_of(matrix);
    const bool repeats = period.constant().value_or(0) > 1 && period != matrix->dim(0);
    if (repeats) matrix = first_period(builder, matrix, period);
    if (repeats || matrix->is(Op::broadcast)) matrix = compacted(builder, matrix, in_half);
  }
  parts.biases = {matrix};
  if (per_key != nullptr) parts.biases.push_back(per_key);
  return parts;
}

Value with_parts(Builder& builder, Value attention, const Parts& parts) {
  Values operands(attention->inputs.begin(), attention->inputs.begin() + kBias);
  operands.insert(operands.end(), parts.biases.begin(), parts.biases.end());
  ir::Attributes attributes = attention->attributes;
  if (parts.window.behind) attributes.set({"behind", *parts.window.behind});
  if (parts.window.ahead == 0) {
    attributes.set({"causal", true});
  } else if (parts.window.ahead) {
    attributes.set({"ahead", *parts.window.ahead});
  }
  if (!parts.biases.empty() && parts.biases[0]->dim(0) != attention->dim(0))
    attributes.set({"bias_period", parts.biases[0]->dim(0).value()});
  return builder.make(Op::attention, operands, attributes);
}

/// Whether it has one bias, and none of what `adapt` gives.
bool is_plain(Value attention) {
  return attention->inputs.size() == kBias + 1 &&
         attention->inputs[kBias]->dim(0) == attention->inputs[0]->dim(0) &&
         !attention->attributes.has("behind") && !attention->attributes.has("ahead");
}

/// Heads are padded to whole vectors with zeros, which change no score.
void align_heads(ir::Module& module) {
  constexpr std::int64_t kVector = 8;
  for (const Value value : module.sorted()) {
    if (!value->is(Op::attention) || !is_half(value->inputs[0]->dtype())) continue;
    Builder builder(module, value->origin);
    Values operands = value->inputs;
    for (Value& operand : std::span(operands).first(kBias)) {
      const std::int64_t width = operand->dim(3).constant().value_or(0);
      if (width % kVector != 0)
        operand = builder.pad(operand, Dims(4, 0), {0, 0, 0, kVector - width % kVector});
    }
    if (operands != value->inputs)
      module.replace(value, builder.slice(builder.remake(*value, operands), 3, 0, value->dim(3)));
  }
}

}  // namespace

void adapt(ir::Module& module) {
  align_heads(module);
  // Layers that share a bias share its parts.
  std::map<std::pair<int, bool>, Parts> known;
  for (const Value value : module.sorted()) {
    if (!value->is(Op::attention) || !is_plain(value)) continue;
    Builder builder(module, value->origin);
    const Value bias = value->inputs[kBias];
    const bool in_half = is_half(value->inputs[0]->dtype());
    const auto [entry, is_new] = known.try_emplace({bias->id, in_half});
    if (is_new) entry->second = take_apart(builder, bias, in_half);
    if (entry->second.biases == Values{bias}) continue;
    const Value better = with_parts(builder, value, entry->second);
    if (better->type == value->type) module.replace(value, better);
  }
  module.remove_dead_code();
}

}  // namespace gk::gpu::attention
