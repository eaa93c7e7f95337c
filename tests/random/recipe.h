// Seeded random graphs with symbolic dimensions.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "ir/module.h"

namespace gk::random_graphs {

/// The same numbers on every platform.
class Dice {
 public:
  explicit Dice(std::uint64_t seed) : state_(seed) {}

  std::uint64_t next();
  /// From `low` to `high`, inclusive.
  std::int64_t between(std::int64_t low, std::int64_t high);
  bool one_in(std::int64_t count) { return between(1, count) == 1; }
  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[between(0, std::ssize(choices) - 1)];
  }

 private:
  std::uint64_t state_;
};

/// Makes one value from earlier ones. Any step works on any operands, so that others can be left out.
struct Step {
  std::uint64_t seed = 0;
  std::size_t first = 0;  ///< The steps that give its operands. A step that names itself makes an input.
  std::size_t second = 0;
  bool is_skipped = false;  ///< It then passes its first operand on.
  bool is_output = false;
};

using Recipe = std::vector<Step>;

Recipe make_recipe(std::uint64_t seed);

/// Rounding may change the results a little but never a lot: only exact values reach a comparison or a cast.
ir::Module build(const Recipe& recipe);

/// Inputs for a module from `build`. Odd and even seeds differ in how large the symbols are. There are none
/// if that makes a size negative.
std::optional<std::vector<Tensor>> make_inputs(const ir::Module& module, std::uint64_t seed);

}  // namespace gk::random_graphs
