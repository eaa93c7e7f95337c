// One run as `time`, `perf` and `trace` repeat it.
#pragma once

#include <vector>

#include "job.h"

namespace gk::driver {

/// A run of a compiled job, waited for. Inputs and outputs stay on the device unless offload copy is on.
class SteadyRun {
 public:
  /// Prints the inputs, and warms up.
  SteadyRun(Job& job, std::vector<Tensor> inputs);
  void operator()() const;

  const std::vector<Tensor>& inputs() const { return inputs_; }
  /// Empty on ref.
  const std::vector<runtime::DeviceTensor>& on_device() const { return on_device_; }
  double first_milliseconds() const { return first_milliseconds_; }

 private:
  const api::Program& program_;
  bool copies_;
  std::vector<Tensor> inputs_;
  std::vector<runtime::DeviceTensor> on_device_;
  double first_milliseconds_ = 0;
};

}  // namespace gk::driver
