// The symbolic sizes of instructions: where they occur, and how they get their values.
#include <algorithm>

#include "base/error.h"
#include "ir/module.h"

namespace gk::ir {
namespace {

void collect(const Dims& dims, std::vector<Expr>& symbols) {
  for (const Expr dim : dims) collect_variables(dim, symbols);
}

/// Adds the symbols that a body uses and does not define. Those of its parameters are among them: each either
/// is an outer one, or is bound by the call and unknown outside.
void collect_free(const Module& body, std::vector<Expr>& symbols) {
  std::vector<Expr> used;
  for (Value value : body.sorted()) collect(symbols_of(*value), used);
  for (const Requirement& requirement : body.requirements())
    collect({requirement.left, requirement.right}, used);
  std::erase_if(used, [&](Expr symbol) { return body.definer(symbol) != nullptr; });
  collect(used, symbols);
}

std::string with_value(Expr size, const Bindings& sizes) {
  return size.is_constant() ? to_string(size) : format("{} = {}", size, sizes(size));
}

}  // namespace

std::string to_string(const Type& type) { return format("{}, {}", type.dtype, type.dims); }

Expr Instruction::dim(std::int64_t axis) const {
  if (axis < -rank() || axis >= rank()) {
    fail(ErrorKind::invalid_model, "there is no axis {} in a tensor of shape {}", axis, dims());
  }
  return dims()[axis < 0 ? axis + rank() : axis];
}

bool Requirement::holds(const Bindings& sizes) const {
  const std::int64_t a = sizes(left);
  const std::int64_t b = sizes(right);
  return a == b || (kind == Kind::at_most && a < b) || (kind == Kind::equal_or_one && a == 1);
}

void Requirement::check(const Bindings& sizes) const {
  if (holds(sizes)) return;
  constexpr const char* kRelations[] = {"equal to", "at most", "1 or equal to"};
  fail(ErrorKind::invalid_input, "the inputs' sizes do not fit the model{}: for {}, {} must be {} {}",
       origin.empty() ? "" : " at node " + quote(origin), what, with_value(left, sizes),
       kRelations[static_cast<int>(kind)], with_value(right, sizes));
}

std::vector<Expr> symbols_of(const Instruction& instruction) {
  std::vector<Expr> symbols;
  collect(instruction.dims(), symbols);
  for (const Type& type : instruction.tuple) collect(type.dims, symbols);
  for (const Attributes::Entry& entry : instruction.attributes.entries()) {
    if (const auto* expr = std::get_if<Expr>(&entry.value)) collect_variables(*expr, symbols);
    if (const auto* dims = std::get_if<Dims>(&entry.value)) collect(*dims, symbols);
  }
  for (const auto& body : instruction.modules) collect_free(*body, symbols);
  return symbols;
}

bool bind_dims(const Dims& declared, const Ints& actual, Bindings& sizes) {
  if (declared.size() != actual.size()) return false;
  for (std::size_t i = 0; i < declared.size(); ++i) {
    if (declared[i].kind() != Expr::Kind::symbol || sizes.find(declared[i])) continue;
    if (actual[i] < declared[i].range().low || actual[i] > declared[i].range().high) return false;
    sizes.set(declared[i], actual[i]);
  }
  return std::equal(declared.begin(), declared.end(), actual.begin(),
                    [&](Expr dim, std::int64_t size) { return sizes(dim) == size; });
}

void bind_parameter(const Instruction& parameter, DType type, const Ints& shape, Bindings& sizes) {
  const std::size_t earlier = sizes.values().size();
  if (type == parameter.dtype() && bind_dims(parameter.dims(), shape, sizes)) return;
  const auto settled = std::span(sizes.values()).first(earlier);
  std::string limits;
  for (const Expr symbol : symbols_of(parameter)) {
    const auto known =
        std::find_if(settled.begin(), settled.end(), [&](auto& entry) { return entry.first == symbol; });
    if (known != settled.end()) {
      limits += format(" ({} = {} in an earlier input)", symbol, known->second);
    } else if (symbol.range().low > 0) {
      limits += format(" ({} is at least {})", symbol, symbol.range().low);
    }
  }
  fail(ErrorKind::invalid_input, "input {} has the wrong {}: expected {}{}, but got {}, {{{}}}",
       quote(parameter.attributes.text("name")), type == parameter.dtype() ? "shape" : "type", parameter.type,
       limits, type, join(shape));
}

}  // namespace gk::ir
