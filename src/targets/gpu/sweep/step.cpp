#include "targets/gpu/sweep/step.h"

#include "targets/gpu/sweep/rows.h"

namespace gk::gpu::sweep {

bool has_kernel(const ir::Instruction& instruction) { return !is_coded(instruction.inputs[0]->dtype()); }

std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel) {
  const ir::Op op = std::get<kir::Sweep>(kernel.anchor).op;
  if (op == ir::Op::scan) return make_scan_step(context, kernel);
  return op == ir::Op::topk ? make_topk_step(context, kernel) : make_suppress_step(context, kernel);
}

}  // namespace gk::gpu::sweep
