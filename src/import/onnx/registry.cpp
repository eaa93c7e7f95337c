#include "import/onnx/registry.h"

#include <algorithm>
#include <tuple>

#include "import/onnx/operators/families.h"

namespace gk::onnx {
namespace {

void add_families(Registry& registry) {
  add_activations(registry);
  add_attention(registry);
  add_branches(registry);
  add_convolutions(registry);
  add_elementwise(registry);
  add_generators(registry);
  add_indexing(registry);
  add_linear_algebra(registry);
  add_loops(registry);
  add_microsoft_attention(registry);
  add_normalizations(registry);
  add_packed(registry);
  add_quantized(registry);
  add_random(registry);
  add_recurrences(registry);
  add_reductions(registry);
  add_resizing(registry);
  add_sampling(registry);
  add_selections(registry);
  add_sequences(registry);
  add_shapes(registry);
  add_signals(registry);
  add_slicing(registry);
}

}  // namespace

const Registry& Registry::instance() {
  static const Registry registry = [] {
    Registry all;
    add_families(all);
    return all;
  }();
  return registry;
}

std::vector<Registry::Entry>::const_iterator Registry::after(std::string_view domain, std::string_view name,
                                                             std::int64_t opset) const {
  return std::partition_point(entries_.begin(), entries_.end(), [&](const Entry& entry) {
    return std::tie(entry.domain, entry.op.name, entry.op.since) <= std::tie(domain, name, opset);
  });
}

void Registry::add(std::string_view domain, std::initializer_list<Operator> operators) {
  for (const Operator& op : operators) entries_.insert(after(domain, op.name, op.since), {domain, op});
}

const Operator* Registry::find(std::string_view domain, std::string_view name, std::int64_t opset) const {
  const auto next = after(domain, name, opset);
  if (next == entries_.begin()) return nullptr;
  const Entry& entry = *std::prev(next);
  return entry.domain == domain && entry.op.name == name ? &entry.op : nullptr;
}

std::vector<std::string> Registry::names() const {
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [domain, op] : entries_) {
    names.push_back(format("{}{}{}", domain, domain.empty() ? "" : ".", op.name));
  }
  std::sort(names.begin(), names.end());
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

}  // namespace gk::onnx
