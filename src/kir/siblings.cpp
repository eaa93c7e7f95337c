#include "kir/siblings.h"

#include <algorithm>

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

}  // namespace

void merge_siblings(std::vector<Kernel>& kernels) {
  std::vector<Kernel> merged;
  for (Kernel& kernel : kernels) {
    if (!merged.empty() && can_merge(merged.back(), kernel)) {
      absorb(merged.back(), std::move(kernel));
    } else {
      merged.push_back(std::move(kernel));
    }
  }
  kernels = std::move(merged);
}

}  // namespace gk::kir
