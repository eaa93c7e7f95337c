#include "passes/weights.h"

#include <algorithm>

#include "passes/axes.h"

namespace gk::passes {

using ir::Op;
using ir::Value;

Weights::Weights(const ir::Module& module) {
  // In this order no question recurses.
  for (const Value value : module.sorted()) contains(value);
}

bool Weights::contains(Value value) {
  if (value->id >= std::ssize(known_)) known_.resize(value->id + 1);
  if (const auto known = known_[value->id]) return *known;
  const bool fixed =
      !value->is(Op::param) && !value->is(Op::random) && !is_custom(value->op) && value->modules.empty() &&
      std::ranges::all_of(value->inputs, [this](Value operand) { return contains(operand); }) &&
      symbols_of(*value).empty();
  known_[value->id] = fixed;
  return fixed;
}

std::optional<Weights::PerChannel> Weights::per_channel(Value map, std::int64_t axis) {
  if (!map->is(Op::map) || map->inputs.size() != 2) return std::nullopt;
  for (const std::size_t side : {1, 0}) {
    const Value vector = unbroadcast(map->inputs[side]);
    if (vector->elements() == vector->dim(axis) && contains(vector))
      return PerChannel{map->inputs[1 - side], vector};
    if (!is_commutative(map->attributes.fn())) break;
  }
  return std::nullopt;
}

}  // namespace gk::passes
