// What the importer of one TensorFlow operator sees.
#pragma once

#include <map>

#include "base/error.h"
#include "import/tf/proto.h"
#include "ops/builder.h"

namespace gk::tf {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

/// Accessors throw invalid_model if what is asked for is missing. The importer adds the node's name to
/// errors.
struct Node {
  const NodeDef& definition;
  Builder b;
  Values inputs;
  std::shared_ptr<const Storage> storage;  ///< Of the file.

  Value input(std::size_t index) const;
  Value input(std::size_t index, std::int64_t rank) const;
  /// The elements of an integer input as sizes, which may be negative; those that depend on data become
  /// symbols.
  Dims sizes(std::size_t index);
  /// The elements of an integer input that must be known now.
  Ints constants(std::size_t index) const;
  std::int64_t constant(std::size_t index) const;

  const AttrValue& attribute(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback = 0) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name, double fallback) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  Ints ints(std::string_view name, const Ints& fallback) const;
  DType dtype(std::string_view name, DType fallback) const;

  bool has(std::string_view name) const { return definition.attributes.contains(name); }
};

struct Operator {
  // NOLINTBEGIN(google-explicit-constructor): tables list the bare functions.
  Operator(Value (*import)(Node&)) : import_one(import) {}
  Operator(Values (*import)(Node&)) : import_all(import) {}
  // NOLINTEND(google-explicit-constructor)

  Values operator()(Node& node) const {
    return import_one != nullptr ? Values{import_one(node)} : import_all(node);
  }

  Value (*import_one)(Node&) = nullptr;
  Values (*import_all)(Node&) = nullptr;
};

using Operators = std::map<std::string_view, Operator>;

Operators array_operators();
Operators layer_operators();
Operators math_operators();

}  // namespace gk::tf
