#include "sym/polynomial.h"

#include <algorithm>
#include <iterator>
#include <tuple>

#include "base/error.h"

namespace gk::sym {
namespace {

using Kind = Expr::Kind;

/// Graded lexicographic order, which multiplication preserves, as long division needs.
bool is_higher(const Term& a, const Term& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::lexicographical_compare(a.atoms.begin(), a.atoms.end(), b.atoms.begin(), b.atoms.end(),
                                      comes_before);
}

Polynomial normalize(Polynomial terms) {
  std::sort(terms.begin(), terms.end(), is_higher);
  Polynomial merged;
  for (Term& term : terms) {
    if (!merged.empty() && merged.back().atoms == term.atoms) {
      merged.back().coefficient += term.coefficient;
    } else {
      merged.push_back(std::move(term));
    }
  }
  std::erase_if(merged, [](const Term& term) { return term.coefficient == 0; });
  return merged;
}

[[noreturn]] void overflow() { fail(ErrorKind::invalid_model, "a size or index does not fit in 64 bits"); }

Wide times(Wide a, Wide b) {
  Wide result = 0;
  if (__builtin_mul_overflow(a, b, &result)) overflow();
  return result;
}

Term expand_term(Expr expr) {
  if (expr.is_constant()) return {expr.value(), {}};
  if (expr.kind() != Kind::product) return {1, {expr}};
  const std::span<const Expr> factors = expr.operands();
  const bool scaled = factors.front().is_constant();
  return {scaled ? factors.front().value() : 1, {factors.begin() + static_cast<int>(scaled), factors.end()}};
}

Expr collapse_term(const Term& term) {
  const auto coefficient = static_cast<std::int64_t>(term.coefficient);
  if (coefficient != term.coefficient) overflow();
  std::vector<Expr> factors = term.atoms;
  if (coefficient != 1 || factors.empty()) factors.insert(factors.begin(), coefficient);
  return factors.size() == 1 ? factors.front() : intern(Kind::product, std::move(factors));
}

}  // namespace

bool comes_before(Expr a, Expr b) {
  if (a == b) return false;
  const Expr::Node& x = a.node();
  const Expr::Node& y = b.node();
  return std::tie(x.kind, x.value, x.name, x.hash) < std::tie(y.kind, y.value, y.name, y.hash);
}

Polynomial constant(Wide value) { return value == 0 ? Polynomial{} : Polynomial{{value, {}}}; }

Polynomial expand(Expr expr) {
  if (expr.is_constant()) return constant(expr.value());
  if (expr.kind() != Kind::sum) return {expand_term(expr)};
  Polynomial terms;
  for (const Expr term : expr.operands()) terms.push_back(expand_term(term));
  return terms;
}

Expr collapse(const Polynomial& polynomial) {
  if (polynomial.empty()) return 0;
  std::vector<Expr> terms;
  for (const Term& term : polynomial) terms.push_back(collapse_term(term));
  return terms.size() == 1 ? terms.front() : intern(Kind::sum, std::move(terms));
}

Polynomial add(Polynomial a, const Polynomial& b, Wide scale) {
  for (const Term& term : b) a.push_back({times(term.coefficient, scale), term.atoms});
  return normalize(std::move(a));
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  // Repeated squaring in a model's shape arithmetic would otherwise take all memory.
  constexpr std::size_t kMostTerms = 1U << 14U;
  constexpr std::size_t kMostFactors = 256;
  if (a.size() * b.size() > kMostTerms ||
      (!a.empty() && !b.empty() && a.front().atoms.size() + b.front().atoms.size() > kMostFactors)) {
    fail(ErrorKind::unsupported,
         "a size is too intricate a function of the inputs' sizes: pin some dimensions");
  }
  Polynomial terms;
  for (const Term& x : a) {
    for (const Term& y : b) {
      Term& term = terms.emplace_back(Term{times(x.coefficient, y.coefficient), {}});
      std::merge(x.atoms.begin(), x.atoms.end(), y.atoms.begin(), y.atoms.end(),
                 std::back_inserter(term.atoms), comes_before);
    }
  }
  return normalize(std::move(terms));
}

std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b) {
  if (b.empty()) return std::nullopt;
  const Term& divisor = b.front();
  Polynomial quotient;
  while (!a.empty()) {
    const Term& lead = a.front();
    if (lead.coefficient % divisor.coefficient != 0) return std::nullopt;
    Term term{lead.coefficient / divisor.coefficient, {}};
    std::set_difference(lead.atoms.begin(), lead.atoms.end(), divisor.atoms.begin(), divisor.atoms.end(),
                        std::back_inserter(term.atoms), comes_before);
    if (term.atoms.size() + divisor.atoms.size() != lead.atoms.size()) return std::nullopt;
    a = add(std::move(a), multiply({term}, b), -1);
    quotient.push_back(std::move(term));
  }
  return quotient;
}

std::optional<Linear> split_linear(const Polynomial& polynomial, Expr atom) {
  Linear linear;
  for (Term term : polynomial) {
    const std::size_t power = std::erase(term.atoms, atom);
    if (power > 1) return std::nullopt;
    (power == 1 ? linear.factor : linear.rest).push_back(std::move(term));
  }
  return linear;
}

}  // namespace gk::sym
