#include "import/aten/node.h"

namespace gk::aten {
namespace {

using Kind = Term::Kind;

bool is_whole(const Term& term) { return term.kind == Kind::integer || term.kind == Kind::boolean; }

[[noreturn]] void refuse_variable(std::string_view name) {
  fail(ErrorKind::unsupported, "its argument {} must be a constant", quote(name));
}

}  // namespace

const Term& Node::argument(std::string_view name) const {
  const auto found = call.arguments.find(name);
  if (found == call.arguments.end()) fail(ErrorKind::unsupported, "it has no argument {}", quote(name));
  return found->second;
}

bool Node::has(std::string_view name) const {
  return call.arguments.contains(name) && argument(name).kind != Kind::none;
}

Value Node::tensor(std::string_view name) { return scope.value(b, argument(name)); }

Values Node::tensors(std::string_view name) {
  Values values;
  for (const Term& item : argument(name).items)
    values.push_back(item.kind == Kind::none ? nullptr : scope.value(b, item));
  return values;
}

Value Node::with_axes(std::string_view name) {
  Value x = tensor(name);
  return x->rank() == 0 ? b.unsqueeze(x, 0) : x;
}

Value Node::operand(std::string_view name, DType type) {
  Value x = tensor(name);
  return x->dtype() == type ? x : b.convert(x, x->rank() == 0 ? compute_type(type) : type);
}

std::int64_t Node::integer(std::string_view name) const {
  if (!is_whole(argument(name))) refuse_variable(name);
  return argument(name).integer;
}

double Node::real(std::string_view name) const {
  return argument(name).kind == Kind::real ? argument(name).real : static_cast<double>(integer(name));
}

bool Node::is(std::string_view name, double value) const {
  return (is_whole(argument(name)) || argument(name).kind == Kind::real) && real(name) == value;
}

Ints Node::ints(std::string_view name, std::size_t count) const {
  if (!has(name)) return {};
  Ints values;
  if (argument(name).kind != Kind::list) values.push_back(integer(name));
  for (const Term& item : argument(name).items) {
    if (!is_whole(item)) refuse_variable(name);
    values.push_back(item.integer);
  }
  return values.size() == 1 ? Ints(count, values[0]) : values;
}

const Declaration& Node::result() const {
  for (const std::optional<Declaration>& result : call.results) {
    if (result) return *result;
  }
  fail(ErrorKind::unsupported, "none of its results is read");
}

}  // namespace gk::aten
