#include "targets/gpu/matmul/wgmma_problem.h"

#include <algorithm>

#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::matmul {
namespace {

/// Wide groups are multiples of this many channels.
constexpr int kGroupChannels = 64;

/// A half block leaves less of the last one empty.
int depth_for(DType type, std::int64_t channels) {
  const int whole = device::kBlockRowBytes / static_cast<int>(size_of(type));
  return 4 * round_up(channels, whole / 2) <= 3 * round_up(channels, whole) ? whole / 2 : whole;
}

bool suits_copy_engine(const SpatialAxis& axis, std::int64_t image_axes) {
  if (!axis.taps.is_constant()) return false;
  const std::int64_t most_overhang = image_axes < 3 ? 127 : 15;  // The limit of an im2col map's corners.
  const auto is_small = [&](Expr size) { return provably_le(0, size) && provably_le(size, most_overhang); };
  return axis.stride <= device::kMostStride && is_small(axis.before) && is_small(axis.after) &&
         is_small(reach(axis));
}

bool suits_copy_engine(const Problem& problem, const Operand& operand) {
  const auto is_forward = [](Expr stride) { return provably_le(0, stride); };
  const int alignment = kAlignmentBytes / element_bytes(problem);
  return operand.depth_is_contiguous && line_alignment(problem, operand, alignment) == alignment &&
         is_forward(operand.stride) &&
         std::all_of(operand.batch_strides.begin(), operand.batch_strides.end(), is_forward);
}

/// Where the taps of a window's row lie side by side in memory, they can be read as the channels of one tap.
/// Neighbouring pixels then overlap. With few channels this fills the blocks of the summed axis.
void fold_window_row(Problem& problem) {
  SpatialAxis& axis = problem.axes[0];
  const std::int64_t channels = problem.channels.value();
  const std::int64_t taps = axis.taps.value();
  const auto padded = [&](std::int64_t depth) { return round_up(depth, depth_for(problem.type, depth)); };
  if (axis.dilation != 1 || axis.before != 0 || axis.after != 0 || axis.element_stride != channels ||
      padded(taps * channels) >= taps * padded(channels)) {
    return;
  }
  problem.channels = taps * channels;
  axis.extent = axis.extent - (taps - 1);
  axis.taps = 1;
}

}  // namespace

bool has_wide_groups(const Problem& problem) {
  return problem.has_window() && problem.inner != 1 &&
         common_alignment({problem.channels, problem.n}, kGroupChannels) == kGroupChannels;
}

Problem for_copy_engine(Problem problem) {
  if (!problem.has_window()) return problem;
  if (problem.inner != 1 && !has_wide_groups(problem)) {
    // Each group is an image of its own to the copy engine, which then gives zeros past its last channel.
    problem.axes.push_back(
        {.extent = problem.images, .element_stride = problem.a.stride, .out = problem.images, .taps = 1});
    problem.images = problem.inner;
    problem.a.stride = problem.channels;
    return problem;
  }
  if (problem.axes.size() == 1)
    problem.axes.push_back({.extent = 1, .element_stride = problem.a.stride, .out = 1, .taps = 1});
  fold_window_row(problem);
  problem.n = problem.n * problem.inner;
  problem.inner = 1;
  problem.a.batch_strides = problem.b.batch_strides = {};
  return problem;
}

int block_depth(const Problem& problem, std::int64_t wide_groups) {
  if (wide_groups > 1 && problem.channels.value() % 128 != 0) return kGroupChannels;
  if (is_half(problem.type) && !problem.has_window()) return device::kBlockDepth;
  return depth_for(problem.type, problem.channels.value());
}

bool suits_wgmma(const Problem& problem) {
  if (!is_half(problem.type) || !provably_le(1, problem.k) || !suits_copy_engine(problem, problem.a) ||
      !suits_copy_engine(problem, problem.b)) {
    return false;
  }
  if (!problem.has_window()) return true;
  if (!problem.channels.is_constant() ||
      problem.channels.value() % (kAlignmentBytes / element_bytes(problem)) != 0)
    return false;
  if (problem.inner != 1 && !(problem.n.is_constant() && problem.n.value() % device::kRunColumns == 0))
    return false;
  const std::int64_t image_axes =
      std::ssize(problem.axes) + (problem.inner == 1 || has_wide_groups(problem) ? 0 : 1);
  const auto suits = [&](const SpatialAxis& axis) { return suits_copy_engine(axis, image_axes); };
  return image_axes <= 3 && std::all_of(problem.axes.begin(), problem.axes.end(), suits);
}

bool suits_wgmma(const ir::Instruction& product) {
  const ir::Value weights = product.inputs[1];
  const bool is_conv = product.is(ir::Op::conv);
  const std::int64_t groups = is_conv ? product.attributes.integer("groups") : 1;
  const std::int64_t depth = weights->dim(is_conv ? 1 : -2).constant().value_or(1);
  if (depth % (groups == 1 ? kAlignmentBytes : kGroupChannels) != 0) return false;
  if (!is_conv) return true;
  if (product.rank() < 3 || product.rank() > 4) return false;
  if (groups > 1 && weights->dim(0).constant().value_or(1) % (groups * kGroupChannels) != 0) return false;
  const ir::Attributes& attributes = product.attributes;
  for (std::int64_t i = 0; i + 2 < product.rank(); ++i) {
    if (!suits_copy_engine({.taps = weights->dim(i + 2),
                            .stride = attributes.ints("strides")[i],
                            .dilation = attributes.ints("dilations")[i],
                            .before = attributes.dims("before")[i],
                            .after = attributes.dims("after")[i]},
                           2)) {
      return false;
    }
  }
  return true;
}

}  // namespace gk::gpu::matmul
