#include "targets/gpu/matmul/steps.h"

#include <algorithm>

#include "kir/anchors.h"
#include "ops/narrow.h"
#include "targets/gpu/matmul/wgmma_problem.h"
#include "targets/gpu/templates.h"

namespace gk::gpu::matmul {

bool has_anchor(const ir::Instruction& instruction, const Architecture& architecture) {
  if (ops::is_8bit_product(instruction)) return architecture.has_wgmma && suits_wgmma(instruction);
  if (ops::is_int4_product(instruction)) {
    return architecture.has_mma && compute_type(instruction.inputs[0]->dtype()) == DType::f32 &&
           to_constants(instruction.inputs[1]->dims());
  }
  const auto is_single_or_half = [](ir::Value x) { return compute_type(x->dtype()) == DType::f32; };
  if (!std::all_of(instruction.inputs.begin(), instruction.inputs.end(), is_single_or_half)) return false;
  if (instruction.is(ir::Op::matmul)) return true;
  if (instruction.rank() < 3 || instruction.rank() > 5) return false;
  if (kir::is_depthwise(instruction)) return suits_depthwise(instruction);
  // Narrow groups would leave nearly all of a tile empty, and run better as plain loops.
  const std::int64_t groups = instruction.attributes.integer("groups");
  return groups == 1 || instruction.dim(1).hint() >= 8 * groups;
}

bool makes_moments(const kir::Kernel& kernel, const Architecture& architecture) {
  const Problem problem = make_problem(kernel);
  return architecture.has_wgmma && is_half(problem.type) && problem.b.view.type == problem.type &&
         suits_wgmma(problem) && (!problem.has_window() || problem.inner == 1 || has_wide_groups(problem));
}

std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel) {
  Problem problem = make_problem(kernel);
  if (const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor); matmul != nullptr && matmul->int4)
    return make_int4_step(context, kernel, std::move(problem), *matmul->int4);
  if (const auto* conv = std::get_if<kir::Conv>(&kernel.anchor); conv != nullptr && conv->is_depthwise())
    return make_depthwise_step(context, kernel, std::move(problem));
  if (size_of(problem.type) == 1 || (context.architecture().has_wgmma && suits_wgmma(problem))) {
    return make_wgmma_step(context, kernel, std::move(problem));
  }
  return make_portable_step(context, kernel, std::move(problem));
}

}  // namespace gk::gpu::matmul
