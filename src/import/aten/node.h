// What the importer of one ATen operator sees.
#pragma once

#include "base/error.h"
#include "import/aten/scope.h"

namespace gk::aten {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

/// Arguments go by their names in the operator's schema. PyTorch has already checked them.
struct Node {
  const Call& call;
  Scope& scope;
  Builder b;

  const Term& argument(std::string_view name) const;
  /// Whether the schema has the argument and it is not None.
  bool has(std::string_view name) const;

  /// A number gives a scalar.
  Value tensor(std::string_view name = "self");
  Value optional_tensor(std::string_view name) { return has(name) ? tensor(name) : nullptr; }
  /// None gives null.
  Values tensors(std::string_view name);
  /// With at least one axis, as PyTorch lets axis 0 name a scalar's only element.
  Value with_axes(std::string_view name = "self");
  /// For arithmetic in `type`. Scalars are not rounded to half precision.
  Value operand(std::string_view name, DType type);
  Value operand(std::string_view name = "self") { return operand(name, type()); }

  Expr size(std::string_view name) { return scope.size(b, argument(name)); }
  Dims sizes(std::string_view name) { return scope.sizes(b, argument(name).items); }
  std::int64_t integer(std::string_view name) const;
  bool flag(std::string_view name) const { return has(name) && integer(name) != 0; }
  double real(std::string_view name) const;
  /// Whether a number is known to be `value`.
  bool is(std::string_view name, double value) const;
  /// One entry stands for `count` alike.
  Ints ints(std::string_view name, std::size_t count = 1) const;
  std::string_view text(std::string_view name) const { return argument(name).text; }
  /// The argument "dim", counted from the front of `x`.
  std::int64_t axis(Value x) const { return ops::normalize_axis(integer("dim"), x->rank()); }

  bool wants(std::size_t result) const { return result < call.results.size() && call.results[result]; }
  /// Of the first result that is read.
  const Declaration& result() const;
  DType type() const { return result().type; }
  Dims dims() { return scope.sizes(b, result().dims); }
};

/// Results are then converted to their declared types, and reshaped if they differ from those in rank.
struct Operator {
  Operator(std::string_view names, Value (*import)(Node&)) : names(names), import_one(import) {}
  Operator(std::string_view names, Values (*import)(Node&)) : names(names), import_all(import) {}

  Values operator()(Node& node) const {
    return import_one != nullptr ? Values{import_one(node)} : import_all(node);
  }

  std::string_view names;  ///< Of the overloads, with spaces between.
  Value (*import_one)(Node&) = nullptr;
  Values (*import_all)(Node&) = nullptr;
};

using Operators = std::vector<Operator>;

Operators control_flow_operators();
Operators elementwise_operators();
Operators image_operators();
Operators indexing_operators();
Operators layer_operators();
Operators matrix_operators();
Operators reduction_operators();
Operators selection_operators();
Operators shape_operators();

}  // namespace gk::aten
