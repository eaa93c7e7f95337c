// The host's side of row.cuh.
#pragma once

#include <memory>
#include <vector>

#include "targets/gpu/step.h"
#include "targets/gpu/sweep/params.cuh"

namespace gk::gpu::sweep {

/// What all sweeps share: the rows, and their way into Params.
class SweepStep : public Step {
 protected:
  SweepStep(const Context& context, const kir::Kernel& kernel);

  /// Completes a source whose text is only the call, of a function whose Params hold a `pass`.
  FunctionId add(Context& context, std::string_view pass, Source source) const;

  template <class Pass>
  void launch(Recorder& recorder, Launch launch, const Pass& pass) const {
    launch.append(problem(recorder));
    launch.append(pass);
    for (const Dims& axis : row_axes_) {
      launch.append(
          device::sweep::RowAxis{recorder.size(axis[0]), recorder.size(axis[1]), recorder.size(axis[2])});
    }
    recorder.launch(std::move(launch));
  }

  const kir::Sweep& sweep() const { return sweep_; }
  /// As many threads as keep the device busy.
  std::int64_t busy_threads() const { return busy_threads_; }
  std::int64_t rows(const Bindings& sizes) const { return sizes(rows_); }
  std::int64_t length(const Bindings& sizes) const { return sizes(sweep_.x.dims[sweep_.axis]); }
  std::int64_t out_length(const Bindings& sizes) const { return sizes(sweep_.out.dims[sweep_.axis]); }

 private:
  device::sweep::Problem problem(const Recorder& recorder) const;

  const kir::Sweep& sweep_;
  std::int64_t busy_threads_;
  std::vector<Dims> row_axes_;
  Expr rows_ = 1;
};

std::unique_ptr<Step> make_scan_step(Context& context, const kir::Kernel& kernel);
std::unique_ptr<Step> make_topk_step(Context& context, const kir::Kernel& kernel);
std::unique_ptr<Step> make_suppress_step(Context& context, const kir::Kernel& kernel);

}  // namespace gk::gpu::sweep
