// A header-only C++17 interface over graphkiln.h, with MIGraphX's class and member names.
//
// Copies of an object share its handle. A failure throws graphkiln::error.
#pragma once

#include <graphkiln/graphkiln.h>

#include <cstddef>
#include <cstring>
#include <initializer_list>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace graphkiln {

class error : public std::runtime_error {
 public:
  error(graphkiln_status status, const char* message) : std::runtime_error(message), status_(status) {}
  graphkiln_status status() const { return status_; }

 private:
  graphkiln_status status_;
};

namespace detail {

inline void check(graphkiln_status status) {
  if (status != graphkiln_status_success) throw error(status, graphkiln_last_error());
}

/// Calls a function whose first parameter receives its result.
template <class T, class... Parameters, class... Arguments>
T ask(graphkiln_status (*function)(T*, Parameters...), Arguments... arguments) {
  T result{};
  check(function(&result, arguments...));
  return result;
}

template <class T, graphkiln_status (*destroy)(T*)>
class handle {
 public:
  handle() = default;
  /// Takes ownership.
  explicit handle(T* pointer) : pointer_(pointer, destroy) {}
  /// Borrows from `owner`, and keeps that alive.
  handle(const T* pointer, const std::shared_ptr<void>& owner) : pointer_(owner, const_cast<T*>(pointer)) {}

  T* get_handle_ptr() const { return pointer_.get(); }

 protected:
  std::shared_ptr<T> pointer_;
};

/// The items of a list handle, each of which keeps the list alive.
template <class Item, class List, class Element>
std::vector<Item> items(List* list, graphkiln_status (*destroy)(List*),
                        graphkiln_status (*size)(std::size_t*, const List*),
                        graphkiln_status (*get)(const Element**, const List*, std::size_t)) {
  const std::shared_ptr<List> owner(list, destroy);
  std::vector<Item> result;
  for (std::size_t i = 0, count = ask(size, list); i < count; ++i)
    result.emplace_back(ask(get, list, i), owner);
  return result;
}

inline std::string to_string(graphkiln_text_t text) {
  const handle<graphkiln_text, graphkiln_text_destroy> owner(text);
  return ask(graphkiln_text_get, text);
}

}  // namespace detail

struct optimals : detail::handle<graphkiln_optimals, graphkiln_optimals_destroy> {
  optimals(std::initializer_list<std::size_t> sizes)
      : handle(detail::ask(graphkiln_optimals_create, sizes.begin(), sizes.size())) {}
};

struct dynamic_dimension : detail::handle<graphkiln_dynamic_dimension, graphkiln_dynamic_dimension_destroy> {
  using handle::handle;
  dynamic_dimension(std::size_t min, std::size_t max,
                    const optimals& typical = std::initializer_list<std::size_t>())
      : handle(detail::ask(graphkiln_dynamic_dimension_create_min_max_optimals, min, max,
                           typical.get_handle_ptr())) {}

  bool is_fixed() const { return detail::ask(graphkiln_dynamic_dimension_is_fixed, get_handle_ptr()); }
  bool operator==(const dynamic_dimension& other) const {
    return detail::ask(graphkiln_dynamic_dimension_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const dynamic_dimension& other) const { return !(*this == other); }
};

using dynamic_dimensions = std::vector<dynamic_dimension>;

namespace detail {

inline auto to_handle(const dynamic_dimensions& dimensions) {
  std::vector<const_graphkiln_dynamic_dimension_t> pointers;
  for (const dynamic_dimension& dimension : dimensions) pointers.push_back(dimension.get_handle_ptr());
  return handle<graphkiln_dynamic_dimensions, graphkiln_dynamic_dimensions_destroy>(
      ask(graphkiln_dynamic_dimensions_create, pointers.data(), pointers.size()));
}

}  // namespace detail

/// The lengths of a dynamic shape are typical ones, at which its model is legal.
struct shape : detail::handle<graphkiln_shape, graphkiln_shape_destroy> {
  using sizes = std::vector<std::size_t>;

  using handle::handle;
  explicit shape(graphkiln_shape_datatype_t type, const sizes& lengths = {})
      : handle(detail::ask(graphkiln_shape_create, type, lengths.data(), lengths.size())) {}
  shape(graphkiln_shape_datatype_t type, std::initializer_list<std::size_t> lengths)
      : shape(type, sizes(lengths)) {}
  shape(graphkiln_shape_datatype_t type, const sizes& lengths, const sizes& strides)
      : handle(detail::ask(graphkiln_shape_create_with_strides, type, lengths.data(), lengths.size(),
                           strides.data(), strides.size())) {}
  shape(graphkiln_shape_datatype_t type, const dynamic_dimensions& dimensions)
      : handle(detail::ask(graphkiln_shape_create_dynamic, type,
                           detail::to_handle(dimensions).get_handle_ptr())) {}

  graphkiln_shape_datatype_t type() const { return detail::ask(graphkiln_shape_type, get_handle_ptr()); }
  sizes lengths() const { return read(graphkiln_shape_lengths); }
  sizes strides() const { return read(graphkiln_shape_strides); }
  dynamic_dimensions dyn_dims() const {
    return detail::items<dynamic_dimension>(
        detail::ask(graphkiln_shape_dyn_dims, get_handle_ptr()), graphkiln_dynamic_dimensions_destroy,
        graphkiln_dynamic_dimensions_size, graphkiln_dynamic_dimensions_get);
  }
  std::size_t ndim() const { return detail::ask(graphkiln_shape_ndim, get_handle_ptr()); }
  std::size_t elements() const { return detail::ask(graphkiln_shape_elements, get_handle_ptr()); }
  std::size_t bytes() const { return detail::ask(graphkiln_shape_bytes, get_handle_ptr()); }
  bool standard() const { return detail::ask(graphkiln_shape_standard, get_handle_ptr()); }
  bool dynamic() const { return detail::ask(graphkiln_shape_dynamic, get_handle_ptr()); }
  std::size_t index(std::size_t element) const {
    return detail::ask(graphkiln_shape_index, get_handle_ptr(), element);
  }
  bool operator==(const shape& other) const {
    return detail::ask(graphkiln_shape_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const shape& other) const { return !(*this == other); }

 private:
  sizes read(decltype(graphkiln_shape_lengths)* function) const {
    const std::size_t* first = nullptr;
    std::size_t count = 0;
    detail::check(function(&first, &count, get_handle_ptr()));
    return {first, first + count};
  }
};

using shapes = std::vector<shape>;

struct argument : detail::handle<graphkiln_argument, graphkiln_argument_destroy> {
  using handle::handle;
  /// Zeroed host memory.
  explicit argument(const shape& s)
      : handle(detail::ask(graphkiln_argument_create_empty, s.get_handle_ptr())) {}
  /// Borrows `buffer`. A `gpu` program compiled without offload_copy takes it for device memory.
  argument(const shape& s, void* buffer)
      : handle(detail::ask(graphkiln_argument_create, s.get_handle_ptr(), buffer)) {}
  static argument generate(const shape& s, std::size_t seed = 0) {
    return argument(detail::ask(graphkiln_argument_generate, s.get_handle_ptr(), seed));
  }

  shape get_shape() const { return {detail::ask(graphkiln_argument_shape, get_handle_ptr()), pointer_}; }
  char* data() const { return detail::ask(graphkiln_argument_buffer, get_handle_ptr()); }
  bool on_device() const { return detail::ask(graphkiln_argument_on_device, get_handle_ptr()); }
  /// A copy of the buffer as it lies on the host; from the device, a dense copy.
  template <class T>
  std::vector<T> as_vector() const {
    const argument host = on_device() ? argument(detail::ask(graphkiln_from_gpu, get_handle_ptr())) : *this;
    std::vector<T> values(host.get_shape().bytes() / sizeof(T));
    if (!values.empty()) std::memcpy(values.data(), host.data(), values.size() * sizeof(T));
    return values;
  }
  bool operator==(const argument& other) const {
    return detail::ask(graphkiln_argument_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const argument& other) const { return !(*this == other); }
};

using arguments = std::vector<argument>;

inline argument allocate_gpu(const shape& s) {
  return argument(detail::ask(graphkiln_allocate_gpu, s.get_handle_ptr()));
}
inline argument to_gpu(const argument& a) {
  return argument(detail::ask(graphkiln_to_gpu, a.get_handle_ptr()));
}
inline argument from_gpu(const argument& a) {
  return argument(detail::ask(graphkiln_from_gpu, a.get_handle_ptr()));
}
inline void gpu_sync() { detail::check(graphkiln_gpu_sync()); }

struct target : detail::handle<graphkiln_target, graphkiln_target_destroy> {
  target() = default;
  /// "gpu", "cpu" or "ref". With a GPU architecture such as "sm_90a", compiling needs no device.
  explicit target(const char* name, const char* architecture = "")
      : handle(detail::ask(graphkiln_target_create_for_architecture, name, architecture)) {}
};

struct program_parameter_shapes
    : detail::handle<graphkiln_program_parameter_shapes, graphkiln_program_parameter_shapes_destroy> {
  using handle::handle;

  std::size_t size() const { return detail::ask(graphkiln_program_parameter_shapes_size, get_handle_ptr()); }
  /// They live as long as this object does.
  std::vector<const char*> names() const {
    std::vector<const char*> result(size());
    detail::check(graphkiln_program_parameter_shapes_names(result.data(), get_handle_ptr()));
    return result;
  }
  shape operator[](const char* name) const {
    return {detail::ask(graphkiln_program_parameter_shapes_get, get_handle_ptr(), name), pointer_};
  }
};

struct program_parameters
    : detail::handle<graphkiln_program_parameters, graphkiln_program_parameters_destroy> {
  program_parameters() : handle(detail::ask(graphkiln_program_parameters_create)) {}
  program_parameters(std::initializer_list<std::pair<std::string, argument>> named) : program_parameters() {
    for (const auto& [name, value] : named) add(name.c_str(), value);
  }

  void add(const char* name, const argument& value) const {
    detail::check(graphkiln_program_parameters_add(get_handle_ptr(), name, value.get_handle_ptr()));
  }
};

struct compile_options : detail::handle<graphkiln_compile_options, graphkiln_compile_options_destroy> {
  compile_options() : handle(detail::ask(graphkiln_compile_options_create)) {}

  void set_offload_copy(bool value = true) {
    detail::check(graphkiln_compile_options_set_offload_copy(get_handle_ptr(), value));
  }
  void set_fast_math(bool value = true) {
    detail::check(graphkiln_compile_options_set_fast_math(get_handle_ptr(), value));
  }
  void set_exhaustive_tune_flag(bool value = true) {
    detail::check(graphkiln_compile_options_set_exhaustive_tune_flag(get_handle_ptr(), value));
  }
};

struct program : detail::handle<graphkiln_program, graphkiln_program_destroy> {
  using handle::handle;

  void compile(const target& t, const compile_options& options = {}) const {
    detail::check(graphkiln_program_compile(get_handle_ptr(), t.get_handle_ptr(), options.get_handle_ptr()));
  }
  bool is_compiled() const { return detail::ask(graphkiln_program_is_compiled, get_handle_ptr()); }
  /// As JSON.
  std::string get_compile_report() const {
    return detail::to_string(detail::ask(graphkiln_program_get_compile_report, get_handle_ptr()));
  }

  program_parameter_shapes get_parameter_shapes() const {
    return program_parameter_shapes(detail::ask(graphkiln_program_get_parameter_shapes, get_handle_ptr()));
  }
  shapes get_output_shapes() const {
    return detail::items<shape>(detail::ask(graphkiln_program_get_output_shapes, get_handle_ptr()),
                                graphkiln_shapes_destroy, graphkiln_shapes_size, graphkiln_shapes_get);
  }
  std::string get_output_name(std::size_t index) const {
    return detail::to_string(detail::ask(graphkiln_program_get_output_name, get_handle_ptr(), index));
  }
  void print() const { detail::check(graphkiln_program_print(get_handle_ptr())); }

  /// Returns when the results are complete.
  arguments eval(const program_parameters& parameters) const {
    return detail::items<argument>(
        detail::ask(graphkiln_program_run, get_handle_ptr(), parameters.get_handle_ptr()),
        graphkiln_arguments_destroy, graphkiln_arguments_size, graphkiln_arguments_get);
  }
};

/// graphkiln.h says what each option means.
struct onnx_options : detail::handle<graphkiln_onnx_options, graphkiln_onnx_options_destroy> {
  onnx_options() : handle(detail::ask(graphkiln_onnx_options_create)) {}

  void set_input_parameter_shape(const std::string& name, const std::vector<std::size_t>& lengths) {
    detail::check(graphkiln_onnx_options_set_input_parameter_shape(get_handle_ptr(), name.c_str(),
                                                                   lengths.data(), lengths.size()));
  }
  void set_dyn_input_parameter_shape(const std::string& name, const dynamic_dimensions& dimensions) {
    detail::check(graphkiln_onnx_options_set_dyn_input_parameter_shape(
        get_handle_ptr(), name.c_str(), detail::to_handle(dimensions).get_handle_ptr()));
  }
  void set_dim_param(const std::string& name, std::size_t value) {
    detail::check(graphkiln_onnx_options_set_dim_param(get_handle_ptr(), name.c_str(), value));
  }
  void set_default_dim_value(std::size_t value) {
    detail::check(graphkiln_onnx_options_set_default_dim_value(get_handle_ptr(), value));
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

struct tf_options : detail::handle<graphkiln_tf_options, graphkiln_tf_options_destroy> {
  tf_options() : handle(detail::ask(graphkiln_tf_options_create)) {}

  void set_input_parameter_shape(const std::string& name, const std::vector<std::size_t>& lengths) {
    detail::check(graphkiln_tf_options_set_input_parameter_shape(get_handle_ptr(), name.c_str(),
                                                                 lengths.data(), lengths.size()));
  }
  void set_default_dim_value(std::size_t value) {
    detail::check(graphkiln_tf_options_set_default_dim_value(get_handle_ptr(), value));
  }
  void set_output_names(const std::vector<const char*>& names) {
    detail::check(graphkiln_tf_options_set_output_names(get_handle_ptr(), names.data(), names.size()));
  }
};

inline program parse_tf(const char* path, const tf_options& options = {}) {
  return program(detail::ask(graphkiln_parse_tf, path, options.get_handle_ptr()));
}

inline void quantize_fp16(const program& p) { detail::check(graphkiln_quantize_fp16(p.get_handle_ptr())); }
inline void quantize_bf16(const program& p) { detail::check(graphkiln_quantize_bf16(p.get_handle_ptr())); }

}  // namespace graphkiln
