// Operators whose result has a size that depends on data.
#include "import/onnx/operators/families.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/selection.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

/// Without an axis, these operators work on all elements in a row.
Value operand(Node& node) {
  return node.has("axis") ? node.input(0) : ops::ravel(node.builder(), node.input(0));
}

Value nonzero(Node& node) { return ops::nonzero(node.builder(), node.input(0)); }

Value compress(Node& node) {
  Value x = operand(node);
  return ops::compress(node.builder(), x, node.input(1, 1), node.axis(0, x->rank()));
}

void unique(Node& node) {
  Value x = operand(node);
  const ops::Unique result =
      ops::unique(node.builder(), x, node.axis(0, x->rank()), node.flag("sorted", true));
  node.set_outputs(Values{result.values, result.first_positions, result.inverse, result.counts});
}

Value non_max_suppression(Node& node) {
  Builder& b = node.builder();
  Value boxes = node.input(0, 3);
  if (node.flag("center_point_box")) boxes = ops::corners_of_centered_boxes(b, boxes);
  const auto scalar_or = [&](std::size_t index, Value fallback) {
    return node.has_input(index) ? node.scalar_input(index) : fallback;
  };
  Value limit = scalar_or(2, b.integer(0));
  Value overlap = scalar_or(3, b.scalar(DType::f32, 0));
  Value score = scalar_or(4, ops::lowest(b, DType::f32));
  return ops::non_max_suppression(b, boxes, node.input(1, 3), limit, overlap, score);
}

}  // namespace

void add_selections(Registry& registry) {
  registry.add(standard_domain, {
                                    {"Compress", compress},
                                    {"NonMaxSuppression", non_max_suppression},
                                    {"NonZero", nonzero},
                                    {"Unique", unique},
                                });
}

}  // namespace gk::onnx
