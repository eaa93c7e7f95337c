#include "kir/chains.h"

#include <algorithm>

#include "kir/indexing.h"
#include "kir/nodes.h"
#include "kir/unique.h"

namespace gk::kir {
namespace {

constexpr std::size_t kMostStores = 8;
constexpr std::size_t kMostNodes = 160;

bool binds(const Node& node) { return node.kind == Node::Kind::bind_index; }

/// Loops that may gather, but neither reduce nor scatter.
bool is_elementwise(const Kernel& kernel) {
  const auto scatters = [&](const Store& store) {
    return store.combine || std::ranges::any_of(kernel.nodes, [&](const Node& node) {
             return binds(node) && store.offset.contains(node.expr);
           });
  };
  return std::holds_alternative<Loops>(kernel.anchor) && kernel.reduce_axes.empty() &&
         std::ranges::none_of(kernel.stores, scatters);
}

bool waits_for(const Kernel& later, const Kernel& earlier) {
  return share_any(writes(earlier), reads(later)) || share_any(writes(earlier), writes(later)) ||
         share_any(reads(earlier), writes(later));
}

/// The point of `second` that is done at each point of `first`.
std::optional<Substitution> match_axes(const Kernel& first, const Kernel& second) {
  const Dims extents = extents_of(first.axes);
  Index index = variables_of(first.axes);
  if (extents != extents_of(second.axes)) {
    if (second.axes.size() != 1 || second.axes[0].extent != product(extents)) return std::nullopt;
    index = reshape_index(index, extents, {product(extents)});
  }
  Substitution point;
  for (std::size_t i = 0; i < index.size(); ++i) {
    if (second.axes[i].extent != 1) point.emplace_back(second.axes[i].variable, index[i]);
  }
  return point;
}

/// The variable in `kernel` for another kernel's bound index: that of an equal node, or else a new one.
Expr variable_for(const Kernel& kernel, Node bind) {
  int number = bind.expr.number();
  for (const Node& node : kernel.nodes) {
    if (!binds(node)) continue;
    bind.expr = node.expr;
    if (bind == node) return node.expr;
    number = std::max(number, node.expr.number() + 1);
  }
  return Expr::index(number, bind.limit == 1 ? 2 : bind.limit);
}

/// What a load would read, if the kernel stores just that at the same point.
std::optional<NodeId> forward(const Plan& plan, Kernel& kernel, const Node& load) {
  const auto store = std::ranges::find_if(kernel.stores, [&](const Store& candidate) {
    return candidate.buffer == load.buffer && candidate.offset == load.expr;
  });
  if (store == kernel.stores.end() || !load.args.empty() || kernel.nodes[store->value].type != load.type)
    return std::nullopt;
  const DType type = plan.buffers[load.buffer].type;
  if (type == load.type) return store->value;
  if (!is_half(type)) return std::nullopt;
  return add_once(kernel.nodes, Node{.kind = Node::Kind::convert, .args = {store->value}, .via = type});
}

std::optional<Kernel> joined(const Plan& plan, Kernel first, const Kernel& second) {
  const std::vector<BufferId> written = writes(first);
  if (!is_elementwise(first) || !is_elementwise(second) || share_any(written, writes(second)) ||
      share_any(reads(first), writes(second)) || first.stores.size() + second.stores.size() > kMostStores ||
      first.nodes.size() + second.nodes.size() > kMostNodes) {
    return std::nullopt;
  }
  std::optional<Substitution> point = match_axes(first, second);
  if (!point) return std::nullopt;

  std::vector<NodeId> new_ids;
  for (Node node : second.nodes) {
    for (NodeId& arg : node.args) arg = new_ids[arg];
    if (binds(node)) point->emplace_back(node.expr, variable_for(first, node));
    node.expr = substitute(node.expr, *point);
    const bool is_written = node.kind == Node::Kind::load && uses(written, node.buffer);
    const std::optional<NodeId> id =
        is_written ? forward(plan, first, node) : add_once(first.nodes, std::move(node));
    if (!id) return std::nullopt;
    new_ids.push_back(*id);
  }
  for (const Store& store : second.stores)
    first.stores.push_back({store.buffer, substitute(store.offset, *point), new_ids[store.value]});
  credit(first, second);
  if (!first.name.ends_with(second.name)) first.name += "_and_" + second.name;
  return first;
}

}  // namespace

void join_chains(Plan& plan) {
  std::vector<Kernel> kept;
  for (std::size_t i = plan.setup_count; i < plan.kernels.size(); ++i) {
    Kernel& kernel = plan.kernels[i];
    const auto last = std::find_if(kept.rbegin(), kept.rend(),
                                   [&](const Kernel& earlier) { return waits_for(kernel, earlier); });
    std::optional<Kernel> both = last == kept.rend() ? std::nullopt : joined(plan, *last, kernel);
    if (both) {
      *last = std::move(*both);
    } else {
      kept.push_back(std::move(kernel));
    }
  }
  plan.kernels.resize(plan.setup_count);
  std::ranges::move(kept, std::back_inserter(plan.kernels));
}

}  // namespace gk::kir
