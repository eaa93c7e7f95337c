#include "import/aten/import.h"

#include "import/aten/call.h"
#include "import/aten/complex.h"

namespace gk::aten {
namespace {

class Importer {
 public:
  explicit Importer(const Graph& graph) : scope_(graph.symbols) {
    for (const Input& input : graph.inputs) add_input(input);
  }

  void add_call(const Call& call) { import_call(module_, scope_, call); }
  void add_calls(const std::vector<Call>& calls) { import_calls(module_, scope_, calls); }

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

  ir::Module module_;
  Scope scope_;
};

}  // namespace

ir::Module import_graph(const Graph& graph) {
  Importer importer(graph);
  importer.add_calls(graph.calls);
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

}  // namespace gk::aten
