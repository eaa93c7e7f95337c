// What a program tells of itself.
#include <algorithm>
#include <cstdio>

#include "api/c/program_handle.h"
#include "api/generate.h"
#include "api/inputs.h"
#include "api/listing/source.h"
#include "runtime/destinations.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_program_parameter_shapes {
  std::vector<std::string> names;
  std::vector<graphkiln_shape> shapes;
};

namespace {

graphkiln_shapes output_shapes(const ir::Module& module, const Bindings& sizes) {
  graphkiln_shapes shapes;
  for (const ir::Output& output : module.outputs())
    shapes.items.push_back(graphkiln_shape::of(output.value->type, sizes));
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
  return create(out, [&] { return graphkiln_text{deref(program).mutex.show(to_string)}; });
}

graphkiln_status graphkiln_program_to_py(graphkiln_text_t* out, const_graphkiln_program_t program) {
  return create(out, [&] { return graphkiln_text{deref(program).mutex.show(to_python)}; });
}

graphkiln_status graphkiln_program_print(const_graphkiln_program_t program) {
  return guard([&] { std::fputs(deref(program).mutex.show(to_string).c_str(), stdout); });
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
      result.shapes.push_back(graphkiln_shape::of(parameter->type, sizes));
    }
    for (std::size_t i = 0; program->program.uses_device_buffers() && i < module.outputs().size(); ++i) {
      result.names.push_back(runtime::destination_name(i));
      result.shapes.push_back(graphkiln_shape::of(module.outputs()[i].value->type, sizes));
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
