// The working form of expressions. Private to src/sym.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sym/expr.h"

namespace gk {

struct Expr::Node {
  Kind kind = Kind::constant;
  std::int64_t value = 0;  ///< Of a constant; the number of an index.
  std::string name;
  std::vector<Expr> operands;  ///< An index keeps its extent here.
  Range range;
  std::int64_t hint = 0;
  std::uint64_t hash = 0;
  int depth = 0;  ///< Greater than that of any expression inside it.
  bool has_index = false;
};

namespace sym {

/// Wide enough that sums and products of 64-bit values are exact.
__extension__ using Wide = __int128;

struct Term {
  Wide coefficient = 0;
  std::vector<Expr> atoms;  ///< Sorted.
};

/// Terms in a monomial order, highest first, with no zero coefficient.
using Polynomial = std::vector<Term>;

/// The one node of a compound kind with these operands. It simplifies nothing.
Expr intern(Expr::Kind kind, std::vector<Expr> operands);

/// An order that is the same in every process.
bool comes_before(Expr a, Expr b);

Polynomial expand(Expr expr);
Expr collapse(const Polynomial& polynomial);

Polynomial constant(Wide value);
/// a + scale * b
Polynomial add(Polynomial a, const Polynomial& b, Wide scale = 1);
Polynomial multiply(const Polynomial& a, const Polynomial& b);
std::optional<Polynomial> divide_exactly(Polynomial a, const Polynomial& b);

/// The polynomial as `factor * atom + rest`, if no term holds the atom twice.
struct Linear {
  Polynomial factor;
  Polynomial rest;
};
std::optional<Linear> split_linear(const Polynomial& polynomial, Expr atom);

/// Interval arithmetic for a compound kind.
Range combine_ranges(Expr::Kind kind, Range a, Range b);
/// The value of a compound kind, exact.
Wide combine_values(Expr::Kind kind, Wide a, Wide b);

bool provably_nonnegative(const Polynomial& polynomial);

}  // namespace sym
}  // namespace gk
