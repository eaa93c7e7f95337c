#include "import/onnx/operators/axes.h"

#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::onnx {

std::optional<Ints> known_axes(const Node& node, std::size_t index) {
  if (!node.has_input(index)) return node.ints("axes", {});
  return node.input(index)->elements() == 0 ? Ints() : node.known_ints(index);
}

std::int64_t list_length(Value list) {
  const std::optional<std::int64_t> length = list->elements().constant();
  if (!length) {
    unsupported("a list of axes or sizes has the shape {}, which leaves a rank unknown. Pin that dimension",
                list->dims());
  }
  if (*length > 2 * max_rank)
    unsupported("a list of axes or sizes has {} entries, and the rank limit is {}", *length, max_rank);
  return *length;
}

Value spread_over_axes(Builder& b, Value values, Value axes, Value defaults) {
  return ops::scatter_flat(b, defaults, ops::ravel(b, axes), ops::ravel(b, b.convert(values, DType::i64)));
}

Value axis_mask(Builder& b, Value axes, std::int64_t rank) {
  Value marks = spread_over_axes(b, b.full(axes->dims(), DType::i64, 1), axes, b.full({rank}, DType::i64, 0));
  return b.convert(marks, DType::boolean);
}

Dims drop_axes(Builder& b, const Dims& dims, Value axes) {
  const std::int64_t kept = std::ssize(dims) - list_length(axes);
  if (kept < 0) invalid("{} axes are listed for a tensor of shape {}", list_length(axes), dims);
  // A stable sort puts the unlisted axes first, in their order.
  Value marks = b.convert(axis_mask(b, axes, std::ssize(dims)), DType::i64);
  return ops::read_sizes(b, b.gather(b.size_values(dims), ops::top_k(b, marks, 0, kept, false).indices, 0));
}

}  // namespace gk::onnx
