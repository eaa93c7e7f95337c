// The order in which a kernel will run through its indices, where that is known before it is written.
#pragma once

#include <unordered_map>

#include "kir/indexing.h"

namespace gk::kir {

class Nesting {
 public:
  /// Not known.
  Nesting() = default;
  /// `order` counts through `axes`, outermost first.
  Nesting(const std::vector<Axis>& axes, const Ints& order);

  bool is_known() const { return innermost_.has_index(); }
  /// A gather's `position` moves as fast as the `index` at which it is read.
  void add_position(Expr position, const Index& index);
  bool moves_innermost(Expr expr) const { return is_known() && expr.contains(innermost_); }
  /// The order in memory in which a value that is read at `index` is read straight through.
  Ints order_for(const Index& index) const;

 private:
  /// Of the innermost variable in it; -1 if there is none.
  std::int64_t depth_of(Expr expr) const;

  std::unordered_map<Expr, std::int64_t> depths_;
  Expr innermost_;
};

}  // namespace gk::kir
