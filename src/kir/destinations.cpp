#include "kir/destinations.h"

#include <algorithm>

namespace gk::kir {

Destinations::Destinations(const ir::Module& module, const Capabilities& capabilities,
                           const Placements& placements, std::span<const Cache> caches, Buffers& buffers)
    : placements_(placements),
      caches_(caches),
      buffers_(buffers),
      alignment_(capabilities.operand_alignment) {
  for (std::size_t i = 0; i < module.outputs().size(); ++i) {
    Value value = module.outputs()[i].value;
    if (!placements[value->id].is_static && !value->is(Op::param)) homes_.emplace(value, i);
  }
  if (!capabilities.joins_in_place) return;
  for (Value value : module.sorted()) {
    const Placement& placement = placements[value->id];
    if (value->is(Op::concat) && placement.stored && !placement.is_static && !is_cache(value))
      offer_room(value);
  }
}

void Destinations::offer_room(Value concat) {
  Expr start = 0;
  for (Value piece : concat->inputs) {
    if (!placements_[piece->id].is_static && piece->dtype() == concat->dtype())
      hosts_.emplace(piece, Host{concat, start});
    start = start + piece->dim(concat->attributes.integer("axis"));
  }
}

/// The value's part of the concat that reads it, if kernels that want `order` can work there at full speed.
std::optional<View> Destinations::place_in_host(Value value, const Ints& order) {
  const auto host = hosts_.find(value);
  const auto innermost =
      std::find_if(order.rbegin(), order.rend(), [&](std::int64_t axis) { return value->dim(axis) != 1; });
  if (host == hosts_.end() || innermost == order.rend()) return std::nullopt;
  auto& [concat, start, is_there] = host->second;
  const Ints& wanted = placements_[concat->id].order;
  View view = of(concat, wanted.empty() ? order : wanted);
  view.offset = view.offset + start * view.strides[concat->attributes.integer("axis")];
  view.dims = value->dims();
  is_there = view.strides[*innermost] == 1 && is_aligned(view, *innermost, alignment_);
  return is_there ? std::optional(view) : std::nullopt;
}

View Destinations::of(Value value, const Ints& order) {
  if (const auto output = home(value)) return buffers_.output(*output);
  if (const auto chosen = chosen_.find(value); chosen != chosen_.end()) return chosen->second;
  std::optional<View> view = place_in_host(value, order);
  if (!view) view = buffers_.allocate(placements_[value->id].is_static, value->dtype(), value->dims(), order);
  return chosen_[value] = *view;
}

std::optional<std::size_t> Destinations::home(Value value) const {
  const auto found = homes_.find(value);
  return found == homes_.end() ? std::nullopt : std::optional(found->second);
}

bool Destinations::is_cache(Value value) const {
  const std::optional<std::size_t> output = home(value);
  return output && std::any_of(caches_.begin(), caches_.end(),
                               [&](const Cache& cache) { return cache.output == output; });
}

const Destinations::Host* Destinations::settled_host(Value piece) const {
  const auto host = hosts_.find(piece);
  return host != hosts_.end() && host->second.is_there ? &host->second : nullptr;
}

bool Destinations::lies_in(Value piece, Value concat, Expr start) const {
  const Host* host = settled_host(piece);
  return host != nullptr && host->concat == concat && host->start == start;
}

bool Destinations::has_operand_in_place(Value value) const {
  return std::any_of(value->inputs.begin(), value->inputs.end(), [&](Value piece) {
    const Host* host = settled_host(piece);
    return host != nullptr && host->concat == value;
  });
}

}  // namespace gk::kir
