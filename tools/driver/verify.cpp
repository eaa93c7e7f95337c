// Checks a compiled program against expected outputs, or against the reference on the graph as it was read.
#include <algorithm>
#include <cmath>

#include "api/stopwatch.h"
#include "commands.h"
#include "compare.h"
#include "narrow.h"
#include "output.h"
#include "passes/overflow.h"
#include "progress.h"
#include "ref/interpreter.h"
#include "search.h"

namespace gk::driver {
namespace {

/// The search for an overflow runs on the reference, which takes hours over a large model.
constexpr double kSearchSeconds = 10;

bool uses_half(const ir::Module& module) {
  const ir::Values values = module.sorted();
  // Half weights that are widened at once lose nothing.
  return std::any_of(values.begin(), values.end(),
                     [](ir::Value value) { return is_half(value->dtype()) && !value->is(ir::Op::constant); });
}

double default_tolerance(const Options& options, const ir::Module& module) {
  return narrow_tolerance(options).value_or(options.half || uses_half(module) ? 1e-2 : 1e-3);
}

bool verify_data_set(const api::Program& program, const ir::Module& original, DataSet set,
                     const Tolerance& tolerance) {
  const Progress progress("Verifying");
  api::Stopwatch watch;
  const std::vector<Tensor> results = program.run(set.inputs);
  print("{}: ran in {:.3f}ms; against {}\n", set.name, watch.lap() * 1e3,
        set.expected.empty() ? "ref" : "its expected outputs");
  std::fflush(stdout);
  if (set.expected.empty()) {
    for (const Tensor& output : ref::run(original, set.inputs))
      set.expected.emplace(set.expected.size(), output);
  }
  bool agrees = true;
  bool overflowed = false;
  for (const auto& [position, want] : set.expected) {
    const Comparison comparison = compare(results[position], want, tolerance);
    print("  {} {}: {}\n", comparison.agrees ? "ok" : "MISMATCH", label(original.outputs()[position].name),
          comparison.account);
    agrees &= comparison.agrees;
    overflowed |= comparison.overflowed;
  }
  if (overflowed) {
    std::fflush(stdout);
    const double seconds = program.executable() != nullptr ? kSearchSeconds : HUGE_VAL;
    print("  {}\n", passes::explain_overflow(program.module(), set.inputs, seconds)
                        .value_or("On ref, the same graph gives finite results"));
  }
  return agrees;
}

bool verify_whole(Job& job, const Tolerance& tolerance) {
  const ir::Module original = job.program().module().clone();
  job.compile();
  bool agrees = true;
  for (std::size_t index = 0; index < job.data_set_count(); ++index) {
    agrees &= verify_data_set(job.program(), original, job.data_set(index), tolerance);
  }
  return agrees;
}

}  // namespace

bool verify(Job& job) {
  Tolerance tolerance = job.options().tolerance;
  if (!tolerance.rms) tolerance.rms = default_tolerance(job.options(), job.program().module());
  const bool agrees = job.options().search == SearchKind::none ? verify_whole(job, tolerance)
                                                               : search_for_mismatch(job, tolerance);
  if (agrees) print("Verification passed\n");
  return agrees;
}

}  // namespace gk::driver
