#include "import/aten/call.h"

#include "import/aten/complex.h"
#include "import/aten/import.h"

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
    for (const auto family :
         {control_flow_operators, elementwise_operators, image_operators, indexing_operators, layer_operators,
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

/// PyTorch's sizes are the plainer ones, since its guards have settled which way each clamp goes.
Value conform(Builder& b, Scope& scope, Value x, const Declaration& declared) {
  x = b.convert(x, declared.type);
  if (x->rank() != std::ssize(declared.dims)) return b.reshape(x, scope.sizes(b, declared.dims));
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    const Term& dim = declared.dims[axis];
    if (dim.kind == Term::Kind::symbol) scope.define_size(dim.text, x->dim(axis));
    const Expr size = scope.size(b, dim);
    if (size == x->dim(axis)) continue;
    b.require_equal(x->dim(axis), size, "a size of the result and the one that PyTorch expects");
    x = b.slice(x, axis, 0, size);
  }
  return x;
}

}  // namespace

void import_call(ir::Module& module, Scope& scope, const Call& call) {
  Node node{call, scope, Builder(module, call.name)};
  const std::vector<Parts> results = results_of(node);
  for (std::size_t i = 0; i < call.results.size(); ++i) {
    const std::optional<Declaration>& declared = call.results[i];
    if (!declared) continue;
    if (i >= results.size() || results[i].real == nullptr)
      fail(ErrorKind::unsupported, "graphkiln does not compute its result {}", i);
    Parts parts{conform(node.b, scope, results[i].real, *declared)};
    if (declared->is_complex) parts.imaginary = conform(node.b, scope, results[i].imaginary, *declared);
    scope.define(declared->number, parts);
  }
}

void import_calls(ir::Module& module, Scope& scope, const std::vector<Call>& calls) {
  for (const Call& call : calls) {
    try {
      import_call(module, scope, call);
    } catch (const Error& error) {
      fail(error.kind(), "node {} ({}): {}", quote(call.name), call.op, error.what());
    }
  }
}

std::vector<std::string> operator_names() {
  std::vector<std::string> names;
  for (const auto& entry : operators()) names.emplace_back(entry.first);
  for (const std::string_view name : words(complex_operator_names())) names.emplace_back(name);
  return names;
}

}  // namespace gk::aten
