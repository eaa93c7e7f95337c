#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>

#include "base/format.h"

namespace gk {

/// Whose problem an error is, so that callers can tell errors apart.
enum class ErrorKind : std::uint8_t {
  io,             ///< A file is missing or cannot be read or written.
  invalid_model,  ///< The model is damaged or breaks its format's rules.
  unsupported,    ///< The model is valid, but uses something that graphkiln lacks.
  invalid_input,  ///< An input, option or argument is wrong.
  unavailable,    ///< A device or library is not on this machine.
  device,         ///< A device or vendor library failed.
  out_of_memory,
  internal,  ///< A bug in graphkiln.
};

class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}
  ErrorKind kind() const { return kind_; }

 private:
  ErrorKind kind_;
};

[[noreturn]] void throw_error(ErrorKind kind, const std::string& message);
[[noreturn]] void assertion_failed(const char* condition, const char* file, int line);

template <class... Args>
[[noreturn]] void fail(ErrorKind kind, FormatString<Args...> pattern, const Args&... arguments) {
  throw_error(kind, gk::format(pattern, arguments...));
}

}  // namespace gk

/// Guards graphkiln's own invariants, in every build type. It throws an internal error.
#define GK_ASSERT(condition) \
  ((condition) ? void() : ::gk::assertion_failed(#condition, __FILE_NAME__, __LINE__))
