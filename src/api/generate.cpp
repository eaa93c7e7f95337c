#include "api/generate.h"

#include <algorithm>
#include <optional>
#include <random>
#include <unordered_set>

#include "base/error.h"

namespace gk::api {
namespace {

using ir::Op;
using Requirements = std::vector<const ir::Requirement*>;

/// How far from its hint a legal size is looked for.
constexpr std::int64_t kSearchRadius = 4096;

std::vector<Expr> symbols_in(const ir::Requirement& requirement) {
  std::vector<Expr> symbols;
  collect_variables(requirement.left, symbols);
  collect_variables(requirement.right, symbols);
  return symbols;
}

/// The requirements that the sizes of the inputs alone decide.
Requirements decided_by(const ir::Module& module, const Bindings& sizes) {
  Requirements decided;
  for (const ir::Requirement& requirement : module.requirements()) {
    const std::vector<Expr> symbols = symbols_in(requirement);
    if (std::all_of(symbols.begin(), symbols.end(), [&](Expr symbol) { return sizes.find(symbol); })) {
      decided.push_back(&requirement);
    }
  }
  return decided;
}

Requirements::const_iterator first_broken(const Requirements& requirements, const Bindings& sizes) {
  return std::find_if(requirements.begin(), requirements.end(),
                      [&](const ir::Requirement* requirement) { return !requirement->holds(sizes); });
}

/// Moves one symbol by the least amount that mends `broken` and breaks no requirement before it.
bool mend(const Requirements& requirements, Requirements::const_iterator broken, Bindings& sizes) {
  const std::vector<Expr> symbols = symbols_in(**broken);
  for (std::int64_t distance = 1; distance <= kSearchRadius; ++distance) {
    for (const Expr symbol : symbols) {
      const std::int64_t current = sizes(symbol);
      for (const std::int64_t size : {current + distance, current - distance}) {
        if (size < std::max<std::int64_t>(symbol.range().low, 1) || size > symbol.range().high) continue;
        sizes.set(symbol, size);
        if ((*broken)->holds(sizes) && first_broken(requirements, sizes) > broken) return true;
      }
      sizes.set(symbol, current);
    }
  }
  return false;
}

/// The rows of the smallest table that the values of `parameter` index, if they index any.
std::optional<std::int64_t> index_limit(ir::Value parameter, const Bindings& sizes) {
  std::optional<std::int64_t> limit;
  std::unordered_set<ir::Value> seen{parameter};
  for (ir::Values pending{parameter}; !pending.empty();) {
    const ir::Value value = pending.back();
    pending.pop_back();
    for (const ir::Value user : value->users) {
      if ((user->is(Op::gather) || user->is(Op::scatter)) && user->inputs[1] == value) {
        const std::int64_t axis = user->is(Op::gather) ? user->attributes.integer("axis") : 0;
        const std::int64_t rows = typical_size(user->inputs[0]->dim(axis), sizes);
        limit = std::min(limit.value_or(rows), rows);
      } else if (ir::is_view(user->op) || user->is(Op::convert) || user->is(Op::concat)) {
        if (seen.insert(user).second) pending.push_back(user);
      }
    }
  }
  return limit;
}

Tensor random_integers(DType type, const Ints& shape, std::int64_t limit, std::uint64_t seed) {
  std::mt19937_64 random(seed);
  Tensor tensor(type, shape);
  const auto count = static_cast<std::uint64_t>(std::clamp<double>(limit, 1, max_value(type) + 1));
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set_int(i, static_cast<std::int64_t>(random() % count));
  return tensor;
}

Tensor generate_input(ir::Value parameter, const Bindings& sizes, std::uint64_t seed) {
  const DType type = parameter->dtype();
  const Ints shape = sizes(parameter->dims());
  if (is_float(type)) return generate_tensor(type, shape, seed);
  if (const auto limit = index_limit(parameter, sizes)) return random_integers(type, shape, *limit, seed);
  const bool is_quantized_data = is_integer(type) && size_of(type) == 1;
  return is_quantized_data ? generate_tensor(type, shape, seed) : filled_tensor(type, shape, 1);
}

}  // namespace

Bindings typical_sizes(const ir::Module& module) {
  std::vector<Expr> symbols;
  for (const ir::Value parameter : module.parameters()) {
    for (const Expr dim : parameter->dims()) collect_variables(dim, symbols);
  }
  Bindings sizes;
  for (const Expr symbol : symbols) sizes.set(symbol, symbol.hint());

  // If no legal sizes are found, a run reports the node that objects.
  const Requirements requirements = decided_by(module, sizes);
  auto broken = first_broken(requirements, sizes);
  while (broken != requirements.end() && mend(requirements, broken, sizes)) {
    broken = first_broken(requirements, sizes);
  }
  return sizes;
}

std::int64_t typical_size(Expr dim, const Bindings& sizes) {
  std::vector<Expr> symbols;
  collect_variables(dim, symbols);
  Bindings all;
  for (const Expr symbol : symbols) all.set(symbol, sizes.find(symbol).value_or(symbol.hint()));
  return std::max<std::int64_t>(all(dim), 0);
}

Tensor generate_tensor(DType type, const Ints& shape, std::uint64_t seed) {
  if (!is_float(type)) return random_integers(type, shape, size_of(type) == 1 ? 256 : 2, seed);
  std::mt19937_64 random(seed);
  Tensor tensor(type, shape);
  // Spelled out, since the standard distributions differ between libraries.
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    tensor.set(i, static_cast<double>(random() >> 40) * 0x1p-23 - 1);
  return tensor;
}

Tensor filled_tensor(DType type, const Ints& shape, double value) {
  Tensor tensor(type, shape);
  for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, value);
  return tensor;
}

std::vector<Tensor> generate_inputs(const ir::Module& module, std::uint64_t seed) {
  return generate_inputs(module, typical_sizes(module), seed);
}

std::vector<Tensor> generate_inputs(const ir::Module& module, const Bindings& sizes, std::uint64_t seed) {
  std::vector<Tensor> inputs;
  for (const ir::Value parameter : module.parameters()) {
    inputs.push_back(generate_input(parameter, sizes, seed + inputs.size()));
  }
  return inputs;
}

}  // namespace gk::api
