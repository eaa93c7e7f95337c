#include "steady_run.h"

#include <algorithm>

#include "api/inputs.h"
#include "api/stopwatch.h"
#include "output.h"
#include "progress.h"

namespace gk::driver {
namespace {

constexpr double kWarmUpSeconds = 0.3;
constexpr std::size_t kListedInputs = 8;

}  // namespace

SteadyRun::SteadyRun(Job& job, std::vector<Tensor> inputs)
    : program_(job.program()),
      copies_(job.options().offload_copy || program_.executable() == nullptr),
      inputs_(std::move(inputs)) {
  for (std::size_t i = 0; i < std::min(inputs_.size(), kListedInputs); ++i) {
    print("Input {}: {}\n", label(api::parameter_name(program_.module().parameters()[i])),
          api::describe(inputs_[i].type(), inputs_[i].shape()));
  }
  const Progress progress("Warming up");
  if (program_.executable() != nullptr) on_device_ = program_.executable()->place(inputs_);
  api::Stopwatch watch;
  (*this)();
  first_milliseconds_ = watch.lap() * 1e3;
  for (double warm = first_milliseconds_ / 1e3; warm < kWarmUpSeconds; warm += watch.lap()) (*this)();
}

void SteadyRun::operator()() const {
  if (copies_) {
    program_.run(inputs_);
  } else {
    program_.run(on_device_);
  }
}

}  // namespace gk::driver
