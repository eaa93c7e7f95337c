// Proofs of inequalities: intervals first, then elimination of one atom after another.
#include <algorithm>
#include <tuple>

#include "sym/polynomial.h"

namespace gk::sym {
namespace {

using Kind = Expr::Kind;

constexpr std::int64_t kBottom = INT64_MIN;
constexpr std::int64_t kTop = INT64_MAX;

bool is_unbounded(std::int64_t bound) { return bound == kBottom || bound == kTop; }
std::int64_t saturate(Wide value) {
  return static_cast<std::int64_t>(std::clamp<Wide>(value, kBottom, kTop));
}

std::int64_t multiply_bounds(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (is_unbounded(a) || is_unbounded(b)) return (a < 0) == (b < 0) ? kTop : kBottom;
  return saturate(Wide{a} * b);
}

Range divide_ranges(Range a, Range b) {
  if (b.low < 0) return {kBottom, kTop};
  const auto quotient = [](std::int64_t x, std::int64_t y) {
    return is_unbounded(x) ? x : saturate(combine_values(Kind::div, x, std::max<std::int64_t>(y, 1)));
  };
  const Range range{quotient(a.low, a.low < 0 ? b.low : b.high),
                    quotient(a.high, a.high < 0 ? b.high : b.low)};
  return b.low > 0 ? range
                   : Range{std::min<std::int64_t>(range.low, 0), std::max<std::int64_t>(range.high, 0)};
}

/// Nothing if a term is unbounded below.
std::optional<Wide> lowest_value(const Polynomial& polynomial) {
  Wide lowest = 0;
  for (const Term& term : polynomial) {
    if (term.atoms.empty()) {
      lowest += term.coefficient;
      continue;
    }
    Range range{saturate(term.coefficient), saturate(term.coefficient)};
    for (const Expr atom : term.atoms) range = combine_ranges(Kind::product, range, atom.range());
    if (range.low == kBottom) return std::nullopt;
    lowest += range.low;
  }
  return lowest;
}

class Prover {
 public:
  bool nonnegative(const Polynomial& polynomial) {
    if (const auto lowest = lowest_value(polynomial); lowest && *lowest >= 0) return true;
    const std::optional<Expr> atom = next_atom(polynomial);
    if (!atom || --budget_ < 0 || is_huge(polynomial)) return false;
    const std::optional<Linear> linear = split_linear(polynomial, *atom);
    if (!linear) return false;
    if (nonnegative(linear->factor)) return eliminate(*linear, *atom, true);
    return nonnegative(add({}, linear->factor, -1)) && eliminate(*linear, *atom, false);
  }

 private:
  static bool is_huge(const Polynomial& polynomial) {
    constexpr Wide kLimit = Wide{1} << 62;
    return std::any_of(polynomial.begin(), polynomial.end(), [](const Term& term) {
      return term.coefficient > kLimit || term.coefficient < -kLimit;
    });
  }

  /// Indices go before the sizes that bound them, and outer atoms before those inside them.
  static std::optional<Expr> next_atom(const Polynomial& polynomial) {
    const auto rank = [](Expr atom) {
      return std::tuple(atom.has_index(), atom.kind() > Kind::index, atom.node().depth);
    };
    std::optional<Expr> best;
    for (const Term& term : polynomial) {
      for (const Expr atom : term.atoms) {
        if (!best || rank(atom) > rank(*best)) best = atom;
      }
    }
    return best;
  }

  bool holds_at(const Linear& linear, Expr value) {
    return nonnegative(add(multiply(linear.factor, expand(value)), linear.rest));
  }

  /// Replaces the atom by its worst case: a lower bound if the polynomial rises with it, else an upper one.
  bool eliminate(const Linear& linear, Expr atom, bool rises) {
    const std::span<const Expr> operands = atom.operands();
    switch (atom.kind()) {
      case Kind::index: return holds_at(linear, rises ? 0 : atom.extent() - 1);
      case Kind::min:
      case Kind::max:
      case Kind::stretch:
        if (atom.kind() == (rises ? Kind::max : Kind::min)) {
          return holds_at(linear, operands[0]) || holds_at(linear, operands[1]);
        }
        return holds_at(linear, operands[0]) && holds_at(linear, operands[1]);
      case Kind::div:
        if (eliminate_quotient(linear, operands[0], operands[1], rises)) return true;
        break;
      default: break;
    }
    const std::int64_t bound = rises ? atom.range().low : atom.range().high;
    return !is_unbounded(bound) && holds_at(linear, bound);
  }

  /// Uses x - d < d * (x / d) <= x. Indices are only divided by extents, which are not 0 where a loop runs.
  bool eliminate_quotient(const Linear& linear, Expr x, Expr d, bool rises) {
    if (d.range().low < (x.has_index() ? 0 : 1)) return false;
    const Polynomial divisor = expand(d);
    const Polynomial slack = add(divisor, constant(-1));
    const Polynomial multiple = rises ? add(expand(x), slack, -1) : expand(x);
    if (const auto factor = divide_exactly(linear.factor, divisor)) {
      return nonnegative(add(multiply(*factor, multiple), linear.rest));
    }
    // For an integer p, d * p > -d already means p >= 0.
    return nonnegative(add(add(multiply(linear.factor, multiple), multiply(linear.rest, divisor)), slack));
  }

  int budget_ = 64;
};

}  // namespace

Range combine_ranges(Kind kind, Range a, Range b) {
  switch (kind) {
    case Kind::sum:
      return {a.low == kBottom || b.low == kBottom ? kBottom : saturate(Wide{a.low} + b.low),
              a.high == kTop || b.high == kTop ? kTop : saturate(Wide{a.high} + b.high)};
    case Kind::product: {
      const auto [low, high] = std::minmax({multiply_bounds(a.low, b.low), multiply_bounds(a.low, b.high),
                                            multiply_bounds(a.high, b.low), multiply_bounds(a.high, b.high)});
      return {low, high};
    }
    case Kind::min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Kind::max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Kind::stretch: return {std::min(a.low, b.low), std::max(a.high, b.high)};
    default: return divide_ranges(a, b);
  }
}

bool provably_nonnegative(const Polynomial& polynomial) { return Prover().nonnegative(polynomial); }

}  // namespace gk::sym

namespace gk {
namespace {

bool provably_apart(Expr a, Expr b, int gap) {
  if (a.is_constant() && b.is_constant()) return sym::Wide{a.value()} + gap <= b.value();
  // Hints are values that the symbols can take, so they refute most false claims at once.
  if (!a.has_index() && !b.has_index() && sym::Wide{a.hint()} + gap > b.hint() && a.hint() != INT64_MAX)
    return false;
  return sym::provably_nonnegative(
      sym::add(sym::add(sym::expand(b), sym::expand(a), -1), sym::constant(-gap)));
}

}  // namespace

bool provably_le(Expr a, Expr b) { return a == b || provably_apart(a, b, 0); }
bool provably_lt(Expr a, Expr b) { return a != b && provably_apart(a, b, 1); }

}  // namespace gk
