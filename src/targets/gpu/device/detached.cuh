// An epilogue on its own, over the dense fp32 result that a library left.
#pragma once

#include "targets/gpu/device/detached_params.cuh"
#include "targets/gpu/device/functions.cuh"

namespace gk::gpu::device {

/// A thread takes Epilogue::kWidth columns, which divides the length of a row.
template <class Epilogue>
GK_DEVICE void run_detached(const DetachedParams& params, const typename Epilogue::Args& args) {
  constexpr int kWidth = Epilogue::kWidth;
  const i64 item = static_cast<i64>(blockIdx.x) * blockDim.x + threadIdx.x;
  wait_for_inputs();
  release_dependents();
  if (item >= params.items) return;
  int at[Epilogue::kRank];
  int rest = static_cast<int>(item);
  i64 row = 0;
#pragma unroll
  for (int axis = Epilogue::kRank - 1; axis >= 0; --axis) {
    const int next = divide(rest, params.extents[axis]);
    at[axis] = rest - next * static_cast<int>(params.extents[axis].value);
    rest = next;
    if (axis == Epilogue::kRank - 1) row = rest;
  }
  const int column = at[Epilogue::kRank - 1] *= kWidth;
  const i64 columns = params.extents[Epilogue::kRank - 1].value * kWidth;
  float anchor[Epilogue::kParts][kWidth];
#pragma unroll
  for (int part = 0; part < Epilogue::kParts; ++part) {
    const auto values = load<kWidth>(params.raw + (row * Epilogue::kParts + part) * columns + column);
    GK_LANES anchor[part][l] = values[l];
  }
  Epilogue::apply(args, at, Epilogue::load_columns(args, column), Epilogue::load(args, at), anchor);
}

}  // namespace gk::gpu::device
