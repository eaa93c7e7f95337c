// If.
#include <array>

#include "import/onnx/form.h"
#include "import/onnx/operators/families.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/elementwise.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

const GraphProto& graph_for(const Node& node, bool condition) {
  return node.graph(condition ? "then_branch" : "else_branch");
}

/// Imports one side alone, and fails any run that takes the other.
Items only_side(Node& node, Value condition, bool side, const std::string& why) {
  Builder& b = node.builder();
  const std::string message = format("this input takes the {} branch, {}", side ? "else" : "then", why);
  if (const std::optional<Dims> known = ops::known_sizes(condition)) {
    // A requirement is checked before those of the branch, whose failures would only confuse.
    b.require_equal(known->at(0), side ? 1 : 0, message + ". Its condition and the supported one");
  } else {
    b.make(Op::check, {side ? condition : ops::logical_not(b, condition)}, {{"message", message}});
  }
  return node.inline_graph(graph_for(node, side), {});
}

/// A result has one rank in the IR, but PyTorch exports squeeze(axis) as an If on whether that size is 1.
Items typical_side(Node& node, Value condition, const Form& then_form, const Form& else_form) {
  const std::string why =
      format("the then branch gives {}, but the else branch gives {}", then_form, else_form);
  const std::optional<Dims> known = ops::known_sizes(condition);
  if (!known) unsupported("{}, and the condition depends on data", why);
  return only_side(node, condition, known->at(0).hint() != 0,
                   format("which needs a compile with these input dimensions pinned, since {}", why));
}

Items branch(Node& node, Value condition) {
  const Captures captures(node, {&graph_for(node, true), &graph_for(node, false)});
  ir::Instruction instruction{.op = Op::branch, .inputs = captures.values()};
  instruction.inputs.insert(instruction.inputs.begin(), condition);
  std::array<Items, 2> results;
  for (const bool side : {true, false}) {
    ir::Module& body = *instruction.modules.emplace_back(std::make_shared<ir::Module>());
    try {
      results[side ? 0 : 1] = captures.import(graph_for(node, side), body, {});
    } catch (const Error& error) {
      // A branch need only make sense for the shapes that lead to it.
      if (error.kind() != ErrorKind::invalid_model) throw;
      return only_side(node, condition, !side, format("which cannot run: {}", error.what()));
    }
  }
  if (results[0].size() != results[1].size()) {
    invalid("its branches have {} and {} outputs", results[0].size(), results[1].size());
  }

  std::vector<Form> forms;
  Dims defined;
  for (std::size_t i = 0; i < results[0].size(); ++i) {
    const Form then_form = form_outside(results[0][i], *instruction.modules[0], {});
    const Form else_form = form_outside(results[1][i], *instruction.modules[1], {});
    const std::optional<Form> form = unite(then_form, else_form);
    if (!form) return typical_side(node, condition, then_form, else_form);
    forms.push_back(*form);
    for (const ir::Type& type : carrier_types(*form, defined)) instruction.tuple.push_back(type);
  }
  for (std::size_t side = 0; side < 2; ++side) {
    Builder inner(*instruction.modules[side], node.builder().origin());
    add_results(inner, results[side], forms);
    inner.module().remove_dead_code();
  }
  instruction.attributes = {{"defines", defined}};
  return from_carriers(forms, ops::add_control_flow(node.builder(), instruction));
}

void import_if(Node& node) {
  Value condition = node.builder().convert(node.scalar_input(0), DType::boolean);
  const std::optional<Tensor> known = ops::known_tensor(condition);
  node.set_outputs(known ? node.inline_graph(graph_for(node, known->get_int(0) != 0), {})
                         : branch(node, condition));
}

}  // namespace

void add_branches(Registry& registry) { registry.add(standard_domain, {{"If", import_if}}); }

}  // namespace gk::onnx
