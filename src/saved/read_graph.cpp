#include <algorithm>
#include <charconv>

#include "ops/table.h"
#include "saved/graph.h"
#include "saved/sizes.h"
#include "saved/tensors.h"

namespace gk::saved {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;

double read_real(const std::string& text) {
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) reject("{} is not a number", quote(text));
  return value;
}

bool is_alike(const ir::Type& a, const ir::Type& b, std::size_t more_axes = 0) {
  return a.dtype == b.dtype && a.dims.size() == b.dims.size() + more_axes;
}

// The shape rules take these on trust from graphkiln's own importers and passes.

void check_body(const ir::Instruction& instruction, const ir::Module& body) {
  const bool is_loop = instruction.is(Op::loop);
  const std::size_t conditions = is_loop ? 1 : 0;
  const std::size_t results = instruction.tuple.size();
  const std::size_t carried = is_loop ? instruction.attributes.integer("carried") : results;
  const std::size_t passed = instruction.inputs.size() - (is_loop ? 0 : 1);
  if (carried > results || (is_loop && carried + 2 > passed) || body.parameters().size() != passed ||
      body.outputs().size() != conditions + results) {
    reject("its body takes or gives the wrong number of values");
  }
  bool fits = !is_loop || body.outputs()[0].value->elements() == 1;
  for (std::size_t i = 0; i <= conditions; ++i) fits = fits && instruction.inputs[i]->elements() == 1;
  for (std::size_t i = 0; i < results; ++i) {
    fits = fits &&
           is_alike(instruction.tuple[i], body.outputs()[conditions + i].value->type, i < carried ? 0 : 1);
    fits =
        fits && (!is_loop || i >= carried || is_alike(instruction.tuple[i], instruction.inputs[2 + i]->type));
  }
  if (!fits) reject("its body does not fit its operands or results");
}

void check_attributes(const ir::Instruction& instruction) {
  const ir::Attributes& attributes = instruction.attributes;
  if (instruction.is(Op::param)) attributes.text("name");
  const char* const combiner = instruction.is(Op::scatter) ? "combine" : "fn";
  if (instruction.is(Op::reduce) || instruction.is(Op::scan) ||
      (instruction.is(Op::scatter) && attributes.has(combiner))) {
    const Fn fn = attributes.fn(combiner);
    if (!is_commutative(fn) || is_predicate(fn)) reject("it cannot combine values with {}", fn);
  }
  if (attributes.has("defines")) {
    for (const Expr size : attributes.dims("defines")) {
      if (size.kind() != Expr::Kind::symbol) reject("it defines {}, which is no symbol", size);
    }
  }
  const bool converts =
      instruction.is(Op::convert) || instruction.is(Op::bitcast) || is_custom(instruction.op);
  const auto has_result_type = [&](Value input) { return input->dtype() == instruction.dtype(); };
  if (!converts && !instruction.inputs.empty() && attributes.has("type") &&
      attributes.type() == instruction.dtype() && std::ranges::none_of(instruction.inputs, has_result_type) &&
      (!is_float(instruction.dtype()) || is_coded(instruction.dtype())) &&
      instruction.dtype() != DType::boolean) {
    reject("it cannot store floats as {}", instruction.dtype());
  }
}

void check_operands(const ir::Instruction& instruction) {
  for (Value input : instruction.inputs) {
    if (input->modules.empty() == instruction.is(Op::get)) reject("only `get` reads a branch or loop");
  }
  const std::size_t bodies = instruction.is(Op::branch) ? 2 : instruction.is(Op::loop) ? 1 : 0;
  if (instruction.modules.size() != bodies) reject("it has {} bodies", instruction.modules.size());
  for (const auto& body : instruction.modules) check_body(instruction, *body);
}

/// A size that is used before its definition could make the graph a cycle.
void check_definitions(const ir::Module& module, const ir::Values& values) {
  for (Value value : values) {
    for (const Expr symbol : symbols_of(*value)) {
      Value definer = module.definer(symbol);
      if (definer != nullptr && definer->id > value->id)
        reject("the size {} is used before it is known", symbol);
    }
  }
}

class GraphReader {
 public:
  GraphReader(const Item& sizes, const Document& document) : document_(document), sizes_(sizes) {}

  ir::Module read_module(const Item& item) const {
    ir::Module module;
    for (const Item& requirement : item["requirements"].list()) module.require(read_requirement(requirement));
    ir::Values values;
    for (const Item& instruction : item["instructions"].list())
      values.push_back(add(module, read_instruction(instruction, values)));
    check_definitions(module, values);
    for (const Item& output : item["outputs"].list()) {
      Value value = values[output["value"].index(values.size())];
      if (!value->modules.empty()) reject("it returns a branch or loop");
      module.add_output(output["name"].text(), value);
    }
    return module;
  }

 private:
  /// Types are inferred anew, with what they require of sizes, so no file can lie about them.
  static Value add(ir::Module& module, ir::Instruction instruction) {
    try {
      std::vector<ir::Requirement> requirements;
      instruction.type = ops::infer_type(instruction, requirements);
      check_operands(instruction);
      check_attributes(instruction);
      for (const Expr dim : instruction.dims()) {
        if (dim.is_constant() && dim.value() < 0) reject("it has the negative size {}", dim);
      }
      for (ir::Requirement& requirement : requirements) module.require(std::move(requirement));
    } catch (const Error& error) {
      reject("the {} from node {} is malformed: {}", instruction.op, quote(instruction.origin), error.what());
    }
    return module.add(std::move(instruction));
  }

  ir::Instruction read_instruction(const Item& item, const ir::Values& earlier) const {
    ir::Instruction instruction{.op = named(item["op"].text(), Op::conv_transpose, "operator"),
                                .origin = item["origin"].text()};
    for (const Item& input : item.list_at("inputs"))
      instruction.inputs.push_back(earlier[input.index(earlier.size())]);
    for (const auto& [name, value] : item["attributes"].map())
      instruction.attributes.set(read_attribute(name, value));
    if (instruction.is(Op::constant)) instruction.literal = read_tensor(item["tensor"], document_);
    if (instruction.is(Op::param) || item.find("modules") != nullptr)
      instruction.type = read_type(item["result"]);
    for (const Item& type : item.list_at("tuple")) instruction.tuple.push_back(read_type(type));
    for (const Item& body : item.list_at("modules"))
      instruction.modules.push_back(std::make_shared<ir::Module>(read_module(body)));
    return instruction;
  }

  ir::Attributes::Entry read_attribute(const std::string& name, const Item& tagged) const {
    const auto& [kind, item] = tagged.map().at(0);
    if (kind == "integer") return {name, item.integer()};
    if (kind == "real") return {name, read_real(item.text())};
    if (kind == "text") return {name, item.text()};
    if (kind == "type") return {name, read_dtype(item)};
    if (kind == "function") return {name, named(item.text(), Fn::select, "function")};
    if (kind == "size") return {name, sizes_.size(item)};
    if (kind == "integers") return {name, to_integers(item)};
    if (kind == "sizes") return {name, sizes_.dims(item)};
    reject("the attribute {} is of the unknown kind {}", quote(name), quote(kind));
  }

  ir::Type read_type(const Item& item) const { return {read_dtype(item["type"]), sizes_.dims(item["dims"])}; }

  ir::Requirement read_requirement(const Item& item) const {
    const std::string& name = item["relation"].text();
    const auto* relation =
        std::ranges::find_if(kRelations, [&](const auto& known) { return known.second == name; });
    if (relation == kRelations.end()) reject("the relation {} is unknown", quote(name));
    return {relation->first, sizes_.size(item["left"]), sizes_.size(item["right"]), item["origin"].text(),
            item["what"].text()};
  }

  const Document& document_;
  SizeReader sizes_;
};

}  // namespace

ir::Module read_graph(const Item& graph, const Document& document) {
  return GraphReader(graph["sizes"], document).read_module(graph["main"]);
}

}  // namespace gk::saved
