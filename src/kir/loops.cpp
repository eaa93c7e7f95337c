#include "kir/loops.h"

#include <algorithm>

#include "ops/builder.h"

namespace gk::kir {
namespace {

/// How far `offset` moves for each step along an axis. Several steps are taken, so that an axis which is
/// divided (as in upsampling) still shows.
double step_along(Expr offset, const Axis& axis) {
  if (axis.extent == 1 || !offset.contains(axis.variable)) return 0;
  const std::int64_t steps = std::max<std::int64_t>(typical_value(axis.extent) - 1, 1);
  const auto at = [&](std::int64_t i) {
    return static_cast<double>(typical_value(substitute(offset, {{axis.variable, i}})));
  };
  return std::abs(at(steps) - at(0)) / static_cast<double>(steps);
}

/// Likewise, but that an axis which chooses what is gathered steps as the gathered position does.
double step_along(Expr offset, const Axis& axis, const Substitution& positions) {
  double step = step_along(offset, axis);
  for (const auto& [position, guess] : positions) {
    if (axis.extent != 1 && guess.contains(axis.variable))
      step = std::max(step, step_along(offset, {position, position.extent()}));
  }
  return step;
}

/// Largest step first. Axes that do not move the offset keep their places.
Ints order_by_steps(Expr offset, const std::vector<Axis>& axes, const Substitution& positions = {}) {
  std::vector<double> steps;
  Ints moving;
  for (const Axis& axis : axes) {
    steps.push_back(step_along(offset, axis, positions));
    if (steps.back() > 0) moving.push_back(std::ssize(steps) - 1);
  }
  Ints sorted = moving;
  std::stable_sort(sorted.begin(), sorted.end(),
                   [&](std::int64_t a, std::int64_t b) { return steps[a] > steps[b]; });
  Ints order = ops::axis_range(0, std::ssize(axes));
  for (std::size_t i = 0; i < moving.size(); ++i) order[moving[i]] = sorted[i];
  return order;
}

/// The offset of the first load that moves along the most of `axes`, and directly rather than through
/// `positions`; 0 if there is no load.
Expr largest_load(const Kernel& kernel, const std::vector<Axis>& axes, const Substitution& positions = {}) {
  const auto axes_in = [&](Expr offset) {
    return std::ranges::count_if(
        axes, [&](const Axis& axis) { return axis.extent != 1 && offset.contains(axis.variable); });
  };
  Expr best = 0;
  std::pair<std::ptrdiff_t, std::ptrdiff_t> most;
  for (const Node& node : kernel.nodes) {
    if (node.kind != Node::Kind::load) continue;
    const std::pair count(axes_in(positions.empty() ? node.expr : substitute(node.expr, positions)),
                          axes_in(node.expr));
    if (count > most) std::tie(best, most) = std::pair(node.expr, count);
  }
  return best;
}

std::vector<Axis> sorted_along(Expr offset, std::vector<Axis> axes) {
  std::erase_if(axes, [](const Axis& axis) { return axis.extent == 1; });
  std::vector<Axis> sorted;
  for (const std::int64_t axis : order_by_steps(offset, axes)) sorted.push_back(axes[axis]);
  return sorted;
}

std::vector<Expr*> index_expressions(Kernel& kernel) {
  std::vector<Expr*> expressions;
  for (Node& node : kernel.nodes) {
    if (node.expr.has_index()) expressions.push_back(&node.expr);
  }
  for (Store& store : kernel.stores) expressions.push_back(&store.offset);
  return expressions;
}

/// Replaces two axes by one if every expression depends on them only through outer * extent + inner.
std::optional<Axis> merge(const std::vector<Expr*>& expressions, const Axis& outer, const Axis& inner) {
  // A number that neither the outer axis nor any other has, whatever the merged extent is.
  constexpr int kMergedNumbers = 200;
  const Expr extent = outer.extent * inner.extent;
  const Expr variable = Expr::index(inner.variable.number() + kMergedNumbers, extent);
  Dims merged;
  for (const Expr* expr : expressions) {
    merged.push_back(substitute(*expr, {{outer.variable, 0}, {inner.variable, variable}}));
    if (substitute(merged.back(), {{variable, outer.variable * inner.extent + inner.variable}}) != *expr)
      return std::nullopt;
  }
  for (std::size_t i = 0; i < merged.size(); ++i) *expressions[i] = merged[i];
  return Axis{variable, extent};
}

std::vector<Axis> merge_neighbours(const std::vector<Expr*>& expressions, const std::vector<Axis>& axes) {
  std::vector<Axis> merged;
  for (const Axis& axis : axes) {
    const std::optional<Axis> both = merged.empty() ? std::nullopt : merge(expressions, merged.back(), axis);
    if (both) merged.pop_back();
    merged.push_back(both.value_or(axis));
  }
  if (merged.empty()) merged.push_back({0, 1});
  return merged;
}

}  // namespace

Substitution guess_positions(const Kernel& kernel) {
  Substitution positions;
  if (std::ranges::none_of(kernel.nodes,
                           [](const Node& node) { return node.kind == Node::Kind::bind_index; }))
    return positions;
  // For each node, the index with the most variables among those that it is computed from.
  std::vector<std::pair<std::ptrdiff_t, Expr>> sources;
  for (const Node& node : kernel.nodes) {
    std::pair<std::ptrdiff_t, Expr> source;
    if (node.kind == Node::Kind::load || node.kind == Node::Kind::index) {
      source.second = substitute(node.expr, positions);
      std::vector<Expr> variables;
      collect_variables(source.second, variables);
      source.first = std::ranges::count_if(variables, &Expr::has_index);
    } else if (node.kind != Node::Kind::reduce) {
      for (const NodeId arg : node.args) {
        if (sources[arg].first > source.first) source = sources[arg];
      }
    }
    if (node.kind == Node::Kind::bind_index && source.first > 0 && !node.expr.is_constant())
      positions.emplace_back(node.expr, source.second);
    sources.push_back(source);
  }
  return positions;
}

Ints order_like_loads(const Kernel& kernel, const std::vector<Axis>& axes) {
  const Substitution positions = guess_positions(kernel);
  return order_by_steps(largest_load(kernel, axes, positions), axes, positions);
}

void arrange_loops(Kernel& kernel, const std::vector<Axis>& axes, std::vector<Axis> reduce_axes) {
  const auto is_reduce = [](const Node& node) { return node.kind == Node::Kind::reduce; };
  // A reduction that fusion planned may have vanished with an empty operand; axes of the result stay.
  if (std::none_of(kernel.nodes.begin(), kernel.nodes.end(), is_reduce)) reduce_axes.clear();
  std::vector<Axis> outer = axes;
  std::erase_if(outer, [&](const Axis& axis) {
    return std::any_of(reduce_axes.begin(), reduce_axes.end(),
                       [&](const Axis& r) { return r.variable == axis.variable; });
  });

  const std::vector<Expr*> expressions = index_expressions(kernel);
  kernel.axes = merge_neighbours(expressions, sorted_along(kernel.stores.front().offset, outer));
  if (!reduce_axes.empty()) {
    std::vector<Axis> all = kernel.axes;
    all.insert(all.end(), reduce_axes.begin(), reduce_axes.end());
    kernel.reduce_axes = merge_neighbours(expressions, sorted_along(largest_load(kernel, all), reduce_axes));
  }

  Substitution renumbering;
  for (std::vector<Axis>* group : {&kernel.axes, &kernel.reduce_axes}) {
    for (Axis& axis : *group) {
      if (axis.extent == 1) continue;
      const Expr variable = Expr::index(static_cast<int>(renumbering.size()), axis.extent);
      renumbering.emplace_back(std::exchange(axis.variable, variable), variable);
    }
  }
  for (Expr* expr : expressions) *expr = substitute(*expr, renumbering);
}

}  // namespace gk::kir
