// Errors, and the ownership of C handles.
#pragma once

#include <graphkiln/graphkiln.h>

#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace graphkiln {

class error : public std::runtime_error {
 public:
  error(graphkiln_status status, const char* message) : std::runtime_error(message), status_(status) {}
  graphkiln_status status() const { return status_; }

 private:
  graphkiln_status status_;
};

/// Whether an object takes over the C handle that it is made from.
struct own {};
struct borrow {};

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

template <class T, graphkiln_status (*destroy)(T*), graphkiln_status (*assign)(T*, const T*)>
class handle {
 public:
  handle() = default;
  /// Takes ownership.
  explicit handle(T* pointer) : pointer_(pointer, destroy) {}
  handle(T* pointer, own) : handle(pointer) {}
  /// The caller keeps `pointer` alive.
  handle(const T* pointer, borrow) : handle(pointer, std::shared_ptr<void>()) {}
  /// Borrows from `owner`, and keeps that alive.
  handle(const T* pointer, const std::shared_ptr<void>& owner) : pointer_(owner, const_cast<T*>(pointer)) {}

  void set_handle(T* pointer, own) { pointer_.reset(pointer, destroy); }
  void set_handle(const T* pointer, borrow) { *this = handle(pointer, borrow()); }
  const std::shared_ptr<T>& share_handle() const { return pointer_; }
  T* get_handle_ptr() const { return pointer_.get(); }
  const std::shared_ptr<T>& get_handle() const { return pointer_; }
  void assign_to_handle(T* output) const { check(assign(output, get_handle_ptr())); }

 protected:
  std::shared_ptr<T> pointer_;
};

#define GRAPHKILN_HANDLE_BASE(name) \
  ::graphkiln::detail::handle<graphkiln_##name, graphkiln_##name##_destroy, graphkiln_##name##_assign_to>

inline std::string to_string(graphkiln_text_t text) {
  const GRAPHKILN_HANDLE_BASE(text) owner(text);
  return ask(graphkiln_text_get, text);
}

}  // namespace detail

}  // namespace graphkiln
