// The two families of product kernels.
#pragma once

#include <memory>

#include "targets/gpu/matmul/problem.h"

namespace gk::gpu::matmul {

/// Whether the kernel of wgmma.cuh takes the problem at every size.
bool suits_wgmma(const Problem& problem);
std::unique_ptr<Step> make_wgmma_step(Context& context, const kir::Kernel& kernel, Problem problem);

/// Takes any problem, with the kernels of tiled.cuh and matvec.cuh.
std::unique_ptr<Step> make_portable_step(Context& context, const kir::Kernel& kernel, Problem problem);

}  // namespace gk::gpu::matmul
