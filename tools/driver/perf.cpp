// Timing. A time is one steady run with inputs and outputs on the device, waited for.
#include <algorithm>
#include <functional>
#include <numeric>

#include "api/inputs.h"
#include "api/stopwatch.h"
#include "commands.h"
#include "output.h"
#include "roofline.h"

namespace gk::driver {
namespace {

using runtime::DeviceTensor;
using runtime::KernelTime;

constexpr double kWarmUpSeconds = 0.3;
constexpr int kMostProfiles = 9;

double mean_of_middle_half(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const auto quarter = static_cast<std::ptrdiff_t>(values.size() / 4);
  const auto first = values.begin() + quarter;
  const auto last = values.end() - quarter;
  return std::accumulate(first, last, 0.0) / static_cast<double>(last - first);
}

struct RunTimes {
  double first = 0;
  double steady = 0;
};

/// In milliseconds.
RunTimes time_runs(const std::function<void()>& run, int iterations) {
  api::Stopwatch watch;
  run();
  RunTimes times{.first = watch.lap() * 1e3};
  for (double warm = times.first / 1e3; warm < kWarmUpSeconds; warm += watch.lap()) run();
  std::vector<double> samples(iterations);
  watch.lap();
  for (double& sample : samples) {
    run();
    sample = watch.lap() * 1e3;
  }
  times.steady = mean_of_middle_half(samples);
  return times;
}

std::vector<KernelTime> profile(runtime::Executable& executable, std::span<const DeviceTensor> inputs,
                                int rounds) {
  std::vector<std::vector<KernelTime>> profiles;
  for (int round = 0; round < rounds; ++round) profiles.push_back(executable.profile(inputs));
  std::vector<KernelTime> kernels = profiles[0];
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::vector<double> samples;
    for (const std::vector<KernelTime>& other : profiles) {
      // Control flow over random draws may run other kernels each time.
      if (other.size() == kernels.size()) samples.push_back(other[i].milliseconds);
    }
    kernels[i].milliseconds = mean_of_middle_half(samples);
  }
  return kernels;
}

/// The leading size of the first input, unless the model itself fixes it.
std::int64_t batch_size(Job& job, const std::vector<Tensor>& inputs) {
  const onnx::ImportOptions& pins = job.options().import;
  if (pins.batch > 0) return pins.batch;
  if (inputs.empty() || inputs[0].shape().size() < 2) return 1;
  const ir::Value first = job.program().module().parameters()[0];
  const bool is_pinned = pins.input_dims.contains(api::parameter_name(first)) || !pins.dim_params.empty();
  return is_pinned || !first->dim(0).is_constant() ? inputs[0].shape()[0] : 1;
}

}  // namespace

void perf(Job& job, bool with_kernels) {
  const Options& options = job.options();
  const std::vector<Tensor> inputs = job.data_set(0).inputs;
  job.compile();
  const api::Program& program = job.program();
  for (std::size_t i = 0; i < std::min<std::size_t>(inputs.size(), 8); ++i) {
    print("Input {}: {}\n", label(api::parameter_name(program.module().parameters()[i])),
          api::describe(inputs[i].type(), inputs[i].shape()));
  }

  runtime::Executable* executable = program.executable();
  std::vector<DeviceTensor> on_device;
  std::function<void()> run = [&] { program.run(inputs); };
  if (executable != nullptr) {
    on_device = executable->place(inputs);
    if (!options.offload_copy) run = [&] { program.run(on_device); };
  }
  const RunTimes times = time_runs(run, options.iterations);
  if (with_kernels && executable != nullptr) {
    const std::vector<KernelTime> kernels =
        profile(*executable, on_device, std::min(options.iterations, kMostProfiles));
    print_roofline(kernels, find_limits(job.target(), program.module(), options), options);
  }

  const std::int64_t batch = batch_size(job, inputs);
  print("First run: {:.3f}ms\n", times.first);
  print("Batch size: {}\n", batch);
  print("Rate: {:.3f} inferences/sec\n", static_cast<double>(batch) * 1e3 / times.steady);
  print("Total time: {:.6f}ms\n", times.steady);
}

}  // namespace gk::driver
