// Operators that cut or extend a tensor.
#include "ops/builders/slicing.h"

#include "import/onnx/operators/axes.h"
#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

Value slice_by_sizes(Builder& b, Value x, const Dims& starts, const Dims& ends, Ints axes, Ints steps) {
  if (axes.empty()) axes = ops::axis_range(0, std::ssize(starts));
  if (steps.empty()) steps.assign(starts.size(), 1);
  if (ends.size() != starts.size() || axes.size() != starts.size() || steps.size() != starts.size()) {
    invalid("it has {} starts, {} ends, {} axes and {} steps, which must be equally many", starts.size(),
            ends.size(), axes.size(), steps.size());
  }
  axes = ops::normalize_axes(axes, x->rank());
  for (std::size_t i = 0; i < axes.size(); ++i)
    x = ops::strided_slice(b, x, axes[i], starts[i], ends[i], steps[i]);
  return x;
}

Value slice_by_attributes(Node& node) {
  return slice_by_sizes(node.builder(), node.input(0), to_dims(node.ints("starts")),
                        to_dims(node.ints("ends")), node.ints("axes", {}), {});
}

Value slice_by_data(Node& node, std::optional<Ints> axes) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const auto list = [&](std::size_t index) {
    return b.convert(ops::ravel(b, node.input(index)), DType::i64);
  };
  const Expr count = axes && !axes->empty() ? Expr(std::ssize(*axes)) : node.input(1)->elements();
  Value starts = list(1);
  Value ends = list(2);
  Value steps = node.has_input(4) ? list(4) : b.full({count}, DType::i64, 1);
  if (!axes || !count.is_constant()) {
    // Every axis is sliced, and those that are not listed from end to end.
    Value listed = axes ? b.iota(count) : list(3);
    starts = spread_over_axes(b, starts, listed, b.full({x->rank()}, DType::i64, 0));
    ends = spread_over_axes(b, ends, listed, b.size_values(x->dims()));
    steps = spread_over_axes(b, steps, listed, b.full({x->rank()}, DType::i64, 1));
    axes = ops::axis_range(0, x->rank());
  } else if (axes->empty()) {
    axes = ops::axis_range(0, list_length(starts));
  }
  std::int64_t entry = 0;
  for (const std::int64_t axis : ops::normalize_axes(*axes, x->rank())) {
    Value start = ops::select_index(b, starts, 0, entry);
    Value end = ops::select_index(b, ends, 0, entry);
    x = ops::strided_slice(b, x, axis, start, end, ops::select_index(b, steps, 0, entry++));
  }
  return x;
}

Value slice(Node& node) {
  const std::optional<Dims> starts = ops::known_sizes(node.input(1));
  const std::optional<Dims> ends = ops::known_sizes(node.input(2));
  const std::optional<Ints> axes = known_axes(node, 3);
  const std::optional<Ints> steps = node.has_input(4) ? node.known_ints(4) : Ints();
  if (!starts || !ends || !axes || !steps) return slice_by_data(node, axes);
  return slice_by_sizes(node.builder(), node.input(0), *starts, *ends, *axes, *steps);
}

void split(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::int64_t axis = node.axis(0, x->rank());
  const Dims sizes = node.has_input(1) ? node.sizes_input(1) : to_dims(node.ints("split", {}));
  const auto outputs = static_cast<std::int64_t>(node.output_count());
  const std::int64_t count = sizes.empty() ? node.integer("num_outputs", outputs) : std::ssize(sizes);
  if (count != outputs) invalid("it splits into {} parts, but has {} outputs", count, outputs);
  node.set_outputs(sizes.empty() ? ops::split_evenly(b, x, axis, count) : ops::split(b, x, axis, sizes));
}

/// `amounts` has those before each of the axes, then those after.
Value pad_axes(Node& node, const Dims& amounts, Ints axes, Value fill) {
  Value x = node.input(0);
  axes = axes.empty() ? ops::axis_range(0, x->rank()) : ops::normalize_axes(axes, x->rank());
  if (amounts.size() != 2 * axes.size())
    invalid("it has {} pads, but needs two for each of {} axes", amounts.size(), axes.size());
  Dims before(x->rank());
  Dims after(x->rank());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    before[axes[i]] = amounts[i];
    after[axes[i]] = amounts[axes.size() + i];
  }
  const auto mode = static_cast<ops::PadMode>(node.choice("mode", {"constant", "reflect", "edge", "wrap"}));
  return ops::pad(node.builder(), x, before, after, mode, fill);
}

Value pad_by_attributes(Node& node) {
  Value fill = node.builder().scalar(node.input(0)->dtype(), node.real("value", 0));
  return pad_axes(node, to_dims(node.ints(node.opset() < 2 ? "paddings" : "pads")), {}, fill);
}

Value pad(Node& node) {
  Builder& b = node.builder();
  const Range either_sign{-Range().high, Range().high};
  Value fill = node.has_input(2) && node.input(2)->elements() != 0 ? node.scalar_input(2) : nullptr;
  if (const std::optional<Ints> axes = known_axes(node, 3))
    return pad_axes(node, node.sizes_input(1, either_sign), *axes, fill);
  Values sides = ops::split_evenly(b, node.input(1), 0, 2);
  for (Value& side : sides)
    side = spread_over_axes(b, side, node.input(3), b.full({node.input(0)->rank()}, DType::i64, 0));
  return pad_axes(node, ops::read_sizes(b, b.concat(sides, 0), either_sign), {}, fill);
}

Value center_crop_pad(Node& node) {
  Value x = node.input(0);
  const Ints axes = ops::normalize_axes(node.ints("axes", ops::axis_range(0, x->rank())), x->rank());
  const Dims sizes = node.sizes_input(1);
  if (sizes.size() != axes.size()) invalid("it has {} sizes for {} axes", sizes.size(), axes.size());
  Dims amounts(2 * axes.size());
  for (std::size_t i = 0; i < axes.size(); ++i) {
    const Expr growth = sizes[i] - x->dim(axes[i]);
    amounts[i] = floor_div(max(growth, 0), 2) - floor_div(max(-growth, 0), 2);
    amounts[axes.size() + i] = growth - amounts[i];
  }
  return pad_axes(node, amounts, axes, nullptr);
}

Value trilu(Node& node) {
  Builder& b = node.builder();
  Value offset = node.has_input(1) ? b.convert(node.scalar_input(1), DType::i64) : b.integer(0);
  return ops::triangle(b, node.input(0), node.flag("upper", true), offset);
}

Value reverse_sequence(Node& node) {
  Builder& b = node.builder();
  Value x = node.input(0);
  const std::int64_t time = node.axis(0, x->rank(), "time_axis");
  Value lengths = ops::along_axis(b, b.convert(node.input(1), DType::i64),
                                  node.axis(1, x->rank(), "batch_axis"), x->rank());
  Value step = ops::positions(b, x->dims(), time);
  Value mirrored = b.sub(ops::map_scalar(b, Fn::sub, lengths, 1), step);
  Value source = b.select(b.map(Fn::less, {step, lengths}), mirrored, step);
  return ops::gather_elements(b, x, b.broadcast(source, x->dims()), time);
}

}  // namespace

void add_slicing(Registry& registry) {
  registry.add(standard_domain, {
                                    {"CenterCropPad", center_crop_pad},
                                    {"DynamicSlice", slice},
                                    {"Pad", pad_by_attributes},
                                    {"Pad", pad, 11},
                                    {"ReverseSequence", reverse_sequence},
                                    {"Slice", slice_by_attributes},
                                    {"Slice", slice, 10},
                                    {"Split", split},
                                    {"Trilu", trilu},
                                });
  registry.add(microsoft_domain, {{"Trilu", trilu}});
}

}  // namespace gk::onnx
