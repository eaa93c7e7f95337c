// Operators that move elements without computing on them.
#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "ref/elements.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

using ir::Op;

/// Where the elements of an array lie in a tensor.
struct Layout {
  Ints strides;
  std::int64_t offset = 0;

  std::int64_t at(const Ints& position) const {
    std::int64_t index = offset;
    for (std::size_t axis = 0; axis < position.size(); ++axis) index += position[axis] * strides[axis];
    return index;
  }

  bool fits(const Ints& shape, const Tensor& tensor) const {
    std::int64_t lowest = offset;
    std::int64_t highest = offset;
    for (std::size_t axis = 0; axis < shape.size(); ++axis) {
      (strides[axis] < 0 ? lowest : highest) += (shape[axis] - 1) * strides[axis];
    }
    return lowest >= 0 && highest < tensor.size();
  }
};

Layout dense(const Ints& shape) { return {dense_strides(shape)}; }

template <std::int64_t size>
void copy_row(std::byte* to, std::int64_t to_step, const std::byte* from, std::int64_t from_step,
              std::int64_t count) {
  for (std::int64_t i = 0; i < count; ++i) {
    std::memcpy(to + i * to_step * size, from + i * from_step * size, size);
  }
}

auto row_copier(std::size_t size) {
  switch (size) {
    case 1: return copy_row<1>;
    case 2: return copy_row<2>;
    case 4: return copy_row<4>;
    default: return copy_row<8>;
  }
}

void copy(Ints shape, const Tensor& from, const Layout& source, Tensor& to, const Layout& target) {
  if (element_count(shape) == 0) return;
  GK_ASSERT(from.type() == to.type() && source.fits(shape, from) && target.fits(shape, to));
  // Rows run along the last axis that is longer than 1.
  std::int64_t length = 1;
  while (length == 1 && !shape.empty()) {
    length = shape.back();
    shape.pop_back();
  }
  const std::int64_t from_step = length == 1 ? 0 : source.strides[shape.size()];
  const std::int64_t to_step = length == 1 ? 0 : target.strides[shape.size()];
  const std::size_t size = size_of(to.type());
  const auto copier = row_copier(size);
  for_ranges(element_count(shape), length, [&](std::int64_t first, std::int64_t last) {
    Ints position = position_of(first, shape);
    for (std::int64_t row = first; row < last; ++row, advance(position, shape)) {
      copier(to.data() + target.at(position) * size, to_step, from.data() + source.at(position) * size,
             from_step, length);
    }
  });
}

Tensor read(const Tensor& x, const Ints& shape, const Layout& layout) {
  Tensor result(x.type(), shape);
  copy(shape, x, layout, result, dense(shape));
  return result;
}

Layout broadcast_layout(const Ints& from) {
  Layout layout = dense(from);
  for (std::size_t axis = 0; axis < from.size(); ++axis) {
    if (from[axis] == 1) layout.strides[axis] = 0;
  }
  return layout;
}

Layout slice_layout(const Call& call) {
  const ir::Attributes& attributes = call.attributes();
  const Ints& axes = attributes.ints("axes");
  const Ints starts = call.sizes(attributes.dims("starts"));
  Layout layout = dense(call.inputs[0].shape());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    layout.offset += starts[i] * layout.strides[axes[i]];
    if (attributes.has("steps")) layout.strides[axes[i]] *= attributes.ints("steps")[i];
  }
  return layout;
}

Layout window_layout(const Call& call) {
  const Ints& strides = call.attributes().ints("strides");
  const Ints& dilations = call.attributes().ints("dilations");
  Layout layout = dense(call.inputs[0].shape());
  const std::size_t lead = layout.strides.size() - strides.size();
  for (std::size_t i = 0; i < strides.size(); ++i) {
    layout.strides.push_back(layout.strides[lead + i] * dilations[i]);
    layout.strides[lead + i] *= strides[i];
  }
  return layout;
}

/// The indices, counted from the front.
Ints checked_indices(const Call& call, const Tensor& indices, std::int64_t size) {
  Ints rows = load<std::int64_t>(indices, 0, indices.size());
  for (std::int64_t& row : rows) {
    if (row < -size || row >= size) {
      call.reject(format("index {} is out of range for an axis of size {}", row, size));
    }
    if (row < 0) row += size;
  }
  return rows;
}

template <class Number>
void combine_rows(ir::Fn fn, Tensor& result, const Ints& rows, const Tensor& updates) {
  const std::int64_t length = span_size(result.shape(), 1, result.shape().size());
  std::vector<Number> values = load<Number>(result, 0, result.size());
  const std::vector<Number> changes = load<Number>(updates, 0, updates.size());
  for (std::size_t i = 0; i < rows.size(); ++i) {
    for (std::int64_t j = 0; j < length; ++j) {
      Number& value = values[rows[i] * length + j];
      value = apply(fn, result.type(), value, changes[i * length + j]);
    }
  }
  store(result, 0, result.size(), values.data());
}

}  // namespace

std::int64_t span_size(const Ints& shape, std::size_t first, std::size_t last) {
  return element_count(std::span(shape).subspan(first, last - first));
}

void advance(Ints& position, const Ints& shape) {
  for (std::size_t axis = shape.size(); axis-- > 0;) {
    if (++position[axis] < shape[axis]) return;
    position[axis] = 0;
  }
}

Ints position_of(std::int64_t index, const Ints& shape) {
  Ints position(shape.size());
  for (std::size_t axis = shape.size(); axis-- > 0 && index > 0; index /= shape[axis]) {
    position[axis] = index % shape[axis];
  }
  return position;
}

Tensor permuted(const Tensor& x, const Ints& permutation) {
  if (std::is_sorted(permutation.begin(), permutation.end())) return x;
  const Ints strides = dense_strides(x.shape());
  Ints shape;
  Layout layout;
  for (const std::int64_t axis : permutation) {
    shape.push_back(x.shape()[axis]);
    layout.strides.push_back(strides[axis]);
  }
  return read(x, shape, layout);
}

Tensor view(const Call& call) {
  const Tensor& x = call.inputs[0];
  switch (call.instruction.op) {
    case Op::reshape: return x.reshaped(call.shape());
    case Op::transpose: return permuted(x, call.attributes().ints("permutation"));
    case Op::broadcast: return read(x, call.shape(), broadcast_layout(x.shape()));
    case Op::slice: return read(x, call.shape(), slice_layout(call));
    default: return read(x, call.shape(), window_layout(call));
  }
}

Tensor pad(const Call& call) {
  const Ints shape = call.shape();
  const Tensor x = converted(call.inputs[0], call.instruction.dtype());
  Tensor result = read(converted(call.inputs[1], x.type()), shape, {Ints(shape.size(), 0)});
  Layout inside = dense(shape);
  inside.offset = inside.at(call.sizes(call.attributes().dims("before")));
  copy(x.shape(), x, dense(x.shape()), result, inside);
  return result;
}

Tensor concat(const Call& call) {
  const std::int64_t axis = call.attributes().integer("axis");
  Tensor result = call.allocate();
  Layout part = dense(result.shape());
  for (const Tensor& x : call.inputs) {
    copy(x.shape(), converted(x, result.type()), dense(x.shape()), result, part);
    part.offset += x.shape()[axis] * part.strides[axis];
  }
  return result;
}

Tensor gather(const Call& call) {
  const Tensor& x = call.inputs[0];
  Tensor result(x.type(), call.shape());
  if (result.size() == 0) return converted(result, call.instruction.dtype());
  const std::int64_t axis = call.attributes().integer("axis");
  const std::int64_t size = x.shape()[axis];
  const Ints rows = checked_indices(call, call.inputs[1], size);
  const std::size_t bytes = span_size(x.shape(), axis + 1, x.shape().size()) * size_of(x.type());
  const std::int64_t outer = span_size(x.shape(), 0, axis);
  std::byte* next = result.data();
  for (std::int64_t i = 0; i < outer; ++i) {
    for (const std::int64_t row : rows) next = std::copy_n(x.data() + (i * size + row) * bytes, bytes, next);
  }
  return converted(result, call.instruction.dtype());
}

Tensor scatter(const Call& call) {
  Tensor result = converted(call.inputs[0], call.instruction.dtype()).clone();
  if (call.inputs[2].size() == 0) return result;
  const Ints rows = checked_indices(call, call.inputs[1], result.shape()[0]);
  if (call.attributes().has("combine")) {
    const auto combine = is_float(result.type()) ? combine_rows<double> : combine_rows<std::int64_t>;
    combine(call.attributes().fn("combine"), result, rows, call.inputs[2]);
    return result;
  }
  const Tensor updates = converted(call.inputs[2], result.type());
  const std::size_t bytes = updates.bytes() / rows.size();
  for (std::size_t i = 0; i < rows.size(); ++i) {
    std::copy_n(updates.data() + i * bytes, bytes, result.data() + rows[i] * bytes);
  }
  return result;
}

}  // namespace gk::ref
