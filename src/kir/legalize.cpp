#include "kir/legalize.h"

#include <algorithm>

#include "base/format.h"
#include "kir/anchors.h"
#include "ops/decompose.h"
#include "ops/narrow.h"

namespace gk::kir {
namespace {

/// The same result from operands of one type, or null if they have one. An attention's bias keeps its own.
Value unify_types(ops::Builder& builder, Value anchor) {
  Values inputs = anchor->inputs;
  const std::size_t count = std::min<std::size_t>(inputs.size(), 3);
  DType common = inputs[0]->dtype();
  bool alike = true;
  for (std::size_t i = 1; i < count; ++i) {
    if (inputs[i]->dtype() == common) continue;
    common = common == DType::f64 || inputs[i]->dtype() == DType::f64 ? DType::f64 : DType::f32;
    alike = false;
  }
  // Attention has no epilogue that could store another type.
  if (alike && (!anchor->is(Op::attention) || anchor->dtype() == common)) return nullptr;

  for (std::size_t i = 0; i < count; ++i) inputs[i] = builder.convert(inputs[i], common);
  ir::Attributes attributes = anchor->attributes;
  attributes.set({"type", anchor->is(Op::attention) ? common : anchor->dtype()});
  return builder.convert(builder.make(anchor->op, inputs, attributes), anchor->dtype());
}

bool is_fp8_conversion(Value value) {
  const auto goes = [](DType from, DType to) {
    return from == DType::f8e4m3fn && compute_type(to) == DType::f32;
  };
  return value->is(Op::convert) &&
         (goes(value->inputs[0]->dtype(), value->dtype()) || goes(value->dtype(), value->inputs[0]->dtype()));
}

bool has_kernel(Value value, const Capabilities& capabilities) {
  if (is_fp8_conversion(value)) return capabilities.converts_fp8;
  if (!is_anchor(value)) return false;
  if (value->is(Op::norm) && !(value->attributes.has("groups") && value->attributes.flag("center")))
    return false;
  const auto is_empty = [](Value operand) { return operand->elements() == 0; };
  return std::none_of(value->inputs.begin(), value->inputs.end(), is_empty) &&
         capabilities.has_anchor(*value);
}

}  // namespace

Ancestry legalize(ir::Module& module, const Capabilities& capabilities, std::vector<std::string>& notes) {
  Ancestry ancestry(module.id_limit());
  Values pending = module.sorted();
  std::reverse(pending.begin(), pending.end());
  int widened = 0;
  while (!pending.empty()) {
    Value value = pending.back();
    pending.pop_back();
    if (module.is_removed(value) || is_sweep(value)) continue;

    const int first_new = module.id_limit();
    ops::Builder builder(module, value->origin);
    std::string_view ancestor = ancestry[value->id];
    Value replacement = nullptr;
    if (ops::is_narrow_product(*value)) {
      if (has_kernel(value, capabilities)) continue;
      if (widened++ == 0) {
        notes.push_back(format("{} at node {} has no {}-bit kernel on this target, and is computed in floats",
                               value->op, quote(value->origin), ops::is_int4_product(*value) ? 4 : 8));
      }
      replacement = ops::widen_product(builder, value, capabilities.widened_factors);
    } else if (is_anchor(value) && !value->is(Op::norm)) {
      replacement = unify_types(builder, value);
    }
    if (replacement == nullptr && !has_kernel(value, capabilities)) {
      replacement = ops::decompose(builder, value);
      if (ancestor.empty()) ancestor = to_string(value->op);
    }
    if (replacement == nullptr) continue;
    module.replace(value, replacement);
    ancestry.resize(module.id_limit(), ancestor);
    const Values added = module.added_since(first_new);
    pending.insert(pending.end(), added.rbegin(), added.rend());
  }
  if (widened > 1) notes.back() += format(", as are {} more narrow products", widened - 1);
  module.remove_dead_code();
  return ancestry;
}

}  // namespace gk::kir
