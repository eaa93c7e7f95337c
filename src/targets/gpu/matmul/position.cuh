// Helpers that all product kernels share.
#pragma once

#include "targets/gpu/device/prelude.cuh"

namespace gk::gpu::device {

GK_DEVICE int size(const Divisor& divisor) { return static_cast<int>(divisor.value); }

/// A place in the result, on the axes of a matrix product or of a convolution, which has no batch axes.
template <class Epilogue>
GK_DEVICE Vec<int, Epilogue::kRank> epilogue_position(int outer, int inner, int row, int column) {
  if constexpr (Epilogue::kRank == 2) {
    return {{row, column}};
  } else {
    return {{outer, inner, row, column}};
  }
}

}  // namespace gk::gpu::device
