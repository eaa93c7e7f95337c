#include "kir/reshaping.h"

#include <algorithm>
#include <map>

#include "kir/anchors.h"
#include "ops/builder.h"

namespace gk::kir {
namespace {

bool follows_anchor(Value value, int steps = 3) {
  if (value->is(Op::matmul) || value->is(Op::conv)) return true;
  return steps > 0 && is_elementwise(value) &&
         std::any_of(value->inputs.begin(), value->inputs.end(),
                     [&](Value input) { return follows_anchor(input, steps - 1); });
}

bool all_follow_anchors(std::span<const Value> values) {
  return std::ranges::all_of(values, [](Value value) { return follows_anchor(value); });
}

Dims without(Dims dims, std::int64_t axis) {
  dims.erase(dims.begin() + axis);
  return dims;
}

/// The axis of a view's operand that is its own `axis`, untouched.
std::optional<std::int64_t> source_axis(Value view, std::int64_t axis) {
  Value source = view->inputs[0];
  if (view->is(Op::transpose)) return view->attributes.ints("permutation")[axis];
  bool kept = false;
  if (view->is(Op::reshape)) {
    kept = axis < source->rank() &&
           std::equal(view->dims().begin(), view->dims().begin() + axis + 1, source->dims().begin());
  } else if (view->is(Op::slice)) {
    const Ints& axes = view->attributes.ints("axes");
    kept = std::count(axes.begin(), axes.end(), axis) == 0;
  }
  return kept ? std::optional(axis) : std::nullopt;
}

class Joiner {
 public:
  explicit Joiner(ir::Module& module) : builder_(module) {}

  /// The concat of `pieces` as views over a concat of anchors' results; null if it is not one.
  Value join(const Values& pieces, std::int64_t axis, const std::string& origin) {
    if (all_follow_anchors(pieces)) {
      builder_.set_origin(origin);
      Value& joined = joined_[{pieces, axis}];
      if (joined == nullptr) joined = builder_.concat(pieces, axis);
      return joined;
    }
    Value first = pieces.front();
    if (!is_pure_view(first)) return nullptr;
    const std::optional<std::int64_t> inner_axis = source_axis(first, axis);
    if (!inner_axis) return nullptr;
    Values sources;
    for (Value piece : pieces) {
      if (piece->op != first->op || piece->dtype() != first->dtype() || !is_pure_view(piece) ||
          source_axis(piece, axis) != inner_axis ||
          (!piece->is(Op::reshape) && piece->attributes != first->attributes) ||
          without(piece->inputs[0]->dims(), *inner_axis) != without(first->inputs[0]->dims(), *inner_axis)) {
        return nullptr;
      }
      sources.push_back(piece->inputs[0]);
    }
    Value joined = join(sources, *inner_axis, origin);
    if (joined == nullptr) return nullptr;
    if (!first->is(Op::reshape)) return builder_.remake(*first, {joined});
    Dims dims = first->dims();
    dims[axis] = joined->dim(axis);
    return builder_.reshape(joined, dims);
  }

 private:
  ops::Builder builder_;
  std::map<std::pair<Values, std::int64_t>, Value> joined_;
};

bool reads_left_operand_in_place(Value matmul, const Capabilities& capabilities) {
  return operands_of(matmul, false).front().suits_base(capabilities.operand_alignment);
}

/// The two axes that the views under a matmul's operand merge into its one batch axis; empty if they do not.
Dims merged_batch_axes(Value operand) {
  const Expr batch = operand->dim(0);
  for (; is_pure_view(operand); operand = operand->inputs[0]) {
    Value source = operand->inputs[0];
    if (operand->is(Op::reshape) && source->rank() > 3 && source->dim(0) * source->dim(1) == batch)
      return {source->dim(0), source->dim(1)};
  }
  return {};
}

std::ptrdiff_t copied_operands(Value matmul, const Capabilities& capabilities) {
  return std::ranges::count_if(operands_of(matmul, false), [&](const Operand& operand) {
    return !operand.suits_base(capabilities.operand_alignment);
  });
}

}  // namespace

void join_before_views(ir::Module& module) {
  Joiner joiner(module);
  for (Value value : module.sorted()) {
    if (!value->is(Op::concat) || module.is_removed(value) || !is_pure_view(value->inputs[0])) continue;
    Value joined = joiner.join(value->inputs, value->attributes.integer("axis"), value->origin);
    if (joined != nullptr && joined->type == value->type) module.replace(value, joined);
  }
  module.remove_dead_code();
}

void nest_growing_concats(ir::Module& module) {
  constexpr std::ptrdiff_t kMostNewPieces = 4;
  std::map<std::pair<Values, std::int64_t>, Value> by_pieces;
  Values concats;
  for (Value value : module.sorted()) {
    if (!value->is(Op::concat)) continue;
    by_pieces.emplace(std::pair(value->inputs, value->attributes.integer("axis")), value);
    concats.push_back(value);
  }
  // Longest first, so that a concat is found before it is replaced.
  std::ranges::stable_sort(concats, std::greater(), [](Value concat) { return concat->inputs.size(); });
  for (Value concat : concats) {
    const Values& pieces = concat->inputs;
    for (std::ptrdiff_t added = 1; added <= std::min(kMostNewPieces, std::ssize(pieces) - 2); ++added) {
      const auto first_new = pieces.end() - added;
      if (!follows_anchor(*first_new)) break;
      const auto start = by_pieces.find({{pieces.begin(), first_new}, concat->attributes.integer("axis")});
      if (start == by_pieces.end() || start->second->dtype() != concat->dtype()) continue;
      Values inputs{start->second};
      inputs.insert(inputs.end(), first_new, pieces.end());
      module.replace(concat, module.add({.op = Op::concat,
                                         .inputs = std::move(inputs),
                                         .attributes = concat->attributes,
                                         .type = concat->type,
                                         .origin = concat->origin}));
      break;
    }
  }
  module.remove_dead_code();
}

bool extends_concat(Value value) {
  if (!value->is(Op::concat)) return false;
  Value first = value->inputs[0];
  return first->is(Op::concat) && first->dtype() == value->dtype() &&
         first->attributes.integer("axis") == value->attributes.integer("axis") &&
         all_follow_anchors(std::span(value->inputs).subspan(1));
}

void split_merged_batches(ir::Module& module, const Capabilities& capabilities) {
  for (Value matmul : module.sorted()) {
    if (!matmul->is(Op::matmul) || matmul->inputs.size() > 2 || matmul->inputs[1]->rank() != 3 ||
        matmul->inputs[1]->is(Op::broadcast)) {
      continue;
    }
    Dims batch = merged_batch_axes(matmul->inputs[0]);
    if (batch.empty()) batch = merged_batch_axes(matmul->inputs[1]);
    if (batch.empty()) continue;
    ops::Builder builder(module, matmul->origin);
    const auto split = [&](Value x) {
      return builder.reshape(x, {batch[0], batch[1], x->dim(1), x->dim(2)});
    };
    Value apart = builder.remake(*matmul, {split(matmul->inputs[0]), split(matmul->inputs[1])});
    if (apart->is(Op::matmul) && copied_operands(apart, capabilities) < copied_operands(matmul, capabilities))
      module.replace(matmul, builder.reshape(apart, matmul->dims()));
  }
  module.remove_dead_code();
}

void keep_batches_apart(ir::Module& module, const Capabilities& capabilities) {
  // With fewer rows in a batch, tiles would be mostly empty, and the copy is small.
  constexpr std::int64_t kLeastRows = 64;
  for (Value matmul : module.sorted()) {
    if (!matmul->is(Op::matmul) || matmul->inputs.size() > 2 || matmul->rank() == matmul->inputs[1]->rank() ||
        typical_value(matmul->dim(-2)) < kLeastRows || reads_left_operand_in_place(matmul, capabilities)) {
      continue;
    }
    Value shared = matmul->inputs[1];
    Dims dims = matmul->dims();
    dims[dims.size() - 2] = shared->dim(0);
    module.set_input(matmul, 1, ops::Builder(module, matmul->origin).broadcast(shared, dims));
    if (!reads_left_operand_in_place(matmul, capabilities)) module.set_input(matmul, 1, shared);
  }
  module.remove_dead_code();
}

}  // namespace gk::kir
