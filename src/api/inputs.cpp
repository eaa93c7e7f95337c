#include "api/inputs.h"

#include <algorithm>
#include <unordered_map>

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

std::vector<std::size_t> match_inputs(const ir::Module& module, std::span<const std::string_view> names) {
  const ir::Values& parameters = module.parameters();
  std::unordered_map<std::string_view, std::size_t> position_of;
  for (std::size_t i = 0; i < names.size(); ++i) position_of[names[i]] = i;
  std::vector<std::size_t> positions;
  ir::Value missing = nullptr;
  for (const ir::Value parameter : parameters) {
    if (const auto found = position_of.find(parameter_name(parameter)); found != position_of.end()) {
      positions.push_back(found->second);
    } else if (missing == nullptr) {
      missing = parameter;
    }
  }
  // An unknown name comes first, as it is likely a misspelling of the missing one.
  if (positions.size() < names.size()) {
    for (const std::string_view name : names) parameter_index(module, std::string(name));
  }
  if (missing != nullptr) {
    fail(ErrorKind::invalid_input, "input {} is missing: expected {}", quote(parameter_name(missing)),
         missing->type);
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
