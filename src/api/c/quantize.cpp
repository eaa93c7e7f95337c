// 8-bit layers and 4-bit weights.
#include "quantize/quantize.h"

#include <nlohmann/json.hpp>

#include "api/c/program_handle.h"

using namespace gk;
using namespace gk::api;
using quantize::Precision;

namespace {

struct Settings {
  quantize::Options options;
  std::vector<graphkiln_program_parameters> calibration;
};

graphkiln_status add_op_name(Settings* settings, const char* name) {
  return guard([&] { deref(settings).options.op_names.push_back(to_text(name)); });
}

/// The bytes are copied, since callers often fill one buffer with each batch in turn.
graphkiln_status add_calibration_data(Settings* settings, const graphkiln_program_parameters* data) {
  return guard([&] {
    quantize::Options& options = deref(settings).options;
    graphkiln_program_parameters copy;
    for (const auto& [name, argument] : deref(data).by_name) {
      copy.by_name.emplace(name, graphkiln_argument::of(argument.on_host().clone()));
      options.is_generated |= argument.is_generated;
    }
    settings->calibration.push_back(std::move(copy));
  });
}

graphkiln_status set_error_budget(Settings* settings, double budget) {
  return guard([&] { deref(settings).options.error_budget = budget; });
}

quantize::Inputs ordered_set(const graphkiln_program& program, const Settings& settings, std::size_t set) {
  quantize::Inputs inputs;
  try {
    for (const auto* argument : order_inputs(program, settings.calibration[set]))
      inputs.push_back(argument->on_host());
  } catch (const Error& error) {
    fail(error.kind(), "calibration set {}: {}", set, error.what());
  }
  return inputs;
}

graphkiln_status narrow(graphkiln_program* program, const graphkiln_target* target, const Settings* settings,
                        Precision precision) {
  return guard([&] {
    const std::unique_lock lock(deref(program).mutex);
    quantize::Options options = settings != nullptr ? settings->options : quantize::Options{};
    options.precision = precision;
    for (std::size_t set = 0; settings != nullptr && set < settings->calibration.size(); ++set)
      options.calibration.push_back(ordered_set(*program, *settings, set));
    if (target == nullptr && options.needs_calibration())
      fail(ErrorKind::invalid_input, "calibration needs a target to run on");
    program->program.narrow(target != nullptr ? target->target : Target{}, std::move(options));
  });
}

nlohmann::json number_or_null(std::optional<double> error) {
  // JSON has no infinity.
  return error ? nlohmann::json(std::min(*error, max_value(DType::f64))) : nlohmann::json();
}

}  // namespace

struct graphkiln_quantize_int8_options : Settings {};
struct graphkiln_quantize_fp8_options : Settings {};
struct graphkiln_quantize_int4_options : Settings {};

#define GK_DEFINE_OPTIONS(name)                                                                         \
  graphkiln_status graphkiln_##name##_create(graphkiln_##name##_t* out) {                               \
    return create(out, [] { return graphkiln_##name{}; });                                              \
  }                                                                                                     \
  graphkiln_status graphkiln_##name##_add_calibration_data(graphkiln_##name##_t options,                \
                                                           const_graphkiln_program_parameters_t data) { \
    return add_calibration_data(options, data);                                                         \
  }                                                                                                     \
  graphkiln_status graphkiln_##name##_set_error_budget(graphkiln_##name##_t options, double budget) {   \
    return set_error_budget(options, budget);                                                           \
  }                                                                                                     \
  GK_DEFINE_HANDLE(name)

GK_DEFINE_OPTIONS(quantize_int8_options);
GK_DEFINE_OPTIONS(quantize_fp8_options);
GK_DEFINE_OPTIONS(quantize_int4_options);

graphkiln_status graphkiln_quantize_int8_options_add_op_name(graphkiln_quantize_int8_options_t options,
                                                             const char* name) {
  return add_op_name(options, name);
}

graphkiln_status graphkiln_quantize_fp8_options_add_op_name(graphkiln_quantize_fp8_options_t options,
                                                            const char* name) {
  return add_op_name(options, name);
}

graphkiln_status graphkiln_quantize_int4_options_set_group_size(graphkiln_quantize_int4_options_t options,
                                                                size_t rows) {
  return guard([&] { deref(options).options.group_size = to_size(rows); });
}

graphkiln_status graphkiln_quantize_int8(graphkiln_program_t program, const_graphkiln_target_t target,
                                         const_graphkiln_quantize_int8_options_t options) {
  return narrow(program, target, options, Precision::int8);
}

graphkiln_status graphkiln_quantize_fp8(graphkiln_program_t program, const_graphkiln_target_t target,
                                        const_graphkiln_quantize_fp8_options_t options) {
  return narrow(program, target, options, Precision::fp8);
}

graphkiln_status graphkiln_quantize_int4_weights(graphkiln_program_t program, const_graphkiln_target_t target,
                                                 const_graphkiln_quantize_int4_options_t options) {
  return narrow(program, target, options, Precision::int4);
}

graphkiln_status graphkiln_program_get_quantization_report(graphkiln_text_t* out,
                                                           const_graphkiln_program_t program) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    const quantize::Report& report = program->program.quantization();
    nlohmann::json json;
    json["layers"] = nlohmann::json::array();
    for (const quantize::LayerReport& layer : report.layers) {
      json["layers"].push_back({{"name", layer.name},
                                {"op", layer.op},
                                {"precision", layer.precision},
                                {"error", number_or_null(layer.error)},
                                {"reason", layer.reason}});
    }
    json["error"] = number_or_null(report.error);
    json["notes"] = report.notes;
    json["text"] = to_string(report);
    return graphkiln_text{json.dump(-1, ' ', true, nlohmann::json::error_handler_t::replace)};
  });
}

graphkiln_status graphkiln_autocast_fp8(graphkiln_program_t program) {
  return guard([&] {
    const std::unique_lock lock(deref(program).mutex);
    program->program.autocast_fp8();
  });
}
