#pragma once

#include <string>
#include <string_view>

#include "base/dtype.h"
#include "base/format.h"
#include "ir/op.h"

namespace gk::gpu {

/// Lines of device code, indented.
class Writer {
 public:
  template <class... Args>
  void line(FormatString<Args...> pattern, const Args&... arguments) {
    add(gk::format(pattern, arguments...));
  }
  void add(std::string_view line);
  /// Starts a block after `head`, which may be empty.
  void open(std::string_view head);
  void close(std::string_view tail = "}");
  const std::string& text() const { return text_; }

  explicit Writer(int depth = 0) : depth_(depth) {}

 private:
  std::string text_;
  int depth_;
};

/// The device's name for values of a type, as "f32".
std::string_view value_type(DType type);
/// Likewise for its elements in memory, where bool and coded types are u8.
std::string_view stored_type(DType type);

/// For a reduction with add, mul, min or max: its result over nothing, and a lambda that merges two values.
std::string identity_of(ir::Fn fn, DType type);
std::string merge_of(ir::Fn fn);

}  // namespace gk::gpu
