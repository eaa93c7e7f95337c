// Sequences and optionals.
#include "import/onnx/operators/families.h"
#include "import/onnx/sequence.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

using Kind = Item::Kind;

/// A tensor split into more parts than this stays one tensor.
constexpr std::int64_t max_listed_parts = 1024;

void sequence_empty(Node& node) { node.set_output(0, Item::sequence({})); }
void sequence_construct(Node& node) { node.set_output(0, Item::sequence(node.inputs())); }
Value sequence_length(Node& node) { return node.builder().size_value(length_of(sequence_input(node, 0))); }

Value sequence_at(Node& node) {
  return element_at(node.builder(), sequence_input(node, 0), node.scalar_input(1));
}

void sequence_insert(Node& node) {
  Value position = node.has_input(2) ? node.scalar_input(2) : nullptr;
  node.set_output(0, with_element(node.builder(), sequence_input(node, 0), node.input(1), position));
}

void sequence_erase(Node& node) {
  Value position = node.has_input(1) ? node.scalar_input(1) : node.builder().integer(-1);
  node.set_output(0, without_element(node.builder(), sequence_input(node, 0), position));
}

Value concat_from_sequence(Node& node) {
  return concatenate(node.builder(), sequence_input(node, 0), node.integer("axis"), node.flag("new_axis"));
}

bool is_listable(Expr count) { return count.is_constant() && count.value() <= max_listed_parts; }

/// The slices of `x` along an axis, without it.
Item uniform(Builder& b, Value x, std::int64_t axis) {
  Value elements = ops::move_axis(b, x, axis, 0);
  const Dims shape = ops::dim_range(elements->dims(), 1, elements->rank());
  return {Kind::stacked,
          {elements, b.broadcast(b.size_values(shape), {elements->dim(0), std::ssize(shape)})},
          std::vector<bool>(shape.size())};
}

Item split_equally(Builder& b, Value x, std::int64_t axis, Expr count, Expr size) {
  Dims dims = x->dims();
  dims[axis] = size;
  dims.insert(dims.begin() + axis, count);
  return uniform(b, b.reshape(x, dims), axis);
}

Item unbind(Builder& b, Value x, std::int64_t axis, bool keep_axis) {
  const Expr count = x->dim(axis);
  if (is_listable(count)) {
    Values parts = count == 0 ? Values() : ops::split(b, x, axis, Dims(count.value(), 1));
    for (Value& part : parts) part = keep_axis ? part : b.squeeze(part, axis);
    return Item::sequence(parts);
  }
  return uniform(b, keep_axis ? b.unsqueeze(x, axis + 1) : x, axis);
}

Item split_into_chunks(Builder& b, Value x, std::int64_t axis, Expr chunk) {
  b.require_at_most(1, chunk, "the size of the parts");
  const Expr size = x->dim(axis);
  const Expr count = ceil_div(size, chunk);
  if (!is_listable(count)) {
    if (count * chunk == size) return split_equally(b, x, axis, count, chunk);
    Value left = b.sub(b.size_value(size), b.mul(b.iota(count), b.size_value(chunk)));
    return split_stacked(b, x, axis, b.map(Fn::min, {left, b.size_value(chunk)}), chunk);
  }
  if (count == 0) return Item::sequence({});
  Dims sizes(count.value(), chunk);
  sizes.back() = size - (count - 1) * chunk;
  return Item::sequence(ops::split(b, x, axis, sizes));
}

Item split_by_sizes(Builder& b, Value x, std::int64_t axis, Value sizes) {
  if (is_listable(sizes->dim(0))) return Item::sequence(ops::split(b, x, axis, ops::read_sizes(b, sizes)));
  if (const std::optional<double> each = ops::known_scalar(sizes)) {
    return split_equally(b, x, axis, sizes->dim(0), static_cast<std::int64_t>(*each));
  }
  b.require_equal(ops::read_sizes(b, b.reduce(Fn::add, sizes, {0}))[0], x->dim(axis),
                  "the total size of the parts and that of the axis");
  const Expr longest = ops::read_sizes(b, ops::map_scalar(b, Fn::max, b.reduce(Fn::max, sizes, {0}), 0))[0];
  return split_stacked(b, x, axis, b.convert(sizes, DType::i64), longest);
}

void split_to_sequence(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::int64_t axis = node.axis(0, x->rank());
  if (!node.has_input(1)) {
    node.set_output(0, unbind(b, x, axis, node.flag("keepdims", true)));
  } else if (node.input(1)->rank() == 0) {
    node.set_output(0, split_into_chunks(b, x, axis, node.sizes_input(1)[0]));
  } else {
    node.set_output(0, split_by_sizes(b, x, axis, node.input(1, 1)));
  }
}

Item optional_item(const Node& node) { return node.has_input(0) ? node.item(0) : Item(); }

void optional(Node& node) { node.set_output(0, optional_item(node)); }

Value optional_has_element(Node& node) {
  const Item item = optional_item(node);
  if (item.kind == Kind::maybe) return item.tensors.back();
  return node.builder().integer(item.kind == Kind::none ? 0 : 1, DType::boolean);
}

void optional_get_element(Node& node) {
  const Item& item = node.item(0);
  if (item.kind == Kind::none) invalid("its optional is empty");
  if (item.kind == Kind::maybe) {
    node.builder().make(Op::check, {item.tensors.back()}, {{"message", "its optional is empty"}});
  }
  node.set_output(0, item.kind == Kind::maybe ? item.content() : item);
}

}  // namespace

void add_sequences(Registry& registry) {
  registry.add(standard_domain, {
                                    {"ConcatFromSequence", concat_from_sequence},
                                    {"Optional", optional},
                                    {"OptionalGetElement", optional_get_element},
                                    {"OptionalHasElement", optional_has_element},
                                    {"SequenceAt", sequence_at},
                                    {"SequenceConstruct", sequence_construct},
                                    {"SequenceEmpty", sequence_empty},
                                    {"SequenceErase", sequence_erase},
                                    {"SequenceInsert", sequence_insert},
                                    {"SequenceLength", sequence_length},
                                    {"SplitToSequence", split_to_sequence},
                                });
}

}  // namespace gk::onnx
