// Patterns over instructions. They are run-time data, so they compile fast and can be built by users:
//
//   const Matcher silu = map(Fn::mul, {any().bind("x"), map(Fn::sigmoid, {any().bind("x")})});
//   const Matcher biased = name("add")(args(name("@literal").bind("bias"), any()));
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "ir/module.h"

namespace gk::ir::match {

/// The values that a match gave names to.
class Captures {
 public:
  /// Null if the name was not bound, as on a side of `any_of` that was not taken.
  Value operator[](std::string_view name) const;
  const std::vector<std::pair<std::string, Value>>& entries() const { return entries_; }

 private:
  friend class Matcher;
  std::vector<std::pair<std::string, Value>> entries_;
};

class Matcher {
 public:
  struct Node;
  explicit Matcher(std::shared_ptr<const Node> node) : node_(std::move(node)) {}

  /// Refines this matcher: the value must match `parts` too. For `arg` and `either_arg` they apply to the
  /// chosen operands.
  Matcher with(std::vector<Matcher> parts) const;
  template <class... Parts>
  Matcher operator()(const Parts&... parts) const {
    return with({parts...});
  }

  /// Names the matched value. Where a name is bound twice, both must be the same value.
  Matcher bind(std::string name) const;

  /// Tries every alternative and operand order until the whole pattern fits.
  std::optional<Captures> match(Value value) const;

 private:
  class Search;
  std::shared_ptr<const Node> node_;
};

Matcher any();
Matcher where(std::function<bool(Value)> test);
/// By the name in the text form (ir/print.h).
Matcher name(std::string name);
Matcher op(Op op);
/// A map with exactly these operands, in either order if `fn` is commutative.
Matcher map(Fn fn, std::vector<Matcher> operands);
Matcher used_once();
/// A value that is not a view which reorders, repeats or skips elements.
Matcher standard_shape();

/// Exactly these operands, in either order if the instruction is commutative.
Matcher args(std::vector<Matcher> operands);
/// As `arg(0)(name("relu"))`.
Matcher arg(std::size_t index);
/// As `either_arg(0, 1)(a, b)`: one of the two operands matches a, and the other b.
Matcher either_arg(std::size_t first, std::size_t second);
/// As `skip(name("convert"))(m)`: follows first operands for as long as they match `through`.
Matcher skip(Matcher through);

Matcher any_of(std::vector<Matcher> parts);
Matcher all_of(std::vector<Matcher> parts);
Matcher none_of(std::vector<Matcher> parts);

template <class... Rest>
Matcher args(const Matcher& first, const Rest&... rest) {
  return args(std::vector<Matcher>{first, rest...});
}
template <class... Rest>
Matcher any_of(const Matcher& first, const Rest&... rest) {
  return any_of(std::vector<Matcher>{first, rest...});
}
template <class... Rest>
Matcher all_of(const Matcher& first, const Rest&... rest) {
  return all_of(std::vector<Matcher>{first, rest...});
}
template <class... Rest>
Matcher none_of(const Matcher& first, const Rest&... rest) {
  return none_of(std::vector<Matcher>{first, rest...});
}

}  // namespace gk::ir::match
