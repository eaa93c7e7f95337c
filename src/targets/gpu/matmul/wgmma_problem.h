// Which problems the kernel of wgmma.cuh takes, and how its copy engine sees them.
#pragma once

#include "targets/gpu/matmul/problem.h"

namespace gk::gpu::matmul {

/// The copy engine's addresses are multiples of this.
inline constexpr int kAlignmentBytes = 16;

/// Whether the kernel of wgmma.cuh takes the problem at every size.
bool suits_wgmma(const Problem& problem);
/// Likewise for a product of 8-bit operands, which fusion lays out to suit it.
bool suits_wgmma(const ir::Instruction& product);

/// Whether a convolution's groups are whole blocks deep and whole tiles wide. They are then stretches of the
/// columns, and otherwise batches.
bool has_wide_groups(const Problem& problem);

/// With images of two or three axes. Only groups that are batches remain in `inner`.
Problem for_copy_engine(Problem problem);

/// The depth of a block of the summed axis, given the problem from for_copy_engine and its wide groups.
int block_depth(const Problem& problem, std::int64_t wide_groups);

inline int element_bytes(const Problem& problem) { return static_cast<int>(size_of(problem.type)); }
inline std::int64_t reach(const SpatialAxis& axis) { return (axis.taps.value() - 1) * axis.dilation; }

}  // namespace gk::gpu::matmul
