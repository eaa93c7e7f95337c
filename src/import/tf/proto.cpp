// The numbers in the case labels are the field numbers of TensorFlow's .proto files.
#include "import/tf/proto.h"

#include "base/error.h"
#include "import/onnx/file_kind.h"
#include "import/onnx/tensor_loader.h"
#include "import/protobuf.h"

namespace gk::tf {
namespace {

using namespace protobuf;

std::int64_t read_dimension(pbf_reader reader) {
  return reader.next(1, pbf_wire_type::varint) ? reader.get_int64() : 0;
}

std::optional<Ints> read_shape(pbf_reader reader) {
  Ints shape;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(2): shape.push_back(read_dimension(reader.get_message())); break;
      case varint(3):
        if (reader.get_int64() != 0) return {};
        break;
      default: reader.skip();
    }
  }
  return shape;
}

Ints read_int_list(pbf_reader reader) {
  Ints values;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(3):
      case bytes(3): append_ints(reader, values); break;
      default: reader.skip();
    }
  }
  return values;
}

AttrValue read_value(pbf_reader reader) {
  AttrValue value;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): value.ints = read_int_list(reader.get_message()); break;
      case bytes(2): value.text = get_text(reader); break;
      case varint(3):
      case varint(5):
      case varint(6): value.integer = reader.get_int64(); break;
      case fixed32(4): value.real = reader.get_float(); break;
      case bytes(7): value.shape = read_shape(reader.get_message()); break;
      case bytes(8): value.tensor = get_text(reader); break;
      default: reader.skip();
    }
  }
  return value;
}

void read_attribute(pbf_reader reader, NodeDef& node) {
  std::string_view key;
  AttrValue value;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): key = get_text(reader); break;
      case bytes(2): value = read_value(reader.get_message()); break;
      default: reader.skip();
    }
  }
  node.attributes[key] = std::move(value);
}

NodeDef read_node(pbf_reader reader) {
  NodeDef node;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case bytes(1): node.name = get_text(reader); break;
      case bytes(2): node.op = get_text(reader); break;
      case bytes(3): node.inputs.push_back(get_text(reader)); break;
      case bytes(5): read_attribute(reader.get_message(), node); break;
      default: reader.skip();
    }
  }
  std::erase_if(node.inputs, [](std::string_view input) { return input.starts_with('^'); });
  return node;
}

[[noreturn]] void reject_file(std::string_view contents) {
  if (contents.empty()) fail(ErrorKind::invalid_model, "it is empty");
  const std::string_view download = onnx::describe_failed_download(contents);
  if (!download.empty()) fail(ErrorKind::invalid_model, "it is {}", download);
  if (contents.starts_with('\n')) fail(ErrorKind::invalid_model, "it is truncated or damaged");
  fail(ErrorKind::invalid_model, "it is not a frozen TensorFlow graph (a binary GraphDef)");
}

struct TensorFields {
  std::int64_t type = 0;
  Ints shape;
  std::string_view content;
  std::vector<double> reals;
  Ints ints;  ///< Also bools, and the bits of half-precision floats.
};

TensorFields read_tensor(pbf_reader reader) {
  TensorFields tensor;
  while (reader.next()) {
    switch (reader.tag_and_type()) {
      case varint(1): tensor.type = reader.get_int64(); break;
      case bytes(2): tensor.shape = read_shape(reader.get_message()).value_or(Ints{-1}); break;
      case bytes(4): tensor.content = get_text(reader); break;
      case fixed32(5): tensor.reals.push_back(reader.get_float()); break;
      case protozero::tag_and_type(6, pbf_wire_type::fixed64):
        tensor.reals.push_back(reader.get_double());
        break;
      case bytes(5):
        for (const float value : reader.get_packed_float()) tensor.reals.push_back(value);
        break;
      case bytes(6):
        for (const double value : reader.get_packed_double()) tensor.reals.push_back(value);
        break;
      default:
        const std::uint32_t field = reader.tag();
        const bool holds_ints =
            field == 7 || field == 10 || field == 11 || field == 13 || field == 16 || field == 17;
        const bool is_listed =
            reader.tag_and_type() == varint(field) || reader.tag_and_type() == bytes(field);
        if (holds_ints && is_listed) {
          append_ints(reader, tensor.ints);
        } else {
          reader.skip();
        }
    }
  }
  return tensor;
}

Tensor listed_values(const TensorFields& fields, DType type) {
  if (!fields.reals.empty()) return Tensor::of_doubles(type, {std::ssize(fields.reals)}, fields.reals);
  const Ints ints = fields.ints.empty() ? Ints{0} : fields.ints;
  const Tensor numbers = Tensor::of_ints(is_half(type) ? DType::u16 : type, {std::ssize(ints)}, ints);
  return Tensor(type, numbers.shape(), numbers.data()).clone();
}

}  // namespace

std::vector<NodeDef> parse_graph(std::span<const std::byte> bytes) {
  const std::string_view contents(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  std::vector<NodeDef> nodes;
  try {
    pbf_reader reader(contents.data(), contents.size());
    while (reader.next(1, pbf_wire_type::length_delimited)) nodes.push_back(read_node(reader.get_message()));
  } catch (const protozero::exception&) {
    reject_file(contents);
  }
  if (nodes.empty() || nodes[0].op.empty()) reject_file(contents);
  return nodes;
}

DType to_dtype(std::int64_t number) {
  static const std::map<std::int64_t, DType> types{
      {1, DType::f32},  {2, DType::f64},  {3, DType::i32},      {4, DType::u8},    {5, DType::i16},
      {6, DType::i8},   {9, DType::i64},  {10, DType::boolean}, {14, DType::bf16}, {17, DType::u16},
      {19, DType::f16}, {22, DType::u32}, {23, DType::u64}};
  const auto found = types.find(number);
  if (found == types.end()) {
    fail(ErrorKind::unsupported, "its element type (DataType {}) is not a real number or a bool", number);
  }
  return found->second;
}

StoredTensor parse_tensor(std::string_view message, const std::shared_ptr<const Storage>& storage) {
  TensorFields fields;
  try {
    fields = read_tensor({message.data(), message.size()});
  } catch (const protozero::exception&) {
    fail(ErrorKind::invalid_model, "its data is damaged");
  }
  const DType type = to_dtype(fields.type);
  onnx::check_limits(fields.shape);
  const std::int64_t count = element_count(fields.shape);
  if (count == 0) return {fields.shape, Tensor(type, {0})};
  if (fields.content.empty()) return {fields.shape, listed_values(fields, type)};
  if (fields.content.size() != count * size_of(type)) {
    fail(ErrorKind::invalid_model, "it has {} bytes of data, but its shape {{{}}} needs {}",
         fields.content.size(), join(fields.shape), count * size_of(type));
  }
  return {fields.shape, Tensor(type, {count}, fields.content.data(), storage)};
}

}  // namespace gk::tf
