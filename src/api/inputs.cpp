#include "api/inputs.h"

#include <algorithm>

#include "base/error.h"

namespace gk::api {
namespace {

/// The inputs of a model for a message; a decoder has too many to list.
std::string list_inputs(const ir::Module& module) {
  constexpr std::size_t kListed = 8;
  const ir::Values& parameters = module.parameters();
  if (parameters.empty()) return "the model takes no input";
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(parameters.size(), kListed); ++i) {
    names.push_back(quote(parameter_name(parameters[i])));
  }
  if (parameters.size() > kListed) names.push_back(format("and {} more", parameters.size() - kListed));
  return "the model takes " + join(names);
}

/// Which sizes of input `index` were already settled, and by which earlier input.
std::string settled_sizes(const ir::Module& module, std::size_t index, const Bindings& sizes) {
  const ir::Values& parameters = module.parameters();
  std::vector<std::string> settled;
  for (const Expr dim : parameters[index]->dims()) {
    for (std::size_t earlier = 0; earlier < index && !dim.is_constant(); ++earlier) {
      const Dims& dims = parameters[earlier]->dims();
      if (std::find(dims.begin(), dims.end(), dim) == dims.end()) continue;
      settled.push_back(
          format("{} = {} from {}", dim, sizes(dim), quote(parameter_name(parameters[earlier]))));
      break;
    }
  }
  return settled.empty() ? "" : format(" (with {})", join(settled));
}

void check_count(const ir::Module& module, std::size_t count) {
  if (count != module.parameters().size()) {
    fail(ErrorKind::invalid_input, "expected {} inputs, but got {}: {}", module.parameters().size(), count,
         list_inputs(module));
  }
}

void check_input(const ir::Module& module, std::size_t index, DType type, const Ints& shape,
                 Bindings& sizes) {
  const ir::Value parameter = module.parameters()[index];
  if (type == parameter->dtype() && ir::bind_dims(parameter->dims(), shape, sizes)) return;
  fail(ErrorKind::invalid_input, "input {} has the wrong {}: expected {}{}, but got {}",
       quote(parameter_name(parameter)), type == parameter->dtype() ? "shape" : "type", parameter->type,
       settled_sizes(module, index, sizes), describe(type, shape));
}

}  // namespace

const std::string& parameter_name(ir::Value parameter) { return parameter->attributes.text("name"); }

std::size_t parameter_index(const ir::Module& module, const std::string& name) {
  const ir::Values& parameters = module.parameters();
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (parameter_name(parameters[i]) == name) return i;
  }
  fail(ErrorKind::invalid_input, "there is no input {}: {}", quote(name), list_inputs(module));
}

std::vector<std::size_t> match_inputs(const ir::Module& module, const std::vector<std::string>& names) {
  const ir::Values& parameters = module.parameters();
  std::vector<std::size_t> positions(parameters.size(), names.size());
  for (std::size_t i = 0; i < names.size(); ++i) positions[parameter_index(module, names[i])] = i;
  for (std::size_t i = 0; i < parameters.size(); ++i) {
    if (positions[i] == names.size()) {
      fail(ErrorKind::invalid_input, "input {} is missing: expected {}", quote(parameter_name(parameters[i])),
           parameters[i]->type);
    }
  }
  return positions;
}

void check_inputs(const ir::Module& module, std::span<const Tensor> inputs) {
  check_count(module, inputs.size());
  Bindings sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    check_input(module, i, inputs[i].type(), inputs[i].shape(), sizes);
  }
}

void check_inputs(const ir::Module& module, std::span<const runtime::DeviceTensor> inputs) {
  check_count(module, inputs.size());
  Bindings sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    check_input(module, i, inputs[i].type, inputs[i].shape, sizes);
}

std::string describe(DType type, const Ints& shape) { return format("{}, {{{}}}", type, join(shape)); }

}  // namespace gk::api
