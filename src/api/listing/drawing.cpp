#include "api/listing/drawing.h"

#include <protozero/pbf_writer.hpp>

#include "api/listing/source.h"
#include "base/format.h"
#include "import/onnx/tensor_loader.h"
#include "ir/print.h"

namespace gk::api {
namespace {

using protozero::pbf_writer;

std::string dot_escaped(std::string_view text) {
  std::string result;
  for (const char c : text) {
    if (c == '"' || c == '\\') result += '\\';
    result += c;
  }
  return result;
}

std::string dot_lines(const Node& node, bool brief) {
  std::string title = brief ? ir::escaped(node.name()) : to_string(node.operation);
  if (node.is(ir::Op::param)) title = ir::escaped(node.parameter_name());
  std::string text =
      format("  n{} [label=\"{}\\n{}\"{}];\n", node.id, dot_escaped(title),
             dot_escaped(ir::escaped(to_string(node.type))), node.inputs.empty() ? ", shape=oval" : "");
  for (const ir::Value input : node.inputs) text += format("  n{} -> n{};\n", input->id, node.id);
  for (const Block* body : node.bodies)
    text += format("  n{} -> n{} [style=dashed];\n", body->result->id, node.id);
  return text;
}

/// The numbers of fields in onnx.proto.
namespace field {
enum Model : std::uint8_t { ir_version = 1, producer = 2, graph = 7, opset = 8 };
enum Graph : std::uint8_t {
  node = 1,
  graph_name = 2,
  initializer = 5,
  input = 11,
  output = 12,
  value_info = 13
};
enum Node : std::uint8_t { operand = 1, result = 2, node_name = 3, op_type = 4, attribute = 5, domain = 7 };
enum Attribute : std::uint8_t { key = 1, text = 4, body = 6, kind = 20 };
enum Tensor : std::uint8_t { dims = 1, data_type = 2, tensor_name = 8 };
}  // namespace field

constexpr const char* kDomain = "graphkiln";

std::string value_name(const Node& node) {
  const bool is_input = node.is(ir::Op::param) && node.block->name == "main";
  return is_input ? node.parameter_name() : format("@{}", node.id);
}

void write_value_info(pbf_writer info, const Node& node) {
  info.add_string(1, value_name(node));
  pbf_writer type(info, 2);
  pbf_writer tensor(type, 1);
  tensor.add_int32(1, onnx::to_data_type(node.dtype()));
  pbf_writer shape(tensor, 2);
  for (const Expr size : node.dims()) {
    pbf_writer dimension(shape, 1);
    size.is_constant() ? dimension.add_int64(1, size.value()) : dimension.add_string(2, to_string(size));
  }
}

void write_graph(pbf_writer graph, const Block& block);

void write_node(pbf_writer out, const Node& node) {
  constexpr int kText = 3;
  constexpr int kGraph = 5;
  for (const ir::Value input : node.inputs) out.add_string(field::operand, value_name(node_of(input)));
  out.add_string(field::result, value_name(node));
  out.add_string(field::node_name, node.origin);
  out.add_string(field::op_type, node.name());
  out.add_string(field::domain, kDomain);
  for (const Setting& member : node.operation.attributes.items) {
    pbf_writer attribute(out, field::attribute);
    attribute.add_string(field::key, member.key);
    attribute.add_string(field::text, to_json(member));
    attribute.add_int32(field::kind, kText);
  }
  for (const Block* body : node.bodies) {
    pbf_writer attribute(out, field::attribute);
    attribute.add_string(field::key, body->name);
    attribute.add_int32(field::kind, kGraph);
    write_graph({attribute, field::body}, *body);
  }
}

void write_graph(pbf_writer graph, const Block& block) {
  graph.add_string(field::graph_name, block.name);
  for (const Node* node : block.order()) {
    if (node->is(ir::Op::param)) {
      write_value_info({graph, field::input}, *node);
    } else if (node->is(ir::Op::constant)) {
      pbf_writer tensor(graph, field::initializer);
      for (const std::int64_t size : node->literal.shape()) tensor.add_int64(field::dims, size);
      tensor.add_int32(field::data_type, onnx::to_data_type(node->dtype()));
      tensor.add_string(field::tensor_name, value_name(*node));
    } else if (node != block.result) {
      write_node({graph, field::node}, *node);
      write_value_info({graph, field::value_info}, *node);
    }
  }
  for (const Node* output : block.outputs()) write_value_info({graph, field::output}, *output);
}

}  // namespace

std::string to_graphviz(const ir::Module& module, bool brief) {
  const auto listing = raise(module);
  std::string text = "digraph {\n  node [shape=box];\n";
  for (const Block& block : listing->blocks()) {
    for (const Node* node : block.order()) text += dot_lines(*node, brief);
  }
  return text + "}\n";
}

std::string to_netron(const ir::Module& module) {
  constexpr int kIrVersion = 9;
  std::string bytes;
  pbf_writer model(bytes);
  model.add_int64(field::ir_version, kIrVersion);
  model.add_string(field::producer, kDomain);
  write_graph({model, field::graph}, raise(module)->main());
  {
    pbf_writer opset(model, field::opset);
    opset.add_string(1, kDomain);
    opset.add_int64(2, 1);
  }
  return bytes;
}

}  // namespace gk::api
