// Reading ONNX and TensorFlow models. c/read.h says what each option means.
#pragma once

#include <graphkiln/cpp/program.hpp>

namespace graphkiln {

struct onnx_options : GRAPHKILN_HANDLE_BASE(onnx_options) {
  using handle::handle;
  onnx_options() : handle(detail::ask(graphkiln_onnx_options_create)) {}

  void set_input_parameter_shape(const std::string& name, const std::vector<std::size_t>& lengths) {
    detail::check(graphkiln_onnx_options_set_input_parameter_shape(get_handle_ptr(), name.c_str(),
                                                                   lengths.data(), lengths.size()));
  }
  void set_dyn_input_parameter_shape(const std::string& name, const dynamic_dimensions& dimensions) {
    detail::check(graphkiln_onnx_options_set_dyn_input_parameter_shape(get_handle_ptr(), name.c_str(),
                                                                       dimensions.get_handle_ptr()));
  }
  void set_dim_param(const std::string& name, std::size_t value) {
    detail::check(graphkiln_onnx_options_set_dim_param(get_handle_ptr(), name.c_str(), value));
  }
  void set_default_dim_value(std::size_t value) {
    detail::check(graphkiln_onnx_options_set_default_dim_value(get_handle_ptr(), value));
  }
  void set_dyn_dim_param(const std::string& name, const dynamic_dimension& dimension) {
    detail::check(
        graphkiln_onnx_options_set_dyn_dim_param(get_handle_ptr(), name.c_str(), dimension.get_handle_ptr()));
  }
  void set_input_length(const std::string& name, std::int64_t length) {
    detail::check(graphkiln_onnx_options_set_input_length(get_handle_ptr(), name.c_str(), length));
  }
  void set_skip_unknown_operators(bool value = true) {
    detail::check(graphkiln_onnx_options_set_skip_unknown_operators(get_handle_ptr(), value));
  }
  void set_default_dyn_dim_value(const dynamic_dimension& dimension) {
    detail::check(
        graphkiln_onnx_options_set_default_dyn_dim_value(get_handle_ptr(), dimension.get_handle_ptr()));
  }
  void set_default_loop_iterations(std::int64_t value) {
    detail::check(graphkiln_onnx_options_set_default_loop_iterations(get_handle_ptr(), value));
  }
  void set_limit_loop_iterations(std::int64_t value) {
    detail::check(graphkiln_onnx_options_set_limit_loop_iterations(get_handle_ptr(), value));
  }
  void set_use_debug_symbols(bool value = true) {
    detail::check(graphkiln_onnx_options_set_use_debug_symbols(get_handle_ptr(), value));
  }
  void set_external_data_path(const std::string& folder) {
    detail::check(graphkiln_onnx_options_set_external_data_path(get_handle_ptr(), folder.c_str()));
  }
};

inline program parse_onnx(const char* path, const onnx_options& options = {}) {
  return program(detail::ask(graphkiln_parse_onnx, path, options.get_handle_ptr()));
}

inline program parse_onnx_buffer(const void* data, std::size_t size, const onnx_options& options = {}) {
  return program(detail::ask(graphkiln_parse_onnx_buffer, data, size, options.get_handle_ptr()));
}

inline program parse_onnx_buffer(const std::string& bytes, const onnx_options& options = {}) {
  return parse_onnx_buffer(bytes.data(), bytes.size(), options);
}

inline std::vector<std::string> get_onnx_operators() {
  std::vector<std::string> names(detail::ask(graphkiln_get_onnx_operators_size));
  for (std::size_t i = 0; i < names.size(); ++i)
    names[i] = detail::ask(graphkiln_get_onnx_operator_name_at_index, i);
  return names;
}

struct tf_options : GRAPHKILN_HANDLE_BASE(tf_options) {
  using handle::handle;
  tf_options() : handle(detail::ask(graphkiln_tf_options_create)) {}

  void set_input_parameter_shape(const std::string& name, const std::vector<std::size_t>& lengths) {
    detail::check(graphkiln_tf_options_set_input_parameter_shape(get_handle_ptr(), name.c_str(),
                                                                 lengths.data(), lengths.size()));
  }
  void set_default_dim_value(std::size_t value) {
    detail::check(graphkiln_tf_options_set_default_dim_value(get_handle_ptr(), value));
  }
  void set_nhwc(bool value = true) { detail::check(graphkiln_tf_options_set_nhwc(get_handle_ptr(), value)); }
  void set_output_names(const std::vector<const char*>& names) {
    detail::check(graphkiln_tf_options_set_output_names(get_handle_ptr(), names.data(), names.size()));
  }
};

inline program parse_tf(const char* path, const tf_options& options = {}) {
  return program(detail::ask(graphkiln_parse_tf, path, options.get_handle_ptr()));
}

inline program parse_tf_buffer(const void* data, std::size_t size, const tf_options& options = {}) {
  return program(detail::ask(graphkiln_parse_tf_buffer, data, size, options.get_handle_ptr()));
}

inline program parse_tf_buffer(const std::string& bytes, const tf_options& options = {}) {
  return parse_tf_buffer(bytes.data(), bytes.size(), options);
}

}  // namespace graphkiln
