#include "passes/axes.h"

#include <algorithm>
#include <iterator>

namespace gk::passes {
namespace {

Dims running_products(const Dims& dims, const Ints& axes) {
  Dims products;
  for (const std::int64_t axis : axes)
    products.push_back(products.empty() ? dims[axis] : products.back() * dims[axis]);
  return products;
}

}  // namespace

Ints long_axes(const Dims& dims) {
  Ints axes;
  for (std::int64_t axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 1) axes.push_back(axis);
  }
  return axes;
}

std::vector<AxisGroup> reshape_groups(const Dims& from, const Dims& to) {
  const Ints from_axes = long_axes(from);
  const Ints to_axes = long_axes(to);
  const Dims from_products = running_products(from, from_axes);
  const Dims to_products = running_products(to, to_axes);

  std::vector<AxisGroup> groups;
  std::ptrdiff_t from_start = 0;
  std::ptrdiff_t to_start = 0;
  const auto close_group = [&](std::ptrdiff_t from_end, std::ptrdiff_t to_end) {
    groups.push_back({{from_axes.begin() + from_start, from_axes.begin() + from_end},
                      {to_axes.begin() + to_start, to_axes.begin() + to_end}});
    from_start = from_end;
    to_start = to_end;
  };
  for (std::ptrdiff_t i = 0; i < std::ssize(from_axes) && from_products[i] != 0; ++i) {
    const auto same = std::find(to_products.begin() + to_start, to_products.end(), from_products[i]);
    if (same != to_products.end()) close_group(i + 1, same - to_products.begin() + 1);
  }
  // Past a size that is spelled in two ways no products agree, but the innermost axes may still pair up.
  std::ptrdiff_t from_end = std::ssize(from_axes);
  std::ptrdiff_t to_end = std::ssize(to_axes);
  while (from_end > from_start + 1 && to_end > to_start + 1 &&
         from[from_axes[from_end - 1]] == to[to_axes[to_end - 1]]) {
    --from_end;
    --to_end;
  }
  if (from_start < from_end || to_start < to_end) close_group(from_end, to_end);
  while (from_start < std::ssize(from_axes)) close_group(from_start + 1, to_start + 1);
  return groups;
}

std::vector<Stride> strides_of(ir::Value slice) {
  std::vector<Stride> strides;
  for (const Expr size : slice->dims()) strides.push_back({0, size});
  const ir::Attributes& attributes = slice->attributes;
  const Ints& axes = attributes.ints("axes");
  for (std::size_t i = 0; i < axes.size(); ++i) {
    strides[axes[i]].start = attributes.dims("starts")[i];
    if (attributes.has("steps")) strides[axes[i]].step = attributes.ints("steps")[i];
  }
  return strides;
}

ir::Value make_slice(ops::Builder& builder, ir::Value x, const std::vector<Stride>& strides) {
  Ints axes;
  Ints steps;
  Dims starts;
  Dims ends;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    const auto& [start, size, step] = strides[axis];
    if (start == 0 && size == x->dim(axis) && step == 1) continue;
    axes.push_back(axis);
    steps.push_back(step);
    starts.push_back(start);
    ends.push_back(start + size * step);
  }
  if (axes.empty()) return x;
  ir::Attributes attributes{{"axes", axes}, {"starts", starts}, {"ends", ends}};
  if (steps != Ints(steps.size(), 1)) attributes.set({"steps", steps});
  return builder.make(ir::Op::slice, {x}, attributes);
}

bool may_drop_repeats(ir::Value gather, Expr count) {
  const Expr length = gather->inputs[0]->dim(gather->attributes.integer("axis"));
  const Expr repeated = gather->inputs[1]->elements();
  return count == repeated || provably_le(1, repeated) || provably_le(1, length) ||
         (length != 0 && exact_div(count, length));
}

ir::Value unbroadcast(ir::Value value) { return value->is(ir::Op::broadcast) ? value->inputs[0] : value; }

}  // namespace gk::passes
