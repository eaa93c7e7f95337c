// A vendor's library is opened at run time, and bound to a table of function pointers. Each table comes from
// a list of X(name, parameters...), whose functions return a status, so that tests can check the same list
// against the vendor's headers. Constants are lists of X(name, value).
#pragma once

#include <map>
#include <mutex>

#include "base/error.h"

#define GK_DECLARE_FUNCTION(name, ...) int (*name)(__VA_ARGS__) = nullptr;
#define GK_BIND_FUNCTION(name, ...) library.bind(api.name, #name);
#define GK_DEFINE_CONSTANT(name, value) constexpr int name = value;

namespace gk::gpu {

/// The devices that `count` finds, or 0 if it cannot load their driver.
inline int count_or_none(int (*count)()) {
  try {
    return count();
  } catch (const Error&) {
    return 0;
  }
}

/// A device's one T, which `make` gives on first use. It is never destroyed: the libraries may shut down
/// first, and static objects of the caller's may need it until the very end.
template <class T, class Make>
T& for_device(int device, const Make& make) {
  static std::mutex mutex;
  static auto& made = *new std::map<int, T*>;
  const std::scoped_lock lock(mutex);
  T*& object = made[device];
  if (object == nullptr) object = new T(make());
  return *object;
}

}  // namespace gk::gpu
