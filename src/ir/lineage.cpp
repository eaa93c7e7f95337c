#include "ir/lineage.h"

#include <utility>

namespace gk::ir {
namespace {

Lineage*& thread_lineage() {
  thread_local Lineage* lineage = nullptr;  // NOLINT(*-avoid-non-const-global-variables)
  return lineage;
}

bool does_work(Value value) {
  return !is_view(value->op) && !value->is(Op::param) && !value->is(Op::constant) &&
         !value->is(Op::dim_value) && !value->origin.empty();
}

}  // namespace

Lineage::Scope::Scope(Lineage& lineage) : outer_(std::exchange(thread_lineage(), &lineage)) {}
Lineage::Scope::~Scope() { thread_lineage() = outer_; }
Lineage* Lineage::current() { return thread_lineage(); }

void Lineage::note(Value heir, const Values& dead) {
  while (is_view(heir->op)) heir = heir->inputs[0];
  if (!does_work(heir)) return;
  for (auto value = dead.rbegin(); value != dead.rend(); ++value) {
    const std::string& origin = (*value)->origin;
    if (!does_work(*value) || origin == heir->origin) continue;
    std::vector<std::string>& nodes = absorbed[heir->origin];
    if (nodes.empty() || nodes.back() != origin) nodes.push_back(origin);
  }
}

void Lineage::expand(std::vector<std::string>& origins,
                     const std::unordered_set<std::string>& still_present) const {
  std::unordered_set<std::string> seen;
  for (std::size_t i = 0; i < origins.size(); ++i) {
    const auto entry = absorbed.find(origins[i]);
    if (entry == absorbed.end()) continue;
    for (const std::string& node : entry->second) {
      if (!still_present.contains(node) && seen.insert(node).second) origins.push_back(node);
    }
  }
}

}  // namespace gk::ir
