// Compiling, inspecting and running programs.
#pragma once

#include <graphkiln/cpp/context.hpp>
#include <graphkiln/cpp/module.hpp>
#include <graphkiln/cpp/trace.hpp>

#include <utility>

namespace graphkiln {

struct program_parameter_shapes : GRAPHKILN_HANDLE_BASE(program_parameter_shapes) {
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

struct program_parameters : GRAPHKILN_HANDLE_BASE(program_parameters) {
  using handle::handle;
  /// Borrows.
  explicit program_parameters(graphkiln_program_parameters* pointer) : handle(pointer, borrow()) {}
  program_parameters() : handle(detail::ask(graphkiln_program_parameters_create)) {}
  program_parameters(std::initializer_list<std::pair<std::string, argument>> named) : program_parameters() {
    for (const auto& entry : named) add(entry.first.c_str(), entry.second);
  }

  void add(const char* name, const argument& value) const {
    detail::check(graphkiln_program_parameters_add(get_handle_ptr(), name, value.get_handle_ptr()));
  }
};

struct compile_options : GRAPHKILN_HANDLE_BASE(compile_options) {
  using handle::handle;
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

struct program : GRAPHKILN_HANDLE_BASE(program) {
  using handle::handle;
  /// An empty one, to build by hand.
  program() : handle(detail::ask(graphkiln_program_create)) {}

  graphkiln::module get_main_module() const {
    return graphkiln::module(detail::ask(graphkiln_program_get_main_module, get_handle_ptr()), pointer_);
  }
  /// For the body of an operator such as "if" or "loop".
  graphkiln::module create_module(const std::string& name) const {
    return graphkiln::module(detail::ask(graphkiln_program_create_module, get_handle_ptr(), name.c_str()),
                             pointer_);
  }
  /// Changes nothing: the order of instructions always follows from the graph.
  program sort() const { return *this; }
  /// Whether both have the same inputs, instructions and literals.
  bool operator==(const program& other) const {
    return detail::ask(graphkiln_program_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const program& other) const { return !(*this == other); }

  void compile(const target& t, const compile_options& options = {}) const {
    detail::check(graphkiln_program_compile(get_handle_ptr(), t.get_handle_ptr(), options.get_handle_ptr()));
  }
  bool is_compiled() const { return detail::ask(graphkiln_program_is_compiled, get_handle_ptr()); }
  context experimental_get_context() const {
    return {detail::ask(graphkiln_program_experimental_get_context, get_handle_ptr()), pointer_};
  }
  /// As JSON.
  std::string get_compile_report() const {
    return detail::to_string(detail::ask(graphkiln_program_get_compile_report, get_handle_ptr()));
  }

  program_parameter_shapes get_parameter_shapes() const {
    return program_parameter_shapes(detail::ask(graphkiln_program_get_parameter_shapes, get_handle_ptr()));
  }
  shapes get_output_shapes() const {
    return {detail::ask(graphkiln_program_get_output_shapes, get_handle_ptr()), own()};
  }
  std::string get_output_name(std::size_t index) const {
    return detail::to_string(detail::ask(graphkiln_program_get_output_name, get_handle_ptr(), index));
  }
  void print() const { detail::check(graphkiln_program_print(get_handle_ptr())); }

  /// Queues a run on a cudaStream_t or hipStream_t, as graphkiln_program_run_async does.
  arguments run_async(const program_parameters& parameters, void* stream) const {
    return {
        detail::ask(graphkiln_program_run_async, get_handle_ptr(), parameters.get_handle_ptr(), stream, ""),
        own()};
  }
  /// Waits for queued runs, and throws if one met an index out of range.
  void finish() const { detail::check(graphkiln_program_finish(get_handle_ptr())); }

  /// Returns when the results are complete.
  arguments eval(const program_parameters& parameters) const {
    return {detail::ask(graphkiln_program_run, get_handle_ptr(), parameters.get_handle_ptr()), own()};
  }
  /// As `eval`, but waits for each instruction and calls back with a trace_info for each of its results. The
  /// callback must not run or change this program. What it throws ends the run and reaches the caller.
  template <class Callback>
  arguments run_trace(const program_parameters& parameters, Callback callback) const {
    return {detail::run_trace(get_handle_ptr(), parameters.get_handle_ptr(), callback), own()};
  }
};

}  // namespace graphkiln
