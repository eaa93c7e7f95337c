// Arguments, targets and device memory.
#pragma once

#include <graphkiln/cpp/shape.hpp>

#include <cstring>

namespace graphkiln {

struct argument : GRAPHKILN_HANDLE_BASE(argument) {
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
  static void save_argument(const argument& a, const std::string& path) {
    detail::check(graphkiln_argument_save(a.get_handle_ptr(), path.c_str()));
  }
  static argument load_argument(const std::string& path) {
    return argument(detail::ask(graphkiln_argument_load, path.c_str()));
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

struct target : GRAPHKILN_HANDLE_BASE(target) {
  target() = default;
  /// "gpu", "cpu" or "ref". With a GPU architecture such as "sm_90a", compiling needs no device.
  explicit target(const char* name, const char* architecture = "")
      : handle(detail::ask(graphkiln_target_create_for_architecture, name, architecture)) {}
};

}  // namespace graphkiln
