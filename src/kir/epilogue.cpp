// Follows an anchor's result forward, for as long as one element gives one element.
#include <algorithm>
#include <map>
#include <unordered_map>

#include "kir/fusion.h"
#include "kir/int4.h"
#include "ops/narrow.h"
#include "passes/terms.h"

namespace gk::kir {
namespace {

constexpr std::size_t kMostEpilogueSteps = 48;

/// Whether the value is made from 8-bit codes by a zero point and scales.
bool decodes(Value value) {
  while ((value->is(Fn::mul) || value->is(Fn::sub)) && value->inputs[1]->is(Op::broadcast))
    value = value->inputs[0];
  return value->is(Op::convert) && size_of(value->inputs[0]->dtype()) == 1 && size_of(value->dtype()) > 1;
}

/// Readers do a view or a widening as they load, so storing it would gain nothing and may double the traffic.
bool is_free_to_readers(Value value) {
  const bool widens = decodes(value) || (value->is(Op::convert) &&
                                         size_of(value->dtype()) > size_of(value->inputs[0]->dtype()));
  return is_pure_view(value) || (widens && std::none_of(value->users.begin(), value->users.end(), is_anchor));
}

/// Whether a view gives a convolution's concat the columns of a product as its channels. It can then be
/// written there.
bool joins_channels(Value view, const Index& index, const Domain& domain) {
  if (!is_pure_view(view) || !view->used_once() || view->rank() < 3) return false;
  Value concat = view->users[0];
  return concat->is(Op::concat) && index[1] == domain.axes.back().variable &&
         std::ranges::any_of(concat->users, [](Value user) { return user->is(Op::conv); });
}

class EpilogueSearch {
 public:
  EpilogueSearch(Value anchor, int parts, const Ints& positions, const Placements& placements)
      : anchor_(anchor), parts_(parts), positions_(positions), placements_(placements) {}

  /// The steps, from the anchor to the furthest value through which all of its uses pass. With two parts it
  /// is empty unless both halves are used.
  Values run() {
    std::size_t kept = 0;
    const Domain domain = domain_of(anchor_, parts_);
    reach(anchor_, {domain.index, parts_ == 2});
    while (true) {
      Value last = steps_.back();
      const bool all_pass_here =
          waiting_.empty() && !reached_.at(last).undivided && (parts_ == 1 || halves_ == 3);
      if (all_pass_here && (!is_free_to_readers(last) || last->output_uses > 0 ||
                            joins_channels(last, index_of(last), domain))) {
        kept = steps_.size();
      }
      if (last->output_uses > 0 || steps_.size() == kMostEpilogueSteps) break;

      for (Value user : last->users) waiting_.emplace(positions_[user->id], user);
      if (waiting_.empty()) break;
      Value next = waiting_.extract(waiting_.begin()).mapped();
      std::optional<Reach> how = follow(next);
      if (!how) break;
      reach(next, std::move(*how));
    }
    steps_.resize(kept);
    return steps_;
  }

  const Index& index_of(Value step) const { return reached_.at(step).index; }

 private:
  struct Reach {
    Index index;
    bool undivided = false;  ///< It still holds both parts, side by side on its last axis.
  };

  void reach(Value value, Reach how) {
    steps_.push_back(value);
    reached_.emplace(value, std::move(how));
  }

  std::optional<Reach> follow(Value user) {
    const Placement& placement = placements_[user->id];
    if (placement.in_epilogue || placement.is_static != placements_[anchor_->id].is_static)
      return std::nullopt;
    if (is_elementwise(user)) return follow_elementwise(user);
    if (!is_view(user->op)) return std::nullopt;

    Value source = user->inputs[0];
    Reach how = reached_.at(source);
    if (user->is(Op::reshape)) {
      if (how.undivided && (user->rank() == 0 || user->dim(-1) != source->dim(-1))) return std::nullopt;
      return Reach{reshape_index(how.index, source->dims(), user->dims()), how.undivided};
    }
    if (user->is(Op::transpose) && !how.undivided) {
      Index index;
      for (const std::int64_t axis : user->attributes.ints("permutation")) index.push_back(how.index[axis]);
      return Reach{index};
    }
    if (user->is(Op::slice) && how.undivided && takes_half(user)) return Reach{how.index};
    return std::nullopt;
  }

  std::optional<Reach> follow_elementwise(Value user) const {
    std::optional<Reach> how;
    for (Value input : user->inputs) {
      const auto found = reached_.find(input);
      if (found == reached_.end()) continue;
      if (how && (how->index != found->second.index || how->undivided != found->second.undivided))
        return std::nullopt;
      how = found->second;
    }
    return how;
  }

  bool takes_half(Value slice) {
    const Expr half = slice->dim(-1);
    const ir::Attributes& attributes = slice->attributes;
    if (attributes.ints("axes") != Ints{slice->rank() - 1} || attributes.has("steps") ||
        half * 2 != anchor_->dim(-1)) {
      return false;
    }
    const Expr start = attributes.dims("starts")[0];
    halves_ |= start == 0 ? 1U : 2U;
    return start == 0 || start == half;
  }

  Value anchor_;
  int parts_;
  const Ints& positions_;
  const Placements& placements_;
  Values steps_;
  std::unordered_map<Value, Reach> reached_;
  std::map<std::int64_t, Value> waiting_;  ///< Users of the steps so far, by their position in the module.
  unsigned halves_ = 0;
};

bool claim(Value anchor, int parts, const Ints& positions, Placements& placements) {
  EpilogueSearch search(anchor, parts, positions, placements);
  const Values steps = search.run();
  if (steps.empty()) return false;
  for (Value step : steps) placements[step->id].in_epilogue = true;
  Placement& end = placements[steps.back()->id];
  end.stored = true;
  end.epilogue = Epilogue{anchor, parts, search.index_of(steps.back())};
  return true;
}

/// The one epilogue that attention has is a conversion to fp8.
void claim_direct(Value anchor, bool converts_fp8, Placements& placements) {
  Values steps{anchor};
  while (steps.back()->used_once() && is_elementwise(steps.back()->users[0]))
    steps.push_back(steps.back()->users[0]);
  if (!converts_fp8 || !anchor->is(Op::attention) || !fp8_scale(steps.back(), anchor)) steps = {anchor};
  for (Value step : steps) placements[step->id].in_epilogue = true;
  Placement& end = placements[steps.back()->id];
  end.stored = true;
  end.epilogue = Epilogue{anchor, 1, variables_of(make_axes(anchor->dims()))};
}

}  // namespace

std::optional<double> fp8_scale(Value codes, Value source) {
  if (!codes->is(Op::convert) || codes->dtype() != DType::f8e4m3fn) return std::nullopt;
  const double limit = max_value(codes->dtype());
  const auto below = passes::with_scalar(codes->inputs[0], Fn::min);
  const auto above =
      below && below->scalar == limit ? passes::with_scalar(below->operand, Fn::max) : std::nullopt;
  const auto scaled = above && above->scalar == -limit ? passes::as_scaled(above->operand) : std::nullopt;
  if (!scaled || passes::skip_float_converts(scaled->operand) != source) return std::nullopt;
  return scaled->scalar;
}

void grow_epilogues(const Values& order, const Capabilities& capabilities, Placements& placements) {
  Ints positions(placements.size());
  Ints depths(placements.size());
  Values anchors;
  for (std::int64_t position = 0; position < std::ssize(order); ++position) {
    Value value = order[position];
    positions[value->id] = position;
    for (Value input : value->inputs) depths[value->id] = std::max(depths[value->id], depths[input->id]);
    if (!is_anchor(value)) continue;
    ++depths[value->id];
    anchors.push_back(value);
  }

  // Where two anchors meet, the one that can start later takes the shared work: the other is then off the
  // critical path.
  std::stable_sort(anchors.begin(), anchors.end(),
                   [&](Value a, Value b) { return depths[a->id] > depths[b->id]; });
  for (Value anchor : anchors) {
    if (anchor->is(Op::attention) || is_sweep(anchor)) {
      claim_direct(anchor, capabilities.converts_fp8, placements);
      continue;
    }
    const bool may_gate = capabilities.gated_matmul && anchor->is(Op::matmul) &&
                          anchor->dim(-1).is_constant() &&
                          anchor->dim(-1).value() % (ops::is_int4_product(*anchor) ? 2 * kInt4Strip : 2) == 0;
    if (!may_gate || !claim(anchor, 2, positions, placements)) claim(anchor, 1, positions, placements);
  }
}

}  // namespace gk::kir
