#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/fold.h"
#include "passes/axes.h"
#include "passes/masks.h"
#include "passes/rules.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

constexpr std::int64_t kHeadAxis = 1;
constexpr std::size_t kBias = 3;

/// The same view of what is inside a positive scale, which is multiplied into `scale`; or null.
Value without_scale(Builder& builder, Value value, double& scale) {
  if (const auto product = as_scaled(value)) {
    if (!value->used_once() || !std::isnormal(product->scalar) || product->scalar < 0) return nullptr;
    scale *= product->scalar;
    return product->operand;
  }
  if (!is_view(value->op) || value->output_uses > 0) return nullptr;
  const Value inner = without_scale(builder, value->inputs[0], scale);
  return inner == nullptr ? nullptr : builder.remake(*value, {inner});
}

Value absorb_scale(Builder& builder, Value attention) {
  Values operands = attention->inputs;
  double scale = attention->attributes.real("scale");
  for (const std::size_t i : {0, 1}) {
    if (const Value plain = without_scale(builder, operands[i], scale)) operands[i] = plain;
  }
  if (operands == attention->inputs) return nullptr;
  ir::Attributes attributes = attention->attributes;
  attributes.set({"scale", scale});
  return builder.make(Op::attention, operands, attributes);
}

Value without_repeats(Builder& builder, Value value, std::int64_t axis);

Value reshape_without_repeats(Builder& builder, Value reshape, std::int64_t axis) {
  const Value x = reshape->inputs[0];
  for (const AxisGroup& group : reshape_groups(x->dims(), reshape->dims())) {
    if (group.to.empty() || group.to.back() != axis || group.from.empty()) continue;
    const std::int64_t inner = group.from.back();
    const Value fewer = without_repeats(builder, x, inner);
    if (fewer == nullptr) return nullptr;
    const auto size = exact_div(reshape->dim(axis) * fewer->dim(inner), x->dim(inner));
    if (!size) return nullptr;
    Dims dims = reshape->dims();
    dims[axis] = *size;
    return builder.reshape(fewer, dims);
  }
  return nullptr;
}

/// If each entry along `axis` comes several times in a row, the value with each of them once; else null.
Value without_repeats(Builder& builder, Value value, std::int64_t axis) {
  if (value->is(Op::reshape)) return reshape_without_repeats(builder, value, axis);
  if (value->is(Op::broadcast)) {
    if (value->inputs[0]->dim(axis) != 1 || value->dim(axis) == 1) return nullptr;
    Dims dims = value->dims();
    dims[axis] = 1;
    return builder.broadcast(value->inputs[0], dims);
  }
  if (!value->is(Op::transpose) && !value->is(Op::convert)) return nullptr;
  if (value->is(Op::transpose)) axis = value->attributes.ints("permutation")[axis];
  const Value fewer = without_repeats(builder, value->inputs[0], axis);
  return fewer == nullptr ? nullptr : builder.remake(*value, {fewer});
}

Value share_key_heads(Builder& builder, Value attention) {
  Values operands = attention->inputs;
  for (const std::size_t i : {1, 2}) {
    operands[i] = without_repeats(builder, operands[i], kHeadAxis);
    if (operands[i] == nullptr) return nullptr;
  }
  return operands[1]->dim(kHeadAxis) == operands[2]->dim(kHeadAxis) ? builder.remake(*attention, operands)
                                                                    : nullptr;
}

/// The attention with another bias, or with none if that is null.
Value with_bias(Builder& builder, Value attention, Value bias, bool causal) {
  Values operands(attention->inputs.begin(), attention->inputs.begin() + kBias);
  if (bias != nullptr) operands.push_back(bias);
  ir::Attributes attributes = attention->attributes;
  if (causal) attributes.set({"causal", true});
  return builder.make(Op::attention, operands, attributes);
}

Value absorb_mask(Builder& builder, Value attention) {
  if (attention->inputs.size() <= kBias) return nullptr;
  const Value bias = attention->inputs[kBias];
  if (ops::known_scalar(bias) == 0.0) return with_bias(builder, attention, nullptr, false);
  if (attention->attributes.flag("causal")) return nullptr;
  const auto split =
      split_window(builder, bias, [](const Window& side) { return !side.behind && side.ahead == 0; });
  return split ? with_bias(builder, attention, split->rest, true) : nullptr;
}

/// The same view of a half value that was converted up; any other value itself.
Value before_widening(Builder& builder, Value value) {
  if (value->is(Op::convert) && is_half(value->inputs[0]->dtype()) && value->dtype() == DType::f32) {
    return value->inputs[0];
  }
  if (!is_view(value->op)) return value;
  const Value inner = before_widening(builder, value->inputs[0]);
  return inner == value->inputs[0] ? value : builder.remake(*value, {inner});
}

/// Half models widen queries and keys to protect the scores, which attention does by itself.
Value drop_widening(Builder& builder, Value attention) {
  Values operands = attention->inputs;
  for (std::size_t i = 0; i < kBias; ++i) {
    operands[i] = before_widening(builder, operands[i]);
    if (operands[i]->dtype() != operands[0]->dtype()) return nullptr;
  }
  return operands == attention->inputs ? nullptr : builder.remake(*attention, operands);
}

}  // namespace

Value refine_attention(Builder& builder, Value value) {
  if (!value->is(Op::attention)) return nullptr;
  for (const auto rule : {absorb_scale, share_key_heads, absorb_mask, drop_widening}) {
    if (const Value refined = rule(builder, value)) return refined;
  }
  return nullptr;
}

}  // namespace gk::passes
