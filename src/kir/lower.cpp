// Makes a kernel for each value that fusion decided to store.
#include "kir/lower.h"

#include <algorithm>

#include "base/error.h"
#include "kir/branches.h"
#include "kir/destinations.h"
#include "kir/emitter.h"
#include "kir/loops.h"
#include "kir/norms.h"
#include "kir/origins.h"
#include "kir/siblings.h"
#include "ops/builder.h"

namespace gk::kir {
namespace {

using ops::axis_range;

class Lowering {
 public:
  Lowering(const ir::Module& module, const Capabilities& capabilities, Ancestry ancestry,
           Placements placements, std::span<const Cache> caches)
      : module_(module),
        capabilities_(capabilities),
        ancestry_(std::move(ancestry)),
        placements_(std::move(placements)),
        caches_(caches),
        buffers_(plan_, module, caches),
        destinations_(module, capabilities, placements_, caches, buffers_) {
    ancestry_.resize(module.id_limit());
  }

  Plan run() {
    for (const Cache& cache : caches_) move_past(cache);
    for (Value value : module_.sorted()) {
      if (placement(value).stored) produce(value);
    }
    for (std::size_t i = 0; i < module_.outputs().size(); ++i) {
      Value value = module_.outputs()[i].value;
      if (destinations_.home(value) == i) continue;
      const std::vector<Axis> axes = make_axes(value->dims());
      copy(value, variables_of(axes), buffers_.output(i), axes);
    }
    if (capabilities_.shares_anchors) {
      absorb_branches(plan_, running_);
      attach_prologues(plan_, running_, !caches_.empty());
    }
    attach_moments(plan_, running_, capabilities_);
    merge_siblings(plan_, running_);
    plan_.setup_count = plan_.kernels.size();
    std::move(running_.begin(), running_.end(), std::back_inserter(plan_.kernels));
    return std::move(plan_);
  }

 private:
  const Placement& placement(Value value) const { return placements_[value->id]; }

  void add_kernel(Kernel kernel, View result) {
    kernel.results = {std::move(result)};
    const bool once = buffers_[writes(kernel).front()].is_constant();
    (once ? plan_.kernels : running_).push_back(std::move(kernel));
  }

  void add_loops(Emitter& emitter, View result, const std::vector<Axis>& axes,
                 const std::vector<Axis>& reduce_axes = {}) {
    if (product(extents_of(axes)) == 0) return;
    Kernel kernel = emitter.finish();
    arrange_loops(kernel, axes, reduce_axes);
    add_kernel(std::move(kernel), std::move(result));
  }

  /// Writes value[index] to the point of `to` that the axes give.
  void copy(Value value, const Index& index, const View& to, const std::vector<Axis>& axes) {
    Emitter emitter(buffers_, ancestry_);
    emitter.store(to, variables_of(axes), emitter.element(value, index));
    add_loops(emitter, {to.buffer, to.type, to.offset, extents_of(axes), to.strides}, axes);
  }

  Ints wanted_order(Value value) const {
    return placement(value).order.empty() ? axis_range(0, value->rank()) : placement(value).order;
  }

  void produce(Value value) {
    View view;
    if (value->elements() == 0) {
      view = destinations_.of(value, wanted_order(value));
    } else if (is_wide_concat(value) || destinations_.is_cache(value) ||
               destinations_.has_operand_in_place(value)) {
      view = complete_concat(value);
    } else if (const std::optional<Epilogue>& epilogue = placement(value).epilogue) {
      view = produce_anchor(value, *epilogue);
    } else {
      view = value->is(Op::scatter) ? produce_scatter(value) : produce_loops(value);
    }
    buffers_.assign(value, std::move(view));
  }

  View produce_loops(Value value) {
    const LoopNest& nest = placement(value).nest;
    const Index index = variables_of(nest.axes);
    Emitter emitter(buffers_, ancestry_, nest);
    if (nest.reduce_axes.empty()) emitter.allow_split(index);
    const NodeId result = emitter.element(value, index);
    if (const auto& split = emitter.split()) return produce_pieces(value, *split);

    const Ints& wanted = placement(value).order;
    const Ints order = wanted.empty() ? order_like_loads(emitter.kernel(), nest.axes) : wanted;
    const Dims strides = strides_in_order(value->dims(), order);
    const Node& node = emitter.kernel().nodes.front();
    const bool lies_so_already = emitter.kernel().nodes.size() == 1 && node.kind == Node::Kind::load &&
                                 node.expr == dot(index, strides) &&
                                 buffers_[node.buffer].type == value->dtype();
    if (lies_so_already && !destinations_.home(value))
      return {node.buffer, value->dtype(), 0, value->dims(), strides};

    View view = destinations_.of(value, order);
    emitter.store(view, index, result);
    add_loops(emitter, view, nest.axes, nest.reduce_axes);
    return view;
  }

  /// Stores the part of a value that lies from `start` on along an axis. Naming the `operand` of a concat
  /// that supplies it spares a search among them all.
  View produce_piece(Value value, std::int64_t axis, Expr start, Expr size, Value operand = nullptr) {
    Dims dims = value->dims();
    dims[axis] = size;
    const std::vector<Axis> axes = make_axes(dims);
    Index index = variables_of(axes);
    index[axis] = index[axis] + start;

    Emitter emitter(buffers_, ancestry_);
    const NodeId result =
        operand == nullptr ? emitter.element(value, index) : emitter.element(operand, variables_of(axes));
    emitter.credit(value);
    const Ints& wanted = placement(value).order;
    View view = destinations_.of(value, wanted.empty() ? order_like_loads(emitter.kernel(), axes) : wanted);
    emitter.store(view, index, result);
    add_loops(emitter, {view.buffer, view.type, view.offset + start * view.strides[axis], dims, view.strides},
              axes);
    return view;
  }

  /// One kernel for each operand of a wide concat.
  View produce_pieces(Value value, const Emitter::Split& split) {
    View view;
    Expr start = 0;
    for (const Expr size : split.sizes)
      view = produce_piece(value, split.variable.number(), std::exchange(start, start + size), size);
    return view;
  }

  /// Stores the operands of a concat that are not in it yet.
  View complete_concat(Value concat) {
    const std::int64_t axis = concat->attributes.integer("axis");
    Expr start = 0;
    for (std::size_t i = 0; i < concat->inputs.size(); ++i) {
      Value piece = concat->inputs[i];
      const bool is_past = i == 0 && destinations_.is_cache(concat);
      if (!is_past && !destinations_.lies_in(piece, concat, start))
        produce_piece(concat, axis, start, piece->dim(axis), piece);
      start = start + piece->dim(axis);
    }
    return destinations_.of(concat, {});
  }

  /// The kernel that brings the old rows of a cache over. It is empty when the cache grows in place.
  void move_past(const Cache& cache) {
    Value past = module_.parameters()[cache.parameter];
    Dims dims = past->dims();
    dims[cache.axis] = cache.copied;
    const std::vector<Axis> axes = make_axes(dims);
    copy(past, variables_of(axes), buffers_.output(cache.output), axes);
    if (product(dims) != 0) running_.back().name = "move_cache";
  }

  View produce_scatter(Value scatter) {
    View view = destinations_.of(scatter, wanted_order(scatter));
    const std::vector<Axis> whole = make_axes(scatter->dims());
    copy(scatter->inputs[0], variables_of(whole), view, whole);

    Value updates = scatter->inputs[2];
    const std::vector<Axis> axes = make_axes(updates->dims());
    Emitter emitter(buffers_, ancestry_);
    emitter.credit(scatter);
    Index index = variables_of(axes);
    const NodeId update = emitter.element(updates, index);
    index[0] =
        emitter.bind_position(scatter, emitter.element(scatter->inputs[1], {index[0]}), scatter->dim(0));
    const ir::Attributes& attributes = scatter->attributes;
    emitter.store(view, index, update,
                  attributes.has("combine") ? std::optional(attributes.fn("combine")) : std::nullopt);
    add_loops(emitter, view, axes);
    return view;
  }

  /// The operand where it lies, if the anchor can read it there; otherwise a copy.
  View view_of(const Operand& operand) {
    Base base{operand.value, operand.index};
    while (buffers_.find(base.value) == nullptr)
      base = {base.value->inputs[0], source_index(base.value, base.index)};
    const View source = *buffers_.find(base.value);
    const Expr offset = offset_at(source, base.index);
    if (std::optional<View> view = operand.view_at(offset, capabilities_.operand_alignment)) {
      view->buffer = source.buffer;
      return *view;
    }

    // Axes along which it is broadcast stay so in the copy, unless the anchor needs them dense.
    std::vector<Axis> axes = operand.axes;
    for (std::size_t i = 0; i + 2 < axes.size() && operand.layout < Operand::Layout::pixels; ++i) {
      if (!offset.contains(axes[i].variable)) axes[i] = {0, 1};
    }
    Substitution pinned;
    for (std::size_t i = 0; i < axes.size(); ++i) {
      if (axes[i].variable != operand.axes[i].variable) pinned.emplace_back(operand.axes[i].variable, 0);
    }
    for (Expr& position : base.index) position = substitute(position, pinned);
    const bool is_static = buffers_[source.buffer].is_constant() && placement(operand.value).is_static;
    const View copied = buffers_.allocate(is_static, operand.value->dtype(), extents_of(axes), operand.order);
    copy(base.value, base.index, copied, axes);
    View view = operand.view_at(offset_at(copied, variables_of(axes)), 1).value();
    view.buffer = copied.buffer;
    return view;
  }

  /// The layout in which an anchor's kernel writes neighbouring points to neighbouring addresses.
  static Ints natural_order(const Epilogue& epilogue, const Domain& domain) {
    const Operand result{.axes = domain.axes, .order = axis_range(0, std::ssize(domain.axes))};
    return result.order_for({nullptr, epilogue.index});
  }

  View produce_anchor(Value value, const Epilogue& epilogue) {
    Value anchor = epilogue.anchor;
    std::vector<View> views;
    for (const Operand& operand :
         operands_of(anchor, has_packed_weight(anchor, capabilities_, placements_))) {
      views.push_back(view_of(operand));
    }
    Emitter emitter(buffers_, ancestry_, {}, &epilogue);
    emitter.credit(anchor);
    Kernel& kernel = emitter.kernel();
    set_anchor(kernel, anchor, views, epilogue.parts);

    View view;
    if (auto* attention = std::get_if<Attention>(&kernel.anchor)) {
      Ints order = wanted_order(value);
      std::stable_partition(order.begin(), order.end(), [](std::int64_t axis) { return axis != 3; });
      view = attention->out = destinations_.of(value, order);
      attention->fp8_scale = fp8_scale(value, anchor).value_or(1);
    } else if (auto* sweep = std::get_if<Sweep>(&kernel.anchor)) {
      view = sweep->out = destinations_.of(value, wanted_order(value));
    } else {
      const Domain domain = domain_of(anchor, epilogue.parts);
      kernel.axes = domain.axes;
      view = destinations_.of(value, natural_order(epilogue, domain));
      emitter.store(view, epilogue.index, emitter.element(value, epilogue.index));
    }
    add_kernel(emitter.finish(), view);
    return view;
  }

  const ir::Module& module_;
  const Capabilities& capabilities_;
  Ancestry ancestry_;
  Placements placements_;
  std::span<const Cache> caches_;
  Plan plan_;  ///< Holds only the set-up kernels until the end.
  Buffers buffers_;
  Destinations destinations_;
  std::vector<Kernel> running_;
};

}  // namespace

bool runs_on_host(Value value, const Capabilities& capabilities) {
  if (is_sweep(value)) return !capabilities.has_sweep(*value);
  if (value->is(Op::check)) return !capabilities.avoids_host;
  return value->is(Op::random) || (value->op >= Op::nonzero && value->op < Op::check);
}

Plan lower(ir::Module& module, const Capabilities& capabilities) { return lower(module, capabilities, {}); }

Plan lower(ir::Module& module, const Capabilities& capabilities, std::span<const Cache> caches) {
  std::vector<std::string> notes;
  Ancestry ancestry = legalize(module, capabilities, notes);
  Placements placements = plan_fusion(module, capabilities);
  Plan plan = Lowering(module, capabilities, std::move(ancestry), std::move(placements), caches).run();
  plan.notes = std::move(notes);
  complete_origins(plan);
  return plan;
}

}  // namespace gk::kir
