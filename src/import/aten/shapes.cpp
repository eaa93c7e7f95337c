// Views, copies, and tensors made from nothing.
#include <algorithm>

#include "import/aten/node.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::aten {
namespace {

Value itself(Node& n) { return n.tensor(); }

Value filled(Node& n, Value value) { return n.b.broadcast(n.b.convert(value, n.type()), n.dims()); }

/// A position that may count from the end of an axis, counted from its front.
Expr from_front(Expr position, Expr size) {
  if (provably_le(0, position)) return position;
  return position + (provably_lt(position, 0) ? size : size * min(max(-position, 0), 1));
}

/// The first position of a slice of `length` elements.
Expr slice_start(Node& n, Expr size, Expr length) {
  const Expr start = n.has("start") ? n.size("start") : 0;
  if (provably_le(0, start)) return start;
  const bool reaches_end = !n.has("end") || provably_le(size, n.size("end"));
  if (reaches_end && n.is("step", 1)) return size - length;
  if (provably_le(start, -Range().high)) return 0;
  return max(from_front(start, size), 0);
}

Value slice_of(Node& n, Value x, const Dims& dims) {
  const std::int64_t axis = n.axis(x);
  return n.b.slice(x, axis, slice_start(n, x->dim(axis), dims[axis]), dims[axis], n.integer("step"));
}

Value slice(Node& n) {
  Value x = n.tensor();
  const std::int64_t axis = n.axis(x);
  if (!n.scope.awaits(n.result().dims.at(axis))) return slice_of(n, x, n.dims());
  // PyTorch leaves the size open if it cannot tell where bounds from data lie.
  return ops::strided_slice(n.b, x, axis, n.has("start") ? n.size("start") : 0,
                            n.has("end") ? n.size("end") : x->dim(axis), n.integer("step"));
}

Value select(Node& n) {
  Value x = n.tensor();
  return ops::select_index(n.b, x, n.axis(x), from_front(n.size("index"), x->dim(n.axis(x))));
}

Value diagonal_of(Node& n, Value x, const Dims& dims) {
  Builder& b = n.b;
  const Ints plane = ops::normalize_axes({n.integer("dim1"), n.integer("dim2")}, x->rank());
  Ints order = ops::axis_range(0, x->rank());
  std::erase_if(order, [&](std::int64_t axis) { return axis == plane[0] || axis == plane[1]; });
  order.insert(order.end(), plane.begin(), plane.end());
  const Expr columns = x->dim(plane[1]);
  const std::int64_t lead = std::ssize(dims) - 1;
  Value rows = b.reshape(b.transpose(x, order),
                         ops::joined(ops::dim_range(dims, 0, lead), {x->dim(plane[0]) * columns}));
  const std::int64_t offset = n.integer("offset");
  Value steps = b.mul(b.iota(dims.back()), b.size_value(columns + 1));
  return b.gather(rows, b.add(steps, b.size_value(offset < 0 ? columns * -offset : offset)), -1);
}

/// `self`, with `src` in the place of a view of it.
template <Value (*view)(Node&, Value, const Dims&)>
Value scatter_into_view(Node& n) {
  Value x = n.tensor();
  Value source = n.operand("src");
  Value places = view(n, n.b.reshape(n.b.iota(x->elements()), x->dims()), source->dims());
  return ops::scatter_flat(n.b, x, places, source);
}

Value spliced(Builder& b, Value x, std::int64_t axis, Expr start, Value part) {
  const Expr end = start + part->dim(axis);
  return b.concat({b.slice(x, axis, 0, start), part, b.slice(x, axis, end, x->dim(axis) - end)}, axis);
}

Value slice_scatter(Node& n) {
  if (!n.is("step", 1)) return scatter_into_view<slice_of>(n);
  Value x = n.tensor();
  Value part = n.operand("src");
  const std::int64_t axis = n.axis(x);
  return spliced(n.b, x, axis, min(slice_start(n, x->dim(axis), part->dim(axis)), x->dim(axis)), part);
}

Value select_scatter(Node& n) {
  Value x = n.tensor();
  const std::int64_t axis = n.axis(x);
  Value part = n.b.unsqueeze(n.b.convert(n.tensor("src"), n.type()), axis);
  return spliced(n.b, x, axis, from_front(n.size("index"), x->dim(axis)), part);
}

Values split(Node& n) {
  Value x = n.tensor();
  const std::int64_t axis = n.axis(x);
  if (n.has("split_sizes")) return ops::split(n.b, x, axis, n.sizes("split_sizes"));
  Dims sizes(n.call.results.size(), n.has("split_size") ? n.size("split_size") : 1);
  if (sizes.empty()) return {};
  sizes.back() = x->dim(axis) - sizes[0] * (std::ssize(sizes) - 1);
  return ops::split(n.b, x, axis, sizes);
}

Value concatenate(Node& n) {
  Values parts = n.tensors("tensors");
  // An empty vector goes with tensors of any rank.
  std::erase_if(parts, [](Value part) { return part->dims() == Dims{0}; });
  if (parts.empty()) return n.b.full(n.dims(), n.type(), 0);
  for (Value& part : parts) part = n.b.convert(part, n.type());
  return n.b.concat(parts, n.integer("dim"));
}

Value repeat(Node& n) {
  const Dims repeats = n.sizes("repeats");
  Value x = n.tensor();
  return ops::tile(n.b, n.b.reshape(x, ops::joined(Dims(repeats.size() - x->rank(), 1), x->dims())), repeats);
}

Value flip(Node& n) {
  Value x = n.with_axes();
  for (const std::int64_t axis : n.ints("dims")) x = ops::flip(n.b, x, axis);
  return x;
}

Value roll(Node& n) {
  Builder& b = n.b;
  Ints axes = n.ints("dims");
  Value x = axes.empty() ? ops::ravel(b, n.tensor()) : n.with_axes();
  if (axes.empty()) axes = {0};
  const Dims shifts =
      n.argument("shifts").kind == Term::Kind::list ? n.sizes("shifts") : Dims{n.size("shifts")};
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr size = x->dim(axes[i]);
    const Expr cut = size == 0 ? size : mod(-shifts.at(i), size);
    x = b.concat({b.slice(x, axes[i], cut, size - cut), b.slice(x, axes[i], 0, cut)}, axes[i]);
  }
  return x;
}

Value unfold(Node& n) {
  Value x = n.with_axes();
  const std::int64_t axis = ops::normalize_axis(n.integer("dimension"), x->rank());
  const Expr size = n.size("size");
  const std::int64_t step = n.integer("step");
  Value windows = n.b.make(Op::window, {ops::move_axis(n.b, x, axis, -1)},
                           {{"sizes", Dims{size}},
                            {"strides", Ints{step}},
                            {"dilations", Ints{1}},
                            {"counts", Dims{floor_div(x->dim(axis) - size, step) + 1}}});
  return ops::move_axis(n.b, windows, -2, axis);
}

/// The description holds it only where `self` fills its storage, and gives "order" as for an input.
Value as_strided(Node& n) {
  Builder& b = n.b;
  const Dims dims = n.dims();
  const Dims strides = n.sizes("stride");
  Value places = b.size_value(n.has("storage_offset") ? n.size("storage_offset") : 0);
  for (std::int64_t axis = 0; axis < std::ssize(dims); ++axis)
    places = b.add(places, b.mul(ops::positions(b, dims, axis), b.size_value(strides[axis])));
  return b.gather(ops::ravel(b, b.transpose(n.tensor(), n.ints("order"))), places, 0);
}

Value broadcast_in_dim(Node& n) {
  Value x = n.tensor("a");
  const Ints axes = n.ints("broadcast_dimensions");
  Dims dims(n.dims().size(), 1);
  for (std::size_t i = 0; i < axes.size(); ++i) dims.at(axes[i]) = x->dims()[i];
  return n.b.broadcast(n.b.reshape(x, dims), n.dims());
}

template <ops::PadMode mode>
Value pad(Node& n) {
  Value x = n.tensor();
  const Dims amounts = n.sizes(n.has("pad") ? "pad" : "padding");
  Dims before(x->rank());
  Dims after(x->rank());
  for (std::size_t i = 0; i < amounts.size() / 2; ++i) {
    before.at(x->rank() - 1 - i) = amounts[2 * i];
    after.at(x->rank() - 1 - i) = amounts[2 * i + 1];
  }
  if (mode == ops::PadMode::constant)
    return ops::pad(n.b, x, before, after, mode, n.b.convert(n.tensor("value"), n.type()));
  // PyTorch crops last, so one end may be padded with elements that the other loses.
  Dims cut_before = before;
  Dims cut_after = after;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    before[axis] = max(before[axis], 0);
    after[axis] = max(after[axis], 0);
    cut_before[axis] = min(cut_before[axis], 0);
    cut_after[axis] = min(cut_after[axis], 0);
  }
  return ops::pad(n.b, ops::pad(n.b, x, before, after, mode), cut_before, cut_after);
}

Value arange(Node& n) {
  Builder& b = n.b;
  Value values = b.iota(n.dims()[0]);
  const auto apply = [&](Fn fn, std::string_view name, double neutral) {
    if (!n.has(name) || n.is(name, neutral)) return;
    // Integers count in integers, from bounds that are truncated first.
    Value operand = is_float(n.type()) ? n.tensor(name) : n.operand(name, DType::i64);
    const DType type = is_float(operand->dtype()) ? DType::f64 : values->dtype();
    values = b.map(fn, {b.convert(values, type), b.convert(operand, type)});
  };
  apply(Fn::mul, "step", 1);
  apply(Fn::add, "start", 0);
  return values;
}

template <bool normal>
Value random(Node& n) {
  return n.b.make(Op::random, {}, {{"dims", n.dims()}, {"type", n.type()}, {"normal", std::int64_t{normal}}});
}

template <bool upper>
Value triangle(Node& n) {
  return ops::triangle(n.b, n.tensor(), upper, n.tensor("diagonal"));
}

Values item(Node& n) {
  Value x = n.b.reshape(n.tensor(), {});
  n.scope.define_scalar(n.call.defines, n.b.convert(x, is_float(x->dtype()) ? DType::f64 : DType::i64));
  return {};
}

Values check(Node& n) {
  const std::string message(n.has("assert_msg") ? n.text("assert_msg") : "an assertion of the model failed");
  n.b.make(Op::check, {n.b.reshape(n.operand("self", DType::boolean), {})}, {{"message", message}});
  return {};
}

/// A condition on sizes. As a requirement, unlike a check, it costs nothing once a shape has been seen.
Values assume(Node& n) {
  const std::string what = format("the export's assumption that {}", n.text("wording"));
  const Term& condition = n.argument("self");
  const auto known = [&](const Term& term) { return ops::known_sizes(n.scope.value(n.b, term)); };
  if (condition.items.size() == 2 && condition.text != "and" && condition.text != "or") {
    const std::optional<Dims> left = known(condition.items[0]);
    const std::optional<Dims> right = known(condition.items[1]);
    if (left && right) {
      if (condition.text == "equal") {
        n.b.require_equal(left->at(0), right->at(0), what);
      } else {
        n.b.require_at_most(left->at(0) + (condition.text == "less" ? 1 : 0), right->at(0), what);
      }
      return {};
    }
  }
  if (const std::optional<Dims> truth = known(condition)) {
    n.b.require_equal(truth->at(0), 1, what);
  } else {
    n.b.make(Op::check, {n.tensor()}, {{"message", format("the inputs' sizes break {}", what)}});
  }
  return {};
}

}  // namespace

Operators shape_operators() {
  return {
      {"alias clone detach lift_fresh_copy _to_copy", itself},
      {"prims.convert_element_type prims.device_put", [](Node& n) { return n.tensor("a"); }},
      {"copy", [](Node& n) { return filled(n, n.tensor("src")); }},
      {"view _unsafe_view _reshape_alias squeeze squeeze.dim squeeze.dims unsqueeze",
       [](Node& n) { return n.b.reshape(n.tensor(), n.dims()); }},
      {"view.dtype", [](Node& n) { return n.b.bitcast(n.tensor(), n.type()); }},
      {"expand", [](Node& n) { return n.b.broadcast(n.tensor(), n.dims()); }},
      {"prims.broadcast_in_dim", broadcast_in_dim},
      {"permute", [](Node& n) { return n.b.transpose(n.tensor(), n.ints("dims")); }},
      {"t", [](Node& n) { return n.b.swap_axes(n.with_axes(), 0, -1); }},
      {"transpose.int",
       [](Node& n) { return n.b.swap_axes(n.with_axes(), n.integer("dim0"), n.integer("dim1")); }},
      {"slice.Tensor", slice},
      {"select.int", select},
      {"diagonal", [](Node& n) { return diagonal_of(n, n.tensor(), n.dims()); }},
      {"slice_scatter", slice_scatter},
      {"select_scatter", select_scatter},
      {"diagonal_scatter", scatter_into_view<diagonal_of>},
      {"split.Tensor split_with_sizes unbind.int", split},
      {"cat", concatenate},
      {"repeat", repeat},
      {"flip", flip},
      {"roll", roll},
      {"unfold", unfold},
      {"as_strided", as_strided},
      {"constant_pad_nd", pad<ops::PadMode::constant>},
      {"reflection_pad1d reflection_pad2d reflection_pad3d", pad<ops::PadMode::reflect>},
      {"replication_pad1d replication_pad2d replication_pad3d", pad<ops::PadMode::edge>},
      {"tril", triangle<false>},
      {"triu", triangle<true>},

      {"arange arange.start arange.start_step prims.iota", arange},
      {"full full_like new_full", [](Node& n) { return filled(n, n.tensor("fill_value")); }},
      {"fill.Scalar fill.Tensor", [](Node& n) { return filled(n, n.tensor("value")); }},
      {"scalar_tensor", [](Node& n) { return n.tensor("s"); }},
      {"zeros zeros_like new_zeros zero empty.memory_format empty_like empty_strided empty_permuted "
       "new_empty "
       "new_empty_strided",
       [](Node& n) { return n.b.full(n.dims(), n.type(), 0); }},
      {"ones ones_like new_ones", [](Node& n) { return n.b.full(n.dims(), n.type(), 1); }},
      {"rand rand_like", random<false>},
      {"randn randn_like", random<true>},

      {"_local_scalar_dense", item},
      {"_assert_scalar _assert_async _assert_async.msg", check},
      {"graphkiln.assume", assume},
  };
}

}  // namespace gk::aten
