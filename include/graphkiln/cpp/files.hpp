// Saved programs. c/files.h says what each option means.
#pragma once

#include <graphkiln/cpp/program.hpp>

namespace graphkiln {

struct file_options : GRAPHKILN_HANDLE_BASE(file_options) {
  using handle::handle;
  file_options() : handle(detail::ask(graphkiln_file_options_create)) {}

  /// "msgpack" or "json".
  void set_file_format(const char* format) {
    detail::check(graphkiln_file_options_set_file_format(get_handle_ptr(), format));
  }
  void set_target(const target& t) {
    detail::check(graphkiln_file_options_set_target(get_handle_ptr(), t.get_handle_ptr()));
  }
  void set_quiet(bool value = true) {
    detail::check(graphkiln_file_options_set_quiet(get_handle_ptr(), value));
  }
};

inline void save(const program& p, const char* path, const file_options& options = {}) {
  detail::check(graphkiln_save(p.get_handle_ptr(), path, options.get_handle_ptr()));
}

inline program load(const char* path, const file_options& options = {}) {
  return program(detail::ask(graphkiln_load, path, options.get_handle_ptr()));
}

inline std::vector<char> save_buffer(const program& p, const file_options& options = {}) {
  const GRAPHKILN_HANDLE_BASE(bytes)
      saved(detail::ask(graphkiln_save_buffer, p.get_handle_ptr(), options.get_handle_ptr()));
  std::size_t size = 0;
  const char* data = detail::ask(graphkiln_bytes_get, &size, saved.get_handle_ptr());
  return {data, data + size};
}

inline program load_buffer(const void* data, std::size_t size, const file_options& options = {}) {
  return program(detail::ask(graphkiln_load_buffer, data, size, options.get_handle_ptr()));
}

inline program load_buffer(const std::vector<char>& bytes, const file_options& options = {}) {
  return load_buffer(bytes.data(), bytes.size(), options);
}

}  // namespace graphkiln
