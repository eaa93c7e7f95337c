#include "targets/gpu/sweep/rows.h"

namespace gk::gpu::sweep {

SweepStep::SweepStep(const Context& context, const kir::Kernel& kernel)
    : sweep_(std::get<kir::Sweep>(kernel.anchor)),
      busy_threads_(std::int64_t{1024} * context.architecture().multiprocessors) {
  for (std::int64_t axis = std::ssize(sweep_.out.dims); axis-- > 0;) {
    if (axis == sweep_.axis || sweep_.x.dims[axis] == 1) continue;
    row_axes_.push_back({sweep_.x.dims[axis], sweep_.x.strides[axis], sweep_.out.strides[axis]});
    rows_ = rows_ * sweep_.x.dims[axis];
  }
  if (row_axes_.empty()) row_axes_.push_back({1, 0, 0});
}

FunctionId SweepStep::add(Context& context, std::string_view pass, Source source) const {
  source.text = format(
      "using Params = sweep::Params<sweep::{}, {}>;\nGK_DEVICE void run(const Params& params) {{ sweep::{}; "
      "}}",
      pass, row_axes_.size(), source.text);
  source.cost = 6;
  return context.add(std::move(source));
}

device::sweep::Problem SweepStep::problem(const Recorder& recorder) const {
  const Bindings& sizes = recorder.frame().sizes;
  return {.x = recorder.address(sweep_.x),
          .out = recorder.address(sweep_.out),
          .rows = rows(sizes),
          .length = length(sizes),
          .out_length = out_length(sizes),
          .x_step = sizes(sweep_.x.strides[sweep_.axis]),
          .out_step = sizes(sweep_.out.strides[sweep_.axis])};
}

}  // namespace gk::gpu::sweep
