// Running a program on named arguments.
#include <algorithm>
#include <charconv>

#include "api/c/program_handle.h"
#include "api/c/python.h"
#include "api/generate.h"
#include "api/inputs.h"
#include "runtime/destinations.h"
#include "runtime/stream.h"
#include "runtime/tensors.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

namespace {

using Named = std::vector<std::pair<std::string_view, const graphkiln_argument*>>;

/// The arguments of a run, in the program's order.
struct Operands {
  std::vector<const graphkiln_argument*> inputs;
  std::vector<const graphkiln_argument*> buffers;  ///< By output, or null; empty if none is given.
};

Named named_in(const graphkiln_program_parameters& parameters) {
  Named named;
  for (const auto& [name, argument] : parameters.by_name) named.emplace_back(name, &argument);
  return named;
}

std::optional<std::size_t> output_named(std::string_view name, std::size_t output_count) {
  constexpr std::string_view kPrefix = "main:#output_";
  if (!name.starts_with(kPrefix)) return std::nullopt;
  std::size_t index = 0;
  const char* const end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data() + kPrefix.size(), end, index);
  return stop == end && error == std::errc() && index < output_count ? std::optional(index) : std::nullopt;
}

Operands arrange(const ir::Module& module, const Named& named) {
  Operands operands;
  std::vector<std::string_view> names;
  std::vector<const graphkiln_argument*> given;
  for (const auto& [name, argument] : named) {
    if (const auto output = output_named(name, module.outputs().size())) {
      operands.buffers.resize(module.outputs().size());
      operands.buffers[*output] = argument;
    } else {
      names.push_back(name);
      given.push_back(argument);
    }
  }
  for (const std::size_t position : match_inputs(module, names)) operands.inputs.push_back(given[position]);
  for (std::size_t i = 0; i < operands.buffers.size(); ++i) {
    const graphkiln_argument* buffer = operands.buffers[i];
    if (buffer != nullptr && (buffer->claim || !buffer->shape.is_standard() || buffer->is_read_only)) {
      fail(ErrorKind::invalid_input, "{} must be a dense, row-major buffer that can be written",
           quote(runtime::destination_name(i)));
    }
  }
  return operands;
}

graphkiln_arguments to_arguments(const std::vector<Tensor>& tensors) {
  graphkiln_arguments arguments;
  for (const Tensor& tensor : tensors) arguments.items.push_back(graphkiln_argument::of(tensor));
  return arguments;
}

/// Whether kernels on `device` can be given the argument's address.
bool is_on(const runtime::Device& device, const graphkiln_argument& argument, const Program& program) {
  const bool on_gpu =
      argument.place == Place::device || (argument.place == Place::unknown && program.uses_device_buffers());
  return on_gpu != device.is_host();
}

/// Copies a result into a buffer in host memory, which may be larger than it needs to be.
graphkiln_argument copied_to(const graphkiln_argument& buffer, const graphkiln_argument& result,
                             std::size_t index) {
  if (buffer.place == Place::device) {
    fail(ErrorKind::invalid_input, "{} is on a GPU, but the program runs on the host",
         quote(runtime::destination_name(index)));
  }
  const Tensor tensor = result.on_host();
  runtime::check_room(buffer.as_device_tensor(), runtime::alias_on_device(tensor), index);
  std::copy_n(tensor.data(), tensor.bytes(), buffer.memory.get());
  return {graphkiln_shape::dense(tensor.type(), tensor.shape()), buffer.memory};
}

graphkiln_arguments run_with_copies(const Program& program, const Operands& operands) {
  std::vector<Tensor> inputs;
  for (const auto* argument : operands.inputs) inputs.push_back(argument->on_host());
  return to_arguments(program.run(inputs));
}

/// Takes the buffers that it has filled out of `operands`.
graphkiln_arguments run_in_place(const Program& program, Operands& operands, bool waits) {
  runtime::Executable& executable = *program.executable();
  runtime::Device& device = executable.target().device();
  std::vector<runtime::DeviceTensor> inputs;
  inputs.reserve(operands.inputs.size());
  for (const auto* argument : operands.inputs) {
    inputs.push_back(device.is_host() || is_on(device, *argument, program)
                         ? argument->on_device(device)
                         : executable.upload(inputs.size(), argument->on_host()));
  }
  std::vector<runtime::DeviceTensor> destinations(operands.buffers.size());
  for (std::size_t i = 0; i < destinations.size(); ++i) {
    const graphkiln_argument*& buffer = operands.buffers[i];
    if (buffer == nullptr || !is_on(device, *buffer, program)) continue;
    buffer->check_gpu(device);
    destinations[i] = std::exchange(buffer, nullptr)->as_device_tensor();
  }

  const bool keeps = program.keeps_results();
  const std::vector<runtime::DeviceTensor> outputs =
      executable.run(inputs, {destinations, waits || !keeps, keeps});
  graphkiln_arguments results;
  results.items.reserve(outputs.size());
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    const bool stays = keeps || device.is_host() || (!destinations.empty() && destinations[i].memory);
    results.items.push_back(stays ? graphkiln_argument::of(outputs[i], device)
                                  : graphkiln_argument::of(runtime::to_host(device, outputs[i])));
  }
  return results;
}

graphkiln_arguments run(const graphkiln_program& handle, const Named& named, bool waits) {
  const std::shared_lock lock(handle.mutex);
  const Program& program = handle.program;
  Operands operands = arrange(program.module(), named);
  const auto is_on_gpu = [](const graphkiln_argument* argument) { return argument->place == Place::device; };
  const bool in_place =
      program.executable() != nullptr && (program.keeps_results() || !operands.buffers.empty() ||
                                          std::ranges::any_of(operands.inputs, is_on_gpu));
  graphkiln_arguments results =
      in_place ? run_in_place(program, operands, waits) : run_with_copies(program, operands);
  for (std::size_t i = 0; i < operands.buffers.size(); ++i) {
    if (operands.buffers[i] != nullptr)
      results.items[i] = copied_to(*operands.buffers[i], results.items[i], i);
  }
  return results;
}

void run_arrays(std::span<graphkiln_argument_t> results, const graphkiln_program& handle,
                std::span<const char* const> names, std::span<const const_graphkiln_argument_t> arguments,
                bool waits) {
  Named named;
  named.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) named.emplace_back(&deref(names[i]), &deref(arguments[i]));
  graphkiln_arguments outputs = run(handle, named, waits);
  if (outputs.items.size() != results.size()) {
    fail(ErrorKind::invalid_input, "expected room for {} results, but got it for {}", outputs.items.size(),
         results.size());
  }
  for (std::size_t i = 0; i < results.size(); ++i)
    results[i] = new graphkiln_argument(std::move(outputs.items[i]));
}

std::span<graphkiln_argument_t> to_room(graphkiln_argument_t* results, std::size_t count) {
  return {count == 0 ? nullptr : &deref(results), count};
}

}  // namespace

std::vector<const graphkiln_argument*> gk::api::order_inputs(const graphkiln_program& handle,
                                                             const graphkiln_program_parameters& parameters) {
  return arrange(handle.program.module(), named_in(parameters)).inputs;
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
    graphkiln_arguments inputs = to_arguments(generate_inputs(program->program.module(), seed));
    for (graphkiln_argument& input : inputs.items) input.is_generated = true;
    return inputs;
  });
}

graphkiln_status graphkiln_program_run(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                       const_graphkiln_program_parameters_t parameters) {
  return create(out, [&] { return run(deref(program), named_in(deref(parameters)), true); });
}

graphkiln_status graphkiln_program_run_async(graphkiln_arguments_t* out, const_graphkiln_program_t program,
                                             const_graphkiln_program_parameters_t parameters, void* stream,
                                             const char* /*stream_type*/) {
  const runtime::StreamScope scope(stream);
  return create(out, [&] { return run(deref(program), named_in(deref(parameters)), false); });
}

graphkiln_status graphkiln_private_run(graphkiln_argument_t* results, size_t result_count,
                                       const_graphkiln_program_t program, const char* const* names,
                                       const const_graphkiln_argument_t* arguments, size_t count) {
  return guard([&] {
    run_arrays(to_room(results, result_count), deref(program), to_span(names, count),
               to_span(arguments, count), true);
  });
}

graphkiln_status graphkiln_private_run_async(graphkiln_argument_t* results, size_t result_count,
                                             const_graphkiln_program_t program, const char* const* names,
                                             const const_graphkiln_argument_t* arguments, size_t count,
                                             void* const* stream) {
  const runtime::StreamScope scope(stream != nullptr ? runtime::Stream(*stream) : std::nullopt);
  return guard([&] {
    run_arrays(to_room(results, result_count), deref(program), to_span(names, count),
               to_span(arguments, count), false);
  });
}

graphkiln_status graphkiln_program_finish(const_graphkiln_program_t program) {
  return guard([&] {
    const std::shared_lock lock(deref(program).mutex);
    if (runtime::Executable* executable = program->program.executable()) executable->finish();
  });
}
