#pragma once

#include <memory>
#include <span>

#include "runtime/series.h"
#include "targets/gpu/compiled_kernel.h"

namespace gk::gpu {

/// The kernels of a run as one device graph. They and the program outlive it.
std::unique_ptr<runtime::Replay> make_replay(Program& program, const kir::Plan& plan,
                                             std::span<const CompiledKernel> kernels,
                                             const runtime::Frame& frame);

/// Likewise those of a run for each frame.
std::unique_ptr<runtime::Series> make_series(Program& program, const kir::Plan& plan,
                                             std::span<const CompiledKernel> kernels,
                                             std::span<const runtime::Frame> frames);

}  // namespace gk::gpu
