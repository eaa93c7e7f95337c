// Symbolic integers, for both dimensions and loop indices.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace gk {

/// Inclusive bounds. The ends of int64 stand for "unbounded".
struct Range {
  std::int64_t low = 0;
  std::int64_t high = std::numeric_limits<std::int32_t>::max();
};

/// An immutable, interned integer expression: a polynomial over atoms, always in canonical form, so `==` is a
/// pointer comparison. Equal expressions have equal values; unequal ones may too. Interned expressions are
/// never freed, so a run evaluates them and makes none.
class Expr {
 public:
  enum class Kind : std::uint8_t {
    constant,
    symbol,  ///< A size, known when a run starts or once some data is computed.
    index,   ///< A loop variable in [0, extent).
    div,     ///< Floor division of two operands; 0 where the divisor is 0.
    min,
    max,
    stretch,  ///< The size that two sizes broadcast to: the second if the first is 1, else the first.
    product,  ///< An optional constant, then atoms (the kinds from symbol to stretch).
    sum,      ///< Products or atoms, then an optional constant.
  };

  Expr() : Expr(0) {}
  Expr(std::int64_t value);  // NOLINT(google-explicit-constructor): sizes mix freely with integers.

  /// `hint` is a typical value. It guides speed and never decides legality.
  static Expr symbol(std::string_view name, Range range = {}, std::int64_t hint = 1);
  /// A symbol unlike any other, named after `prefix`.
  static Expr fresh(std::string_view prefix, Range range = {}, std::int64_t hint = 1);
  /// The loop variable with this number and extent; the constant 0 if the extent is 1.
  static Expr index(int number, Expr extent);

  Kind kind() const;
  std::span<const Expr> operands() const;
  std::optional<std::int64_t> constant() const;
  bool is_constant() const { return kind() == Kind::constant; }
  /// The value of an expression that must be constant.
  std::int64_t value() const;
  const std::string& name() const;  ///< Of a symbol. It is text from the model: never print it into code.
  int number() const;               ///< Of an index.
  Expr extent() const;              ///< Of an index.

  Range range() const;
  std::int64_t hint() const;
  /// Depends only on structure, so it is the same in every process.
  std::uint64_t hash() const;
  bool has_index() const;
  bool contains(Expr atom) const;
  /// The largest constant known to divide the expression; 0 for 0.
  std::int64_t known_divisor() const;

  friend bool operator==(Expr a, Expr b) { return a.node_ == b.node_; }

  struct Node;
  explicit Expr(const Node& node) : node_(&node) {}
  const Node& node() const { return *node_; }

 private:
  const Node* node_;
};

using Dims = std::vector<Expr>;

Expr operator+(Expr a, Expr b);
Expr operator-(Expr a, Expr b);
Expr operator-(Expr a);
Expr operator*(Expr a, Expr b);
Expr floor_div(Expr a, Expr b);
Expr ceil_div(Expr a, Expr b);  ///< For a positive divisor.
/// a - b * floor_div(a, b). It has no atom of its own, so split indices recombine by plain algebra.
Expr mod(Expr a, Expr b);
Expr min(Expr a, Expr b);
Expr max(Expr a, Expr b);
Expr stretch(Expr a, Expr b);
Expr product(std::span<const Expr> factors);

/// a / b where b divides a as a polynomial.
std::optional<Expr> exact_div(Expr a, Expr b);

/// True only if the relation holds for all values of the symbols and indices. False means "not known".
bool provably_le(Expr a, Expr b);
bool provably_lt(Expr a, Expr b);
inline bool provably_ne(Expr a, Expr b) { return provably_lt(a, b) || provably_lt(b, a); }

/// Replaces symbols and indices, all at once, and simplifies.
using Substitution = std::vector<std::pair<Expr, Expr>>;
Expr substitute(Expr expr, const Substitution& substitution);

/// The c in `expr = c * atom + rest`, where neither c nor rest holds `atom`; nothing if there is none.
std::optional<Expr> coefficient(Expr expr, Expr atom);

/// Appends the symbols and indices of `expr` that `variables` lacks. Extents of indices are not entered.
void collect_variables(Expr expr, std::vector<Expr>& variables);

std::string to_string(Expr expr);
std::string to_string(const Dims& dims);  ///< As "{batch, 3, 224}".

Dims to_dims(std::span<const std::int64_t> sizes);
/// The sizes, if all are constant.
std::optional<std::vector<std::int64_t>> to_constants(std::span<const Expr> dims);
Dims dense_strides(std::span<const Expr> dims);

/// Values for symbols (and, in an interpreter, indices).
class Bindings {
 public:
  void set(Expr variable, std::int64_t value);
  std::optional<std::int64_t> find(Expr variable) const;
  /// Throws if a variable has no value, or on overflow.
  std::int64_t operator()(Expr expr) const;
  std::vector<std::int64_t> operator()(std::span<const Expr> dims) const;
  const std::vector<std::pair<Expr, std::int64_t>>& values() const { return values_; }

 private:
  std::vector<std::pair<Expr, std::int64_t>> values_;
};

}  // namespace gk

template <>
struct std::hash<gk::Expr> {
  std::size_t operator()(gk::Expr expr) const noexcept { return expr.hash(); }
};
