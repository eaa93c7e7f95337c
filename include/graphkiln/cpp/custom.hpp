// Operators of your own. See docs/custom-operators.md.
#pragma once

#include <algorithm>
#include <cstdio>
#include <graphkiln/cpp/argument.hpp>
#include <graphkiln/cpp/context.hpp>

namespace graphkiln {

/// Members may be called from many threads. What they throw fails the call or the run, with its message.
struct experimental_custom_op_base {
  virtual ~experimental_custom_op_base() = default;

  virtual std::string name() const = 0;
  /// It is called when the instruction is added, perhaps with dynamic shapes, and in each run with that
  /// run's.
  virtual shape compute_shape(shapes inputs) const = 0;
  virtual argument compute(context ctx, shape output, arguments inputs) const = 0;
  /// The positions of the inputs whose memory the result may use.
  virtual std::vector<std::size_t> output_alias(shapes /*inputs*/) const { return {}; }
  /// Whether, on a GPU, it wants device memory.
  virtual bool runs_on_offload_target() const = 0;
};

namespace detail {

/// The C callbacks for an operator of the class T.
template <class T>
struct callbacks {
  template <class Body>
  static graphkiln_status attempt(char* message, std::size_t size, const Body& body) noexcept {
    try {
      body();
      return graphkiln_status_success;
    } catch (const std::exception& thrown) {
      std::snprintf(message, size, "%s", thrown.what());
    } catch (...) {
      std::snprintf(message, size, "it threw something that is no std::exception");
    }
    return graphkiln_status_unknown_error;
  }

  static T& self(void* object) { return *static_cast<T*>(object); }

  static graphkiln_status copy(void** out, void* object) {
    return attempt(nullptr, 0, [&] { *out = new T(self(object)); });
  }
  static graphkiln_status destroy(void* object) {
    std::default_delete<T>()(&self(object));
    return graphkiln_status_success;
  }

  static graphkiln_status compute(graphkiln_argument_t out, void* object, char* message, std::size_t size,
                                  graphkiln_context_t ctx, graphkiln_shape_t output,
                                  graphkiln_arguments_t inputs) {
    return attempt(message, size, [&] {
      self(object)
          .compute(context(ctx, borrow()), shape(output, borrow()), arguments(inputs, borrow()))
          .assign_to_handle(out);
    });
  }
  static graphkiln_status compute_shape(graphkiln_shape_t out, void* object, char* message, std::size_t size,
                                        graphkiln_shapes_t inputs) {
    return attempt(message, size,
                   [&] { self(object).compute_shape(shapes(inputs, borrow())).assign_to_handle(out); });
  }
  static graphkiln_status output_alias(std::size_t* out, std::size_t* count, void* object, char* message,
                                       std::size_t size, graphkiln_shapes_t inputs) {
    return attempt(message, size, [&] {
      const std::vector<std::size_t> positions = self(object).output_alias(shapes(inputs, borrow()));
      *count = std::min(*count, positions.size());
      std::copy_n(positions.begin(), *count, out);
    });
  }
  static graphkiln_status runs_on_offload_target(bool* out, void* object, char* message, std::size_t size) {
    return attempt(message, size, [&] { *out = self(object).runs_on_offload_target(); });
  }
};

}  // namespace detail

/// Holds a copy of an operator.
struct experimental_custom_op : GRAPHKILN_HANDLE_BASE(experimental_custom_op) {
  template <class T, class = decltype(&T::compute_shape)>
  explicit experimental_custom_op(const T& op) {
    using calls = detail::callbacks<T>;
    set_handle(detail::ask(graphkiln_experimental_custom_op_create, static_cast<void*>(const_cast<T*>(&op)),
                           calls::copy, calls::destroy, "", op.name().c_str()),
               own());
    detail::check(graphkiln_experimental_custom_op_set_compute(get_handle_ptr(), calls::compute));
    detail::check(graphkiln_experimental_custom_op_set_compute_shape(get_handle_ptr(), calls::compute_shape));
    detail::check(graphkiln_experimental_custom_op_set_output_alias(get_handle_ptr(), calls::output_alias));
    detail::check(graphkiln_experimental_custom_op_set_runs_on_offload_target(get_handle_ptr(),
                                                                              calls::runs_on_offload_target));
  }

  void register_op() const { detail::check(graphkiln_experimental_custom_op_register(get_handle_ptr())); }
};

/// Makes a copy of `op` an operator of this process, under its name.
template <class T>
void register_experimental_custom_op(const T& op) {
  experimental_custom_op(op).register_op();
}

}  // namespace graphkiln
