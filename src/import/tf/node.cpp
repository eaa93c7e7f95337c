#include "import/tf/node.h"

#include "ops/fold.h"

namespace gk::tf {

Value Node::input(std::size_t index) const {
  if (index >= inputs.size()) fail(ErrorKind::invalid_model, "its input {} is required, but missing", index);
  return inputs[index];
}

Value Node::input(std::size_t index, std::int64_t rank) const {
  Value value = input(index);
  if (value->rank() != rank) {
    fail(ErrorKind::invalid_model, "its input {} must have rank {}, but has shape {}", index, rank,
         value->dims());
  }
  return value;
}

Dims Node::sizes(std::size_t index) {
  return ops::read_sizes(b, input(index), {-Range().high, Range().high});
}

Ints Node::constants(std::size_t index) const {
  const std::optional<Tensor> known = ops::known_tensor(input(index));
  if (!known)
    fail(ErrorKind::unsupported, "its input {} must be a constant", quote(definition.inputs[index]));
  return known->to_ints();
}

std::int64_t Node::constant(std::size_t index) const {
  const Ints values = constants(index);
  if (values.size() != 1) fail(ErrorKind::invalid_model, "its input {} must be a scalar", index);
  return values[0];
}

const AttrValue& Node::attribute(std::string_view name) const {
  if (!has(name)) fail(ErrorKind::invalid_model, "its attribute {} is required, but missing", quote(name));
  return definition.attributes.at(name);
}

std::int64_t Node::integer(std::string_view name, std::int64_t fallback) const {
  return has(name) ? attribute(name).integer : fallback;
}

double Node::real(std::string_view name, double fallback) const {
  return has(name) ? attribute(name).real : fallback;
}

std::string_view Node::text(std::string_view name, std::string_view fallback) const {
  return has(name) ? attribute(name).text : fallback;
}

Ints Node::ints(std::string_view name, const Ints& fallback) const {
  return has(name) ? attribute(name).ints : fallback;
}

DType Node::dtype(std::string_view name, DType fallback) const {
  return has(name) ? to_dtype(integer(name)) : fallback;
}

}  // namespace gk::tf
