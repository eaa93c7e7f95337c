// Timing. A time is one steady run with inputs and outputs on the device, waited for.
#include <algorithm>
#include <functional>
#include <numeric>

#include "api/inputs.h"
#include "api/stopwatch.h"
#include "commands.h"
#include "output.h"
#include "progress.h"
#include "roofline.h"
#include "steady_run.h"
#include "timeline.h"

namespace gk::driver {
namespace {

using runtime::DeviceTensor;
using runtime::KernelTime;

constexpr int kIterations = 100;
constexpr int kMostProfiles = 9;

double mean_of_middle_half(std::vector<double> values) {
  std::sort(values.begin(), values.end());
  const auto quarter = static_cast<std::ptrdiff_t>(values.size() / 4);
  const auto first = values.begin() + quarter;
  const auto last = values.end() - quarter;
  return std::accumulate(first, last, 0.0) / static_cast<double>(last - first);
}

/// In milliseconds.
double time_runs(const SteadyRun& run, int iterations) {
  Progress progress("Timing run", iterations);
  std::vector<double> samples(iterations);
  api::Stopwatch watch;
  for (double& sample : samples) {
    run();
    sample = watch.lap() * 1e3;
    progress.advance();
  }
  return mean_of_middle_half(samples);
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
  if (job.options().batch > 0) return job.options().batch;
  if (inputs.empty() || inputs[0].shape().size() < 2) return 1;
  const ir::Value first = job.program().module().parameters()[0];
  const bool is_pinned = pins.input_dims.contains(api::parameter_name(first)) || !pins.dim_params.empty();
  return is_pinned || !first->dim(0).is_constant() ? inputs[0].shape()[0] : 1;
}

void print_instructions(Job& job, const SteadyRun& run, int rounds) {
  const Progress progress("Timing each instruction");
  const api::Program& program = job.program();
  if (runtime::Executable* executable = program.executable()) {
    const std::vector<KernelTime> kernels = profile(*executable, run.on_device(), rounds);
    print_roofline(kernels, find_limits(job.target(), program.module(), job.options()), job.options());
    return;
  }
  const std::vector<Event> events = record_events(std::cref(run), 1);
  print("\n");
  for (const Event& event : events) {
    print("{}: {:.6f}ms{}\n", event.step.text, event.time.duration,
          job.options().detailed ? labels(event.step.origins) : "");
  }
  print("\nSummary:\n");
  print_totals(events, "operator", [](const runtime::TracedStep& step) { return step.family; });
  print("\n");
}

}  // namespace

void perf(Job& job, bool with_kernels) {
  std::vector<Tensor> inputs = job.data_set(0).inputs;
  job.compile();
  const SteadyRun run(job, std::move(inputs));
  const int iterations = job.options().iterations.value_or(kIterations);
  const double milliseconds = time_runs(run, iterations);
  if (with_kernels) print_instructions(job, run, std::min(iterations, kMostProfiles));

  const std::int64_t batch = batch_size(job, run.inputs());
  print("First run: {:.3f}ms\n", run.first_milliseconds());
  print("Batch size: {}\n", batch);
  print("Rate: {:.3f} inferences/sec\n", static_cast<double>(batch) * 1e3 / milliseconds);
  print("Total time: {:.6f}ms\n", milliseconds);
}

}  // namespace gk::driver
