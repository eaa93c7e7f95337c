// Operators that make, reshape, cut and index tensors.
#include <limits>

#include "import/tf/node.h"
#include "ops/builders/indexing.h"
#include "ops/builders/selection.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::tf {
namespace {

Value constant(Node& node) {
  Builder& b = node.b;
  const auto [shape, values] = parse_tensor(node.attribute("value").tensor, node.storage);
  const std::int64_t missing = element_count(shape) - values.size();
  if (missing < 0)
    fail(ErrorKind::invalid_model, "it has more values than its shape {{{}}} holds", join(shape));
  if (missing == 0) return b.constant(values.reshaped(shape));
  Value listed = b.constant(values);
  if (values.size() == 1) return b.broadcast(b.reshape(listed, {}), to_dims(shape));
  return b.reshape(b.pad(listed, {0}, {missing}, b.slice(listed, 0, values.size() - 1, 1)), to_dims(shape));
}

Value identity(Node& node) { return node.input(0); }
Values identities(Node& node) { return node.inputs; }
Value cast(Node& node) { return node.b.convert(node.input(0), to_dtype(node.attribute("DstT").integer)); }

Value as_index(Node& node, Value x) { return node.b.convert(x, node.dtype("out_type", DType::i32)); }
Value shape(Node& node) { return as_index(node, node.b.size_values(node.input(0)->dims())); }
Value size(Node& node) { return as_index(node, node.b.size_value(node.input(0)->elements())); }
Value rank(Node& node) { return as_index(node, node.b.integer(node.input(0)->rank())); }

Value fill(Node& node) { return node.b.broadcast(node.input(1, 0), ops::read_sizes(node.b, node.input(0))); }

template <int value>
Value filled_like(Node& node) {
  return node.b.full(node.input(0)->dims(), node.input(0)->dtype(), value);
}

Value range(Node& node) { return ops::arange(node.b, node.input(0, 0), node.input(1, 0), node.input(2, 0)); }
Value reshape(Node& node) { return ops::reshape_inferred(node.b, node.input(0), node.sizes(1)); }
Value expand_dims(Node& node) { return node.b.unsqueeze(node.input(0), node.constant(1)); }
Value transpose(Node& node) { return node.b.transpose(node.input(0), node.constants(1)); }
Value broadcast_to(Node& node) { return node.b.broadcast(node.input(0), node.sizes(1)); }
Value tile(Node& node) { return ops::tile(node.b, node.input(0), node.sizes(1)); }

Value squeeze(Node& node) {
  Value x = node.input(0);
  const Ints axes = node.ints("squeeze_dims", {});
  if (!axes.empty()) return ops::squeeze(node.b, x, axes);
  // The rank must be known now, so an open size is taken not to be 1.
  Dims dims = x->dims();
  std::erase(dims, Expr(1));
  return node.b.reshape(x, dims);
}

Value reverse(Node& node) {
  Value x = node.input(0);
  for (const std::int64_t axis : node.constants(1)) x = ops::flip(node.b, x, axis);
  return x;
}

Value pack(Node& node) { return ops::stack(node.b, node.inputs, node.integer("axis")); }

Value concat(Node& node) {
  const std::int64_t axis = node.constant(std::max<std::size_t>(node.inputs.size(), 2) - 1);
  return node.b.concat({node.inputs.begin(), node.inputs.end() - 1}, axis);
}

std::int64_t part_count(const Node& node, std::string_view name) {
  constexpr std::int64_t most = 100'000;
  const std::int64_t count = node.integer(name);
  if (count < 1 || count > most)
    fail(ErrorKind::invalid_model, "its {} must be from 1 to {}, but is {}", name, most, count);
  return count;
}

Values unpack(Node& node) {
  const std::int64_t axis = node.integer("axis");
  Values parts = ops::split(node.b, node.input(0), axis, Dims(part_count(node, "num"), 1));
  for (Value& part : parts) part = node.b.squeeze(part, axis);
  return parts;
}

Values split(Node& node) {
  Value x = node.input(1);
  const std::int64_t axis = ops::normalize_axis(node.constant(0), x->rank());
  const std::int64_t count = part_count(node, "num_split");
  return ops::split(node.b, x, axis, Dims(count, floor_div(x->dim(axis), count)));
}

Values split_by_sizes(Node& node) {
  Value x = node.input(0);
  const std::int64_t axis = ops::normalize_axis(node.constant(2), x->rank());
  Dims sizes = node.sizes(1);
  Expr rest = x->dim(axis) - 1;  // The size that is to be inferred counts as -1.
  for (const Expr size : sizes) rest = rest - size;
  for (Expr& size : sizes) size = size == -1 ? rest : size;
  return ops::split(node.b, x, axis, sizes);
}

void expect_length(const Dims& list, std::size_t length, std::string_view what) {
  if (list.size() != length)
    fail(ErrorKind::invalid_model, "it needs {} {}, but has {}", length, what, list.size());
}

Value slice(Node& node) {
  Value x = node.input(0);
  const Dims begin = node.sizes(1);
  const Dims sizes = node.sizes(2);
  expect_length(begin, x->rank(), "starts");
  expect_length(sizes, x->rank(), "sizes");
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    // A size of -1 takes all that is left.
    const Expr takes_rest = max(-sizes[axis], 0);
    x = node.b.slice(x, axis, begin[axis], sizes[axis] + takes_rest * (x->dim(axis) - begin[axis] + 1));
  }
  return x;
}

Value strided_slice(Node& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  const Dims begin = node.sizes(1);
  const Dims end = node.sizes(2);
  const Ints steps = node.constants(3);
  expect_length(begin, steps.size(), "starts");
  expect_length(end, steps.size(), "ends");
  const auto is_set = [&](std::string_view mask, std::size_t i) {
    return i < 64 && (node.integer(mask) >> i & 1) != 0;
  };
  std::int64_t axis = 0;
  for (std::size_t i = 0; i < steps.size(); ++i) {
    if (is_set("ellipsis_mask", i)) {
      axis = x->rank();
      for (std::size_t later = i + 1; later < steps.size(); ++later)
        axis -= is_set("new_axis_mask", later) ? 0 : 1;
    } else if (is_set("new_axis_mask", i)) {
      x = b.unsqueeze(x, axis++);
    } else if (is_set("shrink_axis_mask", i)) {
      x = b.gather(x, b.size_value(begin[i]), axis);
    } else {
      const std::int64_t far = std::numeric_limits<std::int64_t>::max() * (steps[i] > 0 ? 1 : -1);
      const Expr first = is_set("begin_mask", i) ? Expr(steps[i] > 0 ? 0 : -1) : begin[i];
      x = ops::strided_slice(b, x, axis++, first, is_set("end_mask", i) ? Expr(far) : end[i], steps[i]);
    }
  }
  return x;
}

Value pad_with(Node& node, ops::PadMode mode) {
  Value x = node.input(0);
  const Dims amounts = ops::read_sizes(node.b, node.input(1));
  expect_length(amounts, 2 * x->rank(), "amounts of padding");
  Dims before;
  Dims after;
  for (std::size_t i = 0; i < amounts.size(); ++i) (i % 2 == 0 ? before : after).push_back(amounts[i]);
  return ops::pad(node.b, x, before, after, mode, node.inputs.size() > 2 ? node.input(2, 0) : nullptr);
}

Value pad(Node& node) { return pad_with(node, ops::PadMode::constant); }

Value mirror_pad(Node& node) {
  return pad_with(node, node.text("mode", "") == "REFLECT" ? ops::PadMode::reflect : ops::PadMode::symmetric);
}

Value gather(Node& node) {
  Builder& b = node.b;
  Value x = node.input(0);
  Value indices = node.input(1);
  const std::int64_t axis = ops::normalize_axis(node.inputs.size() > 2 ? node.constant(2) : 0, x->rank());
  std::int64_t batch = node.integer("batch_dims");
  if (batch == 0) return b.gather(x, indices, axis);
  if (batch < 0) batch += indices->rank();
  if (batch < 0 || batch > std::min(axis, indices->rank()))
    fail(ErrorKind::invalid_model, "its batch_dims is out of range");
  // This leaves the axes between the batch and `axis` behind those of the indices.
  Value y = ops::gather_nd(b, ops::move_axis(b, x, axis, batch), b.unsqueeze(indices, -1), batch);
  for (std::int64_t i = 0; i < axis - batch; ++i) y = ops::move_axis(b, y, indices->rank() + i, batch + i);
  return y;
}

Value gather_nd(Node& node) { return ops::gather_nd(node.b, node.input(0), node.input(1)); }

Value one_hot(Node& node) {
  return ops::one_hot(node.b, node.input(0), ops::read_sizes(node.b, node.input(1, 0))[0],
                      node.integer("axis", -1), node.input(2, 0), node.input(3, 0));
}

Value where(Node& node) { return node.b.swap_axes(ops::nonzero(node.b, node.input(0)), 0, 1); }

Values top_k(Node& node) {
  const auto [values, indices] =
      ops::top_k(node.b, node.input(0), -1, ops::read_sizes(node.b, node.input(1, 0))[0], true);
  return {values, node.b.convert(indices, node.dtype("index_type", DType::i32))};
}

}  // namespace

Operators array_operators() {
  return {
      {"BroadcastTo", broadcast_to},
      {"Cast", cast},
      {"CheckNumerics", identity},
      {"ConcatV2", concat},
      {"Const", constant},
      {"EnsureShape", identity},
      {"ExpandDims", expand_dims},
      {"Fill", fill},
      {"Gather", gather},
      {"GatherNd", gather_nd},
      {"GatherV2", gather},
      {"Identity", identity},
      {"IdentityN", identities},
      {"MirrorPad", mirror_pad},
      {"OneHot", one_hot},
      {"OnesLike", filled_like<1>},
      {"Pack", pack},
      {"Pad", pad},
      {"PadV2", pad},
      {"PlaceholderWithDefault", identity},
      {"Range", range},
      {"Rank", rank},
      {"Reshape", reshape},
      {"ReverseV2", reverse},
      {"Shape", shape},
      {"Size", size},
      {"Slice", slice},
      {"Snapshot", identity},
      {"Split", split},
      {"SplitV", split_by_sizes},
      {"Squeeze", squeeze},
      {"StopGradient", identity},
      {"StridedSlice", strided_slice},
      {"Tile", tile},
      {"TopKV2", top_k},
      {"Transpose", transpose},
      {"Unpack", unpack},
      {"Where", where},
      {"ZerosLike", filled_like<0>},
  };
}

}  // namespace gk::tf
