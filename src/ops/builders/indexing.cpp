#include "ops/builders/indexing.h"

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"

namespace gk::ops {
namespace {

/// Sums coordinates into a row-major position. A coordinate out of range could land on another element, so it
/// gives a position past the end instead, which fails the gather or scatter.
class LinearIndex {
 public:
  LinearIndex(Builder& b, Dims dims) : b_(b), dims_(std::move(dims)), strides_(dense_strides(dims_)) {}

  void add_trusted(std::int64_t axis, Value coordinate) {
    Value term = strides_[axis] == 1 ? coordinate : b_.mul(coordinate, b_.size_value(strides_[axis]));
    sum_ = sum_ != nullptr ? b_.add(sum_, term) : term;
  }

  void add(std::int64_t axis, Value coordinate) {
    if (!is_integer(coordinate->dtype())) {
      fail(ErrorKind::invalid_model, "indices must be integers, but are {}", coordinate->dtype());
    }
    if (dims_.size() == 1) {
      sum_ = coordinate;
      return;
    }
    coordinate = wrap_negative(b_, coordinate, dims_[axis]);
    add_trusted(axis, coordinate);
    Value inside = b_.map(Fn::bit_and, {b_.map(Fn::less_equal, {b_.integer(0), coordinate}),
                                        b_.map(Fn::less, {coordinate, b_.size_value(dims_[axis])})});
    valid_ = valid_ != nullptr ? b_.map(Fn::bit_and, {valid_, inside}) : inside;
  }

  Value result(const Dims& shape) const {
    Value position = sum_ != nullptr ? sum_ : b_.integer(0);
    if (valid_ != nullptr) position = b_.select(valid_, position, b_.size_value(product(dims_)));
    return b_.broadcast(position, shape);
  }

 private:
  Builder& b_;
  Dims dims_;
  Dims strides_;
  Value sum_ = nullptr;
  Value valid_ = nullptr;
};

/// The axis of `x` that the indices of single elements count along.
std::int64_t element_axis(Value x, Value indices, std::int64_t axis) {
  if (indices->rank() != x->rank()) {
    fail(ErrorKind::invalid_model, "the indices must have the rank of the data {}, but have shape {}",
         x->dims(), indices->dims());
  }
  return normalize_axis(axis, x->rank());
}

Value element_positions(Builder& b, const Dims& dims, Value indices, std::int64_t axis) {
  LinearIndex index(b, dims);
  index.add(axis, indices);
  for (std::int64_t other = 0; other < indices->rank(); ++other) {
    if (other == axis) continue;
    b.require_at_most(indices->dim(other), dims[other], "the sizes of the indices and of the data");
    if (indices->dim(other) != 1) index.add_trusted(other, positions(b, indices->dims(), other));
  }
  return index.result(indices->dims());
}

/// `x` as rows, one for each tuple of coordinates, and the row that each tuple of the indices names.
struct Rows {
  Value table;
  Value positions;
};

Rows rows_named(Builder& b, Value x, Value indices, std::int64_t batch_dims) {
  if (indices->rank() > 0 && !indices->dim(-1).is_constant()) {
    fail(ErrorKind::unsupported, "the last dimension of the indices {} decides the result's rank. Pin it",
         indices->dims());
  }
  const std::int64_t length = indices->rank() > 0 ? indices->dim(-1).value() : -1;
  if (length < 0 || batch_dims < 0 || batch_dims >= indices->rank() || batch_dims + length > x->rank()) {
    fail(ErrorKind::invalid_model,
         "indices of shape {} with {} batch axes cannot hold coordinates in data of shape {}",
         indices->dims(), batch_dims, x->dims());
  }
  const Dims indexed = dim_range(x->dims(), 0, batch_dims + length);
  const Dims tuples = dim_range(indices->dims(), 0, indices->rank() - 1);
  LinearIndex index(b, indexed);
  for (std::int64_t axis = 0; axis < batch_dims; ++axis) {
    if (x->dim(axis) == 1) continue;
    b.require_equal(indices->dim(axis), x->dim(axis), "the batch sizes of the indices and of the data");
    index.add_trusted(axis, positions(b, tuples, axis));
  }
  for (std::int64_t i = 0; i < length; ++i) index.add(batch_dims + i, select_index(b, indices, -1, i));
  const Dims row = dim_range(x->dims(), batch_dims + length, x->rank());
  return {b.reshape(x, joined({product(indexed)}, row)), index.result(tuples)};
}

Value scatter_rows(Builder& b, const Rows& rows, Value updates, std::optional<Fn> combine) {
  const Dims row = dim_range(rows.table->dims(), 1, rows.table->rank());
  const Dims expected = joined(rows.positions->dims(), row);
  if (updates->rank() != std::ssize(expected)) {
    fail(ErrorKind::invalid_model, "the updates must have shape {}, but have {}", expected, updates->dims());
  }
  for (std::int64_t axis = 0; axis < updates->rank(); ++axis) {
    b.require_equal(updates->dim(axis), expected[axis],
                    "the sizes of the updates and of the places they go to");
  }
  ir::Attributes attributes;
  if (combine) attributes.set({"combine", *combine});
  Value update_rows = b.reshape(updates, joined({rows.positions->elements()}, row));
  return b.make(Op::scatter, {rows.table, ravel(b, rows.positions), update_rows}, attributes);
}

}  // namespace

Value positions(Builder& b, const Dims& dims, std::int64_t axis) {
  axis = normalize_axis(axis, std::ssize(dims));
  return along_axis(b, b.iota(dims[axis]), axis, std::ssize(dims));
}

Value wrap_negative(Builder& b, Value indices, Expr size) {
  indices = b.convert(indices, DType::i64);
  return b.select(is_negative(b, indices), b.add(indices, b.size_value(size)), indices);
}

Value gather_elements(Builder& b, Value x, Value indices, std::int64_t axis) {
  axis = element_axis(x, indices, axis);
  // Outer and inner axes along which the indices only repeat stay axes of the gather, and need no positions.
  Value source = indices->is(Op::broadcast) ? indices->inputs[0] : indices;
  const auto repeats = [&](std::int64_t other) {
    return other != axis && source->dim(other) == 1 && indices->dim(other) == x->dim(other);
  };
  std::int64_t first = 0;
  std::int64_t last = x->rank();
  while (repeats(first)) ++first;
  while (repeats(last - 1)) --last;
  const auto middle = [&](Value value) { return dim_range(value->dims(), first, last); };

  const Expr count = product(middle(x));
  Value own = b.broadcast(b.reshape(source, middle(source)), middle(indices));
  Value places = element_positions(b, middle(x), own, axis - first);
  // Positions that are read again for each outer index are kept narrow. None of them is above the count.
  if (first > 0 && last - first > 1 && provably_le(count, INT32_MAX)) places = b.convert(places, DType::i32);
  const Dims table =
      joined(joined(dim_range(x->dims(), 0, first), {count}), dim_range(x->dims(), last, x->rank()));
  return b.gather(b.reshape(x, table), places, first);
}

Value gather_nd(Builder& b, Value x, Value indices, std::int64_t batch_dims) {
  const Rows rows = rows_named(b, x, indices, batch_dims);
  return b.gather(rows.table, rows.positions, 0);
}

Value scatter_elements(Builder& b, Value x, Value indices, Value updates, std::int64_t axis,
                       std::optional<Fn> combine) {
  return scatter_flat(b, x, element_positions(b, x->dims(), indices, element_axis(x, indices, axis)), updates,
                      combine);
}

Value scatter_nd(Builder& b, Value x, Value indices, Value updates, std::optional<Fn> combine) {
  if (indices->rank() > 0 && !indices->dim(-1).is_constant()) {
    // The ranks tell how long a tuple is.
    const std::int64_t length = x->rank() + indices->rank() - 1 - updates->rank();
    b.require_equal(indices->dim(-1), length,
                    "the length of an index and the number of axes that it indexes");
    indices = b.slice(indices, -1, 0, length);
  }
  return b.reshape(scatter_rows(b, rows_named(b, x, indices, 0), updates, combine), x->dims());
}

Value scatter_flat(Builder& b, Value x, Value positions, Value updates, std::optional<Fn> combine) {
  return b.reshape(scatter_rows(b, {ravel(b, x), positions}, updates, combine), x->dims());
}

TopK top_k(Builder& b, Value x, std::int64_t axis, Expr k, bool largest) {
  axis = normalize_axis(axis, x->rank());
  Value indices = b.make(Op::topk, {x}, {{"axis", axis}, {"k", k}, {"largest", largest}});
  return {gather_elements(b, x, indices, axis), indices};
}

Value one_hot(Builder& b, Value indices, Expr depth, std::int64_t axis, Value on, Value off) {
  Value hot = b.unsqueeze(b.convert(indices, DType::i64), axis);
  return b.select(b.map(Fn::equal, {hot, along_axis(b, b.iota(depth), axis, hot->rank())}), on, off);
}

}  // namespace gk::ops
