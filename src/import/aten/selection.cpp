// Operators whose result has a size that depends on data.
#include "ops/builders/selection.h"

#include <limits>

#include "import/aten/node.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::aten {
namespace {

Value masked_select(Node& n) {
  Builder& b = n.b;
  const Dims dims = b.broadcast_dims(n.tensor()->dims(), n.tensor("mask")->dims());
  const auto flat = [&](std::string_view name) { return ops::ravel(b, b.broadcast(n.tensor(name), dims)); };
  return b.gather(flat("self"), ops::nonzero_positions(b, flat("mask")), 0);
}

Values unique(Node& n) {
  Value x = n.tensor();
  const ops::Unique found = ops::unique(n.b, ops::ravel(n.b, x), 0, true);
  return {found.values, n.flag("return_inverse") ? n.b.reshape(found.inverse, x->dims()) : nullptr,
          n.flag("return_counts") ? found.counts : nullptr};
}

Value count_bins(Node& n) {
  Builder& b = n.b;
  if (n.has("weights"))
    fail(ErrorKind::unsupported, "it has weights, whose sums PyTorch declares as integers");
  Value x = n.operand("self", DType::i64);
  Value needed = b.add(b.reduce(Fn::max, x, {0}), b.integer(1));
  const Expr bins = ops::read_sizes(b, b.map(Fn::max, {needed, n.tensor("minlength")})).at(0);
  // A negative value is an error, and must not count from the end.
  Value places = b.select(ops::is_negative(b, x), b.size_value(bins), x);
  return ops::scatter_flat(b, b.full({bins}, n.type(), 0), places, b.full(x->dims(), n.type(), 1), Fn::add);
}

Value non_max_suppression(Node& n) {
  Builder& b = n.b;
  Value boxes = ops::widen(b, n.tensor("dets"));
  // No score is too low to be kept.
  Value scores =
      ops::map_scalar(b, Fn::max, ops::widen(b, n.tensor("scores")), std::numeric_limits<float>::lowest());
  Value kept = ops::non_max_suppression(b, b.unsqueeze(boxes, 0), ops::unsqueeze(b, scores, {0, 1}),
                                        b.size_value(boxes->dim(0)), n.tensor("iou_threshold"),
                                        ops::lowest(b, scores->dtype()));
  return ops::select_index(b, kept, 1, 2);
}

}  // namespace

Operators selection_operators() {
  return {
      {"nonzero", [](Node& n) { return n.b.swap_axes(ops::nonzero(n.b, n.tensor()), 0, 1); }},
      {"masked_select", masked_select},
      {"_unique2", unique},
      {"bincount", count_bins},
      {"torchvision.nms", non_max_suppression},
  };
}

}  // namespace gk::aten
