// Makes a kernel for each value that fusion decided to store.
#include "kir/lower.h"

#include <algorithm>

#include "base/error.h"
#include "kir/emitter.h"
#include "kir/loops.h"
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
        buffers_(plan_, module, caches) {
    ancestry_.resize(module.id_limit());
    for (std::size_t i = 0; i < module.outputs().size(); ++i) {
      Value value = module.outputs()[i].value;
      if (!placement(value).is_static && !value->is(Op::param)) homes_.emplace(value, i);
    }
  }

  Plan run() {
    for (const Cache& cache : caches_) move_past(cache);
    if (capabilities_.joins_in_place) find_hosts();
    for (Value value : module_.sorted()) {
      if (placement(value).stored) produce(value);
    }
    for (std::size_t i = 0; i < module_.outputs().size(); ++i) {
      Value value = module_.outputs()[i].value;
      if (const auto home = homes_.find(value); home != homes_.end() && home->second == i) continue;
      const std::vector<Axis> axes = make_axes(value->dims());
      copy(value, variables_of(axes), buffers_.output(i), axes);
    }
    merge_siblings(running_);
    plan_.setup_count = plan_.kernels.size();
    std::move(running_.begin(), running_.end(), std::back_inserter(plan_.kernels));
    return std::move(plan_);
  }

 private:
  struct Host {
    Value concat;
    Expr start;
    bool is_there = false;
  };

  const Placement& placement(Value value) const { return placements_[value->id]; }

  void add_kernel(Kernel kernel) {
    const bool once = buffers_[writes(kernel).front()].is_constant();
    (once ? plan_.kernels : running_).push_back(std::move(kernel));
  }

  void add_loops(Emitter& emitter, const std::vector<Axis>& axes, const std::vector<Axis>& reduce_axes = {}) {
    if (product(extents_of(axes)) == 0) return;
    Kernel kernel = emitter.finish();
    arrange_loops(kernel, axes, reduce_axes);
    add_kernel(std::move(kernel));
  }

  /// Writes value[index] to the point of `to` that the axes give.
  void copy(Value value, const Index& index, const View& to, const std::vector<Axis>& axes) {
    Emitter emitter(buffers_, ancestry_);
    emitter.store(to, variables_of(axes), emitter.element(value, index));
    add_loops(emitter, axes);
  }

  /// Notes, for each stored operand of a stored concat, where in the concat it belongs.
  void find_hosts() {
    for (Value concat : module_.sorted()) {
      if (!concat->is(Op::concat) || !placement(concat).stored || placement(concat).is_static ||
          cache_of(concat) != nullptr)
        continue;
      Expr start = 0;
      for (Value piece : concat->inputs) {
        if (!placement(piece).is_static && piece->dtype() == concat->dtype())
          hosts_.emplace(piece, Host{concat, start});
        start = start + piece->dim(concat->attributes.integer("axis"));
      }
    }
  }

  /// The value's part of the concat that reads it, if kernels that want `order` can work there at full speed.
  std::optional<View> place_in_host(Value value, const Ints& order) {
    const auto host = hosts_.find(value);
    const auto innermost =
        std::find_if(order.rbegin(), order.rend(), [&](std::int64_t axis) { return value->dim(axis) != 1; });
    if (host == hosts_.end() || innermost == order.rend()) return std::nullopt;
    auto& [concat, start, is_there] = host->second;
    View view = destination(concat, placement(concat).order.empty() ? order : placement(concat).order);
    view.offset = view.offset + start * view.strides[concat->attributes.integer("axis")];
    view.dims = value->dims();
    is_there = view.strides[*innermost] == 1 && is_aligned(view, *innermost, capabilities_.operand_alignment);
    return is_there ? std::optional(view) : std::nullopt;
  }

  /// Where a value is to be stored: in its output, in a concat, or else in new memory in `order`.
  View destination(Value value, const Ints& order) {
    if (const auto home = homes_.find(value); home != homes_.end()) return buffers_.output(home->second);
    if (const auto chosen = destinations_.find(value); chosen != destinations_.end()) return chosen->second;
    std::optional<View> view = place_in_host(value, order);
    if (!view) view = buffers_.allocate(placement(value).is_static, value->dtype(), value->dims(), order);
    return destinations_[value] = *view;
  }

  bool lies_in(Value piece, Value concat, Expr start) const {
    const auto host = hosts_.find(piece);
    return host != hosts_.end() && host->second.is_there && host->second.concat == concat &&
           host->second.start == start;
  }

  bool has_operand_in_place(Value value) const {
    return value->is(Op::concat) && std::any_of(value->inputs.begin(), value->inputs.end(), [&](Value piece) {
             const auto host = hosts_.find(piece);
             return host != hosts_.end() && host->second.is_there && host->second.concat == value;
           });
  }

  Ints wanted_order(Value value) const {
    return placement(value).order.empty() ? axis_range(0, value->rank()) : placement(value).order;
  }

  void produce(Value value) {
    View view;
    if (value->elements() == 0) {
      view = destination(value, wanted_order(value));
    } else if (cache_of(value) != nullptr || has_operand_in_place(value)) {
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
    if (const Node& node = emitter.kernel().nodes[result];
        node.kind == Node::Kind::load && node.args.empty() && node.expr == dot(index, strides) &&
        !homes_.contains(value) && buffers_[node.buffer].type == value->dtype() &&
        emitter.kernel().nodes.size() == 1) {
      return {node.buffer, value->dtype(), 0, value->dims(),
              strides};  // It is in memory in that layout already.
    }
    View view = destination(value, order);
    emitter.store(view, index, result);
    add_loops(emitter, nest.axes, nest.reduce_axes);
    return view;
  }

  /// Stores the part of a value that lies from `start` on along an axis.
  View produce_piece(Value value, std::int64_t axis, Expr start, Expr size) {
    Dims dims = value->dims();
    dims[axis] = size;
    const std::vector<Axis> axes = make_axes(dims);
    Index index = variables_of(axes);
    index[axis] = index[axis] + start;

    Emitter emitter(buffers_, ancestry_);
    const NodeId result = emitter.element(value, index);
    const Ints& wanted = placement(value).order;
    View view = destination(value, wanted.empty() ? order_like_loads(emitter.kernel(), axes) : wanted);
    emitter.store(view, index, result);
    add_loops(emitter, axes);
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
      const bool is_past = i == 0 && cache_of(concat) != nullptr;
      if (!is_past && !lies_in(piece, concat, start)) produce_piece(concat, axis, start, piece->dim(axis));
      start = start + piece->dim(axis);
    }
    return destination(concat, {});
  }

  const Cache* cache_of(Value value) const {
    const auto cache = std::find_if(caches_.begin(), caches_.end(), [&](const Cache& c) {
      return module_.outputs()[c.output].value == value;
    });
    return cache == caches_.end() ? nullptr : &*cache;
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
    View view = destination(scatter, wanted_order(scatter));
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
    add_loops(emitter, axes);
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
      view = attention->out = destination(value, order);
    } else if (auto* sweep = std::get_if<Sweep>(&kernel.anchor)) {
      view = sweep->out = destination(value, wanted_order(value));
    } else {
      const Domain domain = domain_of(anchor, epilogue.parts);
      kernel.axes = domain.axes;
      view = destination(value, natural_order(epilogue, domain));
      emitter.store(view, epilogue.index, emitter.element(value, epilogue.index));
    }
    add_kernel(emitter.finish());
    return view;
  }

  const ir::Module& module_;
  const Capabilities& capabilities_;
  Ancestry ancestry_;
  Placements placements_;
  std::span<const Cache> caches_;
  Plan plan_;  ///< Holds only the set-up kernels until the end.
  Buffers buffers_;
  std::vector<Kernel> running_;
  std::unordered_map<Value, Host> hosts_;
  std::unordered_map<Value, View> destinations_;
  std::unordered_map<Value, std::size_t> homes_;  ///< The output in which a value is computed.
};

}  // namespace

bool runs_on_host(Value value, const Capabilities& capabilities) {
  if (is_sweep(value)) return !capabilities.has_sweep(*value);
  return value->is(Op::random) || (value->op >= Op::nonzero && value->op <= Op::check);
}

Plan lower(ir::Module& module, const Capabilities& capabilities) { return lower(module, capabilities, {}); }

Plan lower(ir::Module& module, const Capabilities& capabilities, std::span<const Cache> caches) {
  Ancestry ancestry = legalize(module, capabilities);
  Placements placements = plan_fusion(module, capabilities);
  return Lowering(module, capabilities, std::move(ancestry), std::move(placements), caches).run();
}

}  // namespace gk::kir
