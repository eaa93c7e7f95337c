#include "import/aten/import.h"

#include "import/aten/complex.h"
#include "import/aten/node.h"

namespace gk::aten {
namespace {

std::vector<std::string_view> words(std::string_view text) {
  std::vector<std::string_view> found;
  for (std::size_t start = 0; start < text.size(); start += found.back().size() + 1)
    found.push_back(text.substr(start, text.find(' ', start) - start));
  return found;
}

const std::map<std::string_view, Operator>& operators() {
  static const std::map<std::string_view, Operator> by_name = [] {
    std::map<std::string_view, Operator> table;
    for (const auto family : {elementwise_operators, image_operators, indexing_operators, layer_operators,
                              matrix_operators, reduction_operators, selection_operators, shape_operators}) {
      for (const Operator& row : family()) {
        for (const std::string_view name : words(row.names)) table.emplace(name, row);
      }
    }
    return table;
  }();
  return by_name;
}

std::vector<Parts> results_of(Node& node) {
  const auto row = operators().find(node.call.op);
  const Operator* op = row == operators().end() ? nullptr : &row->second;
  if (is_complex(node)) return import_complex(node, op);
  if (op == nullptr) fail(ErrorKind::unsupported, "graphkiln has no such operator");
  std::vector<Parts> results;
  for (Value result : (*op)(node)) results.push_back({result});
  return results;
}

class Importer {
 public:
  explicit Importer(const Graph& graph) : scope_(graph.symbols) {
    for (const Input& input : graph.inputs) add_input(input);
  }

  void add_call(const Call& call) {
    Node node{call, scope_, Builder(module_, call.name)};
    const std::vector<Parts> results = results_of(node);
    for (std::size_t i = 0; i < call.results.size(); ++i) {
      const std::optional<Declaration>& declared = call.results[i];
      if (!declared) continue;
      if (i >= results.size() || results[i].real == nullptr)
        fail(ErrorKind::unsupported, "graphkiln does not compute its result {}", i);
      Parts parts{conform(node.b, results[i].real, *declared)};
      if (declared->is_complex) parts.imaginary = conform(node.b, results[i].imaginary, *declared);
      scope_.define(declared->number, parts);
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
      Value value = b.transpose(scope_.value(b, output.value), output.order);
      if (Value imaginary = scope_.imaginary(output.value))
        value = interleave(b, {value, b.transpose(imaginary, output.order)});
      module_.add_output(output.name, value);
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
    if (input.tensor.is_complex) stored.emplace_back(2);
    Value value = input.weight ? b.constant(*input.weight) : b.param(input.name, {input.tensor.type, stored});
    Parts parts = input.tensor.is_complex ? deinterleave(b, value) : Parts{value};
    parts.real = b.transpose(parts.real, back);
    if (input.tensor.is_complex) parts.imaginary = b.transpose(parts.imaginary, back);
    scope_.define(input.tensor.number, parts);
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
  for (const std::string_view name : words(complex_operator_names())) names.emplace_back(name);
  return names;
}

}  // namespace gk::aten
