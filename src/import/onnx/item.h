#pragma once

#include <cstdint>
#include <utility>
#include <vector>

#include "ir/module.h"

namespace gk::onnx {

/// What a name in an ONNX graph stands for. The IR knows only tensors, so sequences and optionals exist only
/// during import. An optional that is known to hold something is that thing itself.
struct Item {
  enum class Kind : std::uint8_t {
    none,
    tensor,
    sequence,  ///< Of a length known now.
    /// A sequence whose length is known only at run time: its elements [length, dims...], padded to one
    /// shape, and their true int64 shapes [length, rank].
    stacked,
    /// An optional that may be empty: the tensors of its content or of a stand-in, then a bool that says
    /// which.
    maybe,
  };

  Item() = default;
  Item(ir::Value tensor) : kind(Kind::tensor), tensors{tensor} {}  // NOLINT(google-explicit-constructor)
  Item(Kind kind, ir::Values tensors, std::vector<bool> ragged = {})
      : kind(kind), tensors(std::move(tensors)), ragged(std::move(ragged)) {}
  static Item sequence(ir::Values elements) { return {Kind::sequence, std::move(elements)}; }

  /// What an item of the kind `maybe` holds, unless it is empty.
  Item content() const { return {held, {tensors.begin(), tensors.end() - 1}, ragged}; }

  Kind kind = Kind::none;
  ir::Values tensors;        ///< Every value of the IR that it is made of.
  std::vector<bool> ragged;  ///< Of a stacked sequence: the axes on which an element may be padded.
  Kind held = Kind::none;    ///< The kind of the content of a `maybe`.
};

using Items = std::vector<Item>;

}  // namespace gk::onnx
