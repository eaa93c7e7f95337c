// What the importer of one operator sees.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "import/onnx/item.h"
#include "import/onnx/proto.h"
#include "ops/builder.h"

namespace gk::onnx {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

class Scope;

/// One node with its operands. Accessors throw invalid_model if what is asked for is missing or of another
/// kind. The importer adds the node's name and operator to every error, so messages leave them out.
class Node {
 public:
  Node(const NodeProto& proto, Scope& scope, std::int64_t opset, std::string origin);

  Builder& builder() { return builder_; }
  const NodeProto& proto() const { return proto_; }
  Scope& scope() const { return scope_; }
  /// The version of the node's domain that the model imports.
  std::int64_t opset() const { return opset_; }

  std::size_t input_count() const { return proto_.inputs.size(); }
  /// False past the end, and for a blank name.
  bool has_input(std::size_t index) const;
  const Item& item(std::size_t index) const;
  Value input(std::size_t index) const;
  /// Null if it is left out.
  Value optional_input(std::size_t index) const;
  /// The same, for an input that must have this rank.
  Value input(std::size_t index, std::int64_t rank) const;
  /// All inputs, of which there must be one at least.
  Values inputs() const;
  /// An input of one element, with rank 0.
  Value scalar_input(std::size_t index);
  /// The elements of an integer input as sizes; those that depend on data become new symbols.
  Dims sizes_input(std::size_t index, Range range = {});
  /// The elements of an integer input, if they are known now.
  std::optional<Ints> known_ints(std::size_t index) const;
  /// An input that must be known now. Otherwise the node is unsupported.
  Tensor constant_input(std::size_t index) const;

  /// Null if the node has no such attribute.
  const AttributeProto* find(std::string_view name) const;
  bool has(std::string_view name) const { return find(name) != nullptr; }
  std::int64_t integer(std::string_view name) const;
  std::int64_t integer(std::string_view name, std::int64_t fallback) const;
  bool flag(std::string_view name, bool fallback = false) const {
    return integer(name, fallback ? 1 : 0) != 0;
  }
  double real(std::string_view name, double fallback) const;
  std::string_view text(std::string_view name) const;
  std::string_view text(std::string_view name, std::string_view fallback) const;
  /// The position of a text attribute among `choices`; 0 if it is absent.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
  const Ints& ints(std::string_view name) const;
  Ints ints(std::string_view name, const Ints& fallback) const;
  std::vector<double> reals(std::string_view name) const;            ///< Empty if it is absent.
  std::vector<std::string_view> texts(std::string_view name) const;  ///< Empty if it is absent.
  /// An integer attribute that names an element type.
  DType dtype(std::string_view name) const;
  DType dtype(std::string_view name, DType fallback) const;
  /// An integer attribute that names one of `rank` axes, counted from the front.
  std::int64_t axis(std::int64_t fallback, std::int64_t rank, std::string_view name = "axis") const;
  Tensor tensor(std::string_view name) const;
  const GraphProto& graph(std::string_view name) const;

  std::size_t output_count() const { return proto_.outputs.size(); }
  /// False past the end, and for a blank name.
  bool wants_output(std::size_t index) const;
  /// Does nothing if the output is not wanted.
  void set_output(std::size_t index, Item item);
  void set_outputs(const Items& items);
  void set_outputs(const Values& values);

  /// Imports a subgraph in place, into this node's module, where it sees the outer values directly.
  Items inline_graph(const GraphProto& graph, const Items& inputs);

 private:
  const AttributeProto* find(std::string_view name, AttributeProto::Kind kind) const;
  const AttributeProto& require(std::string_view name, AttributeProto::Kind kind) const;

  const NodeProto& proto_;
  Scope& scope_;
  std::int64_t opset_;
  Builder builder_;
};

/// The outer values that a node's subgraphs read, for importing those as modules of their own. Constants and
/// sizes are made anew inside a body, where they can be folded; the rest become its last parameters.
class Captures {
 public:
  Captures(Node& node, std::initializer_list<const GraphProto*> graphs);

  /// The operands that the branch or loop instruction passes on.
  const Values& values() const { return values_; }

  /// Adds a parameter to `body` for each of values(), then imports `graph` into it. `inputs` are values of
  /// `body`. It returns the graph's results, and leaves it to the caller to make outputs of them.
  Items import(const GraphProto& graph, ir::Module& body, const Items& inputs) const;

 private:
  Node& node_;
  std::vector<std::pair<std::string_view, Item>> items_;
  Values values_;
};

/// The element type with this number in TensorProto.DataType. Throws for strings and complex numbers.
DType to_dtype(std::int64_t data_type);

/// Shorthands for the two kinds of error that an operator raises.
template <class... Args>
[[noreturn]] void invalid(FormatString<Args...> pattern, const Args&... arguments) {
  throw_error(ErrorKind::invalid_model, gk::format(pattern, arguments...));
}

template <class... Args>
[[noreturn]] void unsupported(FormatString<Args...> pattern, const Args&... arguments) {
  throw_error(ErrorKind::unsupported, gk::format(pattern, arguments...));
}

}  // namespace gk::onnx
