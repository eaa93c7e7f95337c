// The families of product kernels.
#pragma once

#include <memory>

#include "targets/gpu/matmul/problem.h"

namespace gk::gpu::matmul {

/// Whether the kernel of wgmma.cuh takes the problem at every size.
bool suits_wgmma(const Problem& problem);
/// Likewise for a product of 8-bit operands, which fusion lays out to suit it.
bool suits_wgmma(const ir::Instruction& product);
std::unique_ptr<Step> make_wgmma_step(Context& context, const kir::Kernel& kernel, Problem problem);

/// Takes 4-bit weights, with the kernels in int4/.
std::unique_ptr<Step> make_int4_step(Context& context, const kir::Kernel& kernel, Problem problem,
                                     const kir::Int4& int4);

/// Takes any problem in floats, with the kernels of tiled.cuh and matvec.cuh.
std::unique_ptr<Step> make_portable_step(Context& context, const kir::Kernel& kernel, Problem problem);

}  // namespace gk::gpu::matmul
