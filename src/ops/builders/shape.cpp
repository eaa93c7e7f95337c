#include "ops/builders/shape.h"

#include <algorithm>

#include "base/error.h"
#include "ops/builders/elementwise.h"
#include "ops/fold.h"

namespace gk::ops {
namespace {

bool contains(const Ints& axes, std::int64_t axis) {
  return std::find(axes.begin(), axes.end(), axis) != axes.end();
}

/// Repeats along each axis by broadcasting a new axis, placed just outside it or just inside it.
Value repeat(Builder& b, Value x, const Dims& repeats, bool whole) {
  if (std::ssize(repeats) != x->rank()) {
    fail(ErrorKind::invalid_model, "{} repeat counts are given for a tensor of shape {}", repeats.size(),
         x->dims());
  }
  Dims split;
  Dims spread;
  Dims merged;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    const Expr size = x->dim(axis);
    const Expr count = repeats[axis];
    b.require_at_most(0, count, "0 and a repeat count");
    merged.push_back(size * count);
    if (count == 1 || size == 1) {
      split.push_back(size);
      spread.push_back(size * count);
    } else {
      split = joined(split, whole ? Dims{1, size} : Dims{size, 1});
      spread = joined(spread, whole ? Dims{count, size} : Dims{size, count});
    }
  }
  return b.reshape(b.broadcast(b.reshape(x, split), spread), merged);
}

void check_image(Value x, std::int64_t block) {
  if (x->rank() != 4 || block < 1) {
    fail(ErrorKind::invalid_model,
         "expected a tensor of rank 4 and a positive block size, but found {} and {}", x->dims(), block);
  }
}

/// Null unless the three are integers known as sizes.
Value arange_of_sizes(Builder& b, Value start, Value limit, Value step) {
  const std::optional<Dims> first = known_sizes(start);
  const std::optional<Dims> end = known_sizes(limit);
  const std::optional<double> stride = known_scalar(step);
  if (!first || !end || !stride) return nullptr;
  const Expr span = *stride > 0 ? end->at(0) - first->at(0) : first->at(0) - end->at(0);
  const auto distance = static_cast<std::int64_t>(std::min(std::abs(*stride), 0x1p62));
  return b.iota(max(ceil_div(span, distance), 0));
}

/// 0, 1, ..., one for each element of the range.
Value arange_steps(Builder& b, Value start, Value limit, Value step) {
  if (known_scalar(step) == 0) fail(ErrorKind::invalid_model, "the step of a range is 0");
  if (Value steps = arange_of_sizes(b, start, limit, step)) return steps;
  if (known_scalar(start) == 0 && known_scalar(step) == 1 && is_integer(limit->dtype())) {
    // A size made from the same scalar elsewhere is then known to be equal.
    return b.iota(max(read_sizes(b, limit, {-Range().high, Range().high})[0], 0));
  }
  const auto real = [&](Value scalar) { return b.convert(scalar, DType::f64); };
  Value count = b.map(Fn::ceil, {b.div(b.sub(real(limit), real(start)), real(step))});
  return b.iota(read_sizes(b, b.convert(b.map(Fn::relu, {count}), DType::i64))[0]);
}

}  // namespace

Ints normalize_axes(const Ints& axes, std::int64_t rank) {
  Ints normal;
  for (const std::int64_t given : axes) {
    const std::int64_t axis = normalize_axis(given, rank);
    if (contains(normal, axis)) fail(ErrorKind::invalid_model, "axis {} is listed twice", axis);
    normal.push_back(axis);
  }
  return normal;
}

Dims dim_range(const Dims& dims, std::int64_t first, std::int64_t last) {
  if (first < 0 || first > last || last > std::ssize(dims)) {
    fail(ErrorKind::invalid_model, "a tensor of shape {} has too few axes", dims);
  }
  return {dims.begin() + first, dims.begin() + last};
}

Dims joined(Dims front, const Dims& back) {
  front.insert(front.end(), back.begin(), back.end());
  return front;
}

Value reshape_inferred(Builder& b, Value x, Dims dims) {
  const auto unknown = std::find(dims.begin(), dims.end(), Expr(-1));
  if (unknown == dims.end()) return b.reshape(x, dims);
  if (std::count(dims.begin(), dims.end(), Expr(-1)) > 1) {
    fail(ErrorKind::invalid_model, "the shape {} has more than one size of -1", dims);
  }
  *unknown = 1;
  const Expr others = product(dims);
  const std::optional<Expr> exact = others == 0 ? std::nullopt : exact_div(x->elements(), others);
  *unknown = exact ? *exact : floor_div(x->elements(), others);
  return b.reshape(x, dims);
}

Value flatten(Builder& b, Value x, std::int64_t axis) {
  if (axis != x->rank()) axis = normalize_axis(axis, x->rank());
  return b.reshape(x,
                   {product(dim_range(x->dims(), 0, axis)), product(dim_range(x->dims(), axis, x->rank()))});
}

Value ravel(Builder& b, Value x) { return b.reshape(x, {x->elements()}); }

Value squeeze(Builder& b, Value x, const Ints& axes) {
  const Ints dropped = normalize_axes(axes, x->rank());
  Dims dims;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    if (contains(dropped, axis)) {
      b.require_equal(x->dim(axis), 1, "the size of a squeezed axis and 1");
    } else {
      dims.push_back(x->dim(axis));
    }
  }
  return b.reshape(x, dims);
}

Value unsqueeze(Builder& b, Value x, const Ints& axes) {
  Ints added = normalize_axes(axes, x->rank() + std::ssize(axes));
  std::sort(added.begin(), added.end());
  Dims dims = x->dims();
  for (const std::int64_t axis : added) dims.insert(dims.begin() + axis, 1);
  return b.reshape(x, dims);
}

Value move_axis(Builder& b, Value x, std::int64_t from, std::int64_t to) {
  from = normalize_axis(from, x->rank());
  Ints permutation = axis_range(0, x->rank());
  permutation.erase(permutation.begin() + from);
  permutation.insert(permutation.begin() + normalize_axis(to, x->rank()), from);
  return b.transpose(x, permutation);
}

Value along_axis(Builder& b, Value vector, std::int64_t axis, std::int64_t rank) {
  if (vector == nullptr) return nullptr;
  Dims dims(rank, 1);
  dims[normalize_axis(axis, rank)] = vector->elements();
  return b.reshape(vector, dims);
}

Value stack(Builder& b, const Values& parts, std::int64_t axis) {
  Values slabs;
  for (Value part : parts) slabs.push_back(b.unsqueeze(part, axis));
  return b.concat(slabs, axis);
}

Value expand(Builder& b, Value x, const Dims& dims) {
  return b.broadcast(x, b.broadcast_dims(dims, x->dims()));
}

Value tile(Builder& b, Value x, const Dims& repeats) { return repeat(b, x, repeats, true); }

Value repeat_elements(Builder& b, Value x, const Dims& repeats) { return repeat(b, x, repeats, false); }

Value depth_to_space(Builder& b, Value x, std::int64_t block, BlockOrder order) {
  check_image(x, block);
  const Expr n = x->dim(0);
  const Expr c = floor_div(x->dim(1), Expr(block) * block);
  const Expr h = x->dim(2);
  const Expr w = x->dim(3);
  Value blocks = order == BlockOrder::offsets_first
                     ? b.transpose(b.reshape(x, {n, block, block, c, h, w}), {0, 3, 4, 1, 5, 2})
                     : b.transpose(b.reshape(x, {n, c, block, block, h, w}), {0, 1, 4, 2, 5, 3});
  return b.reshape(blocks, {n, c, h * block, w * block});
}

Value space_to_depth(Builder& b, Value x, std::int64_t block, BlockOrder order) {
  check_image(x, block);
  const Expr h = floor_div(x->dim(2), block);
  const Expr w = floor_div(x->dim(3), block);
  Value blocks = b.reshape(x, {x->dim(0), x->dim(1), h, block, w, block});
  blocks = b.transpose(blocks,
                       order == BlockOrder::offsets_first ? Ints{0, 3, 5, 1, 2, 4} : Ints{0, 1, 3, 5, 2, 4});
  return b.reshape(blocks, {x->dim(0), x->dim(1) * block * block, h, w});
}

Value arange(Builder& b, Value start, Value limit, Value step) {
  Value values = b.convert(arange_steps(b, start, limit, step), compute_type(start->dtype()));
  if (known_scalar(step) != 1) values = b.mul(values, step);
  if (known_scalar(start) != 0) values = b.add(values, start);
  return b.convert(values, start->dtype());
}

}  // namespace gk::ops
