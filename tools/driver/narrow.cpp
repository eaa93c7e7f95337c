#include "narrow.h"

#include <algorithm>
#include <cstdio>

#include "base/error.h"
#include "output.h"
#include "test_data.h"

namespace gk::driver {
namespace {

std::vector<quantize::Inputs> read_calibration(const std::string& folder) {
  std::vector<quantize::Inputs> sets;
  for (const std::string& set : find_data_sets(folder)) sets.push_back(read_data_set(set).inputs);
  if (sets.empty())
    fail(ErrorKind::io, "{} holds no calibration data: it has no test_data_set_N", quote(folder));
  return sets;
}

void print_summary(const quantize::Report& report, quantize::Precision precision) {
  const auto is_narrow = [](const quantize::LayerReport& layer) { return layer.reason.empty(); };
  print("Quantized: {} of {} layers in {}{}\n", std::ranges::count_if(report.layers, is_narrow),
        report.layers.size(), precision,
        report.error ? format(", {:.3g}% off on the calibration data", 100 * *report.error) : "");
}

}  // namespace

void narrow(api::Program& program, const Options& options,
            const std::function<std::vector<std::vector<Tensor>>()>& samples, bool are_generated) {
  if (!options.narrow) return;
  quantize::Options chosen{
      .precision = *options.narrow, .error_budget = options.error_budget, .group_size = options.group_size};
  api::Target target;
  if (chosen.needs_calibration()) {
    // Optimizing can find limits on sizes, which generated inputs have to keep.
    program.optimize();
    const bool has_folder = !options.calibration_folder.empty();
    chosen.calibration = has_folder ? read_calibration(options.calibration_folder) : samples();
    chosen.is_generated = are_generated && !has_folder;
    target = api::get_target(options.target.empty() ? api::best_target_name() : options.target,
                             options.architecture, options.device);
  }
  program.narrow(target, std::move(chosen));
  // A search quantizes each part of the graph anew.
  if (options.search != SearchKind::none) return;

  const quantize::Report& report = program.quantization();
  for (const std::string& note : report.notes) std::fputs(format("Warning: {}\n", note).c_str(), stderr);
  // What `read` prints is the graph alone.
  if (options.command == "read") return;
  if (options.error_budget) print("{}", to_string(report));
  print_summary(report, *options.narrow);
}

std::optional<double> narrow_tolerance(const Options& options) {
  if (!options.narrow) return std::nullopt;
  return options.narrow == quantize::Precision::int8 ? 0.08 : 0.2;
}

}  // namespace gk::driver
