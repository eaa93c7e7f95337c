#include "random/recipe.h"

#include <algorithm>

#include "base/format.h"
#include "random/steps.h"

namespace gk::random_graphs {

std::uint64_t Dice::next() {
  std::uint64_t bits = state_ += 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return bits ^ bits >> 31;
}

std::int64_t Dice::between(std::int64_t low, std::int64_t high) {
  return low + static_cast<std::int64_t>(next() % (high - low + 1));
}

Recipe make_recipe(std::uint64_t seed) {
  Dice dice(Dice(seed).next());
  Recipe recipe(dice.between(3, 16));
  std::vector<bool> is_used(recipe.size());
  recipe[0].seed = dice.next();
  for (std::int64_t i = 1; i < std::ssize(recipe); ++i) {
    // Chains fuse, and values with several readers make that hard.
    const std::size_t first = dice.one_in(4) ? dice.between(0, i - 1) : i - 1;
    recipe[i] = {dice.next(), first,
                 static_cast<std::size_t>(dice.between(std::max<std::int64_t>(i - 5, 0), i - 1))};
    is_used[first] = true;
  }
  for (std::size_t i = 0; i < recipe.size(); ++i) recipe[i].is_output = !is_used[i] || dice.one_in(10);
  return recipe;
}

ir::Module build(const Recipe& recipe) {
  ir::Module module;
  std::vector<Term> terms;
  for (const Step& step : recipe) {
    ops::Builder builder(module, format("step{}", terms.size()));
    Dice dice(step.seed);
    if (step.first == terms.size()) {
      terms.push_back(random_input(builder, dice));
    } else {
      terms.push_back(step.is_skipped ? terms[step.first]
                                      : random_step(builder, dice, terms[step.first], terms[step.second]));
    }
    if (!step.is_output) continue;
    ir::Value result = terms.back().value;
    if (result->dtype() == DType::f32 && dice.one_in(5)) result = builder.convert(result, DType::f16);
    module.add_output(builder.origin(), result);
  }
  module.remove_dead_code();
  return module;
}

std::optional<std::vector<Tensor>> make_inputs(const ir::Module& module, std::uint64_t seed) {
  Dice dice(seed);
  Bindings sizes;
  for (const Expr symbol : size_symbols()) {
    sizes.set(symbol,
              seed % 2 == 0 ? dice.pick({0, 1, 1, 2, 2, 3, 4}) : dice.pick({3, 4, 5, 7, 8, 9, 16, 19}));
  }
  std::vector<Tensor> inputs;
  for (const ir::Value parameter : module.parameters()) {
    const Ints shape = sizes(parameter->dims());
    if (std::any_of(shape.begin(), shape.end(), [](std::int64_t size) { return size < 0; })) return {};
    const bool is_whole = parameter->origin.starts_with(whole_prefix);
    inputs.push_back(random_tensor(dice, parameter->dtype(), shape, is_whole));
  }
  return inputs;
}

}  // namespace gk::random_graphs
