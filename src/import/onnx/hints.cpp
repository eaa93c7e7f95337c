// Looks for typical sizes at which a graph is legal, so that made-up inputs of those sizes run.
#include <algorithm>

#include "base/error.h"
#include "import/onnx/inputs.h"

namespace gk::onnx {
namespace {

class Search {
 public:
  Search(const ir::Module& module, const ImportOptions& options) {
    std::vector<Expr> given;
    std::size_t position = 0;
    for (ir::Value parameter : module.parameters()) {
      const bool is_given = given_hints(options, parameter->attributes.text("name"), position++) != nullptr;
      for (const Expr dim : parameter->dims()) {
        collect_variables(dim, free_);
        if (is_given) collect_variables(dim, given);
      }
    }
    for (const Expr symbol : free_) sizes_.set(symbol, symbol.hint());
    std::erase_if(free_,
                  [&](Expr symbol) { return std::find(given.begin(), given.end(), symbol) != given.end(); });

    // Those that involve sizes from data cannot be judged here.
    for (const ir::Requirement& requirement : module.requirements()) {
      const std::vector<Expr> symbols = symbols_in(requirement);
      const auto is_bound = [&](Expr symbol) { return sizes_.find(symbol).has_value(); };
      if (std::all_of(symbols.begin(), symbols.end(), is_bound)) requirements_.push_back(&requirement);
    }
  }

  Hints run() {
    constexpr int max_changes = 16;
    int changes = 0;
    while (changes < max_changes && mend_first_failure()) ++changes;
    Hints hints;
    if (changes == 0) return hints;
    for (const Expr symbol : free_) hints[symbol.name()] = sizes_(symbol);
    return hints;
  }

 private:
  static std::vector<Expr> symbols_in(const ir::Requirement& requirement) {
    std::vector<Expr> symbols;
    collect_variables(requirement.left, symbols);
    collect_variables(requirement.right, symbols);
    return symbols;
  }

  bool holds(const ir::Requirement& requirement) const {
    try {
      return requirement.holds(sizes_);
    } catch (const Error&) {
      return false;  // The sizes overflow.
    }
  }

  /// How many requirements hold before the first that fails.
  std::size_t progress() const {
    const auto fails = [&](const ir::Requirement* requirement) { return !holds(*requirement); };
    return std::find_if(requirements_.begin(), requirements_.end(), fails) - requirements_.begin();
  }

  /// Changes one symbol of the first failing requirement, or all of them alike, as for a square image.
  bool mend_first_failure() {
    const std::size_t failure = progress();
    if (failure == requirements_.size()) return false;
    std::vector<Expr> symbols = symbols_in(*requirements_[failure]);
    std::erase_if(symbols,
                  [&](Expr symbol) { return std::find(free_.begin(), free_.end(), symbol) == free_.end(); });
    // A batch of 1 is rarely the trouble, so it is tried last.
    std::stable_sort(symbols.begin(), symbols.end(), [&](Expr a, Expr b) { return sizes_(a) > sizes_(b); });
    std::vector<Expr> alike = symbols;
    std::erase_if(alike, [&](Expr symbol) { return sizes_(symbol) != sizes_(symbols[0]); });
    if (alike.size() > 1 && mend(alike, failure)) return true;
    return std::any_of(symbols.begin(), symbols.end(), [&](Expr symbol) { return mend({symbol}, failure); });
  }

  /// Tries sizes outwards from the present one, until all requirements up to `failure` hold.
  bool mend(const std::vector<Expr>& symbols, std::size_t failure) {
    constexpr std::int64_t max_distance = 4096;
    const std::int64_t start = sizes_(symbols[0]);
    const auto assign = [&](std::int64_t size) {
      for (const Expr symbol : symbols) sizes_.set(symbol, size);
    };
    for (std::int64_t distance = 1; distance <= max_distance; ++distance) {
      for (const std::int64_t size : {start + distance, start - distance}) {
        if (size < 1) continue;
        assign(size);
        if (holds(*requirements_[failure]) && progress() > failure) return true;
      }
    }
    assign(start);
    return false;
  }

  std::vector<Expr> free_;
  std::vector<const ir::Requirement*> requirements_;
  Bindings sizes_;
};

}  // namespace

Hints better_hints(const ir::Module& module, const ImportOptions& options) {
  return Search(module, options).run();
}

}  // namespace gk::onnx
