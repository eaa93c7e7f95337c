#include "passes/pipeline.h"

#include <array>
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
  void (*run)(ir::Module&);
};

/// Recognition needs to know which values are really shared, and must see a scale before it is folded away.
constexpr std::array kRestructuring{
    Pass{"simplifying", [](ir::Module& module) { simplify(module); }},
    Pass{"recognising composites", [](ir::Module& module) { simplify(module, recognize_composite); }},
    Pass{"folding into weights", fold_into_weights},
    Pass{"merging projections", merge_projections},
};

void run_everywhere(ir::Module& module, const Pass& pass) {
  pass.run(module);
  for (const Value value : module.sorted()) {
    for (const auto& body : value->modules) run_everywhere(*body, pass);
  }
}

void run_verified(ir::Module& module, const Pass& pass) {
  run_everywhere(module, pass);
  ops::verify(module, pass.name);
}

void restructure(ir::Module& module) {
  respell_sizes(module);
  ops::verify(module, "respelling sizes");
  for (const Pass& pass : kRestructuring) run_verified(module, pass);
}

void tidy_storage(ir::Module& module) {
  ops::verify(module, "choosing storage types");
  run_verified(module, kRestructuring.front());
}

}  // namespace

void optimize(ir::Module& module) {
  restructure(module);
  widen_storage(module);
  tidy_storage(module);
}

std::vector<std::string> quantize_half(ir::Module& module, DType half,
                                       const std::vector<std::vector<Tensor>>& samples) {
  if (!is_half(half))
    fail(ErrorKind::invalid_input, "half precision is half_type or bf16_type, not {}", half);
  optimize(module);
  std::vector<std::string> notes = narrow_storage(module, half, samples);
  tidy_storage(module);
  return notes;
}

}  // namespace gk::passes
