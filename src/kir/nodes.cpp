#include "kir/nodes.h"

#include <algorithm>

#include "kir/unique.h"

namespace gk::kir {

void remove_unused_nodes(Kernel& kernel) {
  std::vector<bool> used(kernel.nodes.size());
  for (const Store& store : kernel.stores) {
    used[store.value] = true;
    if (store.guard != kNone) used[store.guard] = true;
  }
  for (std::size_t id = used.size(); id-- > 0;) {
    used[id] = used[id] || kernel.nodes[id].kind == Node::Kind::bind_index;
    if (!used[id]) continue;
    for (const NodeId arg : kernel.nodes[id].args) used[arg] = true;
  }
  std::vector<NodeId> new_ids(used.size());
  std::vector<Node> nodes;
  for (std::size_t id = 0; id < used.size(); ++id) {
    if (!used[id]) continue;
    new_ids[id] = static_cast<NodeId>(nodes.size());
    for (NodeId& arg : nodes.emplace_back(std::move(kernel.nodes[id])).args) arg = new_ids[arg];
  }
  kernel.nodes = std::move(nodes);
  for (Store& store : kernel.stores) {
    store.value = new_ids[store.value];
    if (store.guard != kNone) store.guard = new_ids[store.guard];
  }
}

bool is_pointwise(const Kernel& kernel) {
  const auto binds = [](const Node& node) { return node.kind == Node::Kind::bind_index; };
  return std::holds_alternative<Loops>(kernel.anchor) && kernel.reduce_axes.empty() &&
         std::none_of(kernel.nodes.begin(), kernel.nodes.end(), binds) && !kernel.stores.front().combine;
}

bool share_any(const std::vector<BufferId>& a, const std::vector<BufferId>& b) {
  return std::find_first_of(a.begin(), a.end(), b.begin(), b.end()) != a.end();
}

bool uses(const std::vector<BufferId>& buffers, BufferId buffer) {
  return std::find(buffers.begin(), buffers.end(), buffer) != buffers.end();
}

void credit(Kernel& whole, const Kernel& part) {
  whole.results.insert(whole.results.end(), part.results.begin(), part.results.end());
  for (const std::string& origin : part.origins) add_once(whole.origins, origin);
}

}  // namespace gk::kir
