// What the names in a graph stand for.
#pragma once

#include <functional>
#include <limits>
#include <unordered_map>

#include "import/aten/graph.h"
#include "ops/builder.h"

namespace gk::aten {

struct Parts {
  ir::Value real = nullptr;
  ir::Value imaginary = nullptr;  ///< Null for a real tensor.
};

class Scope {
 public:
  explicit Scope(const std::map<std::string, Symbol>& symbols) : symbols_(symbols) {}

  /// For a body, with the same symbols. `capture` brings in each scalar that one stands for.
  Scope nested(const std::function<ir::Value(ir::Value)>& capture) const;

  void define(std::int64_t number, Parts tensor) { tensors_[number] = tensor; }
  /// A term for a tensor that the graph does not name.
  Term hold(ir::Value tensor);
  /// Each gives a meaning to a symbol whose value comes from data, unless it has one.
  void define_size(const std::string& symbol, Expr size);
  void define_scalar(const std::string& symbol, ir::Value scalar);
  /// Lets an input's shape stand for the data, for each such symbol in the term.
  void take_as_given(const Term& term);
  /// Whether the term is such a symbol, and has no meaning yet.
  bool awaits(const Term& term) const;

  Expr size(ops::Builder& b, const Term& term);
  Dims sizes(ops::Builder& b, const std::vector<Term>& terms);
  /// A tensor, or its real part; or a number, as a scalar of bool, int64 or fp64.
  ir::Value value(ops::Builder& b, const Term& term);
  /// Null unless the term is a complex tensor.
  ir::Value imaginary(const Term& term) const;

 private:
  Expr symbol(ops::Builder& b, const std::string& name);
  ir::Value apply(ops::Builder& b, const Term& term);

  const std::map<std::string, Symbol>& symbols_;
  std::unordered_map<std::int64_t, Parts> tensors_;
  std::int64_t next_held_ = std::numeric_limits<std::int64_t>::min();
  std::map<std::string, Expr> sizes_;
  std::map<std::string, ir::Value> scalars_;
  std::vector<std::pair<Term, Expr>> computed_;  ///< Sizes that come from reals.
};

}  // namespace gk::aten
