// Arithmetic on expressions, and the rules that keep it simple.
#include <algorithm>
#include <mutex>
#include <numeric>
#include <unordered_map>

#include "base/hash.h"
#include "sym/polynomial.h"

namespace gk {
namespace {

using Kind = Expr::Kind;
using sym::collapse;
using sym::expand;
using sym::Polynomial;
using sym::Term;

/// The terms that share their index-dependent atoms, as `indices * factor`.
struct Group {
  Term indices;
  Polynomial factor;
};

std::vector<Group> group_by_indices(const Polynomial& polynomial) {
  std::vector<Group> groups;
  for (const Term& term : polynomial) {
    Term indices{1, {}};
    Term rest{term.coefficient, {}};
    for (const Expr atom : term.atoms) (atom.has_index() ? indices : rest).atoms.push_back(atom);
    auto group = std::find_if(groups.begin(), groups.end(),
                              [&](const Group& other) { return other.indices.atoms == indices.atoms; });
    if (group == groups.end()) group = groups.insert(group, {std::move(indices), {}});
    group->factor.push_back(std::move(rest));
  }
  return groups;
}

/// a = b * quotient + rest, with the parts of a that b plainly divides in the quotient.
struct Division {
  Expr quotient;
  Expr rest;
};

Division take_multiples(Expr a, Expr b) {
  const Polynomial dividend = expand(a);
  const Polynomial divisor = expand(b);
  Polynomial quotient;
  if (divisor.size() > 1) {
    for (const Group& group : group_by_indices(dividend)) {
      if (const auto part = sym::divide_exactly(group.factor, divisor)) {
        quotient = sym::add(std::move(quotient), sym::multiply({group.indices}, *part));
      }
    }
  } else {
    for (const Term& term : dividend) {
      if (term.atoms.empty() && b.is_constant()) {
        quotient = sym::add(std::move(quotient),
                            sym::constant(sym::combine_values(Kind::div, term.coefficient, b.value())));
      } else if (const auto part = sym::divide_exactly({term}, divisor)) {
        quotient = sym::add(std::move(quotient), *part);
      }
    }
  }
  return {collapse(quotient), collapse(sym::add(dividend, sym::multiply(quotient, divisor), -1))};
}

/// Proper factors of b that also divide some part of a, largest first where that is known.
std::vector<Expr> shared_factors(Expr a, Expr b) {
  std::vector<Expr> factors;
  const auto offer = [&](Expr factor) {
    if (factor != 1 && factor.range().low >= 0 &&
        std::find(factors.begin(), factors.end(), factor) == factors.end()) {
      factors.push_back(factor);
    }
  };
  const Polynomial dividend = expand(a);
  if (a.has_index()) {
    for (const Group& group : group_by_indices(dividend)) {
      for (const Expr factor : {collapse(group.factor), -collapse(group.factor)}) {
        if (factor != b && exact_div(b, factor)) offer(factor);
      }
    }
  }
  for (const Term& term : dividend) {
    const std::int64_t factor = std::gcd(static_cast<std::int64_t>(term.coefficient), b.known_divisor());
    if (!term.atoms.empty() && b != factor) offer(factor);
  }
  std::stable_sort(factors.begin(), factors.end(), [](Expr x, Expr y) { return x.hint() > y.hint(); });
  return factors;
}

bool has_only_atoms_of(Expr expr, Expr source) {
  for (const Term& term : expand(expr)) {
    const auto is_known = [&](Expr atom) { return source.contains(atom); };
    if (!std::all_of(term.atoms.begin(), term.atoms.end(), is_known)) return false;
  }
  return true;
}

/// a / b for a positive b that divides no part of a.
Expr divide_rest(Expr a, Expr b) {
  if (provably_le(0, a) && provably_lt(a, b)) return 0;

  // a / (g * h) is (a / g) / h, which is simpler if the first division leaves nothing new.
  for (const Expr factor : shared_factors(a, b)) {
    const std::optional<Expr> cofactor = exact_div(b, factor);
    if (!cofactor) continue;
    const Expr reduced = floor_div(a, factor);
    if (has_only_atoms_of(reduced, a)) return floor_div(reduced, *cofactor);
  }

  // (x / c + k) / b is (x + k * c) / (c * b).
  const Polynomial terms = expand(a);
  const bool one_atom = terms.front().coefficient == 1 && terms.front().atoms.size() == 1 &&
                        (terms.size() == 1 || terms[1].atoms.empty());
  if (one_atom && terms.front().atoms.front().kind() == Kind::div) {
    const Expr inner = terms.front().atoms.front();
    const Expr c = inner.operands()[1];
    constexpr std::int64_t kSmall = std::int64_t{1} << 31;
    if (c.range().low >= (a.has_index() ? 0 : 1) && c.hint() < kSmall && b.hint() < kSmall) {
      const auto [quotient, rest] = take_multiples(inner.operands()[0] + (a - inner) * c, c * b);
      return provably_le(0, rest) && provably_lt(rest, c * b)
                 ? quotient
                 : quotient + sym::intern(Kind::div, {rest, c * b});
    }
  }
  return sym::intern(Kind::div, {a, b});
}

Expr divide(Expr a, Expr b) {
  if (b.is_constant() && b.value() < 0) return floor_div(-a, -b);
  if (const auto quotient = exact_div(a, b)) return *quotient;
  if (!provably_le(0, b) && !a.has_index()) return sym::intern(Kind::div, {a, b});
  const auto [quotient, rest] = take_multiples(a, b);
  return rest == 0 ? quotient : quotient + divide_rest(rest, b);
}

struct PairHash {
  std::size_t operator()(const std::pair<Expr, Expr>& pair) const noexcept {
    return mix_hash(pair.first.hash(), pair.second.hash());
  }
};

Expr commutative(Kind kind, Expr a, Expr b) {
  return sym::comes_before(a, b) ? sym::intern(kind, {a, b}) : sym::intern(kind, {b, a});
}

bool is_operand(Expr part, Expr whole, Kind kind) {
  return whole.kind() == kind && (whole.operands()[0] == part || whole.operands()[1] == part);
}

Expr combine(Kind kind, Expr a, Expr b) {
  switch (kind) {
    case Kind::sum: return a + b;
    case Kind::product: return a * b;
    case Kind::min: return min(a, b);
    case Kind::max: return max(a, b);
    case Kind::stretch: return stretch(a, b);
    default: return floor_div(a, b);
  }
}

}  // namespace

Expr operator+(Expr a, Expr b) {
  if (a == 0 || b == 0) return a == 0 ? b : a;
  return collapse(sym::add(expand(a), expand(b)));
}

Expr operator-(Expr a, Expr b) { return b == 0 ? a : collapse(sym::add(expand(a), expand(b), -1)); }
Expr operator-(Expr a) { return 0 - a; }

Expr operator*(Expr a, Expr b) {
  if (a == 1 || b == 1) return a == 1 ? b : a;
  return collapse(sym::multiply(expand(a), expand(b)));
}

Expr floor_div(Expr a, Expr b) {
  if (b == 1) return a;
  if (a == 0 || b == 0) return 0;
  if (a.is_constant() && b.is_constant()) {
    return collapse(sym::constant(sym::combine_values(Kind::div, a.value(), b.value())));
  }
  // Identical layers ask the same questions, and the proofs behind an answer are slow.
  static std::recursive_mutex mutex;
  static auto& answers = *new std::unordered_map<std::pair<Expr, Expr>, Expr, PairHash>;
  const std::scoped_lock lock(mutex);
  if (const auto known = answers.find({a, b}); known != answers.end()) return known->second;
  const Expr quotient = divide(a, b);
  answers.emplace(std::pair(a, b), quotient);
  return quotient;
}

Expr ceil_div(Expr a, Expr b) { return floor_div(a + b - 1, b); }
Expr mod(Expr a, Expr b) { return a - b * floor_div(a, b); }

Expr min(Expr a, Expr b) {
  if (provably_le(a, b) || is_operand(b, a, Kind::min)) return a;
  if (provably_le(b, a) || is_operand(a, b, Kind::min)) return b;
  return commutative(Kind::min, a, b);
}

Expr max(Expr a, Expr b) {
  if (provably_le(b, a) || is_operand(b, a, Kind::max)) return a;
  if (provably_le(a, b) || is_operand(a, b, Kind::max)) return b;
  return commutative(Kind::max, a, b);
}

Expr stretch(Expr a, Expr b) {
  if (a == 1) return b;
  if (a == b || b == 1 || provably_ne(a, 1) || is_operand(b, a, Kind::stretch)) return a;
  return sym::intern(Kind::stretch, {a, b});
}

Expr product(std::span<const Expr> factors) {
  return std::accumulate(factors.begin(), factors.end(), Expr(1), [](Expr a, Expr b) { return a * b; });
}

std::optional<Expr> exact_div(Expr a, Expr b) {
  const auto quotient = sym::divide_exactly(expand(a), expand(b));
  return quotient ? std::optional(collapse(*quotient)) : std::nullopt;
}

Expr substitute(Expr expr, const Substitution& substitution) {
  for (const auto& [from, to] : substitution) {
    if (from == expr) return to;
  }
  const auto is_affected = [&](const auto& pair) { return expr.contains(pair.first); };
  if (std::none_of(substitution.begin(), substitution.end(), is_affected)) return expr;
  const std::span<const Expr> operands = expr.operands();
  Expr result = substitute(operands.front(), substitution);
  for (const Expr operand : operands.subspan(1)) {
    result = combine(expr.kind(), result, substitute(operand, substitution));
  }
  return result;
}

std::optional<Expr> coefficient(Expr expr, Expr atom) {
  if (!expr.contains(atom)) return Expr(0);
  const auto linear = sym::split_linear(expand(expr), atom);
  if (!linear) return std::nullopt;
  const Expr factor = collapse(linear->factor);
  if (factor.contains(atom) || collapse(linear->rest).contains(atom)) return std::nullopt;
  return factor;
}

}  // namespace gk
