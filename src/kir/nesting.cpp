#include "kir/nesting.h"

#include <algorithm>

#include "ops/builder.h"

namespace gk::kir {

Nesting::Nesting(const std::vector<Axis>& axes, const Ints& order) {
  for (const std::int64_t axis : order) {
    if (axes[axis].extent == 1) continue;
    innermost_ = axes[axis].variable;
    depths_.emplace(innermost_, std::ssize(depths_));
  }
}

std::int64_t Nesting::depth_of(Expr expr) const {
  std::vector<Expr> variables;
  collect_variables(expr, variables);
  std::int64_t depth = -1;
  for (const Expr variable : variables) {
    if (const auto found = depths_.find(variable); found != depths_.end())
      depth = std::max(depth, found->second);
  }
  return depth;
}

void Nesting::add_position(Expr position, const Index& index) {
  if (!is_known() || position.is_constant()) return;
  std::int64_t depth = -1;
  for (const Expr expr : index) depth = std::max(depth, depth_of(expr));
  depths_[position] = depth;
}

Ints Nesting::order_for(const Index& index) const {
  Ints depths;
  for (const Expr expr : index) depths.push_back(depth_of(expr));
  Ints order = ops::axis_range(0, std::ssize(index));
  std::stable_sort(order.begin(), order.end(),
                   [&](std::int64_t a, std::int64_t b) { return depths[a] < depths[b]; });
  return order;
}

}  // namespace gk::kir
