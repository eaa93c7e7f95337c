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
  const ir::Values& parameters = module.parameters();
  if (inputs.size() != parameters.size()) {
    fail(ErrorKind::invalid_input, "expected {} inputs, but got {}: {}", parameters.size(), inputs.size(),
         list_inputs(module));
  }
  Bindings sizes;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    ir::bind_parameter(*parameters[i], inputs[i].type(), inputs[i].shape(), sizes);
}

std::string describe(DType type, const Ints& shape) { return format("{}, {{{}}}", type, join(shape)); }

}  // namespace gk::api
