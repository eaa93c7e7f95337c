// Operators that tell a shape or rearrange a tensor.
#include <algorithm>

#include "import/onnx/operators/axes.h"
#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

void identity(Node& node) { node.set_output(0, node.item(0)); }

Value shape(Node& node) {
  const std::int64_t rank = node.input(0)->rank();
  const auto bound = [&](std::string_view name, std::int64_t fallback) {
    const std::int64_t given = node.integer(name, fallback);
    return std::clamp<std::int64_t>(given < 0 ? given + rank : given, 0, rank);
  };
  const std::int64_t start = bound("start", 0);
  return node.builder().size_values(
      ops::dim_range(node.input(0)->dims(), start, std::max(start, bound("end", rank))));
}

Value size(Node& node) { return node.builder().size_value(node.input(0)->elements()); }

/// For a shape of which nothing is known: 0 and -1 are resolved in the graph.
Value reshape_by_data(Builder& b, Value x, Value shape, bool allow_zero) {
  shape = b.convert(ops::ravel(b, shape), DType::i64);
  if (!allow_zero) {
    Dims copied = x->dims();
    copied.resize(list_length(shape));
    shape = b.select(ops::map_scalar(b, Fn::equal, shape, 0), b.size_values(copied), shape);
  }
  Value is_inferred = ops::map_scalar(b, Fn::equal, shape, -1);
  Value others = b.reduce(Fn::mul, b.select(is_inferred, b.integer(1), shape), {0});
  return b.reshape(
      x, ops::read_sizes(b, b.select(is_inferred, b.div(b.size_value(x->elements()), others), shape)));
}

/// Whether a list was put together size by size. Exporters do that with sizes of tensors, never with markers.
bool is_assembled(Value list) {
  while (list->is(Op::reshape)) list = list->inputs[0];
  return list->is(Op::concat);
}

Value reshape(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const bool allow_zero = node.flag("allowzero");
  const bool is_attribute = node.opset() < 5;
  if (!is_attribute && !ops::known_sizes(node.input(1)) && !is_assembled(node.input(1))) {
    return reshape_by_data(b, x, node.input(1), allow_zero);
  }
  Dims dims = is_attribute ? to_dims(node.ints("shape")) : node.sizes_input(1);
  for (std::int64_t axis = 0; !allow_zero && axis < std::ssize(dims); ++axis) {
    if (dims[axis] != 0) continue;
    if (axis >= x->rank())
      invalid("the shape {} copies axis {} of an input of shape {}", dims, axis, x->dims());
    dims[axis] = x->dim(axis);
  }
  return ops::reshape_inferred(b, x, dims);
}

Value flatten(Node& node) { return ops::flatten(node.builder(), node.input(0), node.integer("axis", 1)); }

/// The axes of size 1. The rank cannot wait for the run, so a run in which a symbolic size is 1 is refused.
Ints unit_axes(Builder& b, Value x) {
  Ints axes;
  for (std::int64_t axis = 0; axis < x->rank(); ++axis) {
    const Expr size = x->dim(axis);
    if (size == 1) {
      axes.push_back(axis);
    } else if (!provably_ne(size, 1)) {
      b.require_at_most(
          1, max(size - 1, 1 - size),
          "1 and the distance from 1 of a size that Squeeze would drop (pin it, or list the axes)");
    }
  }
  return axes;
}

Value squeeze(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::optional<Ints> axes = known_axes(node, 1);
  if (!axes) return b.reshape(x, drop_axes(b, x->dims(), node.input(1)));
  return ops::squeeze(b, x, axes->empty() ? unit_axes(b, x) : *axes);
}

Value unsqueeze(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  if (!node.has("axes")) node.input(1);  // One of the two is required.
  if (const std::optional<Ints> axes = known_axes(node, 1)) return ops::unsqueeze(b, x, *axes);
  // The n-th axis that is not listed takes the n-th size, and the listed ones take the 1 in front.
  Value is_old = ops::logical_not(b, axis_mask(b, node.input(1), x->rank() + list_length(node.input(1))));
  Value source =
      b.select(is_old, ops::cumulative(b, Fn::add, b.convert(is_old, DType::i64), 0), b.integer(0));
  return b.reshape(x, ops::read_sizes(b, b.gather(b.size_values(ops::joined({1}, x->dims())), source, 0)));
}

Value transpose(Node& node) {
  Value x = node.input(0);
  Ints reversed = ops::axis_range(0, x->rank());
  std::reverse(reversed.begin(), reversed.end());
  return node.builder().transpose(x, node.ints("perm", reversed));
}

Value concat(Node& node) {
  return node.builder().concat(node.inputs(),
                               node.opset() < 4 ? node.integer("axis", 1) : node.integer("axis"));
}

Value expand(Node& node) { return ops::expand(node.builder(), node.input(0), node.sizes_input(1)); }

Value tile(Node& node) { return ops::tile(node.builder(), node.input(0), node.sizes_input(1)); }

template <Value (*build)(Builder&, Value, std::int64_t, ops::BlockOrder)>
Value move_blocks(Node& node) {
  const auto order = static_cast<ops::BlockOrder>(node.choice("mode", {"DCR", "CRD"}));
  return build(node.builder(), node.input(0), node.integer("blocksize"), order);
}

}  // namespace

void add_shapes(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Concat", concat},
                                    {"DepthToSpace", move_blocks<ops::depth_to_space>},
                                    {"Expand", expand},
                                    {"Flatten", flatten},
                                    {"Identity", identity},
                                    {"Reshape", reshape},
                                    {"Shape", shape},
                                    {"Size", size},
                                    {"SpaceToDepth", move_blocks<ops::space_to_depth>},
                                    {"Squeeze", squeeze},
                                    {"Tile", tile, 6},
                                    {"Transpose", transpose},
                                    {"Unsqueeze", unsqueeze},
                                });
}

}  // namespace gk::onnx
