// Running a program on named arguments.
#include <algorithm>

#include "api/c/program_handle.h"
#include "api/generate.h"
#include "api/inputs.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

namespace {

bool names_output(const graphkiln_program& handle, const std::string& name) {
  for (std::size_t i = 0; handle.uses_device_buffers && i < handle.program.module().outputs().size(); ++i) {
    if (name == output_parameter_name(i)) return true;
  }
  return false;
}

graphkiln_arguments to_arguments(const std::vector<Tensor>& tensors) {
  graphkiln_arguments arguments;
  for (const Tensor& tensor : tensors) arguments.items.push_back(graphkiln_argument::of(tensor));
  return arguments;
}

graphkiln_arguments run_with_copies(const graphkiln_program& handle,
                                    const graphkiln_program_parameters& parameters) {
  std::vector<Tensor> inputs;
  for (const auto* argument : order_inputs(handle, parameters)) inputs.push_back(argument->on_host());
  return to_arguments(handle.program.run(inputs));
}

/// Copies a result into the caller's buffer, which may be larger than it needs to be.
graphkiln_argument deliver(runtime::Device& device, const runtime::DeviceTensor& output,
                           const std::string& name, const graphkiln_argument& buffer) {
  graphkiln_argument result = graphkiln_argument::of(runtime::make_dense(device, output), device);
  if (buffer.place == Place::host || buffer.claim || buffer.shape.type != output.type ||
      !buffer.shape.is_standard() || buffer.shape.bytes() < result.shape.bytes()) {
    fail(ErrorKind::invalid_input, "{} must be a dense device buffer with room for {}, but is {}{}",
         quote(name), describe(output.type, output.shape), describe(buffer.shape.type, buffer.shape.sizes()),
         buffer.place == Place::host ? " on the host" : "");
  }
  device.copy(buffer.memory.get(), result.memory.get(), result.shape.bytes());
  result.memory = buffer.memory;
  return result;
}

graphkiln_arguments run_in_place(const graphkiln_program& handle,
                                 const graphkiln_program_parameters& parameters) {
  runtime::Device& device = handle.program.executable()->target().device();
  std::vector<runtime::DeviceTensor> inputs;
  for (const auto* argument : order_inputs(handle, parameters)) inputs.push_back(argument->on_device(device));
  const std::vector<runtime::DeviceTensor> outputs = handle.program.run(inputs);

  graphkiln_arguments results;
  const bool has_output_buffers = parameters.by_name.size() > inputs.size();
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const auto none = parameters.by_name.end();
    const auto given = has_output_buffers ? parameters.by_name.find(output_parameter_name(i)) : none;
    results.items.push_back(given == none ? graphkiln_argument::of(outputs[i], device)
                                          : deliver(device, outputs[i], given->first, given->second));
  }
  if (has_output_buffers) device.synchronize();
  return results;
}

graphkiln_arguments run(const graphkiln_program& handle, const graphkiln_program_parameters& parameters) {
  const std::shared_lock lock(handle.mutex);
  return handle.keeps_results ? run_in_place(handle, parameters) : run_with_copies(handle, parameters);
}

}  // namespace

std::vector<const graphkiln_argument*> gk::api::order_inputs(const graphkiln_program& handle,
                                                             const graphkiln_program_parameters& parameters) {
  std::vector<std::string> names;
  std::vector<const graphkiln_argument*> given;
  for (const auto& [name, argument] : parameters.by_name) {
    if (name.starts_with("main:") && names_output(handle, name)) continue;
    names.push_back(name);
    given.push_back(&argument);
  }
  std::vector<const graphkiln_argument*> ordered;
  for (const std::size_t position : match_inputs(handle.program.module(), names))
    ordered.push_back(given[position]);
  return ordered;
}

GK_DEFINE_HANDLE(program_parameters);

graphkiln_status graphkiln_program_parameters_create(graphkiln_program_parameters_t* out) {
  return create(out, [] { return graphkiln_program_parameters{}; });
}

graphkiln_status graphkiln_program_parameters_add(graphkiln_program_parameters_t parameters, const char* name,
                                                  const_graphkiln_argument_t argument) {
  return guard([&] { deref(parameters).by_name.insert_or_assign(to_text(name), deref(argument)); });
}

graphkiln_status graphkiln_program_generate_inputs(graphkiln_arguments_t* out,
                                                   const_graphkiln_program_t program, size_t seed) {
  return create(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    return to_arguments(generate_inputs(program->program.module(), seed));
  });
}

graphkiln_status graphkiln_program_run(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                       const_graphkiln_program_parameters_t parameters) {
  return create(out, [&] { return run(deref(program), deref(parameters)); });
}

graphkiln_status graphkiln_program_run_arrays(graphkiln_argument_t* results, size_t result_count,
                                              const_graphkiln_program_t program, const char* const* names,
                                              const const_graphkiln_argument_t* arguments, size_t count) {
  return guard([&] {
    graphkiln_program_parameters parameters;
    for (std::size_t i = 0; i < count; ++i) {
      parameters.by_name.insert_or_assign(to_text(to_span(names, count)[i]),
                                          deref(to_span(arguments, count)[i]));
    }
    graphkiln_arguments outputs = run(deref(program), parameters);
    if (outputs.items.size() != result_count) {
      fail(ErrorKind::invalid_input, "expected room for {} results, but got it for {}", outputs.items.size(),
           result_count);
    }
    for (graphkiln_argument& output : outputs.items) {
      graphkiln_argument_t& result = deref(results++);
      result = new graphkiln_argument(std::move(output));
    }
  });
}
