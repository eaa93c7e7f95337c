// What is known of an item that crosses the edge of a branch or loop.
#pragma once

#include <optional>
#include <vector>

#include "import/onnx/node.h"

namespace gk::onnx {

struct Form {
  /// A tensor's type, without the sizes that vary.
  struct Slot {
    DType dtype = DType::f32;
    std::vector<std::optional<Expr>> dims;
    bool operator==(const Slot&) const = default;
  };

  Item::Kind kind = Item::Kind::none;  ///< Never `maybe`.
  std::vector<Slot> slots;             ///< One for each element of a sequence. A stacked one has one for all.
  bool may_be_empty = false;
  bool operator==(const Form&) const = default;
};

/// The form of an item where it is made.
Form form_of(const Item& item);
/// The form of an item of `body`, seen from outside. `bound` lists the symbols that its parameters bind.
Form form_outside(const Item& item, const ir::Module& body, const Dims& bound);

/// The most exact form that describes both; nothing if they differ in type, rank or kind.
std::optional<Form> unite(const Form& a, const Form& b);
std::string to_string(const Form& form);

/// The types of the tensors that carry such an item, with new symbols, which are added to `symbols`.
std::vector<ir::Type> carrier_types(const Form& form, Dims& symbols);
/// Those tensors, for an item that the form describes.
Values to_carriers(Builder& b, const Item& item, const Form& form);
/// Makes the carriers of the first items, one for each form, outputs of the module.
void add_results(Builder& b, const Items& items, const std::vector<Form>& forms);
/// The items of these forms, from the tensors that carry them, one after another.
Items from_carriers(const std::vector<Form>& forms, const Values& carriers);

}  // namespace gk::onnx
