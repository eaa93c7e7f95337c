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

Form optional(Form form) {
  form.may_be_empty = form.kind != Kind::none;
  return form;
}

/// The tensors of an item that is not an optional, or of a stand-in for one that is empty.
Values content_carriers(Builder& b, const Item& item, const Form& form) {
  if (item.kind == form.kind) return item.tensors;
  if (form.kind == Kind::stacked) return to_stacked(b, item, least_type(form.slots[0])).tensors;
  Values stand_ins;
  for (const Slot& slot : form.slots) stand_ins.push_back(b.full(least_type(slot).dims, slot.dtype, 0));
  return stand_ins;
}

Expr new_symbol(Dims& symbols) { return symbols.emplace_back(Expr::fresh("size", {}, typical_size)); }

}  // namespace

Form form_of(const Item& item) {
  if (item.kind == Kind::maybe) return optional(form_of(item.content()));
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
  if (a.kind == Kind::none || b.kind == Kind::none) return optional(a.kind == Kind::none ? b : a);
  if (is_sequence(a.kind) != is_sequence(b.kind)) return {};
  Form result = a;
  result.may_be_empty = a.may_be_empty || b.may_be_empty;
  if (a.kind == b.kind && a.slots.size() == b.slots.size()) {
    for (std::size_t i = 0; i < a.slots.size(); ++i) {
      if (!widen(result.slots[i], b.slots[i])) return {};
    }
    return result;
  }
  result.kind = Kind::stacked;
  result.slots = {(a.slots.empty() ? b : a).slots[0]};
  for (const Form* form : {&a, &b}) {
    for (const Slot& slot : form->slots) {
      if (!widen(result.slots[0], slot)) return {};
    }
  }
  return result;
}

std::string to_string(const Form& form) {
  if (form.slots.empty()) return form.kind == Kind::none ? "an empty optional" : "an empty sequence";
  std::vector<std::size_t> ranks;
  for (const Slot& slot : form.slots) ranks.push_back(slot.dims.size());
  return format("{} of {} and rank {}", is_sequence(form.kind) ? "a sequence" : "a tensor",
                form.slots[0].dtype, join(ranks));
}

std::vector<ir::Type> carrier_types(const Form& form, Dims& symbols) {
  std::vector<ir::Type> types;
  for (const Slot& slot : form.slots) {
    ir::Type& type = types.emplace_back(ir::Type{slot.dtype, {}});
    for (const std::optional<Expr>& dim : slot.dims) type.dims.push_back(dim ? *dim : new_symbol(symbols));
  }
  if (form.kind == Kind::stacked) {
    const Expr length = new_symbol(symbols);
    types[0].dims.insert(types[0].dims.begin(), length);
    types.push_back({DType::i64, {length, std::ssize(form.slots[0].dims)}});
  }
  if (form.may_be_empty) types.push_back({DType::boolean, {}});
  return types;
}

Values to_carriers(Builder& b, const Item& item, const Form& form) {
  const bool is_maybe = item.kind == Kind::maybe;
  Values carriers = content_carriers(b, is_maybe ? item.content() : item, form);
  if (form.may_be_empty) {
    carriers.push_back(is_maybe ? item.tensors.back()
                                : b.integer(item.kind == Kind::none ? 0 : 1, DType::boolean));
  }
  return carriers;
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
    const auto end =
        next + std::ssize(form.slots) + (form.kind == Kind::stacked ? 1 : 0) + (form.may_be_empty ? 1 : 0);
    Item& item = items.emplace_back(form.kind, Values(next, end));
    next = end;
    if (form.may_be_empty) item.held = std::exchange(item.kind, Kind::maybe);
    if (form.kind != Kind::stacked) continue;
    for (const std::optional<Expr>& dim : form.slots[0].dims) item.ragged.push_back(!dim);
  }
  return items;
}

}  // namespace gk::onnx
