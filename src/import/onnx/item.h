#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ir/module.h"

namespace gk::onnx {

/// What a name in an ONNX graph stands for. The IR knows only tensors, so sequences and optionals exist only
/// during import. An optional that holds something is that thing itself.
struct Item {
  enum class Kind : std::uint8_t { none, tensor, sequence };

  Item() = default;
  Item(ir::Value tensor) : kind(Kind::tensor), tensors{tensor} {}  // NOLINT(google-explicit-constructor)
  static Item sequence(ir::Values elements) {
    Item item;
    item.kind = Kind::sequence;
    item.tensors = std::move(elements);
    return item;
  }

  Kind kind = Kind::none;
  ir::Values tensors;  ///< Every value of the IR that it is made of.
};

using Items = std::vector<Item>;

}  // namespace gk::onnx
