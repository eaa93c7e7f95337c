#include "passes/pipeline.h"

#include <string_view>

#include "base/error.h"
#include "ops/verify.h"
#include "passes/precision.h"
#include "passes/rules.h"

namespace gk::passes {
namespace {

Value recognize_composite(Builder& builder, Value value) {
  for (const auto rule :
       {recognize_activation, recognize_normalization, recognize_attention, refine_attention}) {
    if (const Value composite = rule(builder, value)) return composite;
  }
  return nullptr;
}

struct Pass {
  std::string_view name;
  bool (*run)(ir::Module&);
  bool outermost_only = false;  ///< It deals with bodies in its own way.
};

constexpr Pass kRespell{"respell_sizes", respell_sizes, true};
constexpr Pass kSimplify{"simplify", [](ir::Module& module) { return simplify(module); }};
constexpr Pass kRecognize{"recognize_composites",
                          [](ir::Module& module) { return simplify(module, recognize_composite); }};
constexpr Pass kNarrow{"recognize_narrow_products", recognize_narrow_products};
constexpr Pass kFold{"fold_into_weights", fold_into_weights};
constexpr Pass kMerge{"merge_projections", merge_projections};
constexpr Pass kWiden{"widen_storage", widen_storage, true};
constexpr Pass kPasses[] = {kRespell, kSimplify, kRecognize, kNarrow, kFold, kMerge, kWiden};

/// Whether anything changed.
bool run_everywhere(ir::Module& module, const Pass& pass) {
  bool changed = pass.run(module);
  if (pass.outermost_only) return changed;
  for (const Value value : module.added_since(0)) {
    for (const auto& body : value->modules) changed |= run_everywhere(*body, pass);
  }
  return changed;
}

bool run(ir::Module& module, const Pass& pass) {
  const bool changed = run_everywhere(module, pass);
  if (changed) ops::verify(module, pass.name);
  return changed;
}

}  // namespace

void optimize(ir::Module& module) {
  run(module, kRespell);
  // Recognition needs to know which values are really shared, and must see a scale before it is folded away.
  run(module, kSimplify);
  run(module, kRecognize);
  run(module, kNarrow);
  run(module, kFold);
  const bool merged = run(module, kMerge);
  const bool widened = run(module, kWiden);
  if (merged || widened) run(module, kSimplify);
}

std::vector<std::string> quantize_half(ir::Module& module, DType half,
                                       const std::vector<std::vector<Tensor>>& samples,
                                       const std::vector<std::string>& op_names) {
  if (!is_half(half))
    fail(ErrorKind::invalid_input, "half precision is half_type or bf16_type, not {}", half);
  optimize(module);
  std::vector<std::string> notes = narrow_storage(module, half, samples, op_names);
  ops::verify(module, "narrowing storage");
  run(module, kSimplify);
  return notes;
}

bool apply_pass(ir::Module& module, std::string_view name) {
  for (const Pass& pass : kPasses) {
    if (pass.name != name) continue;
    run(module, pass);
    return true;
  }
  return false;
}

std::vector<std::string_view> pass_names() {
  std::vector<std::string_view> names;
  for (const Pass& pass : kPasses) names.push_back(pass.name);
  return names;
}

}  // namespace gk::passes
