// From a file to a compiled program.
#include "api/c/program_handle.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_onnx_options {
  onnx::ImportOptions import;
  std::string external_data_path;
};

struct graphkiln_tf_options {
  tf::ImportOptions import;
};

struct graphkiln_compile_options {
  runtime::CompileOptions compile;
};

namespace {

const std::vector<std::string>& onnx_operators() {
  static const std::vector<std::string> names = onnx::operator_names();
  return names;
}

}  // namespace

GK_DEFINE_HANDLE(onnx_options);
GK_DEFINE_HANDLE(compile_options);
GK_DEFINE_HANDLE(target);
graphkiln_status graphkiln_program_destroy(graphkiln_program_t handle) { return destroy(handle); }

graphkiln_status graphkiln_onnx_options_create(graphkiln_onnx_options_t* out) {
  return create(out, [] { return graphkiln_onnx_options{}; });
}

graphkiln_status graphkiln_onnx_options_set_input_parameter_shape(graphkiln_onnx_options_t options,
                                                                  const char* name, const size_t* lengths,
                                                                  size_t rank) {
  return guard([&] { deref(options).import.input_dims[to_text(name)] = to_sizes(lengths, rank); });
}

graphkiln_status graphkiln_onnx_options_set_dyn_input_parameter_shape(
    graphkiln_onnx_options_t options, const char* name, const_graphkiln_dynamic_dimensions_t dimensions) {
  return guard([&] {
    Ints hints;
    Ints ranged;
    for (const auto& dimension : deref(dimensions).items) {
      if (dimension.min != dimension.max) ranged.push_back(std::ssize(hints));
      hints.push_back(to_size(dimension.typical()));
    }
    deref(options).import.input_hints[to_text(name)] = hints;
    options->import.open_axes[name] = ranged;
  });
}

graphkiln_status graphkiln_onnx_options_set_dim_param(graphkiln_onnx_options_t options, const char* name,
                                                      size_t value) {
  return guard([&] { deref(options).import.dim_params[to_text(name)] = to_size(value); });
}

graphkiln_status graphkiln_onnx_options_set_dyn_dim_param(graphkiln_onnx_options_t options, const char* name,
                                                          const_graphkiln_dynamic_dimension_t dimension) {
  return guard([&] {
    const std::int64_t size = to_size(deref(dimension).typical());
    onnx::ImportOptions& import = deref(options).import;
    (dimension->min == dimension->max ? import.dim_params : import.dim_hints)[to_text(name)] = size;
  });
}

graphkiln_status graphkiln_onnx_options_set_input_length(graphkiln_onnx_options_t options, const char* name,
                                                         int64_t length) {
  return guard([&] { deref(options).import.input_lengths[to_text(name)] = length; });
}

graphkiln_status graphkiln_onnx_options_set_default_dim_value(graphkiln_onnx_options_t options,
                                                              size_t value) {
  return guard([&] { deref(options).import.default_dim = to_size(value); });
}

graphkiln_status graphkiln_onnx_options_set_skip_unknown_operators(graphkiln_onnx_options_t options,
                                                                   bool value) {
  return guard([&] { deref(options).import.skip_unknown_operators = value; });
}

graphkiln_status graphkiln_onnx_options_set_default_dyn_dim_value(
    graphkiln_onnx_options_t options, const_graphkiln_dynamic_dimension_t dimension) {
  return guard([&] {
    const std::int64_t size = to_size(deref(dimension).typical());
    onnx::ImportOptions& import = deref(options).import;
    (dimension->min == dimension->max ? import.default_dim : import.default_hint) = size;
  });
}

graphkiln_status graphkiln_onnx_options_set_default_loop_iterations(graphkiln_onnx_options_t options,
                                                                    int64_t /*value*/) {
  return guard([&] { deref(options); });
}

graphkiln_status graphkiln_onnx_options_set_limit_loop_iterations(graphkiln_onnx_options_t options,
                                                                  int64_t /*value*/) {
  return guard([&] { deref(options); });
}

graphkiln_status graphkiln_onnx_options_set_use_debug_symbols(graphkiln_onnx_options_t options,
                                                              bool /*value*/) {
  return guard([&] { deref(options); });
}

graphkiln_status graphkiln_onnx_options_set_external_data_path(graphkiln_onnx_options_t options,
                                                               const char* folder) {
  return guard([&] { deref(options).external_data_path = to_text(folder); });
}

graphkiln_status graphkiln_parse_onnx(graphkiln_program_t* out, const char* path,
                                      const_graphkiln_onnx_options_t options) {
  return create(out, [&] {
    return graphkiln_program{Program::from_onnx_file(to_text(path), or_default(options).import)};
  });
}

graphkiln_status graphkiln_parse_onnx_buffer(graphkiln_program_t* out, const void* data, size_t size,
                                             const_graphkiln_onnx_options_t options) {
  return create(out, [&] {
    const graphkiln_onnx_options chosen = or_default(options);
    const auto bytes = to_span(static_cast<const std::byte*>(data), size);
    return graphkiln_program{Program::from_onnx_bytes(bytes, chosen.external_data_path, chosen.import)};
  });
}

GK_DEFINE_HANDLE(tf_options);

graphkiln_status graphkiln_tf_options_create(graphkiln_tf_options_t* out) {
  return create(out, [] { return graphkiln_tf_options{}; });
}

graphkiln_status graphkiln_tf_options_set_input_parameter_shape(graphkiln_tf_options_t options,
                                                                const char* name, const size_t* lengths,
                                                                size_t rank) {
  return guard([&] { deref(options).import.input_dims[to_text(name)] = to_sizes(lengths, rank); });
}

graphkiln_status graphkiln_tf_options_set_nhwc(graphkiln_tf_options_t options, bool /*is_nhwc*/) {
  return guard([&] { deref(options); });
}

graphkiln_status graphkiln_tf_options_set_default_dim_value(graphkiln_tf_options_t options, size_t value) {
  return guard([&] { deref(options).import.batch = to_size(value); });
}

graphkiln_status graphkiln_tf_options_set_output_names(graphkiln_tf_options_t options,
                                                       const char* const* names, size_t count) {
  return guard([&] {
    std::vector<std::string> chosen;
    for (const char* name : to_span(names, count)) chosen.push_back(to_text(name));
    deref(options).import.output_names = chosen;
  });
}

graphkiln_status graphkiln_parse_tf(graphkiln_program_t* out, const char* path,
                                    const_graphkiln_tf_options_t options) {
  return create(out, [&] {
    return graphkiln_program{Program::from_tf_file(to_text(path), or_default(options).import)};
  });
}

graphkiln_status graphkiln_parse_tf_buffer(graphkiln_program_t* out, const void* data, size_t size,
                                           const_graphkiln_tf_options_t options) {
  return create(out, [&] {
    const auto bytes = to_span(static_cast<const std::byte*>(data), size);
    return graphkiln_program{Program(tf::import_bytes(bytes, or_default(options).import))};
  });
}

graphkiln_status graphkiln_get_onnx_operators_size(size_t* out) {
  return answer(out, [] { return onnx_operators().size(); });
}

graphkiln_status graphkiln_get_onnx_operator_name_at_index(char** out, size_t index) {
  return answer(out, [&] { return const_cast<char*>(item_at(onnx_operators(), index).c_str()); });
}

graphkiln_status graphkiln_target_create_for_architecture(graphkiln_target_t* out, const char* name,
                                                          const char* architecture) {
  const graphkiln_status status =
      create(out, [&] { return graphkiln_target{get_target(to_text(name), to_text(architecture))}; });
  return name != nullptr && !is_target_name(name) ? graphkiln_status_unknown_target : status;
}

graphkiln_status graphkiln_target_create_on_device(graphkiln_target_t* out, const char* name, size_t device) {
  const graphkiln_status status =
      create(out, [&] { return graphkiln_target{get_target(to_text(name), {}, to_size(device))}; });
  return name != nullptr && !is_target_name(name) ? graphkiln_status_unknown_target : status;
}

graphkiln_status graphkiln_target_create(graphkiln_target_t* out, const char* name) {
  return graphkiln_target_create_for_architecture(out, name, "");
}

graphkiln_status graphkiln_compile_options_create(graphkiln_compile_options_t* out) {
  return create(out, [] { return graphkiln_compile_options{}; });
}

graphkiln_status graphkiln_compile_options_set_offload_copy(graphkiln_compile_options_t options, bool value) {
  return guard([&] { deref(options).compile.offload_copy = value; });
}

graphkiln_status graphkiln_compile_options_set_fast_math(graphkiln_compile_options_t options, bool value) {
  return guard([&] { deref(options).compile.fast_math = value; });
}

graphkiln_status graphkiln_compile_options_set_exhaustive_tune_flag(graphkiln_compile_options_t options,
                                                                    bool value) {
  return guard([&] { deref(options).compile.exhaustive_tune = value; });
}

graphkiln_status graphkiln_program_compile(graphkiln_program_t program, const_graphkiln_target_t target,
                                           const_graphkiln_compile_options_t options) {
  return guard([&] {
    const graphkiln_compile_options chosen = or_default(options);
    deref(program).mutex.prepare([&] { program->program.compile(deref(target).target, chosen.compile); });
  });
}
