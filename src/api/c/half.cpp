// Half precision.
#include <algorithm>

#include "api/c/program_handle.h"
#include "api/listing/call.h"
#include "api/listing/operation.h"

using namespace gk;
using namespace gk::api;

struct graphkiln_quantize_op_names {
  std::vector<std::string> names;
};

GK_DEFINE_HANDLE(quantize_op_names);

graphkiln_status graphkiln_quantize_op_names_create(graphkiln_quantize_op_names_t* out) {
  return create(out, [] { return graphkiln_quantize_op_names{}; });
}

graphkiln_status graphkiln_quantize_op_names_add(graphkiln_quantize_op_names_t names, const char* name) {
  return guard([&] {
    const std::string text = to_text(name);
    if (text != "all" && !std::ranges::binary_search(operator_names(), text) &&
        own_definition(std::string(kOwnPrefix) + text) == nullptr)
      fail(ErrorKind::invalid_input, "there is no operator {}: `graphkiln op --list` names them all",
           quote(text));
    deref(names).names.push_back(text);
  });
}

graphkiln_status graphkiln_quantize_half(graphkiln_program_t program, graphkiln_shape_datatype_t half,
                                         const_graphkiln_quantize_op_names_t names,
                                         const const_graphkiln_program_parameters_t* samples, size_t count) {
  return guard([&] {
    const DType type = to_dtype(half);
    if (!is_half(type)) fail(ErrorKind::invalid_input, "expected half_type or bf16_type, but got {}", type);
    const std::unique_lock lock(deref(program).mutex);
    std::vector<std::vector<Tensor>> sets;
    for (const auto* sample : to_span(samples, count)) {
      std::vector<Tensor>& inputs = sets.emplace_back();
      for (const auto* argument : order_inputs(*program, deref(sample)))
        inputs.push_back(argument->on_host());
    }
    program->program.quantize(type, sets, names != nullptr ? names->names : std::vector<std::string>());
  });
}

graphkiln_status graphkiln_quantize_fp16(graphkiln_program_t program) {
  return graphkiln_quantize_half(program, graphkiln_shape_half_type, nullptr, nullptr, 0);
}

graphkiln_status graphkiln_quantize_bf16(graphkiln_program_t program) {
  return graphkiln_quantize_half(program, graphkiln_shape_bf16_type, nullptr, nullptr, 0);
}

graphkiln_status graphkiln_quantize_fp16_with_op_names(graphkiln_program_t program,
                                                       const_graphkiln_quantize_op_names_t names) {
  return graphkiln_quantize_half(program, graphkiln_shape_half_type, names, nullptr, 0);
}

graphkiln_status graphkiln_quantize_bf16_with_op_names(graphkiln_program_t program,
                                                       const_graphkiln_quantize_op_names_t names) {
  return graphkiln_quantize_half(program, graphkiln_shape_bf16_type, names, nullptr, 0);
}
