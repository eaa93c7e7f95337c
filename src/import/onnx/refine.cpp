#include "import/onnx/refine.h"

#include <algorithm>
#include <unordered_set>

#include "base/error.h"

namespace gk::onnx {
namespace {

/// Whether an expression holds a choice that a narrower range might settle.
bool has_choice(Expr expr, std::unordered_set<Expr>& seen) {
  if (expr.is_constant() || !seen.insert(expr).second) return false;
  if (expr.kind() >= Expr::Kind::min && expr.kind() <= Expr::Kind::stretch) return true;
  const std::span<const Expr> operands = expr.operands();
  return std::any_of(operands.begin(), operands.end(),
                     [&](Expr operand) { return has_choice(operand, seen); });
}

bool has_choices(const ir::Module& module) {
  std::unordered_set<Expr> seen;
  for (ir::Value value : module.sorted()) {
    for (const Expr dim : value->dims()) {
      if (has_choice(dim, seen)) return true;
    }
  }
  return false;
}

/// Tries sizes against a module's requirements.
class Search {
 public:
  Search(const ir::Module& module, const ImportOptions& options) {
    std::vector<Expr> given;
    std::size_t position = 0;
    for (ir::Value parameter : module.parameters()) {
      const bool is_given = given_hints(options, parameter->attributes.text("name"), position++) != nullptr;
      for (const Expr dim : parameter->dims()) {
        collect_variables(dim, symbols_);
        if (is_given) collect_variables(dim, given);
      }
    }
    for (const Expr symbol : symbols_) sizes_.set(symbol, symbol.hint());
    free_ = symbols_;
    std::erase_if(free_,
                  [&](Expr symbol) { return std::find(given.begin(), given.end(), symbol) != given.end(); });

    // Those that involve sizes from data cannot be judged here.
    for (const ir::Requirement& requirement : module.requirements()) {
      const std::vector<Expr> symbols = symbols_in(requirement);
      const auto is_bound = [&](Expr symbol) { return sizes_.find(symbol).has_value(); };
      if (std::all_of(symbols.begin(), symbols.end(), is_bound)) requirements_.push_back(&requirement);
    }
  }

  const std::vector<Expr>& symbols() const { return symbols_; }
  std::int64_t hint(Expr symbol) const { return sizes_(symbol); }

  void mend_hints() {
    constexpr int max_changes = 16;
    int changes = 0;
    while (changes < max_changes && mend_first_failure()) ++changes;
  }

  /// Below it, a requirement on this symbol alone fails. It is 0 if no size up to the hint is legal.
  std::int64_t least_size(Expr symbol) const {
    std::vector<const ir::Requirement*> own = requirements_;
    std::erase_if(own, [&](const ir::Requirement* other) { return symbols_in(*other) != Dims{symbol}; });
    Bindings trial;
    for (std::int64_t size = 0; size <= std::min(hint(symbol), max_distance); ++size) {
      trial.set(symbol, size);
      if (std::all_of(own.begin(), own.end(),
                      [&](const ir::Requirement* each) { return holds(*each, trial); }))
        return size;
    }
    return 0;
  }

 private:
  static constexpr std::int64_t max_distance = 4096;

  static std::vector<Expr> symbols_in(const ir::Requirement& requirement) {
    std::vector<Expr> symbols;
    collect_variables(requirement.left, symbols);
    collect_variables(requirement.right, symbols);
    return symbols;
  }

  static bool holds(const ir::Requirement& requirement, const Bindings& sizes) {
    try {
      return requirement.holds(sizes);
    } catch (const Error&) {
      return false;  // The sizes overflow.
    }
  }

  /// How many requirements hold before the first that fails.
  std::size_t progress() const {
    const auto fails = [&](const ir::Requirement* requirement) { return !holds(*requirement, sizes_); };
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
    const std::int64_t start = sizes_(symbols[0]);
    const auto assign = [&](std::int64_t size) {
      for (const Expr symbol : symbols) sizes_.set(symbol, size);
    };
    for (std::int64_t distance = 1; distance <= max_distance && trials_left_ > 0; ++distance) {
      for (const std::int64_t size : {start + distance, start - distance}) {
        if (size < 1) continue;
        assign(size);
        --trials_left_;
        if (!holds(*requirements_[failure], sizes_)) continue;
        const std::size_t reached = progress();
        if (reached > failure) return true;
        trials_left_ -= static_cast<std::int64_t>(reached);
      }
    }
    assign(start);
    return false;
  }

  std::vector<Expr> symbols_;
  std::vector<Expr> free_;  ///< Those whose hints may change.
  std::vector<const ir::Requirement*> requirements_;
  Bindings sizes_;
  std::int64_t trials_left_ = 50'000;  ///< Bounds the time spent on a graph that no sizes fit.
};

}  // namespace

Symbols refine_symbols(const ir::Module& module, const ImportOptions& options) {
  Search search(module, options);
  search.mend_hints();
  const bool narrows = has_choices(module);
  Symbols refined;
  bool is_new = false;
  for (const Expr symbol : search.symbols()) {
    const Range range{.low = narrows ? search.least_size(symbol) : 0};
    const Expr better = Expr::symbol(symbol.name(), range, search.hint(symbol));
    refined[symbol.name()] = better;
    is_new = is_new || better != symbol;
  }
  return is_new ? refined : Symbols();
}

}  // namespace gk::onnx
