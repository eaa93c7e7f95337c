#include "kir/siblings.h"

#include <algorithm>

#include "kir/indexing.h"
#include "kir/nodes.h"
#include "kir/unique.h"

namespace gk::kir {
namespace {

constexpr std::size_t kMostStores = 4;
constexpr std::size_t kMostNodes = 64;

bool can_merge(const Kernel& first, const Kernel& second) {
  const auto same = [](const Axis& a, const Axis& b) { return a.variable == b.variable; };
  return is_pointwise(first) && is_pointwise(second) && first.stores.size() < kMostStores &&
         first.nodes.size() + second.nodes.size() <= kMostNodes &&
         std::equal(first.axes.begin(), first.axes.end(), second.axes.begin(), second.axes.end(), same) &&
         !share_any(writes(first), reads(second)) && !share_any(writes(first), writes(second));
}

void absorb(Kernel& first, Kernel second) {
  std::vector<NodeId> new_ids;
  for (Node& node : second.nodes) {
    for (NodeId& arg : node.args) arg = new_ids[arg];
    new_ids.push_back(add_once(first.nodes, std::move(node)));
  }
  for (Store store : second.stores) {
    store.value = new_ids[store.value];
    first.stores.push_back(store);
  }
  credit(first, second);
  if (!first.name.ends_with(second.name)) first.name += "_and_" + second.name;
}

/// Whether a kernel with reductions fills a float buffer, a row for each point of its axes.
bool fills_rows(const Plan& plan, const Kernel& kernel) {
  if (kernel.reduce_axes.empty() || kernel.stores.size() != 1) return false;
  const Buffer& buffer = plan.buffers[kernel.stores.front().buffer];
  return (buffer.type == DType::f32 || is_half(buffer.type)) &&
         product(extents_of(kernel.reduce_axes)) != 1 &&
         buffer.elements == product(extents_of(kernel.axes)) * product(extents_of(kernel.reduce_axes));
}

/// Adds the nodes and the store of `copy` to `rows`, if that reads each element of their result in turn and
/// writes a byte for it.
bool take_narrow_copy(const Plan& plan, Kernel& rows, const Kernel& copy) {
  if (!fills_rows(plan, rows) || !is_pointwise(copy) || copy.stores.size() != 1) return false;
  const Store wide = rows.stores.front();
  const Buffer& buffer = plan.buffers[wide.buffer];
  const Dims extents = extents_of(copy.axes);
  const Index index = variables_of(copy.axes);
  const Expr own = reshape_index(index, extents, {product(extents)}).front();
  const auto reads_rows = [&](const Node& node) {
    return node.kind == Node::Kind::load && node.buffer == wide.buffer;
  };
  const auto reads_another = [&](const Node& node) {
    return reads_rows(node) && (node.expr != own || !node.args.empty());
  };
  if (size_of(plan.buffers[copy.stores.front().buffer].type) != 1 || product(extents) != buffer.elements ||
      copy.stores.front().offset != own || share_any(writes(copy), reads(rows)) ||
      std::ranges::none_of(copy.nodes, reads_rows) || std::ranges::any_of(copy.nodes, reads_another)) {
    return false;
  }

  const Index at = reshape_index({wide.offset}, {buffer.elements}, extents);
  Substitution point;
  for (std::size_t i = 0; i < at.size(); ++i) {
    if (extents[i] != 1) point.emplace_back(index[i], at[i]);
  }
  const Node rounding{.kind = Node::Kind::convert, .args = {wide.value}, .via = buffer.type};
  const NodeId stored = is_half(buffer.type) ? add_once(rows.nodes, Node(rounding)) : wide.value;
  std::vector<NodeId> new_ids;
  for (Node node : copy.nodes) {
    for (NodeId& arg : node.args) arg = new_ids[arg];
    node.expr = substitute(node.expr, point);
    new_ids.push_back(reads_rows(node) ? stored : add_once(rows.nodes, std::move(node)));
  }
  rows.stores.push_back({copy.stores.front().buffer, wide.offset, new_ids[copy.stores.front().value]});
  credit(rows, copy);
  rows.name += "_and_" + copy.name;
  return true;
}

}  // namespace

void merge_siblings(const Plan& plan, std::vector<Kernel>& kernels) {
  std::vector<Kernel> merged;
  for (Kernel& kernel : kernels) {
    if (!merged.empty() && can_merge(merged.back(), kernel)) {
      absorb(merged.back(), std::move(kernel));
    } else if (merged.empty() || !take_narrow_copy(plan, merged.back(), kernel)) {
      merged.push_back(std::move(kernel));
    }
  }
  kernels = std::move(merged);
}

}  // namespace gk::kir
