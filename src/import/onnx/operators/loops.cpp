// Loop, Scan and SequenceMap.
#include <limits>

#include "import/onnx/loop.h"
#include "import/onnx/operators/families.h"
#include "import/onnx/sequence.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::onnx {
namespace {

Items items_of(const Node& node, std::size_t first, std::size_t last) {
  Items items;
  for (std::size_t i = first; i < last; ++i) items.push_back(node.item(i));
  return items;
}

Items prepend(Item first, Items rest) {
  rest.insert(rest.begin(), std::move(first));
  return rest;
}

/// Some exporters declare the iteration number and the condition as vectors of one element.
Value as_declared(Builder& b, Value scalar, const ValueInfo& input) {
  return input.type.shape && input.type.shape->size() == 1 ? b.reshape(scalar, {1}) : scalar;
}

void loop(Node& node) {
  Builder& b = node.builder();
  const GraphProto& graph = node.graph("body");
  if (graph.inputs.size() < 2) invalid("its body must take the iteration number and the condition");
  const auto body = [&](const Iteration& pass) {
    return pass.import(
        prepend(as_declared(pass.builder, pass.number, graph.inputs[0]),
                prepend(as_declared(pass.builder, pass.condition, graph.inputs[1]), pass.carried)));
  };
  Value limit = node.has_input(0) ? b.convert(node.scalar_input(0), DType::i64)
                                  : b.integer(std::numeric_limits<std::int64_t>::max());
  Value condition = node.has_input(1) ? b.convert(node.scalar_input(1), DType::boolean) : nullptr;
  // With neither, only the body's condition can end it, as in ONNX Runtime.
  if (!node.has_input(0) && !node.has_input(1)) condition = b.integer(1, DType::boolean);
  node.set_outputs(
      import_loop(node, graph, {limit, condition, items_of(node, 2, node.input_count()), {}, body}));
}

/// An attribute with an entry for each of `count` tensors, all 0 by default.
Ints per_tensor(const Node& node, std::string_view name, std::size_t count) {
  Ints values = node.ints(name, Ints(count));
  if (values.size() != count) invalid("its {} has {} entries, but needs {}", name, values.size(), count);
  return values;
}

/// `inputs` are the states, then the tensors to scan.
Values scan_tensors(Node& node, const Values& inputs, std::string_view directions_name) {
  Builder& b = node.builder();
  const std::int64_t scanned = node.integer("num_scan_inputs");
  if (scanned < 1 || scanned > std::ssize(inputs)) {
    invalid("its num_scan_inputs is {}, but must be from 1 to {}", scanned, inputs.size());
  }
  const std::int64_t states = std::ssize(inputs) - scanned;
  const Ints axes = per_tensor(node, "scan_input_axes", scanned);
  const Ints backwards = per_tensor(node, directions_name, scanned);
  const Expr length = inputs[states]->dim(ops::normalize_axis(axes[0], inputs[states]->rank()));
  Loop loop{.limit = b.size_value(length), .carried = Items(inputs.begin(), inputs.begin() + states)};
  for (std::int64_t i = 0; i < scanned; ++i) {
    Value x = ops::move_axis(b, inputs[states + i], axes[i], 0);
    b.require_equal(x->dim(0), length, "the lengths of the scan inputs");
    loop.operands.emplace_back(backwards[i] != 0 ? ops::flip(b, x, 0) : x);
  }
  loop.body = [](const Iteration& pass) {
    Items arguments = pass.carried;
    for (const Item& x : pass.operands)
      arguments.emplace_back(pass.builder.gather(x.tensors[0], pass.number, 0));
    return prepend(pass.condition, pass.import(arguments));
  };

  Values outputs;
  for (const Item& item : import_loop(node, node.graph("body"), loop)) {
    if (item.kind != Item::Kind::tensor) invalid("its states must be tensors");
    outputs.push_back(item.tensors[0]);
  }
  const Ints output_axes = per_tensor(node, "scan_output_axes", outputs.size() - states);
  const Ints prepended = per_tensor(node, "scan_output_directions", output_axes.size());
  for (std::size_t i = 0; i < output_axes.size(); ++i) {
    Value& output = outputs[states + i];
    output = ops::move_axis(b, prepended[i] != 0 ? ops::flip(b, output, 0) : output, 0, output_axes[i]);
  }
  return outputs;
}

void scan(Node& node) { node.set_outputs(scan_tensors(node, node.inputs(), "scan_input_directions")); }

/// In opset 8, every tensor has a batch axis in front.
void batched_scan(Node& node) {
  Builder& b = node.builder();
  const std::optional<std::int64_t> batch = node.input(1)->dim(0).constant();
  if (node.has_input(0) || !batch || *batch == 0) {
    unsupported("in opset 8 it needs a fixed batch size and no sequence_lens. Convert the model to opset 9");
  }
  std::vector<Values> outputs(node.output_count());
  for (std::int64_t item = 0; item < *batch; ++item) {
    Values inputs;
    for (std::size_t i = 1; i < node.input_count(); ++i)
      inputs.push_back(ops::select_index(b, node.input(i), 0, item));
    const Values results = scan_tensors(node, inputs, "directions");
    outputs.resize(results.size());
    for (std::size_t i = 0; i < results.size(); ++i) outputs[i].push_back(results[i]);
  }
  for (std::size_t i = 0; i < outputs.size(); ++i) node.set_output(i, ops::stack(b, outputs[i], 0));
}

Items map_one_element(const Iteration& pass) {
  Items arguments = pass.operands;
  for (Item& item : arguments) {
    if (item.kind != Item::Kind::tensor) item = element_at(pass.builder, item, pass.number);
  }
  Items results = pass.import(arguments);
  if (results.size() != pass.carried.size()) {
    invalid("it has {} outputs, but its body has {}", pass.carried.size(), results.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i) {
    if (results[i].kind != Item::Kind::tensor) invalid("its body must give tensors");
    results[i] = with_element(pass.builder, pass.carried[i], results[i].tensors[0], nullptr);
  }
  return prepend(pass.condition, results);
}

void sequence_map(Node& node) {
  Builder& b = node.builder();
  const Expr length = length_of(sequence_input(node, 0));
  for (std::size_t i = 1; i < node.input_count(); ++i) {
    if (node.item(i).kind == Item::Kind::tensor) continue;
    b.require_equal(length_of(sequence_input(node, i)), length, "the lengths of the sequences");
  }
  const Loop loop{.limit = b.size_value(length),
                  .carried = Items(node.output_count(), Item::sequence({})),
                  .operands = items_of(node, 0, node.input_count()),
                  .body = map_one_element};
  node.set_outputs(import_loop(node, node.graph("body"), loop));
}

}  // namespace

void add_loops(Registry& registry) {
  registry.add(standard_domain,
               {{"Loop", loop}, {"Scan", batched_scan}, {"Scan", scan, 9}, {"SequenceMap", sequence_map}});
}

}  // namespace gk::onnx
