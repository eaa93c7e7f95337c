// Timing. A time is one steady run with inputs and outputs on the device, waited for.
#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "api/inputs.h"
#include "api/stopwatch.h"
#include "commands.h"
#include "output.h"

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

void print_heading(const char* first, const char* last) {
  print("\n{:>6} {:>9} {:>6} {:>9} {:>8} {:>9} {:>9}  {}\n", first, "ms", "share", "MB", "GB/s", "GFLOP",
        "GFLOP/s", last);
}

void print_row(std::size_t number, const KernelTime& kernel, double total, const std::string& text) {
  const double megabytes = static_cast<double>(kernel.bytes) / 1e6;
  const double gigaflop = static_cast<double>(kernel.operations) / 1e9;
  const auto over = [](double amount, double time) { return time > 0 ? amount / time : 0; };
  print("{:>6} {:>9.4f} {:>5.1f}% {:>9.3f} {:>8.1f} {:>9.3f} {:>9.1f}  {}\n", number, kernel.milliseconds,
        over(100 * kernel.milliseconds, total), megabytes, over(megabytes, kernel.milliseconds), gigaflop,
        over(1e3 * gigaflop, kernel.milliseconds), text);
}

void print_summary(const std::vector<KernelTime>& kernels, double total) {
  struct Group {
    std::size_t count = 0;
    KernelTime sum;
  };
  std::map<std::string, Group> by_name;
  for (const KernelTime& kernel : kernels) {
    Group& group = by_name[kernel.name];
    ++group.count;
    group.sum.name = kernel.name;
    group.sum.milliseconds += kernel.milliseconds;
    group.sum.bytes += kernel.bytes;
    group.sum.operations += kernel.operations;
  }
  std::vector<const Group*> groups;
  for (const auto& [name, group] : by_name) groups.push_back(&group);
  std::sort(groups.begin(), groups.end(),
            [](const Group* a, const Group* b) { return a->sum.milliseconds > b->sum.milliseconds; });
  print("\nSummary:");
  print_heading("count", "kernel");
  for (const Group* group : groups) print_row(group->count, group->sum, total, group->sum.name);
}

void print_kernels(const std::vector<KernelTime>& kernels, bool with_origins) {
  double total = 0;
  for (const KernelTime& kernel : kernels) total += kernel.milliseconds;
  print_heading("#", "kernel [implementation]");
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    std::string text = format("{} [{}]", kernels[i].name, kernels[i].implementation);
    if (with_origins) {
      for (const std::string& origin : kernels[i].origins) text += " " + label(origin);
    }
    print_row(i, kernels[i], total, text);
  }
  print_summary(kernels, total);
  print("\nKernels timed one by one: {:.4f}ms\n", total);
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
    runtime::Device& device = executable->target().device();
    for (const Tensor& input : inputs) on_device.push_back(runtime::to_device(device, input));
    if (!options.offload_copy) run = [&] { program.run(on_device); };
  }
  const RunTimes times = time_runs(run, options.iterations);
  if (with_kernels && executable != nullptr) {
    print_kernels(profile(*executable, on_device, std::min(options.iterations, kMostProfiles)),
                  options.detailed);
  }

  const std::int64_t batch = batch_size(job, inputs);
  print("First run: {:.3f}ms\n", times.first);
  print("Batch size: {}\n", batch);
  print("Rate: {:.3f} inferences/sec\n", static_cast<double>(batch) * 1e3 / times.steady);
  print("Total time: {:.6f}ms\n", times.steady);
}

}  // namespace gk::driver
