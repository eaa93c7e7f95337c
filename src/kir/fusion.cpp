#include "kir/fusion.h"

#include <algorithm>
#include <deque>
#include <unordered_map>

#include "kir/int4.h"
#include "kir/nesting.h"
#include "kir/reshaping.h"
#include "ops/builder.h"
#include "ops/narrow.h"

namespace gk::kir {
namespace {

constexpr int kMostKernelSteps = 160;       ///< Bounds compile time, registers and the emitter's recursion.
constexpr std::size_t kMostRecomputes = 8;  ///< Without it, stacked rotations would grow exponentially.
constexpr int kCheapOperations = 8;
constexpr int kMostTaps = 4;      ///< Gathered loads for one element of a resize that is done in one pass.
constexpr int kMostShuffles = 2;  ///< Each adds divisions to the index of every element.
constexpr std::int64_t kLongestRevisitedRow = 1
                                              << 16;  ///< A longer row has left the cache by its second pass.

bool is_leaf(Value value) { return value->inputs.empty(); }

int operation_cost(Value value) {
  if (!value->is(Op::map)) return is_view(value->op) || value->is(Op::pad) ? 0 : 1;
  const Fn fn = value->attributes.fn();
  if (fn >= Fn::sin && fn <= Fn::atan) return kCheapOperations + 1;
  return (fn >= Fn::sqrt && fn <= Fn::gelu_tanh && fn != Fn::relu) || fn == Fn::pow ? 5 : 1;
}

bool is_divided(Expr expr) {
  return expr.has_index() &&
         (expr.kind() == Expr::Kind::div ||
          (expr.kind() != Expr::Kind::index && std::ranges::any_of(expr.operands(), is_divided)));
}

Values find_static(const ir::Module& module, Placements& placements) {
  Values order = module.sorted();
  placements.assign(module.id_limit(), {});
  for (Value value : order) {
    placements[value->id].is_static =
        !value->is(Op::param) && !value->is(Op::check) &&
        std::all_of(value->inputs.begin(), value->inputs.end(),
                    [&](Value input) { return placements[input->id].is_static; }) &&
        symbols_of(*value).empty();
  }
  return order;
}

/// Puts a copy between each constant weight and its anchor. It is stored like any operand, in the best
/// layout.
void add_weight_copies(ir::Module& module, const Values& order, const Placements& placements) {
  std::unordered_map<Value, Value> copies;
  for (Value anchor : order) {
    if ((!anchor->is(Op::matmul) && !anchor->is(Op::conv)) || ops::is_int4_product(*anchor)) continue;
    Value weight = anchor->inputs[1];
    if (!placements[weight->id].is_static || weight->is(Op::broadcast)) continue;
    Value& copy = copies[weight];
    if (copy == nullptr) {
      copy = module.add({.op = Op::convert,
                         .inputs = {weight},
                         .attributes = {{"type", weight->dtype()}},
                         .type = weight->type,
                         .origin = weight->origin});
    }
    module.set_input(anchor, 1, copy);
  }
}

/// Stores the value under an anchor's operand, or the operand itself if no layout of that value would do.
void place_operand(const Operand& operand, const Capabilities& capabilities, Placements& placements) {
  Base base{operand.value, operand.index};
  while (is_pure_view(base.value) && !placements[base.value->id].stored) {
    base = {base.value->inputs[0], source_index(base.value, base.index)};
  }
  if (base.value->is(Op::param) || base.value->is(Op::constant)) return;
  if (!placements[base.value->id].stored && !operand.value->is(Op::broadcast) &&
      !operand.suits_base(capabilities.operand_alignment)) {
    base = {operand.value, operand.index};
  }
  Placement& placement = placements[base.value->id];
  placement.stored = true;
  if (placement.order.empty()) placement.order = operand.order_for(base);
}

/// Walks from the outputs back, carrying the index at which each kernel reads each value.
class Partitioner {
 public:
  Partitioner(const Values& order, const Capabilities& capabilities, Placements& placements)
      : order_(order),
        capabilities_(capabilities),
        placements_(placements),
        costs_(placements.size()),
        accesses_(placements.size()) {}

  void run() {
    for (Value value : order_) estimate(value);
    for (auto value = order_.rbegin(); value != order_.rend(); ++value) place(*value);
  }

 private:
  struct Group {
    LoopNest* nest = nullptr;  ///< Null where no reduction can join.
    bool is_static = false;
    bool has_anchor = false;
    int steps = 0;
    Nesting nesting;
  };

  struct Access {
    Group* group;
    Index index;
    bool repeats = false;    ///< It may compute an element more than once.
    bool irregular = false;  ///< It is conditional or depends on data.
    int shuffles = 0;        ///< The concats that it came through whose pieces it interleaves.
    /// The elements of the gather whose table it reads; 0 if there is none.
    std::int64_t gathered = 0;
  };

  /// Of computing one element from what is likely to be in memory.
  struct Cost {
    int operations = 0;
    int large_loads = 0;
    bool after_reduce = false;  ///< It is row arithmetic on a reduction's result.
    bool normalizes = false;    ///< It needs such a result, perhaps broadcast.
    /// If it is a weighted sum of gathers along one axis, as a resize is: how many, and that axis.
    int taps = 0;
    std::int64_t tap_axis = 0;
    bool is_cheap() const { return operations <= kCheapOperations && large_loads <= 1; }
  };

  void estimate(Value value) {
    Cost& cost = costs_[value->id];
    if (is_leaf(value)) {
      cost.large_loads =
          static_cast<int>(value->is(Op::param) || (value->is(Op::constant) && value->literal.size() > 1));
      return;
    }
    cost.operations = operation_cost(value);
    for (Value input : value->inputs) {
      const Placement& placement = placements_[input->id];
      const Cost& own = costs_[input->id];
      const bool in_memory =
          placement.stored || input->is(Op::reduce) || (input->users.size() > 1 && !own.is_cheap()) ||
          (placement.is_static && !placements_[value->id].is_static && own.large_loads > 0);
      const Cost part = in_memory ? Cost{0, 1} : own;
      cost.operations = std::min(cost.operations + part.operations, kMostKernelSteps);
      cost.large_loads = value->is(Op::concat)
                             ? std::max(cost.large_loads, part.large_loads)
                             : std::min(cost.large_loads + part.large_loads, kMostKernelSteps);
      cost.after_reduce |= !placement.stored && (input->is(Op::reduce) || own.after_reduce);
      cost.normalizes |= input->is(Op::reduce) || (!in_memory && own.normalizes);
    }
    // Its operand is small, and is stored unless it is cheap.
    if (value->is(Op::broadcast))
      cost = {.normalizes = costs_[value->inputs[0]->id].after_reduce || cost.normalizes};
    if (value->is(Op::gather)) cost.large_loads = 1;
    count_taps(value, cost);
  }

  void count_taps(Value value, Cost& cost) const {
    if (value->is(Op::gather) && value->inputs[1]->rank() == 1) {
      cost.taps = 1;
      cost.tap_axis = value->attributes.integer("axis");
    }
    if (!value->is(Fn::add) && !value->is(Fn::mul)) return;
    for (Value input : value->inputs) {
      if (input->is(Op::broadcast)) continue;
      const Cost& own = costs_[input->id];
      if (own.taps == 0 || !input->used_once() || (cost.taps > 0 && own.tap_axis != cost.tap_axis)) {
        cost.taps = 0;
        return;
      }
      cost.taps += own.taps;
      cost.tap_axis = own.tap_axis;
    }
  }

  /// The order of a stored value's axes in memory; empty if it is left to follow the kernel's loads.
  Ints known_order(Value value) const {
    const Placement& placement = placements_[value->id];
    return value->output_uses > 0 && !placement.is_static ? ops::axis_range(0, value->rank())
                                                          : placement.order;
  }

  Nesting nesting_of(Value value) const {
    const Placement& placement = placements_[value->id];
    if (!placement.epilogue) return {placement.nest.axes, known_order(value)};
    const Domain domain = domain_of(placement.epilogue->anchor, placement.epilogue->parts);
    return {domain.axes, ops::axis_range(0, std::ssize(domain.axes))};
  }

  /// Whether a stored value is better laid out for this reader than like its own operands.
  bool follows_reader(Value value, const Access& access) const {
    const Group& group = *access.group;
    if (!group.nesting.is_known()) return false;
    // The layout of a table of indices is kept, since schedules take it for that of what is gathered.
    if (placements_[value->id].is_static) {
      return !group.is_static && !is_integer(value->dtype()) &&
             (group.nest == nullptr || group.nest->reduce_axes.empty());
    }
    if (access.gathered > 0) return typical_value(value->elements()) <= access.gathered;
    return costs_[value->id].taps > 0 || access.shuffles > 0;
  }

  /// Gives pieces that are resized or pooled their own kernels, which write into the concat. One that chose
  /// among them would do the arithmetic of all for each element, or copy from a reduction's result.
  void store_costly_pieces(Value concat) {
    for (Value piece : concat->inputs) {
      Placement& placement = placements_[piece->id];
      const bool is_pooled = piece->is(Op::reshape) && piece->inputs[0]->is(Op::reduce) &&
                             piece->inputs[0]->used_once() && piece->inputs[0]->inputs[0]->is(Op::window);
      if ((costs_[piece->id].taps < 2 && !is_pooled) || piece->dtype() != concat->dtype() ||
          placement.is_static)
        continue;
      placement.stored = true;
      if (placement.order.empty()) placement.order = known_order(concat);
    }
  }

  /// Whether a resize along one axis is best done inside that along the next: each load is then still a
  /// vector of channels, most of which the cache has.
  bool resizes_in_one_pass(Value value, const std::vector<Access>& accesses) const {
    const Cost& cost = costs_[value->id];
    if (cost.taps == 0 || cost.taps * std::ssize(accesses) > kMostTaps) return false;
    return std::ranges::all_of(accesses, [&](const Access& access) {
      const Nesting& nesting = access.group->nesting;
      const auto inner = std::ranges::find_if(
          access.index, [&](Expr position) { return nesting.moves_innermost(position); });
      const std::int64_t axis = inner - access.index.begin();
      return access.gathered > 0 && access.group == accesses.front().group && inner != access.index.end() &&
             axis != cost.tap_axis && value->dim(axis).known_divisor() % 4 == 0;
    });
  }

  void place(Value value) {
    std::vector<Access> accesses = std::move(accesses_[value->id]);
    Placement& placement = placements_[value->id];
    if (value->is(Op::param) || value->is(Op::constant)) return;
    // A static value is computed once, and so cannot live in an output: that is a copy of it.
    if (value->output_uses > 0) {
      placement.stored = true;
    } else if (!placement.in_epilogue && must_store(value, accesses)) {
      placement.stored = true;
      const Access& reader = *std::ranges::max_element(accesses, {}, &Access::shuffles);
      if (follows_reader(value, reader)) placement.order = reader.group->nesting.order_for(reader.index);
    }

    if (placement.stored) {
      Group& group =
          groups_.emplace_back(Group{nullptr, placement.is_static, placement.epilogue.has_value()});
      placement.nest.axes = make_axes(value->dims());
      group.nesting = nesting_of(value);
      if (!placement.epilogue && !value->is(Op::scatter)) group.nest = &placement.nest;
      if (value->is(Op::concat) && capabilities_.joins_in_place) store_costly_pieces(value);
      accesses = {
          {&group, placement.epilogue ? placement.epilogue->index : variables_of(placement.nest.axes)}};
    }
    if (is_anchor(value)) return;
    for (const Access& access : accesses) {
      access.group->steps += is_view(value->op) ? 0 : 1;
      read_operands(value, access);
    }
  }

  bool must_store(Value value, const std::vector<Access>& accesses) {
    if (accesses.empty() || is_leaf(value)) return false;
    const auto any = [&](auto&& test) { return std::any_of(accesses.begin(), accesses.end(), test); };
    if (value->is(Op::scatter)) return true;
    if (is_pure_view(value)) return false;
    if (accesses.size() > kMostRecomputes ||
        any([](const Access& a) { return a.group->steps >= kMostKernelSteps; })) {
      return true;
    }

    const Cost& cost = costs_[value->id];
    const bool is_static = placements_[value->id].is_static;
    if (is_static && any([](const Access& a) { return !a.group->is_static; })) return true;
    if (value->is(Op::reduce)) {
      const Access& access = accesses.front();
      return accesses.size() > 1 || access.irregular || access.group->nest == nullptr ||
             !access.group->nest->enter(value, access.index);
    }
    if (is_static) return false;
    if (is_wide_concat(value)) return true;
    if (value->is(Op::concat) && any([](const Access& a) { return a.shuffles >= kMostShuffles; }))
      return true;
    if ((value->is(Op::gather) || cost.taps > 1) && any([](const Access& a) { return a.group->has_anchor; }))
      return true;
    if (resizes_in_one_pass(value, accesses)) return false;
    // A resize would compute each element for every tap of the many that it becomes.
    if (std::ssize(accesses) >= kMostTaps && cost.operations > 1 &&
        accesses.front().gathered > typical_value(value->elements())) {
      return true;
    }
    // Computing it in two kernels would give each reduction before it a kernel of its own.
    if (cost.normalizes && any([&](const Access& a) { return a.group != accesses.front().group; }))
      return true;
    if (accesses.size() > 1) return !cost.is_cheap();
    const Access& access = accesses.front();
    return access.repeats && !cost.is_cheap() && !(cost.after_reduce && access.group->nest != nullptr);
  }

  void read(Value value, Access access) {
    std::vector<Access>& accesses = accesses_[value->id];
    if (is_leaf(value) || placements_[value->id].stored) return;
    // Reads from one kernel arrive together, so a short look back finds any twin.
    for (auto other = accesses.rbegin(); other != accesses.rend() && other - accesses.rbegin() < 64;
         ++other) {
      if (other->group != access.group || other->index != access.index) continue;
      other->repeats |= access.repeats;
      other->irregular |= access.irregular;
      other->shuffles = std::max(other->shuffles, access.shuffles);
      return;
    }
    accesses.push_back(std::move(access));
  }

  void read_operands(Value value, const Access& access) {
    const auto [group, index, repeats, irregular, shuffles, gathered] = access;
    const Values& inputs = value->inputs;
    if (is_view(value->op)) {
      const bool grows =
          value->is(Op::broadcast) ||
          (value->is(Op::window) && typical_value(value->elements()) > typical_value(inputs[0]->elements()));
      read(inputs[0], {group, source_index(value, index), repeats || grows, irregular, shuffles, gathered});
    } else if (value->is(Op::pad) || value->is(Op::concat)) {
      read_pieces(value, access);
    } else if (value->is(Op::gather)) {
      const Expr position =
          Expr::index(kFirstPosition + value->id, inputs[0]->dim(value->attributes.integer("axis")));
      group->nesting.add_position(position, gather_indices_index(value, index));
      read(inputs[0], {group, gather_data_index(value, index, position), true, true, shuffles,
                       typical_value(value->elements())});
      read(inputs[1],
           {group, gather_indices_index(value, index), repeats || inputs[0]->rank() > 1, irregular});
    } else if (value->is(Op::scatter)) {
      for (Value input : inputs) {
        Group& own = groups_.emplace_back(Group{nullptr, group->is_static});
        read(input, {&own, variables_of(make_axes(input->dims())), input == inputs[1] && value->rank() > 1});
      }
    } else if (value->is(Op::reduce)) {
      read(inputs[0], {group, group->nest->enter(value, index).value()});
    } else {
      for (Value input : inputs) read(input, access);
    }
  }

  void read_pieces(Value value, const Access& access) {
    if (value->is(Op::pad))
      read(value->inputs[1], {access.group, Index(value->inputs[1]->rank(), 0), true, true});
    const bool interleaves =
        value->is(Op::concat) && is_divided(access.index[value->attributes.integer("axis")]);
    for (Piece& piece : pieces_at(value, access.index)) {
      Group* group = access.group;
      if (is_wide_concat(value)) {
        group = &groups_.emplace_back(
            Group{nullptr, group->is_static, group->has_anchor, group->steps, group->nesting});
      }
      read(piece.operand, {group, std::move(piece.index), access.repeats, true,
                           access.shuffles + static_cast<int>(interleaves)});
    }
  }

  static constexpr int kFirstPosition = 1000;

  const Values& order_;
  const Capabilities& capabilities_;
  Placements& placements_;
  std::vector<Cost> costs_;
  std::vector<std::vector<Access>> accesses_;
  std::deque<Group> groups_;
};

}  // namespace

std::optional<Index> LoopNest::enter(Value reduce, const Index& index) {
  const Ints& reduced = reduce->attributes.ints("axes");
  Dims extents;
  for (const std::int64_t axis : reduced) extents.push_back(reduce->inputs[0]->dim(axis));
  const auto moves_index = [&](const Axis& axis) {
    return axis.extent != 1 &&
           std::any_of(index.begin(), index.end(), [&](Expr e) { return e.contains(axis.variable); });
  };

  std::vector<Axis> inner = reduce_axes;
  if (inner.empty()) {
    // Axes along which the result is broadcast must be the ones that it was reduced over.
    std::copy_if(axes.begin(), axes.end(), std::back_inserter(inner),
                 [&](const Axis& axis) { return axis.extent != 1 && !moves_index(axis); });
    if (!inner.empty() && typical_value(product(extents)) > kLongestRevisitedRow) return std::nullopt;
    if (inner.empty()) inner = make_axes(extents.empty() ? Dims{1} : extents, axes.size());
  }
  if (product(extents_of(inner)) != product(extents) ||
      std::any_of(inner.begin(), inner.end(), moves_index)) {
    return std::nullopt;
  }

  // No row may be reduced more than once.
  Expr rows = 1;
  for (const Axis& axis : axes) {
    const auto is_it = [&](const Axis& other) { return other.variable == axis.variable; };
    if (std::none_of(inner.begin(), inner.end(), is_it)) rows = rows * axis.extent;
  }
  if (typical_value(rows) > typical_value(reduce->elements())) return std::nullopt;

  reduce_axes = inner;
  const Index within = reshape_index(variables_of(inner), extents_of(inner), extents);
  Index source = index;
  for (std::size_t i = 0; i < reduced.size(); ++i) source[reduced[i]] = within[i];
  return source;
}

Placements plan_fusion(ir::Module& module, const Capabilities& capabilities) {
  if (capabilities.joins_in_place) {
    join_before_views(module);
    nest_growing_concats(module);
  }
  if (capabilities.packs_weights) split_merged_batches(module, capabilities);
  Placements placements;
  Values order = find_static(module, placements);
  if (capabilities.packs_weights) {
    add_weight_copies(module, order, placements);
    keep_batches_apart(module, capabilities);
    pack_int4_weights(module);
    order = find_static(module, placements);
  }
  grow_epilogues(order, capabilities, placements);
  for (Value anchor : order) {
    if (!is_anchor(anchor)) continue;
    for (const Operand& operand : operands_of(anchor, has_packed_weight(anchor, capabilities, placements))) {
      place_operand(operand, capabilities, placements);
    }
  }
  for (Value value : order) {
    if (capabilities.joins_in_place && extends_concat(value))
      placements[value->id].stored = placements[value->inputs[0]->id].stored = true;
  }
  Partitioner(order, capabilities, placements).run();
  return placements;
}

}  // namespace gk::kir
