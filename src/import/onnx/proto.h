// The messages of onnx.proto that the importer needs. Every string_view points into the model's bytes.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "base/tensor.h"

namespace gk::onnx {

/// Limits on a model, far above what real ones need. docs/onnx.md states them.
inline constexpr int max_nesting = 64;  ///< Of subgraphs, function calls and types.
inline constexpr std::int64_t max_rank = 32;
inline constexpr std::int64_t max_nodes = 2'000'000;  ///< With functions inlined and loops unrolled.
inline constexpr std::int64_t max_elements = std::int64_t{1} << 40;

struct TensorProto {
  std::string_view name;
  std::int64_t data_type = 0;
  Ints dims;
  std::optional<std::string_view> raw_data;
  std::string_view message;  ///< The whole message: the typed data fields are decoded on demand.
  bool is_external = false;
  std::string_view location;
  std::string_view offset;
  std::string_view length;
  /// Of a sparse tensor, whose fields above describe the list of values.
  std::shared_ptr<const TensorProto> sparse_indices;
  Ints sparse_dims;
};

struct Dimension {
  std::int64_t size = -1;  ///< Negative if it is not given.
  std::string_view name;
};

struct TypeProto {
  enum class Kind : std::uint8_t { unknown, tensor, sequence, optional, map };
  Kind kind = Kind::unknown;
  std::int64_t data_type = 0;                   ///< Of a tensor.
  std::optional<std::vector<Dimension>> shape;  ///< Of a tensor of known rank.
  std::shared_ptr<const TypeProto> element;     ///< Of a sequence or optional; it may be null.
};

struct ValueInfo {
  std::string_view name;
  TypeProto type;
};

struct GraphProto;

struct AttributeProto {
  /// As numbered in onnx.proto.
  enum class Kind : std::uint8_t {
    unknown = 0,
    real = 1,
    integer = 2,
    text = 3,
    tensor = 4,
    graph = 5,
    reals = 6,
    ints = 7,
    texts = 8,
    sparse_tensor = 11,
    type = 13,
  };

  std::string_view name;
  std::string_view reference;  ///< In a function: the name of the caller's attribute that this stands for.
  Kind kind = Kind::unknown;
  double real = 0;
  std::int64_t integer = 0;
  std::string_view text;
  std::vector<double> reals;
  Ints ints;
  std::vector<std::string_view> texts;
  std::shared_ptr<const TensorProto> tensor;
  std::shared_ptr<const GraphProto> graph;
  std::shared_ptr<const TypeProto> type;
};

struct NodeProto {
  std::string_view name;
  std::string_view op_type;
  std::string_view domain;  ///< Empty for the standard one.
  std::string_view overload;
  std::vector<std::string_view> inputs;
  std::vector<std::string_view> outputs;
  std::vector<AttributeProto> attributes;
};

struct GraphProto {
  std::vector<NodeProto> nodes;  ///< Each after those that it reads from, whatever the file's order.
  std::vector<TensorProto> initializers;
  std::vector<ValueInfo> inputs;  ///< Without those that have an initializer.
  std::vector<ValueInfo> outputs;
  std::vector<std::string_view> outer_names;  ///< What it, or a subgraph of it, reads from outer scopes.
};

struct Opset {
  std::string_view domain;
  std::int64_t version = 0;
};

struct FunctionProto {
  std::string_view name;
  std::string_view domain;
  std::string_view overload;
  GraphProto body;
  std::vector<AttributeProto> defaults;
  std::vector<Opset> opsets;
};

struct ModelProto {
  GraphProto graph;
  std::vector<Opset> opsets;
  std::vector<FunctionProto> functions;
};

/// Both throw invalid_model with a clause that says what the bytes are instead, as "it is empty".
ModelProto parse_model(std::span<const std::byte> bytes);
TensorProto parse_tensor(std::span<const std::byte> bytes);

/// Sorts the nodes and fills in `outer_names`. Throws on a cycle or a value that is defined twice.
void order_graph(GraphProto& graph);

/// The node's name, or else that of its first output.
std::string_view display_name(const NodeProto& node);

}  // namespace gk::onnx
