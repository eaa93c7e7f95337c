// Vector loops over 4-bit weights.
#pragma once

#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

/// Some rows of one panel of MatrixOps::panel_width columns. Each pointer is to the panel's start.
struct Int4Panel {
  const std::uint8_t* codes = nullptr;
  const float* scales = nullptr;
  const float* zeros = nullptr;  ///< Null if all are 8.
  Index group = 0;
  Index first = 0;  ///< Even, as `depth` is.
  Index depth = 0;
};

struct Int4Ops {
  /// Writes the weights as [depth, panel_width].
  void (*expand)(const Int4Panel& panel, float* weights);
  /// c[panel_width] = a[depth] times the weights, for whole groups from the first.
  void (*multiply_row)(const Int4Panel& panel, const float* a, float* c);
};

const Int4Ops& int4_ops(InstructionSet set);

}  // namespace gk::cpu
