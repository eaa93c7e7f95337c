// What a program tells of itself.
#include <algorithm>
#include <cstdio>

#include "api/c/program_handle.h"
#include "api/generate.h"
#include "api/inputs.h"
#include "ir/print.h"
#include "runtime/destinations.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_program_parameter_shapes {
  std::vector<std::string> names;
  std::vector<graphkiln_shape> shapes;
};

namespace {

graphkiln_shape shape_of(const ir::Type& type, const Bindings& sizes) {
  Ints lengths;
  for (const Expr dim : type.dims) lengths.push_back(typical_size(dim, sizes));
  graphkiln_shape shape = graphkiln_shape::dense(type.dtype, lengths);
  if (to_constants(type.dims)) return shape;
  for (std::size_t axis = 0; axis < lengths.size(); ++axis) {
    const Range range = type.dims[axis].range();
    auto& dimension = shape.dynamic.emplace_back();
    dimension.min = std::max<std::int64_t>(range.low, 0);
    dimension.max = std::max(range.high, lengths[axis]);
    if (dimension.min != dimension.max) dimension.optimals.push_back(lengths[axis]);
  }
  return shape;
}

graphkiln_shapes output_shapes(const ir::Module& module, const Bindings& sizes) {
  graphkiln_shapes shapes;
  for (const ir::Output& output : module.outputs())
    shapes.items.push_back(shape_of(output.value->type, sizes));
  return shapes;
}

}  // namespace

GK_DEFINE_HANDLE(program_parameter_shapes);

graphkiln_status graphkiln_program_is_compiled(bool* out, const_graphkiln_program_t program) {
  return answer(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    return program->program.is_compiled();
  });
}

graphkiln_status graphkiln_program_to_text(graphkiln_text_t* out, const_graphkiln_program_t program) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    return graphkiln_text{ir::to_string(program->program.module())};
  });
}

graphkiln_status graphkiln_program_print(const_graphkiln_program_t program) {
  return guard([&] {
    const std::shared_lock lock(deref(program).mutex);
    std::fputs(ir::to_string(program->program.module()).c_str(), stdout);
  });
}

graphkiln_status graphkiln_program_get_parameter_shapes(graphkiln_program_parameter_shapes_t* out,
                                                        const_graphkiln_program_t program) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    const ir::Module& module = program->program.module();
    const Bindings sizes = typical_sizes(module);
    graphkiln_program_parameter_shapes result;
    for (const ir::Value parameter : module.parameters()) {
      result.names.push_back(parameter_name(parameter));
      result.shapes.push_back(shape_of(parameter->type, sizes));
    }
    for (std::size_t i = 0; program->program.uses_device_buffers() && i < module.outputs().size(); ++i) {
      result.names.push_back(runtime::destination_name(i));
      result.shapes.push_back(shape_of(module.outputs()[i].value->type, sizes));
    }
    return result;
  });
}

graphkiln_status graphkiln_program_parameter_shapes_size(size_t* out,
                                                         const_graphkiln_program_parameter_shapes_t shapes) {
  return answer(out, [&] { return deref(shapes).names.size(); });
}

graphkiln_status graphkiln_program_parameter_shapes_names(const char** out,
                                                          const_graphkiln_program_parameter_shapes_t shapes) {
  return guard([&] {
    for (const std::string& name : deref(shapes).names) deref(out++) = name.c_str();
  });
}

graphkiln_status graphkiln_program_parameter_shapes_get(const_graphkiln_shape_t* out,
                                                        const_graphkiln_program_parameter_shapes_t shapes,
                                                        const char* name) {
  return answer(out, [&] {
    const std::vector<std::string>& names = deref(shapes).names;
    const auto found = std::find(names.begin(), names.end(), to_text(name));
    if (found == names.end()) fail(ErrorKind::invalid_input, "there is no parameter {}", quote(name));
    return &shapes->shapes[found - names.begin()];
  });
}

graphkiln_status graphkiln_program_get_output_shapes(graphkiln_shapes_t* out,
                                                     const_graphkiln_program_t program) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    return output_shapes(program->program.module(), typical_sizes(program->program.module()));
  });
}

graphkiln_status graphkiln_program_get_output_name(graphkiln_text_t* out, const_graphkiln_program_t program,
                                                   size_t index) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    return graphkiln_text{item_at(program->program.module().outputs(), index).name};
  });
}
