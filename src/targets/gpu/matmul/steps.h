// The families of product kernels.
#pragma once

#include <memory>

#include "targets/gpu/matmul/problem.h"

namespace gk::gpu::matmul {

/// Takes what wgmma_problem.h says that it does.
std::unique_ptr<Step> make_wgmma_step(Context& context, const kir::Kernel& kernel, Problem problem);

/// Takes 4-bit weights, with the kernels in int4/.
std::unique_ptr<Step> make_int4_step(Context& context, const kir::Kernel& kernel, Problem problem,
                                     const kir::Int4& int4);

/// Whether the kernel of depthwise.cuh takes a convolution that has one channel in and out in each group.
bool suits_depthwise(const ir::Instruction& conv);
std::unique_ptr<Step> make_depthwise_step(Context& context, const kir::Kernel& kernel, Problem problem);

/// Takes any other problem in floats, with the kernels of tiled.cuh and matvec.cuh.
std::unique_ptr<Step> make_portable_step(Context& context, const kir::Kernel& kernel, Problem problem);

}  // namespace gk::gpu::matmul
