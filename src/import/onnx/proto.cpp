// Reads the protobuf encoding. The numbers in the case labels are the field numbers of onnx.proto.
#include "import/onnx/proto.h"

#include <unordered_set>

#include "base/error.h"
#include "import/onnx/file_kind.h"
#include "import/protobuf.h"

namespace gk::onnx {
namespace {

using namespace protobuf;

std::string_view get_domain(pbf_reader& reader) {
  const std::string_view domain = get_text(reader);
  return domain == "ai.onnx" ? std::string_view() : domain;
}

void check_depth(int depth) {
  if (depth > max_nesting) {
    fail(ErrorKind::unsupported, "its subgraphs or types are nested more than {} deep, which is the limit",
         max_nesting);
  }
}

void read_external_entry(pbf_reader reader, TensorProto& tensor) {
  std::string_view key;
  std::string_view value;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): key = get_text(reader); break;
      case bytes(2): value = get_text(reader); break;
      default: reader.skip();
    }
  }
  if (key == "location") tensor.location = value;
  if (key == "offset") tensor.offset = value;
  if (key == "length") tensor.length = value;
}

TensorProto read_tensor(std::string_view message) {
  TensorProto tensor;
  tensor.message = message;
  pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1):
      case bytes(1): append_ints(reader, tensor.dims); break;
      case varint(2): tensor.data_type = reader.get_int64(); break;
      case bytes(8): tensor.name = get_text(reader); break;
      case bytes(9): tensor.raw_data = get_text(reader); break;
      case bytes(13): read_external_entry(reader.get_message(), tensor); break;
      case varint(14): tensor.is_external = reader.get_int64() == 1; break;
      default: reader.skip();
    }
  }
  return tensor;
}

TensorProto read_sparse_tensor(pbf_reader reader) {
  TensorProto values;
  auto indices = std::make_shared<TensorProto>();
  Ints dims;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): values = read_tensor(get_text(reader)); break;
      case bytes(2): *indices = read_tensor(get_text(reader)); break;
      case varint(3):
      case bytes(3): append_ints(reader, dims); break;
      default: reader.skip();
    }
  }
  values.sparse_indices = std::move(indices);
  values.sparse_dims = std::move(dims);
  return values;
}

Dimension read_dimension(pbf_reader reader) {
  Dimension dimension;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): dimension.size = reader.get_int64(); break;
      case bytes(2): dimension.name = get_text(reader); break;
      default: reader.skip();
    }
  }
  return dimension;
}

void read_tensor_type(pbf_reader reader, TypeProto& type) {
  type.kind = TypeProto::Kind::tensor;
  while (reader.next()) {
    if (reader.tag_and_type() == varint(1)) {
      type.data_type = reader.get_int64();
    } else if (reader.tag_and_type() == bytes(2)) {
      std::vector<Dimension>& dims = type.shape.emplace();
      pbf_reader shape = reader.get_message();
      while (shape.next(1, pbf_wire_type::length_delimited))
        dims.push_back(read_dimension(shape.get_message()));
    } else {
      reader.skip();
    }
  }
}

TypeProto read_type(pbf_reader reader, int depth) {
  check_depth(depth);
  TypeProto type;
  const auto read_container = [&](TypeProto::Kind kind) {
    type.kind = kind;
    pbf_reader container = reader.get_message();
    if (container.next(1, pbf_wire_type::length_delimited)) {
      type.element = std::make_shared<TypeProto>(read_type(container.get_message(), depth + 1));
    }
  };
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1):
      case bytes(8): read_tensor_type(reader.get_message(), type); break;
      case bytes(4): read_container(TypeProto::Kind::sequence); break;
      case bytes(5): read_container(TypeProto::Kind::map); break;
      case bytes(9): read_container(TypeProto::Kind::optional); break;
      default: reader.skip();
    }
  }
  return type;
}

ValueInfo read_value_info(pbf_reader reader) {
  ValueInfo info;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): info.name = get_text(reader); break;
      case bytes(2): info.type = read_type(reader.get_message(), 0); break;
      default: reader.skip();
    }
  }
  return info;
}

Opset read_opset(pbf_reader reader) {
  Opset opset;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): opset.domain = get_domain(reader); break;
      case varint(2): opset.version = reader.get_int64(); break;
      default: reader.skip();
    }
  }
  return opset;
}

/// Files of the first IR version give no kind: the field that is set tells it.
AttributeProto::Kind implied_kind(std::uint32_t field) {
  const bool holds_value = field >= 2 && field <= 9;
  return holds_value ? static_cast<AttributeProto::Kind>(field - 1) : AttributeProto::Kind::unknown;
}

/// Reads the messages that can nest, and counts the nodes of all of them.
class GraphReader {
 public:
  GraphProto read_graph(pbf_reader reader, int depth) {
    check_depth(depth);
    GraphProto graph;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case bytes(1): graph.nodes.push_back(read_node(reader.get_message(), depth)); break;
        case bytes(5): graph.initializers.push_back(read_tensor(get_text(reader))); break;
        case bytes(11): graph.inputs.push_back(read_value_info(reader.get_message())); break;
        case bytes(12): graph.outputs.push_back(read_value_info(reader.get_message())); break;
        case bytes(15): graph.initializers.push_back(read_sparse_tensor(reader.get_message())); break;
        default: reader.skip();  // Also value_info: shapes are inferred, so stale ones do no harm.
      }
    }
    std::unordered_set<std::string_view> initialized;
    for (const TensorProto& tensor : graph.initializers) initialized.insert(tensor.name);
    std::erase_if(graph.inputs, [&](const ValueInfo& input) { return initialized.contains(input.name); });
    order_graph(graph);
    return graph;
  }

  FunctionProto read_function(pbf_reader reader) {
    FunctionProto function;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case bytes(1): function.name = get_text(reader); break;
        case bytes(4): function.body.inputs.push_back({get_text(reader), {}}); break;
        case bytes(5): function.body.outputs.push_back({get_text(reader), {}}); break;
        case bytes(7): function.body.nodes.push_back(read_node(reader.get_message(), 0)); break;
        case bytes(9): function.opsets.push_back(read_opset(reader.get_message())); break;
        case bytes(10): function.domain = get_domain(reader); break;
        case bytes(11): function.defaults.push_back(read_attribute(reader.get_message(), 0)); break;
        case bytes(13): function.overload = get_text(reader); break;
        default: reader.skip();
      }
    }
    order_graph(function.body);
    return function;
  }

 private:
  NodeProto read_node(pbf_reader reader, int depth) {
    if (++node_count_ > max_nodes) {
      fail(ErrorKind::unsupported, "it has more than {} nodes, which is the limit", max_nodes);
    }
    NodeProto node;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case bytes(1): node.inputs.push_back(get_text(reader)); break;
        case bytes(2): node.outputs.push_back(get_text(reader)); break;
        case bytes(3): node.name = get_text(reader); break;
        case bytes(4): node.op_type = get_text(reader); break;
        case bytes(5): node.attributes.push_back(read_attribute(reader.get_message(), depth)); break;
        case bytes(7): node.domain = get_domain(reader); break;
        case bytes(8): node.overload = get_text(reader); break;
        default: reader.skip();
      }
    }
    return node;
  }

  AttributeProto read_attribute(pbf_reader reader, int depth) {
    AttributeProto result;
    while (reader.next()) {
      if (result.kind == AttributeProto::Kind::unknown) result.kind = implied_kind(reader.tag());
      switch (reader.tag_and_type()) {
        case bytes(1): result.name = get_text(reader); break;
        case fixed32(2): result.real = reader.get_float(); break;
        case varint(3): result.integer = reader.get_int64(); break;
        case bytes(4): result.text = get_text(reader); break;
        case bytes(5): result.tensor = std::make_shared<TensorProto>(read_tensor(get_text(reader))); break;
        case bytes(6):
          result.graph = std::make_shared<GraphProto>(read_graph(reader.get_message(), depth + 1));
          break;
        case fixed32(7): result.reals.push_back(reader.get_float()); break;
        case bytes(7):
          for (const float value : reader.get_packed_float()) result.reals.push_back(value);
          break;
        case varint(8):
        case bytes(8): append_ints(reader, result.ints); break;
        case bytes(9): result.texts.push_back(get_text(reader)); break;
        case bytes(14): result.type = std::make_shared<TypeProto>(read_type(reader.get_message(), 0)); break;
        case varint(20): result.kind = static_cast<AttributeProto::Kind>(reader.get_uint64() & 0xff); break;
        case bytes(21): result.reference = get_text(reader); break;
        case bytes(22):
          result.tensor = std::make_shared<TensorProto>(read_sparse_tensor(reader.get_message()));
          break;
        default: reader.skip();
      }
    }
    return result;
  }

  std::int64_t node_count_ = 0;
};

ModelProto read_model(std::string_view message) {
  ModelProto model;
  GraphReader graphs;
  std::int64_t ir_version = 0;
  bool has_graph = false;
  pbf_reader reader(message.data(), message.size());
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): ir_version = reader.get_int64(); break;
      case bytes(7):
        model.graph = graphs.read_graph(reader.get_message(), 0);
        has_graph = true;
        break;
      case bytes(8): model.opsets.push_back(read_opset(reader.get_message())); break;
      case bytes(25): model.functions.push_back(graphs.read_function(reader.get_message())); break;
      default: reader.skip();
    }
  }
  if (!has_graph) fail(ErrorKind::invalid_model, "it holds no graph: it is truncated, or not an ONNX model");
  if (model.opsets.empty()) {
    // The list follows the graph in a file, and is required from IR version 3.
    if (ir_version >= 3) fail(ErrorKind::invalid_model, "it names no opset version, so it may be truncated");
    model.opsets.push_back({"", 1});
  }
  return model;
}

/// Runs `read`, and turns a failure into a statement of what the bytes are.
template <class Message>
Message parse(std::span<const std::byte> data, std::string_view what, Message (*read)(std::string_view)) {
  const std::string_view message(reinterpret_cast<const char*>(data.data()), data.size());
  if (message.empty()) fail(ErrorKind::invalid_model, "it is empty");
  std::string reason;
  try {
    return read(message);
  } catch (const protozero::end_of_buffer_exception&) {
    // Models and tensors both start with field 1 or 2, a number.
    const bool starts_well = message[0] == varint(1) || message[0] == varint(2);
    reason = starts_well ? format(
                               "it is truncated or damaged: a field runs past the end of its {} bytes. "
                               "Download or export it again",
                               message.size())
                         : format("it is not an ONNX {}, or is damaged", what);
  } catch (const protozero::exception&) {
    reason = format("it is not an ONNX {}, or is damaged: its bytes are not valid protobuf", what);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_model) throw;
    reason = error.what();
  }
  const std::string_view other = describe_foreign_file(message);
  throw_error(ErrorKind::invalid_model, other.empty() ? reason : format("it is {}", other));
}

}  // namespace

ModelProto parse_model(std::span<const std::byte> bytes) { return parse(bytes, "model", read_model); }

TensorProto parse_tensor(std::span<const std::byte> bytes) { return parse(bytes, "tensor", read_tensor); }

std::string_view display_name(const NodeProto& node) {
  if (!node.name.empty()) return node.name;
  for (const std::string_view output : node.outputs) {
    if (!output.empty()) return output;
  }
  return node.op_type;
}

}  // namespace gk::onnx
