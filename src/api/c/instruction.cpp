// Operations and instructions.
#include <algorithm>
#include <cstdarg>
#include <cstdio>

#include "api/c/listing_handles.h"

using namespace gk;
using namespace gk::api;

namespace {

Setting read_attributes(const char* pattern, std::va_list values) {
  if (pattern == nullptr || *pattern == '\0') return {};
  std::va_list again;
  va_copy(again, values);
  const int length = std::vsnprintf(nullptr, 0, pattern, again);
  va_end(again);
  if (length < 0) fail(ErrorKind::invalid_input, "{} is no printf format", quote(pattern));
  std::string text(length, '\0');
  std::vsnprintf(text.data(), text.size() + 1, pattern, values);
  return parse_setting(text);
}

Setting to_setting(const graphkiln_dynamic_dimension& dimension) {
  const auto bound = [](std::size_t size) {
    return Setting::of(to_size(std::min<std::size_t>(size, INT64_MAX)));
  };
  return Setting::of(Setting::Kind::object)
      .set("min", bound(dimension.min))
      .set("max", bound(dimension.max))
      .set("optimals", Setting::of(Ints{to_size(dimension.typical())}))
      .set("name", Setting::of(dimension.name));
}

graphkiln_instructions neighbours(const graphkiln_instruction& instruction, const ir::Values& values) {
  Nodes nodes;
  for (const ir::Value value : values) nodes.push_back(&node_of(value));
  return to_handles(instruction.listing, nodes);
}

}  // namespace

graphkiln_instructions gk::api::to_handles(const std::shared_ptr<Listing>& listing, const Nodes& nodes) {
  graphkiln_instructions handles;
  for (Node* node : nodes) handles.items.push_back({listing, node});
  return handles;
}

Setting gk::api::to_setting(const graphkiln_shape& shape) {
  Setting result = Setting::of(Setting::Kind::object).set("type", Setting::of(to_string(shape.type)));
  if (shape.dynamic.empty()) return result.set("lens", Setting::of(shape.sizes()));
  Setting dimensions = Setting::of(Setting::Kind::list);
  for (const auto& dimension : shape.dynamic) dimensions.items.push_back(::to_setting(dimension));
  return result.set("dyn_dims", dimensions);
}

graphkiln_shape gk::api::to_shape(const ir::Type& type, const Symbols& symbols) {
  graphkiln_shape shape = graphkiln_shape::of(type, {});
  for (std::size_t axis = 0; axis < shape.dynamic.size(); ++axis) {
    if (!type.dims[axis].is_constant()) shape.dynamic[axis].name = symbols.text_of(type.dims[axis]);
  }
  return shape;
}

GK_DEFINE_HANDLE(operation);
GK_DEFINE_HANDLE(instruction);
GK_DEFINE_HANDLE(instructions);

graphkiln_status graphkiln_operation_create(graphkiln_operation_t* out, const char* name,
                                            const char* attributes, ...) {
  std::va_list values;
  va_start(values, attributes);
  const graphkiln_status status = create(out, [&] {
    return graphkiln_operation{Operation::make(to_text(name), read_attributes(attributes, values))};
  });
  va_end(values);
  return status;
}

graphkiln_status graphkiln_operation_create_macro(graphkiln_operation_t* out, const char* name,
                                                  const char* options, ...) {
  std::va_list values;
  va_start(values, options);
  const graphkiln_status status = create(out, [&] {
    return graphkiln_operation{Operation::make_macro(to_text(name), read_attributes(options, values))};
  });
  va_end(values);
  return status;
}

graphkiln_status graphkiln_operation_name(char* out, size_t size, const_graphkiln_operation_t operation) {
  return guard([&] {
    if (size == 0) fail(ErrorKind::invalid_input, "there is no room for the name");
    out[deref(operation).operation.name.copy(&deref(out), size - 1)] = '\0';
  });
}

graphkiln_status graphkiln_operation_get_attributes(graphkiln_text_t* out,
                                                    const_graphkiln_operation_t operation) {
  return create(out, [&] { return graphkiln_text{to_json(deref(operation).operation.attributes)}; });
}

graphkiln_status graphkiln_instructions_create(graphkiln_instructions_t* out,
                                               const const_graphkiln_instruction_t* instructions,
                                               size_t count) {
  return create(out, [&] { return graphkiln_instructions{copies_of(instructions, count)}; });
}

graphkiln_status graphkiln_instructions_size(size_t* out, const_graphkiln_instructions_t instructions) {
  return answer(out, [&] { return deref(instructions).items.size(); });
}

graphkiln_status graphkiln_instructions_get(const_graphkiln_instruction_t* out,
                                            const_graphkiln_instructions_t instructions, size_t index) {
  return answer(out, [&] { return &item_at(deref(instructions).items, index); });
}

graphkiln_status graphkiln_instruction_share(graphkiln_instruction_t* out,
                                             const_graphkiln_instruction_t instruction) {
  return create(out, [&] { return deref(instruction); });
}

graphkiln_status graphkiln_instruction_get_id(size_t* out, const_graphkiln_instruction_t instruction) {
  return answer(out, [&] { return reinterpret_cast<std::uintptr_t>(deref(instruction).node); });
}

graphkiln_status graphkiln_instruction_get_shape(graphkiln_shape_t* out,
                                                 const_graphkiln_instruction_t instruction) {
  return create(out, [&] {
    const Node& node = *deref(instruction).node;
    return to_shape(node.type, instruction->listing->symbols());
  });
}

graphkiln_status graphkiln_instruction_get_operation(graphkiln_operation_t* out,
                                                     const_graphkiln_instruction_t instruction) {
  return create(out, [&] { return graphkiln_operation{deref(instruction).node->operation}; });
}

graphkiln_status graphkiln_instruction_get_inputs(graphkiln_instructions_t* out,
                                                  const_graphkiln_instruction_t instruction) {
  return create(out, [&] { return neighbours(deref(instruction), deref(instruction).node->inputs); });
}

graphkiln_status graphkiln_instruction_get_outputs(graphkiln_instructions_t* out,
                                                   const_graphkiln_instruction_t instruction) {
  return create(out, [&] {
    ir::Values users = deref(instruction).node->users;
    std::ranges::sort(users, {}, &ir::Instruction::id);
    users.erase(std::unique(users.begin(), users.end()), users.end());
    return neighbours(*instruction, users);
  });
}

graphkiln_status graphkiln_instruction_get_literal(graphkiln_argument_t* out,
                                                   const_graphkiln_instruction_t instruction) {
  return create(out, [&] {
    const Node& node = *deref(instruction).node;
    if (!node.is(ir::Op::constant))
      fail(ErrorKind::invalid_input, "expected a @literal, but got {}", node.name());
    return graphkiln_argument::of(node.literal.clone());
  });
}
