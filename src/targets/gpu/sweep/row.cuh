// The rows that a sweep works along.
#pragma once

#include "targets/gpu/device/functions.cuh"
#include "targets/gpu/sweep/params.cuh"

namespace gk::gpu::device::sweep {

template <class Pass, int Axes>
struct Params {
  Problem problem;
  Pass pass;
  RowAxis axes[Axes];
};

template <class In, class Out>
struct Row {
  template <class Pass, int Axes>
  GK_DEVICE Row(const Params<Pass, Axes>& params, i64 number)
      : x(static_cast<const In*>(params.problem.x)),
        out(static_cast<Out*>(params.problem.out)),
        x_step(params.problem.x_step),
        out_step(params.problem.out_step) {
#pragma unroll
    for (int i = 0; i < Axes; ++i) {
      const RowAxis& axis = params.axes[i];
      const i64 rest = i + 1 == Axes ? 0 : number / axis.extent;
      x += (number - rest * axis.extent) * axis.x_stride;
      out += (number - rest * axis.extent) * axis.out_stride;
      number = rest;
    }
  }

  GK_DEVICE auto operator[](i64 position) const { return widen(x[position * x_step]); }
  GK_DEVICE void set(i64 position, Out value) const { out[position * out_step] = value; }

  const In* x;
  Out* out;
  i64 x_step;
  i64 out_step;
};

}  // namespace gk::gpu::device::sweep
