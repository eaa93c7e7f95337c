// 8-bit layers and 4-bit weights, as in c/quantize.h.
#pragma once

#include <graphkiln/cpp/program.hpp>

namespace graphkiln {

struct quantize_int8_options : GRAPHKILN_HANDLE_BASE(quantize_int8_options) {
  using handle::handle;
  quantize_int8_options() : handle(detail::ask(graphkiln_quantize_int8_options_create)) {}

  void add_op_name(const std::string& name) {
    detail::check(graphkiln_quantize_int8_options_add_op_name(get_handle_ptr(), name.c_str()));
  }
  void add_calibration_data(const program_parameters& data) {
    detail::check(
        graphkiln_quantize_int8_options_add_calibration_data(get_handle_ptr(), data.get_handle_ptr()));
  }
  void set_error_budget(double budget) {
    detail::check(graphkiln_quantize_int8_options_set_error_budget(get_handle_ptr(), budget));
  }
};

struct quantize_fp8_options : GRAPHKILN_HANDLE_BASE(quantize_fp8_options) {
  using handle::handle;
  quantize_fp8_options() : handle(detail::ask(graphkiln_quantize_fp8_options_create)) {}

  void add_op_name(const std::string& name) {
    detail::check(graphkiln_quantize_fp8_options_add_op_name(get_handle_ptr(), name.c_str()));
  }
  void add_calibration_data(const program_parameters& data) {
    detail::check(
        graphkiln_quantize_fp8_options_add_calibration_data(get_handle_ptr(), data.get_handle_ptr()));
  }
  void set_error_budget(double budget) {
    detail::check(graphkiln_quantize_fp8_options_set_error_budget(get_handle_ptr(), budget));
  }
};

struct quantize_int4_options : GRAPHKILN_HANDLE_BASE(quantize_int4_options) {
  using handle::handle;
  quantize_int4_options() : handle(detail::ask(graphkiln_quantize_int4_options_create)) {}

  void set_group_size(std::size_t rows) {
    detail::check(graphkiln_quantize_int4_options_set_group_size(get_handle_ptr(), rows));
  }
  void add_calibration_data(const program_parameters& data) {
    detail::check(
        graphkiln_quantize_int4_options_add_calibration_data(get_handle_ptr(), data.get_handle_ptr()));
  }
  void set_error_budget(double budget) {
    detail::check(graphkiln_quantize_int4_options_set_error_budget(get_handle_ptr(), budget));
  }
};

inline void quantize_int8(const program& p, const target& t, const quantize_int8_options& options) {
  detail::check(graphkiln_quantize_int8(p.get_handle_ptr(), t.get_handle_ptr(), options.get_handle_ptr()));
}
inline void quantize_fp8(const program& p, const target& t, const quantize_fp8_options& options) {
  detail::check(graphkiln_quantize_fp8(p.get_handle_ptr(), t.get_handle_ptr(), options.get_handle_ptr()));
}
inline void quantize_int4_weights(const program& p, const quantize_int4_options& options = {}) {
  detail::check(graphkiln_quantize_int4_weights(p.get_handle_ptr(), nullptr, options.get_handle_ptr()));
}
/// The target measures an error budget.
inline void quantize_int4_weights(const program& p, const target& t, const quantize_int4_options& options) {
  detail::check(
      graphkiln_quantize_int4_weights(p.get_handle_ptr(), t.get_handle_ptr(), options.get_handle_ptr()));
}

/// As JSON.
inline std::string get_quantization_report(const program& p) {
  return detail::to_string(detail::ask(graphkiln_program_get_quantization_report, p.get_handle_ptr()));
}

inline void autocast_fp8(const program& p) { detail::check(graphkiln_autocast_fp8(p.get_handle_ptr())); }

}  // namespace graphkiln
