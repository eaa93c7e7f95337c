// Runs every family of kernels against the reference, and prints a report that holds nothing of the user's.
#include <sys/utsname.h>

#include <algorithm>
#include <limits>

#include "api/samples.h"
#include "base/error.h"
#include "commands.h"
#include "compare.h"
#include "output.h"
#include "ref/interpreter.h"
#include "targets/vendors/choice.h"

namespace gk::driver {
namespace {

/// Far above rounding, and low enough that one wrong element fails.
Tolerance tolerance_for(const Tensor& want) {
  if (size_of(want.type()) == 1 || !is_float(want.type())) return {.rms = 0};
  const double unit = want.type() == DType::bf16 ? 1e-2 : want.type() == DType::f16 ? 2e-3 : 1e-5;
  double largest = 0;
  for (std::int64_t i = 0; i < want.size(); ++i) largest = std::max(largest, std::abs(want.get(i)));
  return {.rms = unit, .absolute = 4 * unit * largest};
}

void add_once(std::vector<std::string>& lines, const std::string& line) {
  if (std::ranges::find(lines, line) == lines.end()) lines.push_back(line);
}

struct Outcome {
  std::vector<std::string> faults;
  std::vector<std::string> kernels;
  std::vector<std::string> notes;
};

void check(const api::Sample& sample, const api::Target& target, Outcome& outcome) {
  runtime::Executable executable(sample.module.clone(), target.backend);
  outcome.notes = executable.report().notes;
  // Only a GPU has kernels that wait for the largest size.
  for (const std::int64_t size :
       std::span(sample.sizes).first(sample.sizes.size() - (target.name == "gpu" ? 0 : 1))) {
    const std::vector<Tensor> inputs = sample.inputs(size);
    const std::vector<Tensor> want = ref::run(sample.module, inputs);
    const std::vector<Tensor> got = executable.run(inputs);
    for (std::size_t i = 0; i < want.size(); ++i) {
      const Comparison comparison = compare(got[i], want[i], tolerance_for(want[i]));
      if (!comparison.agrees)
        outcome.faults.push_back(format("output {} at size {}: {}", i, size, comparison.account));
    }
    for (const runtime::KernelTime& kernel : executable.profile(executable.place(inputs)))
      add_once(outcome.kernels, kernel.implementation);
  }
}

bool report_check(const api::Sample& sample, const api::Target& target) {
  // If the process dies, the last line says where.
  print("{:<34}", sample.name);
  std::fflush(stdout);
  Outcome outcome;
  try {
    check(sample, target, outcome);
  } catch (const Error& error) {
    outcome.faults.emplace_back(error.what());
  }
  print("{:<8}{}\n", outcome.faults.empty() ? "ok" : "FAILED", join(outcome.kernels, "; "));
  for (const std::string& fault : outcome.faults) print("    {}\n", fault);
  for (const std::string& note : outcome.notes) print("    Note: {}\n", note);
  return outcome.faults.empty();
}

void report_speed(const api::Sample& sample, const api::Target& target) {
  constexpr int kRuns = 10;
  runtime::Executable executable(sample.module.clone(), target.backend);
  const std::vector<runtime::DeviceTensor> inputs = executable.place(sample.inputs(sample.sizes.front()));
  runtime::KernelTime best{.milliseconds = std::numeric_limits<double>::infinity()};
  for (int run = 0; run < kRuns; ++run) {
    const runtime::KernelTime main =
        std::ranges::max(executable.profile(inputs), {}, &runtime::KernelTime::operations);
    if (main.milliseconds < best.milliseconds) best = main;
  }
  const double rate = 1e-9 / best.milliseconds;
  print("{:<14}{:>8.3f} ms {:>7.1f} TFLOP/s {:>6.2f} TB/s  {}\n", sample.name, best.milliseconds,
        static_cast<double>(best.operations) * rate, static_cast<double>(best.bytes) * rate,
        best.implementation);
}

}  // namespace

bool selftest(const Options& options) {
  const api::Target target =
      api::get_target(options.target.empty() ? "gpu" : options.target, {}, options.device);
  utsname system{};
  ::uname(&system);
  print("graphkiln {} on {} {} {}\nDevice: {}\n", GRAPHKILN_VERSION, &system.sysname[0], &system.release[0],
        &system.machine[0], target.backend->device().name());
  if (target.name == "gpu") print("{}\n", vendors::describe(target.device));
  print("\n");

  const std::vector<api::Sample> samples = api::kernel_samples();
  std::size_t passed = 0;
  for (const api::Sample& sample : samples) passed += report_check(sample, target) ? 1 : 0;
  print("\n{} of {} checks passed.\n", passed, samples.size());
  if (passed < samples.size()) return false;
  if (target.name == "gpu") {
    print("\n");
    for (const api::Sample& sample : api::speed_samples()) report_speed(sample, target);
  }
  return true;
}

}  // namespace gk::driver
