// The parts of TensorFlow's GraphDef that the importer needs. Every string_view points into the file's bytes.
#pragma once

#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace gk::tf {

struct AttrValue {
  std::string_view text;
  std::int64_t integer = 0;  ///< Or a bool, or the number of a type.
  double real = 0;
  Ints ints;
  std::optional<Ints> shape;  ///< Of known rank, with -1 for an unknown size.
  std::string_view tensor;    ///< A TensorProto.
};

struct NodeDef {
  std::string_view name;
  std::string_view op;
  std::vector<std::string_view> inputs;  ///< Without the control inputs, which only order side effects.
  std::map<std::string_view, AttrValue> attributes;
};

/// Throws invalid_model with a clause that says what the bytes are instead, as "it is empty".
std::vector<NodeDef> parse_graph(std::span<const std::byte> bytes);

/// The element type with this number in DataType.
DType to_dtype(std::int64_t number);

/// A tensor that is stored without its repeats: the last of `values` fills the rest of `shape`.
struct StoredTensor {
  Ints shape;
  Tensor values;  ///< A vector, which refers to the bytes in `storage` where it can.
};

StoredTensor parse_tensor(std::string_view message, const std::shared_ptr<const Storage>& storage);

}  // namespace gk::tf
