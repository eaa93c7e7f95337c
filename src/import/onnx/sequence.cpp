#include "import/onnx/sequence.h"

#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"
#include "ops/builders/selection.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

using Kind = Item::Kind;

Item stacked_one(Builder& b, Value element) {
  return {Kind::stacked,
          {b.unsqueeze(element, 0), b.unsqueeze(b.size_values(element->dims()), 0)},
          std::vector<bool>(element->rank())};
}

/// Joins stacked sequences, padding their elements to one shape.
Item chain(Builder& b, const Items& parts) {
  Item result = parts[0];
  Dims dims = result.tensors[0]->dims();
  for (const Item& part : parts) {
    Value elements = part.tensors[0];
    if (elements->dims().size() != dims.size()) {
      unsupported("a sequence whose length or indices depend on data must have elements of one rank");
    }
    for (std::size_t axis = 1; axis < dims.size(); ++axis) {
      if (part.ragged[axis - 1] || elements->dims()[axis] != dims[axis]) result.ragged[axis - 1] = true;
      dims[axis] = max(dims[axis], elements->dims()[axis]);
    }
  }
  Values elements;
  Values shapes;
  for (const Item& part : parts) {
    Dims after(dims.size(), 0);
    for (std::size_t axis = 1; axis < dims.size(); ++axis)
      after[axis] = dims[axis] - part.tensors[0]->dims()[axis];
    elements.push_back(b.pad(part.tensors[0], Dims(dims.size(), 0), after));
    shapes.push_back(part.tensors[1]);
  }
  result.tensors = {b.concat(elements, 0), b.concat(shapes, 0)};
  return result;
}

Item nonempty_stacked(Builder& b, const Item& sequence) {
  if (sequence.tensors.empty()) invalid("its sequence is empty");
  return to_stacked(b, sequence, {});
}

Item gather_stacked(Builder& b, Item stacked, Value indices) {
  for (Value& tensor : stacked.tensors) tensor = b.gather(tensor, indices, 0);
  return stacked;
}

/// The position counted from the front, if both it and the length are known now. `slack` is 1 to allow the
/// end.
std::optional<std::int64_t> known_position(const Item& sequence, Value position, std::int64_t slack = 0) {
  const std::optional<Dims> known = ops::known_sizes(position);
  if (sequence.kind != Kind::sequence || !known || !known->at(0).is_constant()) return {};
  const std::int64_t index = known->at(0).value();
  const std::int64_t length = std::ssize(sequence.tensors);
  if (index < -length || index >= length + slack) {
    invalid("there is no position {} in a sequence of length {}", index, length);
  }
  return index < 0 ? index + length : index;
}

Value checked_position(Builder& b, Value position, Expr length, Expr end) {
  Value index = ops::wrap_negative(b, position, length);
  Value inside = b.map(Fn::bit_and, {b.map(Fn::less_equal, {b.integer(0), index}),
                                     b.map(Fn::less, {index, b.size_value(end)})});
  b.make(Op::check, {inside}, {{"message", "the position is outside the sequence"}});
  return index;
}

/// Drops the padding of `x`, whose last axes are those of an element of the shape in the vector `shape`.
Value trim(Builder& b, Value x, Value shape, const std::vector<bool>& ragged) {
  const std::int64_t rank = std::ssize(ragged);
  for (std::int64_t axis = 0; axis < rank; ++axis) {
    if (ragged[axis]) x = b.slice(x, axis - rank, 0, ops::read_sizes(b, b.slice(shape, 0, axis, 1))[0]);
  }
  return x;
}

/// The elements of a stacked sequence, which must agree in size on the axes `ragged`, unpadded on those.
Value trim_all(Builder& b, const Item& stacked, const std::vector<bool>& ragged) {
  Value shapes = stacked.tensors[1];
  Value largest = ops::map_scalar(b, Fn::max, ops::ravel(b, b.reduce(Fn::max, shapes, {0})), 0);
  for (std::int64_t axis = 0; axis < std::ssize(ragged); ++axis) {
    if (!ragged[axis]) continue;
    Value agree = b.slice(b.map(Fn::equal, {shapes, largest}), 1, axis, 1);
    b.make(Op::check, {b.reshape(b.reduce(Fn::min, agree, {0}), {})},
           {{"message", format("the elements of the sequence differ in size on axis {}", axis)}});
  }
  return trim(b, stacked.tensors[0], largest, ragged);
}

/// Makes one axis of this one and the next.
Value merge_axes(Builder& b, Value x, std::int64_t axis) {
  Dims dims = x->dims();
  dims[axis] = dims[axis] * dims[axis + 1];
  dims.erase(dims.begin() + axis + 1);
  return b.reshape(x, dims);
}

}  // namespace

const Item& sequence_input(const Node& node, std::size_t index) {
  const Item& item = node.item(index);
  if (item.kind != Kind::sequence && item.kind != Kind::stacked) {
    invalid("its input {} must be a sequence", quote(node.proto().inputs[index]));
  }
  return item;
}

Expr length_of(const Item& sequence) {
  return sequence.kind == Kind::stacked ? sequence.tensors[0]->dim(0) : std::ssize(sequence.tensors);
}

Item to_stacked(Builder& b, const Item& sequence, const ir::Type& like) {
  if (sequence.kind == Kind::stacked) return sequence;
  if (sequence.tensors.empty()) {
    const std::int64_t rank = std::ssize(like.dims);
    return {Kind::stacked,
            {b.full(ops::joined({0}, like.dims), like.dtype, 0), b.full({0, rank}, DType::i64, 0)},
            std::vector<bool>(rank)};
  }
  Items parts;
  for (Value element : sequence.tensors) parts.push_back(stacked_one(b, element));
  return chain(b, parts);
}

Value element_at(Builder& b, const Item& sequence, Value position) {
  if (const auto index = known_position(sequence, position)) return sequence.tensors[*index];
  const Item picked = gather_stacked(b, nonempty_stacked(b, sequence), position);
  return trim(b, picked.tensors[0], picked.tensors[1], picked.ragged);
}

Item with_element(Builder& b, const Item& sequence, Value element, Value position) {
  const Expr length = length_of(sequence);
  if (const auto index = known_position(sequence, position != nullptr ? position : b.size_value(length), 1)) {
    Item result = sequence;
    result.tensors.insert(result.tensors.begin() + *index, element);
    return result;
  }
  Item appended = chain(b, {to_stacked(b, sequence, element->type), stacked_one(b, element)});
  if (position == nullptr) return appended;
  Value index = checked_position(b, position, length, length + 1);
  Value all = b.iota(length + 1);
  Value others = b.sub(all, b.convert(b.map(Fn::less, {index, all}), DType::i64));
  return gather_stacked(b, appended, b.select(b.map(Fn::equal, {all, index}), b.size_value(length), others));
}

Item without_element(Builder& b, const Item& sequence, Value position) {
  if (const auto index = known_position(sequence, position)) {
    Item result = sequence;
    result.tensors.erase(result.tensors.begin() + *index);
    return result;
  }
  const Expr length = length_of(sequence);
  Value rest = b.iota(length - 1);
  Value shifted = b.map(Fn::less_equal, {checked_position(b, position, length, length), rest});
  return gather_stacked(b, nonempty_stacked(b, sequence), b.add(rest, b.convert(shifted, DType::i64)));
}

Item split_stacked(Builder& b, Value x, std::int64_t axis, Value sizes, Expr longest) {
  Value starts = b.unsqueeze(ops::cumulative(b, Fn::add, sizes, 0, true), 1);
  Value rows = b.map(Fn::min, {b.add(starts, b.iota(longest)), b.size_value(x->dim(axis) - 1)});
  Value is_split = b.map(Fn::equal, {b.iota(x->rank()), b.integer(axis)});
  std::vector<bool> ragged(x->rank());
  ragged[axis] = true;
  return {Kind::stacked,
          {ops::move_axis(b, b.gather(x, rows, axis), axis, 0),
           b.select(is_split, b.unsqueeze(sizes, 1), b.size_values(x->dims()))},
          ragged};
}

Value concatenate(Builder& b, const Item& sequence, std::int64_t axis, bool new_axis) {
  if (sequence.tensors.empty()) invalid("its sequence is empty");
  if (sequence.kind == Kind::sequence) {
    return new_axis ? ops::stack(b, sequence.tensors, axis) : b.concat(sequence.tensors, axis);
  }
  std::vector<bool> agreeing = sequence.ragged;
  axis = ops::normalize_axis(axis, std::ssize(agreeing) + (new_axis ? 1 : 0));
  if (!new_axis) agreeing[axis] = false;
  Value elements = ops::move_axis(b, trim_all(b, sequence, agreeing), 0, axis);
  if (new_axis) return elements;
  Value padded = merge_axes(b, elements, axis);
  if (!sequence.ragged[axis]) return padded;
  Value is_real =
      b.map(Fn::less, {b.iota(elements->dim(axis + 1)), b.slice(sequence.tensors[1], 1, axis, 1)});
  return ops::compress(b, padded, ops::ravel(b, is_real), axis);
}

}  // namespace gk::onnx
