// Building and editing the modules of a program.
#include <cstdio>

#include "api/c/listing_handles.h"
#include "api/c/program_handle.h"
#include "api/listing/source.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_modules {
  std::vector<const graphkiln_module*> items;
};

namespace {

/// One module of a listing, for the length of a change.
struct Edit {
  Listing& listing;
  Block& block;

  Node& node(const graphkiln_instruction& instruction) const {
    if (instruction.listing.get() != &listing) {
      fail(ErrorKind::invalid_input,
           "this {} belongs to another program, or to this one before it was quantized",
           instruction.node->name());
    }
    return *instruction.node;
  }

  Nodes nodes(const graphkiln_instructions& instructions) const {
    Nodes found;
    for (const graphkiln_instruction& instruction : instructions.items) found.push_back(&node(instruction));
    return found;
  }
};

/// A C function that gives the node which `change` returns.
graphkiln_status add(graphkiln_instruction_t* out, graphkiln_module_t module,
                     const std::function<Node&(const Edit&)>& change) {
  return create(out, [&] {
    graphkiln_instruction added;
    deref(module).program->mutex.edit([&](const std::shared_ptr<Listing>& listing) {
      added = {listing, &change({*listing, listing->block(module->name)})};
    });
    return added;
  });
}

graphkiln_module* module_named(graphkiln_program& program, const std::string& name) {
  const std::scoped_lock lock(program.lending);
  return &program.modules.try_emplace(name, &program, name).first->second;
}

std::string text_of(const graphkiln_module& module) {
  std::string text;
  module.program->mutex.read(
      [&](const auto& listing) { text = to_string(*listing, listing->block(module.name)); });
  return text;
}

}  // namespace

GK_DEFINE_HANDLE(modules);

graphkiln_status graphkiln_program_create(graphkiln_program_t* out) {
  return create(out, [] { return graphkiln_program{}; });
}

graphkiln_status graphkiln_program_get_main_module(graphkiln_module_t* out, graphkiln_program_t program) {
  return answer(out, [&] { return module_named(deref(program), "main"); });
}

graphkiln_status graphkiln_program_create_module(graphkiln_module_t* out, graphkiln_program_t program,
                                                 const char* name) {
  return answer(out, [&] {
    deref(program).mutex.edit([&](const auto& listing) { listing->add_block(to_text(name)); });
    return module_named(*program, name);
  });
}

graphkiln_status graphkiln_module_create(graphkiln_module_t* out, const char* name) {
  return answer(out, [&] {
    auto program = std::make_unique<graphkiln_program>();
    if (to_text(name) != "main") program->mutex.edit([&](const auto& listing) { listing->add_block(name); });
    graphkiln_module* module = module_named(*program, name);
    module->owns_program = program.release() != nullptr;
    return module;
  });
}

graphkiln_status graphkiln_module_destroy(graphkiln_module_t module) {
  return destroy(module != nullptr && module->owns_program ? module->program : nullptr);
}

graphkiln_status graphkiln_modules_create(graphkiln_modules_t* out, const graphkiln_module_t* modules,
                                          size_t count) {
  return create(out, [&] {
    graphkiln_modules result;
    for (const graphkiln_module* module : to_span(modules, count)) result.items.push_back(&deref(module));
    return result;
  });
}

graphkiln_status graphkiln_module_print(const_graphkiln_module_t module) {
  return guard([&] { std::fputs(text_of(deref(module)).c_str(), stdout); });
}

graphkiln_status graphkiln_module_to_text(graphkiln_text_t* out, const_graphkiln_module_t module) {
  return create(out, [&] { return graphkiln_text{text_of(deref(module))}; });
}

graphkiln_status graphkiln_module_get_instructions(graphkiln_instructions_t* out,
                                                   const_graphkiln_module_t module) {
  return create(out, [&] {
    graphkiln_instructions all;
    deref(module).program->mutex.read(
        [&](const auto& listing) { all = to_handles(listing, listing->block(module->name).order()); });
    return all;
  });
}

graphkiln_status graphkiln_module_add_parameter(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                const char* name, const_graphkiln_shape_t shape) {
  return add(out, module, [&](const Edit& edit) -> Node& {
    const std::string text = to_text(name);
    const ir::Type type =
        edit.listing.symbols().read_shape(to_setting(deref(shape)), text.empty() ? "input" : text);
    return edit.listing.add_parameter(edit.block, text, type);
  });
}

graphkiln_status graphkiln_module_add_literal(graphkiln_instruction_t* out, graphkiln_module_t module,
                                              const_graphkiln_shape_t shape, const char* buffer) {
  return add(out, module, [&](const Edit& edit) -> Node& {
    if (!deref(shape).dynamic.empty())
      fail(ErrorKind::invalid_input, "a literal cannot have a dynamic shape");
    if (buffer == nullptr && shape->bytes() > 0) fail_null();
    const runtime::Memory unowned(runtime::Memory(), reinterpret_cast<std::byte*>(const_cast<char*>(buffer)));
    return edit.listing.add_literal(edit.block, graphkiln_argument{*shape, unowned}.on_host().clone());
  });
}

graphkiln_status graphkiln_module_add_allocation(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                 const_graphkiln_shape_t shape) {
  return add(out, module, [&](const Edit& edit) -> Node& {
    const Setting attributes = Setting::of(Setting::Kind::object).set("shape", to_setting(deref(shape)));
    return edit.listing.add(edit.block, Operation::make("allocate", attributes), {});
  });
}

graphkiln_status graphkiln_module_insert_instruction(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                     const_graphkiln_instruction_t before,
                                                     const_graphkiln_operation_t operation,
                                                     const_graphkiln_instructions_t inputs,
                                                     const_graphkiln_modules_t bodies) {
  return add(out, module, [&](const Edit& edit) -> Node& {
    std::vector<Block*> blocks;
    for (const graphkiln_module* body : bodies != nullptr ? bodies->items : graphkiln_modules().items) {
      if (body->program != module->program)
        fail(ErrorKind::invalid_input, "module {} is not of this program: make it with create_module",
             quote(body->name));
      blocks.push_back(&edit.listing.block(body->name));
    }
    return edit.listing.add(edit.block, deref(operation).operation, edit.nodes(deref(inputs)), blocks,
                            before != nullptr ? &edit.node(*before) : nullptr);
  });
}

graphkiln_status graphkiln_module_add_instruction(graphkiln_instruction_t* out, graphkiln_module_t module,
                                                  const_graphkiln_operation_t operation,
                                                  const_graphkiln_instructions_t inputs) {
  return graphkiln_module_insert_instruction(out, module, nullptr, operation, inputs, nullptr);
}

graphkiln_status graphkiln_module_add_instruction_with_mod_args(graphkiln_instruction_t* out,
                                                                graphkiln_module_t module,
                                                                const_graphkiln_operation_t operation,
                                                                const_graphkiln_instructions_t inputs,
                                                                const_graphkiln_modules_t bodies) {
  return graphkiln_module_insert_instruction(out, module, nullptr, operation, inputs, bodies);
}

graphkiln_status graphkiln_module_add_return(graphkiln_instruction_t* out, graphkiln_module_t module,
                                             const_graphkiln_instructions_t outputs) {
  return add(out, module, [&](const Edit& edit) -> Node& {
    return edit.listing.set_return(edit.block, edit.nodes(deref(outputs)));
  });
}

graphkiln_status graphkiln_module_replace_instruction(graphkiln_module_t module,
                                                      const_graphkiln_instruction_t from,
                                                      const_graphkiln_instruction_t to) {
  return guard([&] {
    deref(module).program->mutex.edit([&](const std::shared_ptr<Listing>& listing) {
      const Edit edit{*listing, listing->block(module->name)};
      Node& old = edit.node(deref(from));
      if (old.block != &edit.block)
        fail(ErrorKind::invalid_input, "this {} is not in module {}", old.name(), quote(module->name));
      listing->replace(old, edit.node(deref(to)));
    });
  });
}
