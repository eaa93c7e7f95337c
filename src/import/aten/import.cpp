#include "import/aten/import.h"

#include <algorithm>

#include "import/aten/node.h"

namespace gk::aten {
namespace {

const std::map<std::string_view, Operator>& operators() {
  static const std::map<std::string_view, Operator> by_name = [] {
    std::map<std::string_view, Operator> table;
    for (const auto family : {elementwise_operators, image_operators, indexing_operators, layer_operators,
                              reduction_operators, shape_operators}) {
      for (const Operator& row : family()) {
        for (std::size_t start = 0; start < row.names.size();) {
          const std::size_t end = std::min(row.names.find(' ', start), row.names.size());
          table.emplace(row.names.substr(start, end - start), row);
          start = end + 1;
        }
      }
    }
    return table;
  }();
  return by_name;
}

class Importer {
 public:
  explicit Importer(const Graph& graph) : scope_(graph.symbols) {
    for (const Input& input : graph.inputs) add_input(input);
  }

  void add_call(const Call& call) {
    const auto row = operators().find(call.op);
    if (row == operators().end()) fail(ErrorKind::unsupported, "graphkiln has no such operator");
    Node node{call, scope_, Builder(module_, call.name)};
    const Values results = row->second(node);
    for (std::size_t i = 0; i < call.results.size(); ++i) {
      const std::optional<Declaration>& declared = call.results[i];
      if (!declared) continue;
      if (i >= results.size() || results[i] == nullptr)
        fail(ErrorKind::unsupported, "graphkiln does not compute its result {}", i);
      scope_.define(declared->number, conform(node.b, results[i], *declared));
    }
  }

  /// Lets the calls after one that failed be tried.
  void stand_in_for(const Call& call) {
    if (!call.defines.empty()) scope_.take_as_given({.kind = Term::Kind::symbol, .text = call.defines});
    for (const std::optional<Declaration>& declared : call.results) {
      if (declared)
        add_input({call.name, *declared, ops::axis_range(0, std::ssize(declared->dims)), std::nullopt});
    }
  }

  ir::Module finish(const std::vector<Output>& outputs) {
    for (const Output& output : outputs) {
      Builder b(module_, output.name);
      module_.add_output(output.name, b.transpose(scope_.value(b, output.value), output.order));
    }
    module_.remove_dead_code();
    return std::move(module_);
  }

 private:
  void add_input(const Input& input) {
    Builder b(module_, input.name);
    for (const Term& dim : input.tensor.dims) scope_.take_as_given(dim);
    const Dims dims = scope_.sizes(b, input.tensor.dims);
    Dims stored;
    Ints back(dims.size());
    for (const std::int64_t axis : input.order) {
      back.at(axis) = std::ssize(stored);
      stored.push_back(dims.at(axis));
    }
    Value value = input.weight ? b.constant(*input.weight) : b.param(input.name, {input.tensor.type, stored});
    scope_.define(input.tensor.number, b.transpose(value, back));
  }

  /// PyTorch's sizes are the plainer ones, since its guards have settled which way each clamp goes.
  Value conform(Builder& b, Value x, const Declaration& declared) {
    x = b.convert(x, declared.type);
    if (x->rank() != std::ssize(declared.dims)) return b.reshape(x, scope_.sizes(b, declared.dims));
    for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
      const Term& dim = declared.dims[axis];
      if (dim.kind == Term::Kind::symbol) scope_.define_size(dim.text, x->dim(axis));
      const Expr size = scope_.size(b, dim);
      if (size == x->dim(axis)) continue;
      b.require_equal(x->dim(axis), size, "a size of the result and the one that PyTorch expects");
      x = b.slice(x, axis, 0, size);
    }
    return x;
  }

  ir::Module module_;
  Scope scope_;
};

}  // namespace

ir::Module import_graph(const Graph& graph) {
  Importer importer(graph);
  for (const Call& call : graph.calls) {
    try {
      importer.add_call(call);
    } catch (const Error& error) {
      fail(error.kind(), "node {} ({}): {}", quote(call.name), call.op, error.what());
    }
  }
  return importer.finish(graph.outputs);
}

std::map<std::string, std::string> find_unsupported(const Graph& graph) {
  Importer importer(graph);
  std::map<std::string, std::string> reasons;
  for (const Call& call : graph.calls) {
    try {
      importer.add_call(call);
    } catch (const Error& error) {
      reasons[call.name] = error.what();
      importer.stand_in_for(call);
    }
  }
  return reasons;
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : operators()) names.emplace_back(entry.first);
  return names;
}

}  // namespace gk::aten
