// Exporters compute one size in several ways, such as (h + 1) / 2 and max(0, h - 1) / 2 + 1, which agree on
// every input that the model accepts. Left so, they would cost kernels run-time broadcasts and divisions.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "ops/table.h"
#include "passes/rules.h"

namespace gk::passes {
namespace {

using ir::Requirement;
using Kind = Expr::Kind;

/// How far to search for the least size that a model accepts.
constexpr std::int64_t kSearchedSizes = 1024;
/// Each round can find one more factor of a size, as for each level of a U-Net.
constexpr int kMaxRounds = 8;

/// `expr` with `change` applied to each of its parts, innermost first.
Expr transform(Expr expr, const std::function<Expr(Expr)>& change) {
  Dims parts;
  for (const Expr operand : expr.operands()) parts.push_back(transform(operand, change));
  switch (expr.kind()) {
    case Kind::div: return change(parts[1] == 0 ? 0 : floor_div(parts[0], parts[1]));
    case Kind::min: return change(min(parts[0], parts[1]));
    case Kind::max: return change(max(parts[0], parts[1]));
    case Kind::stretch: return change(stretch(parts[0], parts[1]));
    case Kind::product: return product(parts);
    case Kind::sum: return std::accumulate(parts.begin(), parts.end(), Expr(0));
    default: return change(expr);
  }
}

std::vector<Expr> variables_of(const Requirement& requirement) {
  std::vector<Expr> variables;
  collect_variables(requirement.left, variables);
  collect_variables(requirement.right, variables);
  return variables;
}

/// What is known of one symbol of the inputs: it is a multiple of `factor`, within `range`.
struct SizeFacts {
  Range range;
  std::int64_t factor = 1;
  std::vector<const Requirement*> requirements;  ///< Those that name no other symbol.

  /// A symbol for the size over its factor, whose range lets expressions simplify.
  Expr quotient(Expr symbol) const {
    return Expr::symbol("quotient of " + symbol.name(),
                        {(range.low + factor - 1) / factor, range.high / factor});
  }

  void narrow(Expr symbol) {
    for (const Requirement* requirement : requirements) {
      if (requirement->kind != Requirement::Kind::at_most || requirement->left != symbol) continue;
      range.high = std::min(range.high, requirement->right.constant().value_or(range.high));
    }
    // Two legal sizes are kept apart, so that the symbol does not turn into a constant.
    for (std::int64_t low = range.low; low < std::min(range.high, range.low + kSearchedSizes); ++low) {
      Bindings sizes;
      sizes.set(symbol, low);
      if (std::ranges::all_of(requirements,
                              [&](const Requirement* requirement) { return requirement->holds(sizes); })) {
        range.low = low;
        return;
      }
    }
    range = symbol.range();
  }
};

/// Spells sizes as plainly as the requirements allow. Those on the inputs are checked before anything runs.
class Speller {
 public:
  explicit Speller(const ir::Module& module) {
    for (const Value parameter : module.parameters()) {
      for (const Expr size : parameter->dims()) {
        if (size.kind() == Kind::symbol && size.range().low >= 0) facts_[size].range = size.range();
      }
    }
    for (const Requirement& requirement : module.requirements()) {
      const std::vector<Expr> variables = variables_of(requirement);
      if (!std::ranges::all_of(variables, [&](Expr symbol) { return facts_.contains(symbol); })) continue;
      if (variables.size() == 1) facts_[variables[0]].requirements.push_back(&requirement);
      if (requirement.kind == Requirement::Kind::equal) equalities_.push_back(&requirement);
    }
    for (auto& [symbol, facts] : facts_) facts.narrow(symbol);
    for (int round = 0; round < kMaxRounds; ++round) {
      if (!learn()) break;
    }
  }

  Expr operator()(Expr size) {
    if (size.is_constant()) return size;
    const auto [known, is_new] = spelled_.try_emplace(size);
    if (is_new) known->second = substitute(in_quotients(size), back_);
    return known->second;
  }

  Dims operator()(Dims dims) {
    for (Expr& size : dims) size = (*this)(size);
    return dims;
  }

 private:
  Expr in_quotients(Expr size) const {
    return transform(size, [this](Expr part) {
      const auto known = replacements_.find(part);
      return known == replacements_.end() ? part : known->second;
    });
  }

  void restate_symbols() {
    back_.clear();
    for (const auto& [symbol, facts] : facts_) {
      const Expr quotient = facts.quotient(symbol);
      replacements_[symbol] = quotient * facts.factor;
      back_.emplace_back(quotient, floor_div(symbol, facts.factor));
    }
  }

  /// Whether anything new follows from the equalities.
  bool learn() {
    restate_symbols();
    bool learnt = false;
    for (const Requirement* equality : equalities_) {
      const Expr left = in_quotients(equality->left);
      const Expr right = in_quotients(equality->right);
      if (left == right) continue;
      learnt |= learn_choice(left, right) || learn_choice(right, left) || learn_factor(left, right) ||
                learn_factor(right, left);
    }
    return learnt;
  }

  /// As in min(512, length) = length.
  bool learn_choice(Expr choice, Expr chosen) {
    const bool chooses =
        choice.kind() == Kind::min || choice.kind() == Kind::max || choice.kind() == Kind::stretch;
    return chooses && std::ranges::count(choice.operands(), chosen) > 0 &&
           replacements_.emplace(choice, chosen).second;
  }

  /// As in height = 8 * ((height + 7) / 8).
  bool learn_factor(Expr quotient, Expr multiple) {
    const std::int64_t factor = multiple.known_divisor();
    if (quotient.kind() != Kind::symbol || multiple.is_constant() || !multiple.contains(quotient) ||
        factor <= 1)
      return false;
    for (auto& [symbol, facts] : facts_) {
      if (facts.quotient(symbol) != quotient || facts.range.high / facts.factor / factor <= facts.range.low)
        continue;
      facts.factor *= factor;
      restate_symbols();
      return true;
    }
    return false;
  }

  std::unordered_map<Expr, SizeFacts> facts_;
  std::vector<const Requirement*> equalities_;
  std::unordered_map<Expr, Expr> replacements_;
  Substitution back_;
  std::unordered_map<Expr, Expr> spelled_;
};

void respell(Value value, Speller& spell) {
  ir::Attributes attributes = value->attributes;
  for (const ir::Attributes::Entry& entry : value->attributes.entries()) {
    if (const auto* size = std::get_if<Expr>(&entry.value)) attributes.set({entry.name, spell(*size)});
    if (const auto* dims = std::get_if<Dims>(&entry.value)) attributes.set({entry.name, spell(*dims)});
  }
  value->attributes = std::move(attributes);
  std::vector<Requirement> implied;
  value->type = ops::infer_type(*value, implied);
}

}  // namespace

bool respell_sizes(ir::Module& module) {
  Speller spell(module);
  const Values order = module.sorted();
  const auto is_plain = [&](Value value) {
    return value->is(Op::param) || spell(value->dims()) == value->dims();
  };
  if (std::ranges::all_of(order, is_plain)) return false;

  for (const Value value : order) {
    if (!value->is(Op::param)) {
      respell(value, spell);
    } else if (const Dims dims = spell(value->dims()); dims != value->dims()) {
      module.replace(value, module.add({.op = Op::reshape,
                                        .inputs = {value},
                                        .attributes = {{"dims", dims}},
                                        .type = {value->dtype(), dims},
                                        .origin = value->origin}));
    }
  }
  return true;
}

}  // namespace gk::passes
