// Looking at what each instruction of a run computes: see program::run_trace.
#pragma once

#include <exception>
#include <graphkiln/cpp/argument.hpp>

namespace graphkiln {

/// One result of one instruction. On `cpu` and `gpu` an instruction is a fused kernel.
struct trace_info : GRAPHKILN_HANDLE_BASE(trace_info) {
  using handle::handle;
  trace_info() : handle(detail::ask(graphkiln_trace_info_create)) {}

  std::size_t get_index() const { return detail::ask(graphkiln_trace_info_get_index, get_handle_ptr()); }
  std::string get_name() const { return detail::ask(graphkiln_trace_info_get_name, get_handle_ptr()); }
  /// A dense copy on the host.
  argument get_result() const {
    return {detail::ask(graphkiln_trace_info_get_result, get_handle_ptr()), pointer_};
  }
  /// The names of the model's nodes that the instruction came from.
  std::vector<std::string> get_nodes() const {
    std::vector<std::string> nodes(detail::ask(graphkiln_trace_info_get_nodes_size, get_handle_ptr()));
    for (std::size_t i = 0; i < nodes.size(); ++i)
      nodes[i] = detail::ask(graphkiln_trace_info_get_node, get_handle_ptr(), i);
    return nodes;
  }
};

namespace detail {

/// Carries what the callback throws across the C interface.
template <class Callback>
graphkiln_arguments_t run_trace(const_graphkiln_program_t program,
                                const_graphkiln_program_parameters_t parameters, Callback& callback) {
  struct context {
    Callback& callback;
    std::exception_ptr thrown;
  } shared{callback, nullptr};
  const graphkiln_trace_callback_t forward = [](graphkiln_trace_info_t borrowed, void* data) {
    context& caller = *static_cast<context*>(data);
    try {
      const trace_info info;
      check(graphkiln_trace_info_assign_to(info.get_handle_ptr(), borrowed));
      caller.callback(info);
      return graphkiln_status_success;
    } catch (const std::exception&) {
      caller.thrown = std::current_exception();
    } catch (...) {
      caller.thrown = std::make_exception_ptr(error(
          graphkiln_status_unknown_error, "the trace callback threw something that is no std::exception"));
    }
    return graphkiln_status_unknown_error;
  };
  graphkiln_arguments_t results = nullptr;
  const graphkiln_status status =
      graphkiln_program_run_trace(&results, program, parameters, forward, &shared);
  if (shared.thrown) std::rethrow_exception(shared.thrown);
  check(status);
  return results;
}

}  // namespace detail

}  // namespace graphkiln
