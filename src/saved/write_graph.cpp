#include <algorithm>
#include <map>

#include "saved/graph.h"
#include "saved/sizes.h"
#include "saved/tensors.h"

namespace gk::saved {
namespace {

using ir::Op;
using ir::Value;

class GraphWriter {
 public:
  explicit GraphWriter(Document& document) : document_(document) {}

  Item write(const ir::Module& main) {
    Item graph = Item::Map();
    graph.add("main", write_module(main));
    graph.add("sizes", sizes_.table());
    return graph;
  }

 private:
  Item write_module(const ir::Module& module) {
    std::vector<std::int64_t> positions(module.id_limit());
    Item::List instructions;
    for (Value value : module.sorted()) {
      positions[value->id] = std::ssize(instructions);
      Item& item = instructions.emplace_back(write_instruction(*value));
      if (!value->inputs.empty())
        item.add("inputs", list_of(value->inputs, [&](Value input) { return positions[input->id]; }));
    }
    Item item = Item::Map();
    item.add("instructions", std::move(instructions));
    item.add("outputs", list_of(module.outputs(), [&](const ir::Output& output) {
               return Item::Map{{"name", output.name}, {"value", positions[output.value->id]}};
             }));
    item.add("requirements", list_of(module.requirements(), [&](const auto& requirement) {
               return write_requirement(requirement);
             }));
    return item;
  }

  Item write_instruction(const ir::Instruction& instruction) {
    Item item = Item::Map{{"op", std::string(to_string(instruction.op))}, {"origin", instruction.origin}};
    Item attributes = Item::Map();
    for (const ir::Attributes::Entry& entry : instruction.attributes.entries())
      attributes.add(entry.name, write_attribute(entry));
    item.add("attributes", std::move(attributes));
    if (instruction.is(Op::constant)) item.add("tensor", write_literal(instruction.literal));
    if (instruction.is(Op::param) || !instruction.modules.empty())
      item.add("result", write_type(instruction.type));
    if (instruction.modules.empty()) return item;
    item.add("tuple", list_of(instruction.tuple, [&](const ir::Type& type) { return write_type(type); }));
    item.add("modules", list_of(instruction.modules, [&](const auto& body) { return write_module(*body); }));
    return item;
  }

  Item write_attribute(const ir::Attributes::Entry& entry) {
    const auto tagged = [](const char* kind, Item item) { return Item::Map{{kind, std::move(item)}}; };
    const auto& value = entry.value;
    if (const auto* integer = std::get_if<std::int64_t>(&value)) return tagged("integer", *integer);
    // As text it is exact, and may be infinite or NaN in JSON too.
    if (const auto* real = std::get_if<double>(&value)) return tagged("real", format("{}", *real));
    if (const auto* text = std::get_if<std::string>(&value)) return tagged("text", *text);
    if (const auto* type = std::get_if<DType>(&value)) return tagged("type", format("{}", *type));
    if (const auto* fn = std::get_if<ir::Fn>(&value)) return tagged("function", format("{}", *fn));
    if (const auto* size = std::get_if<Expr>(&value)) return tagged("size", sizes_(*size));
    if (const auto* integers = std::get_if<Ints>(&value)) return tagged("integers", list_of(*integers));
    return tagged("sizes", sizes_(std::get<Dims>(value)));
  }

  Item write_type(const ir::Type& type) {
    return Item::Map{{"type", format("{}", type.dtype)}, {"dims", sizes_(type.dims)}};
  }

  /// Tied weights are stored once.
  Item write_literal(const Tensor& literal) {
    const auto [known, is_new] = blobs_.try_emplace({literal.data(), literal.bytes()});
    if (is_new) known->second = document_.add(Blob::of(literal));
    return write_tensor(literal, known->second);
  }

  Item write_requirement(const ir::Requirement& requirement) {
    const auto* relation =
        std::ranges::find_if(kRelations, [&](const auto& known) { return known.first == requirement.kind; });
    return Item::Map{{"relation", std::string(relation->second)},
                     {"left", sizes_(requirement.left)},
                     {"right", sizes_(requirement.right)},
                     {"origin", requirement.origin},
                     {"what", requirement.what}};
  }

  Document& document_;
  SizeWriter sizes_;
  std::map<std::pair<const std::byte*, std::size_t>, Item> blobs_;
};

}  // namespace

Item write_graph(const ir::Module& module, Document& document) { return GraphWriter(document).write(module); }

}  // namespace gk::saved
