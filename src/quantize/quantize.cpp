#include "quantize/quantize.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "ops/narrow.h"
#include "passes/pipeline.h"
#include "quantize/budget.h"
#include "ref/elements.h"

namespace gk::quantize {
namespace {

bool has_nan(const Tensor& tensor) {
  constexpr std::int64_t kChunk = 4096;
  for (std::int64_t first = 0; is_float(tensor.type()) && first < tensor.size(); first += kChunk) {
    const auto values = ref::load<double>(tensor, first, std::min(kChunk, tensor.size() - first));
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); })) return true;
  }
  return false;
}

void check_options(const Options& options) {
  for (const std::string& name : options.op_names) {
    if (name != "dot" && name != "convolution" && name != "matmul" && name != "conv" && name != "all") {
      fail(ErrorKind::invalid_input, R"({} cannot be quantized to {}: only "dot" and "convolution" can)",
           quote(name), options.precision);
    }
  }
  if (options.error_budget && (std::isnan(*options.error_budget) || *options.error_budget < 0))
    fail(ErrorKind::invalid_input, "an error budget must be 0 or more, but is {}", *options.error_budget);
  const std::int64_t group = options.group_size;
  if (group < ops::min_int4_group || !std::has_single_bit(static_cast<std::uint64_t>(group))) {
    fail(ErrorKind::invalid_input, "a group size must be a power of two from {}, but is {}",
         ops::min_int4_group, group);
  }
}

void check_calibration(const ir::Module& module, const Options& options) {
  if (options.needs_calibration() && options.calibration.empty()) {
    fail(ErrorKind::invalid_input, "{} needs calibration data, but none was given: pass some typical inputs",
         options.precision == Precision::int4 ? "an error budget"
                                              : format("quantizing to {}", options.precision));
  }
  for (std::size_t set = 0; set < options.calibration.size(); ++set) {
    for (std::size_t i = 0; i < module.parameters().size(); ++i) {
      if (!has_nan(options.calibration[set][i])) continue;
      fail(ErrorKind::invalid_input, "calibration set {}: input {} holds NaN", set,
           quote(module.parameters()[i]->attributes.text("name")));
    }
  }
}

std::string percent(double share) { return format("{:.3g}%", 100 * share); }

Report describe(const Rewriter& rewriter, const Choice& choice, const Options& options) {
  Report report{.error = choice.error};
  std::size_t widened = 0;
  for (std::size_t i = 0; i < choice.narrow.size(); ++i) {
    Layer layer = rewriter.layers()[i];
    if (layer.obstacle.empty() && !choice.narrow[i]) {
      layer.obstacle = "the error budget";
      ++widened;
    }
    report.layers.push_back(describe_layer(layer, options.precision));
    if (!choice.layer_errors.empty()) report.layers.back().error = choice.layer_errors[i];
  }
  if (options.error_budget) return report;
  if (widened > 0) {
    report.notes.push_back(format(
        "{} of {} layers stay wide, as int8 in all would put the error above {} of the outputs' spread; give "
        "an error budget to change that",
        widened, report.layers.size(), percent(kDefaultBudget)));
  }
  if (choice.error > kDefaultBudget) {
    report.notes.push_back(
        format("the int8 model is {} off on the calibration data; give an error budget to "
               "keep more layers wide",
               percent(choice.error.value_or(0))));
  }
  return report;
}

void note_surprises(Report& report, const Options& options) {
  if (options.is_generated && options.needs_calibration()) {
    report.notes.emplace_back(
        "the calibration data is generated, so results on real inputs may be far off: calibrate on typical "
        "inputs");
  }
  const auto is_narrow = [&](const LayerReport& layer) { return layer.reason.empty(); };
  if (std::ranges::any_of(report.layers, is_narrow)) return;
  report.notes.push_back(
      format("no layer was quantized to {}: {}", options.precision,
             report.layers.empty()
                 ? "the model has no matrix product or convolution with float weights"
                 : format("{} stays wide: {}", quote(report.layers[0].name), report.layers[0].reason)));
}

}  // namespace

std::string_view to_string(Precision precision) {
  if (precision == Precision::int8) return "int8";
  return precision == Precision::fp8 ? "fp8" : "int4";
}

std::string to_string(const Report& report) {
  const auto error_text = [](std::optional<double> error) { return error ? percent(*error) : "-"; };
  std::string text = format("{:<10}{:<10}{:<16}layer\n", "precision", "error", "operator");
  for (const LayerReport& layer : report.layers) {
    text += format("{:<10}{:<10}{:<16}{}{}\n", layer.precision, error_text(layer.error), layer.op,
                   quote(layer.name), layer.reason.empty() ? "" : format(" ({})", layer.reason));
  }
  if (report.error) text += format("Error on the calibration data: {}\n", percent(*report.error));
  return text;
}

Report quantize(ir::Module& module, const Options& options) {
  check_options(options);
  check_calibration(module, options);
  const bool is_checked = options.is_checked();

  ir::Module wide = module.clone();
  passes::optimize(wide);
  const Calibration calibration =
      options.needs_calibration() ? calibrate(wide, options, is_checked) : Calibration{};
  // Their errors cannot be measured one by one, so under a budget they stay wide.
  Options inside = options;
  if (is_checked) inside.precision = Precision::int8;
  const std::vector<LayerReport> in_bodies = narrow_bodies(wide, inside);

  Rewriter rewriter(wide, options, calibration);
  const Choice choice =
      is_checked ? meet_budget(rewriter, options, calibration.outputs) : Choice{rewriter.candidates()};
  if (is_checked && options.error_budget && !choice.error)
    fail(ErrorKind::invalid_input,
         "an error budget needs a float output whose shape quantizing does not change");
  Report report = describe(rewriter, choice, options);
  report.layers.insert(report.layers.end(), in_bodies.begin(), in_bodies.end());
  note_surprises(report, options);
  module = rewriter.narrowed(choice.narrow);
  return report;
}

}  // namespace gk::quantize
