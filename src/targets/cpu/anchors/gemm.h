// The blocked, threaded matrix product under both matmul and conv.
#pragma once

#include <array>

#include "targets/cpu/anchors/operand.h"

namespace gk::cpu {

/// Products of a[rows, depth] and b[depth, columns] along two batch axes.
struct Gemm {
  enum class Method : std::uint8_t { panels, depthwise, dot };  // As in MatrixOps.
  using Batch = std::array<Index, 2>;

  /// What goes with a b of 4-bit codes: fp32 panels, with a row for each group.
  struct Int4 {
    Index group = 0;
    Operand scales;
    std::optional<Operand> zeros;
  };

  Operand a;  ///< As choose_packing says. All offsets, strides and lengths count single elements.
  Operand b;
  Method method = Method::panels;
  /// For a convolution, the inner batch axis counts groups, whose columns lie side by side in the result.
  bool is_conv = false;
  Batch batch{1, 1};
  Batch a_batch_strides{};
  Batch b_batch_strides{};

  Ints row_dims;  ///< The rows of a count row-major through these.
  Ints row_strides;
  std::vector<Segment> segments;

  Index columns = 0;
  Index b_stride = 0;
  Index panel_stride = 0;
  std::optional<Int4> int4;
};

std::unique_ptr<Step> plan_gemm(const Site& site, Gemm gemm);

}  // namespace gk::cpu
