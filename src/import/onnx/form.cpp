#include "import/onnx/form.h"

#include <algorithm>

#include "import/onnx/sequence.h"

namespace gk::onnx {
namespace {

using Kind = Item::Kind;
using Slot = Form::Slot;

/// Steers kernels for sizes of which nothing is known.
constexpr std::int64_t typical_size = 16;

Slot slot_of(Value value) { return {value->dtype(), {value->dims().begin(), value->dims().end()}}; }

/// Drops from `slot` what `other` disagrees with. Returns false if no slot describes both.
bool widen(Slot& slot, const Slot& other) {
  if (slot.dtype != other.dtype || slot.dims.size() != other.dims.size()) return false;
  for (std::size_t axis = 0; axis < slot.dims.size(); ++axis) {
    if (slot.dims[axis] != other.dims[axis]) slot.dims[axis].reset();
  }
  return true;
}

bool is_sequence(Kind kind) { return kind == Kind::sequence || kind == Kind::stacked; }

/// The smallest type that the slot describes.
ir::Type least_type(const Slot& slot) {
  ir::Type type{slot.dtype, {}};
  for (const std::optional<Expr>& dim : slot.dims) type.dims.push_back(dim.value_or(0));
  return type;
}

Expr new_symbol(Dims& symbols) { return symbols.emplace_back(Expr::fresh("size", {}, typical_size)); }

}  // namespace

Form form_of(const Item& item) {
  if (item.kind == Kind::maybe) return {item.kind, {slot_of(item.tensors[0])}};
  Form form{item.kind, {}};
  if (item.kind != Kind::stacked) {
    for (Value tensor : item.tensors) form.slots.push_back(slot_of(tensor));
    return form;
  }
  Slot& element = form.slots.emplace_back(slot_of(item.tensors[0]));
  element.dims.erase(element.dims.begin());
  for (std::size_t axis = 0; axis < element.dims.size(); ++axis) {
    if (item.ragged[axis]) element.dims[axis].reset();
  }
  return form;
}

Form form_outside(const Item& item, const ir::Module& body, const Dims& bound) {
  const auto is_local = [&](Expr symbol) {
    return body.definer(symbol) != nullptr || std::find(bound.begin(), bound.end(), symbol) != bound.end();
  };
  Form form = form_of(item);
  for (Slot& slot : form.slots) {
    for (std::optional<Expr>& dim : slot.dims) {
      Dims symbols;
      if (dim) collect_variables(*dim, symbols);
      if (std::any_of(symbols.begin(), symbols.end(), is_local)) dim.reset();
    }
  }
  return form;
}

std::optional<Form> unite(const Form& a, const Form& b) {
  if (is_sequence(a.kind) != is_sequence(b.kind)) return {};
  Form result = a;
  if (a.kind == b.kind && a.slots.size() == b.slots.size()) {
    for (std::size_t i = 0; i < a.slots.size(); ++i) {
      if (!widen(result.slots[i], b.slots[i])) return {};
    }
    return result;
  }
  result = {is_sequence(a.kind) ? Kind::stacked : Kind::maybe, {(a.slots.empty() ? b : a).slots[0]}};
  for (const Form* form : {&a, &b}) {
    for (const Slot& slot : form->slots) {
      if (!widen(result.slots[0], slot)) return {};
    }
  }
  return result;
}

std::string to_string(const Form& form) {
  if (form.slots.empty()) return form.kind == Kind::none ? "an empty optional" : "an empty sequence";
  return format("{} of {} and rank {}", is_sequence(form.kind) ? "a sequence" : "a tensor",
                form.slots[0].dtype, form.slots[0].dims.size());
}

std::vector<ir::Type> carrier_types(const Form& form, Dims& symbols) {
  std::vector<ir::Type> types;
  for (const Slot& slot : form.slots) {
    ir::Type& type = types.emplace_back(ir::Type{slot.dtype, {}});
    for (const std::optional<Expr>& dim : slot.dims) type.dims.push_back(dim ? *dim : new_symbol(symbols));
  }
  if (form.kind == Kind::maybe) types.push_back({DType::boolean, {}});
  if (form.kind == Kind::stacked) {
    const Expr length = new_symbol(symbols);
    types[0].dims.insert(types[0].dims.begin(), length);
    types.push_back({DType::i64, {length, std::ssize(form.slots[0].dims)}});
  }
  return types;
}

Values to_carriers(Builder& b, const Item& item, const Form& form) {
  if (item.kind == form.kind) return item.tensors;
  const ir::Type least = least_type(form.slots[0]);
  if (form.kind == Kind::stacked) return to_stacked(b, item, least).tensors;
  if (item.kind == Kind::none) return {b.full(least.dims, least.dtype, 0), b.integer(0, DType::boolean)};
  return {item.tensors[0], b.integer(1, DType::boolean)};
}

void add_results(Builder& b, const Items& items, const std::vector<Form>& forms) {
  for (std::size_t i = 0; i < forms.size(); ++i) {
    for (Value carrier : to_carriers(b, items[i], forms[i])) {
      b.module().add_output(format("result{}", b.module().outputs().size()), carrier);
    }
  }
}

Items from_carriers(const std::vector<Form>& forms, const Values& carriers) {
  Items items;
  auto next = carriers.begin();
  for (const Form& form : forms) {
    const bool is_pair = form.kind == Kind::stacked || form.kind == Kind::maybe;
    const auto end = next + (is_pair ? 2 : std::ssize(form.slots));
    Item& item = items.emplace_back(form.kind, Values(next, end));
    next = end;
    if (form.kind != Kind::stacked) continue;
    for (const std::optional<Expr>& dim : form.slots[0].dims) item.ragged.push_back(!dim);
  }
  return items;
}

}  // namespace gk::onnx
