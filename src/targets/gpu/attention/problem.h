// What the host code of all attention kernels shares.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "targets/gpu/attention/arguments.cuh"
#include "targets/gpu/step.h"

namespace gk::gpu::attention {

using device::attention::kTileQueries;
using device::attention::Problem;

inline int key_width(const kir::Attention& attention) {
  return static_cast<int>(attention.q.dims[3].value());
}
inline int value_width(const kir::Attention& attention) {
  return static_cast<int>(attention.v.dims[3].value());
}

/// Whether, at all sizes, every row starts at a multiple of this many elements.
bool starts_rows_aligned(const kir::View& view, std::int64_t elements);

/// Whether, at all sizes, every row of q, k, v and the result is made of aligned pieces of this many
/// elements.
bool has_aligned_rows(const kir::Attention& attention, std::int64_t elements);

/// The device's names for the elements of the result, and for what is done to the scores.
std::string_view result_type(const kir::Attention& attention);
std::string scoring(const kir::Attention& attention);

/// Without the operands.
Problem sizes_of(const kir::Attention& attention, const Bindings& sizes);
Problem problem_of(const kir::Attention& attention, const Recorder& recorder);

/// Source that runs the class `instance`, which must need no more shared memory than the host will give it.
std::string source_text(const std::string& parameters, const std::string& instance,
                        std::int64_t shared_bytes);

/// The kernels. The first two give null for operands that they cannot take.
std::unique_ptr<Step> make_hopper_step(Context& context, const kir::Kernel& kernel);
std::unique_ptr<Step> make_decode_step(Context& context, const kir::Kernel& kernel);
std::unique_ptr<Step> make_tiled_step(Context& context, const kir::Kernel& kernel);

}  // namespace gk::gpu::attention
