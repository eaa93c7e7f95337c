// Arguments, targets and device memory.
#pragma once

#include <graphkiln/cpp/shape.hpp>

#include <iterator>

namespace graphkiln {

struct argument : GRAPHKILN_HANDLE_BASE(argument) {
  using handle::handle;
  argument() = default;
  /// Both borrow.
  explicit argument(const graphkiln_argument* pointer) : handle(pointer, borrow()) {}
  explicit argument(graphkiln_argument* pointer) : handle(pointer, borrow()) {}
  /// Zeroed host memory.
  argument(const shape& s)  // NOLINT(google-explicit-constructor)
      : handle(detail::ask(graphkiln_argument_create_empty, s.get_handle_ptr())) {}
  /// Borrows `buffer`. A `gpu` program compiled without offload_copy takes it for device memory.
  argument(const shape& s, void* buffer)
      : handle(detail::ask(graphkiln_argument_create, s.get_handle_ptr(), buffer)) {}
  static argument generate(const shape& s, std::size_t seed = 0) {
    return {detail::ask(graphkiln_argument_generate, s.get_handle_ptr(), seed), own()};
  }
  static void save_argument(const argument& a, const std::string& path) {
    detail::check(graphkiln_argument_save(a.get_handle_ptr(), path.c_str()));
  }
  static argument load_argument(const std::string& path) {
    return {detail::ask(graphkiln_argument_load, path.c_str()), own()};
  }

  shape get_shape() const { return {detail::ask(graphkiln_argument_shape, get_handle_ptr()), pointer_}; }
  char* data() const { return detail::ask(graphkiln_argument_buffer, get_handle_ptr()); }
  bool on_device() const { return detail::ask(graphkiln_argument_on_device, get_handle_ptr()); }
  /// A copy of the elements, in row-major order.
  template <class T>
  std::vector<T> as_vector() const {
    const argument host =
        on_device() ? argument(detail::ask(graphkiln_from_gpu, get_handle_ptr()), own()) : *this;
    const shape s = host.get_shape();
    if (s.elements() == 0) return {};
    const T* first = reinterpret_cast<const T*>(host.data());
    if (s.standard()) return std::vector<T>(first, std::next(first, s.bytes() / sizeof(T)));
    if (sizeof(T) != shape(s.type()).bytes())
      throw error(graphkiln_status_bad_param, "as_vector's type is not of the elements' size");
    std::vector<T> values(s.elements());
    for (std::size_t i = 0; i < values.size(); ++i) values[i] = first[s.index(i)];
    return values;
  }
  bool operator==(const argument& other) const {
    return detail::ask(graphkiln_argument_equal, get_handle_ptr(), other.get_handle_ptr());
  }
  bool operator!=(const argument& other) const { return !(*this == other); }
};

using arguments = GRAPHKILN_LIST(argument, arguments);

inline argument allocate_gpu(const shape& s) {
  return {detail::ask(graphkiln_allocate_gpu, s.get_handle_ptr()), own()};
}
inline argument to_gpu(const argument& a) {
  return {detail::ask(graphkiln_to_gpu, a.get_handle_ptr()), own()};
}
inline argument from_gpu(const argument& a) {
  return {detail::ask(graphkiln_from_gpu, a.get_handle_ptr()), own()};
}
inline void gpu_sync() { detail::check(graphkiln_gpu_sync()); }

struct target : GRAPHKILN_HANDLE_BASE(target) {
  using handle::handle;
  target() = default;
  /// "gpu", "cpu" or "ref". With a GPU architecture such as "sm_90a", compiling needs no device.
  target(const char* name, const char* architecture = "")  // NOLINT(google-explicit-constructor)
      : handle(detail::ask(graphkiln_target_create_for_architecture, name, architecture)) {}
};

}  // namespace graphkiln
