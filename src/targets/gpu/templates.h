// The hand-written kernels, one folder for each kind of anchor. Fusion packs weights, makes gated products
// and aligns operands to 16 bytes (kir::Capabilities). `make_step` takes whatever `has_anchor` accepted.
#pragma once

#include <memory>

#include "targets/gpu/step.h"

namespace gk::gpu {

/// Op::matmul and Op::conv.
namespace matmul {
void adapt(ir::Module& module, const Architecture& architecture);
bool has_anchor(const ir::Instruction& instruction, const Architecture& architecture);
std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel);
bool makes_moments(const kir::Kernel& kernel, const Architecture& architecture);
}  // namespace matmul

/// Op::attention.
namespace attention {
void adapt(ir::Module& module);
bool has_anchor(const ir::Instruction& instruction, const Architecture& architecture);
std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel);
}  // namespace attention

/// Op::norm with groups.
namespace norm {
bool has_anchor(const ir::Instruction& instruction, const Architecture& architecture);
std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel);
}  // namespace norm

}  // namespace gk::gpu
