// Finds softmax(f(q k^T)) v, where f scales, shifts and masks the scores in any order, and may first cap
// them.
#include <algorithm>
#include <cmath>
#include <optional>
#include <utility>

#include "ir/match.h"
#include "ops/fold.h"
#include "ops/narrow.h"
#include "passes/axes.h"
#include "passes/positions.h"
#include "passes/rules.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

constexpr std::size_t kMaxSteps = 15;
/// Adding any score to this or less changes nothing, so adding it is the same as writing it.
constexpr double kAbsorbing = -1e30;
/// The mildest value that models overwrite masked scores with.
constexpr double kMildestFill = -1e4;

/// One instruction on the way from the scores to the softmax, and the operand that carries the scores.
struct Step {
  Value value;
  std::size_t carrier;

  Value other() const { return value->inputs[value->is(Fn::select) ? 3 - carrier : 1 - carrier]; }
};

/// Whether the value only relabels the rows of its operand, or stores them differently.
bool keeps_rows(Value value) {
  if (value->is(Op::convert)) return skip_float_converts(value) != value;
  return value->is(Op::reshape) && value->rank() > 0 && value->inputs[0]->rank() > 0 &&
         value->dim(-1) == value->inputs[0]->dim(-1);
}

bool is_at_most(Value value, double limit) { return ops::known_scalar(value).value_or(0) <= limit; }

bool is_supported(const Step& step) {
  const Value value = step.value;
  if (!value->is(Op::map)) return keeps_rows(value) || value->is(Op::broadcast);
  switch (value->attributes.fn()) {
    case Fn::add:
    case Fn::tanh: return true;
    case Fn::sub: return step.carrier == 0;
    case Fn::mul:
    case Fn::div:
      return (step.carrier == 0 || value->is(Fn::mul)) &&
             (unbroadcast(step.other())->dim(-1) == 1 || ops::known_scalar(step.other()));
    case Fn::max: return is_at_most(step.other(), kMaskedScore);
    case Fn::select: return step.carrier > 0 && is_at_most(step.other(), kMildestFill);
    default: return false;
  }
}

/// The product of queries and keys that nothing but `value` needs, or null. Adds the steps, last first.
Value find_scores(Value value, std::vector<Step>& steps) {
  if (!value->used_once() || steps.size() > kMaxSteps) return nullptr;
  if (value->is(Op::matmul)) return ops::is_narrow_product(*value) ? nullptr : value;
  for (std::size_t carrier = 0; carrier < value->inputs.size(); ++carrier) {
    steps.push_back({value, carrier});
    if (is_supported(steps.back())) {
      if (const Value scores = find_scores(value->inputs[carrier], steps)) return scores;
    }
    steps.pop_back();
  }
  return nullptr;
}

/// A mild fill does not absorb the scores, so a lower one stands in for it. That gives the same
/// probabilities, also in a row that is wholly filled, unless something is added afterwards.
bool has_exact_fills(const std::vector<Step>& steps) {
  bool shifted_later = false;
  for (const Step& step : steps) {
    if (step.value->is(Fn::select) && shifted_later && !is_at_most(step.other(), kMaskedScore)) return false;
    shifted_later |= step.value->is(Fn::add) || step.value->is(Fn::sub) || step.value->is(Fn::select);
  }
  return true;
}

bool is_positive_scale(const Step& step) {
  if (!step.value->is(Fn::mul) && !step.value->is(Fn::div)) return false;
  const double scalar = ops::known_scalar(step.other()).value_or(0);
  return std::isnormal(scalar) && scalar > 0;
}

/// A tanh is a soft cap if only scales come before it, and only positive constant ones after it.
bool has_plain_cap(const std::vector<Step>& steps) {
  const auto cap = std::ranges::find_if(steps, [](const Step& step) { return step.value->is(Fn::tanh); });
  if (cap == steps.end()) return true;
  const auto scales = [](const Step& step) { return step.value->is(Fn::mul) || step.value->is(Fn::div); };
  return std::all_of(steps.begin(), cap,
                     [&](const Step& step) { return !scales(step) || is_positive_scale(step); }) &&
         std::all_of(cap + 1, steps.end(),
                     [&](const Step& step) { return scales(step) || !step.value->is(Op::map); });
}

struct Probabilities {
  Value softmax = nullptr;
  bool zero_masked = false;
};

Value skip_relabelling(Value value) {
  while (keeps_rows(value) && value->used_once()) value = value->inputs[0];
  return value;
}

std::optional<Probabilities> find_softmax(Value value) {
  using namespace ir::match;
  static const Matcher nan_guard =
      map(Fn::select, {map(Fn::is_nan, {any().bind("p")})(used_once()),
                       where([](Value zero) { return ops::known_scalar(zero) == 0.0; }), any().bind("p")});
  value = skip_relabelling(value);
  if (!value->used_once()) return std::nullopt;
  const auto guard = nan_guard.match(value);
  if (guard) {
    value = (*guard)["p"];
    if (value->users.size() != 2 || value->output_uses != 0) return std::nullopt;
    if (keeps_rows(value)) {
      value = skip_relabelling(value->inputs[0]);
      if (!value->used_once()) return std::nullopt;
    }
  }
  if (!value->is(Op::softmax) || value->attributes.integer("axis") != value->rank() - 1) return std::nullopt;
  return Probabilities{value, guard.has_value()};
}

/// The dimensions of the product once it is broadcast against the masks, as happens where their sizes have
/// other names. Nothing if a reshape comes first.
std::optional<Dims> stretched_dims(Value product, const std::vector<Step>& steps) {
  const auto last =
      std::ranges::find_if(steps, [](const Step& step) { return step.value->is(Op::broadcast); });
  if (last == steps.end()) return product->dims();
  if (std::any_of(last, steps.end(), [](const Step& step) { return step.value->is(Op::reshape); }))
    return std::nullopt;
  return last->value->dims();
}

/// How many heads the rows of `query` were cut from by a reshape; 1 if none shows.
Expr heads_in_row(Value query) {
  const Expr width = query->dim(-1);
  if (width == 0) return 1;
  for (Value view = query; view->is(Op::reshape) || view->is(Op::transpose); view = view->inputs[0]) {
    const Value source = view->inputs[0];
    if (!view->is(Op::reshape) || source->rank() == 0 || source->dim(-1) == width) continue;
    return exact_div(source->dim(-1), width).value_or(1);
  }
  return 1;
}

/// Splits the leading axes of the scores into batch and heads as the model itself does somewhere, so that
/// operands and masks stay views.
Dims split_heads(const Dims& scores, Value query, const std::vector<Step>& steps) {
  if (scores.size() == 4) return scores;
  const std::span<const Expr> lead(scores.data(), scores.size() - 2);
  const Expr rows = scores[lead.size()];
  if (lead.empty()) return {1, 1, rows, scores.back()};

  if (const auto product = as_scaled(query)) query = product->operand;
  Values candidates;
  for (const Step& step : steps) candidates.push_back(step.value);
  if (query->is(Op::reshape)) candidates.push_back(query->inputs[0]);
  for (const Value candidate : candidates) {
    if (candidate->rank() == 4 && candidate->dim(0) * candidate->dim(1) == product(lead)) {
      return {candidate->dim(0), candidate->dim(1), rows, scores.back()};
    }
  }
  const Expr heads = heads_in_row(query);
  const auto batch = lead.size() == 1 && heads.constant() > 1 ? exact_div(lead[0], heads) : std::nullopt;
  if (batch) return {*batch, heads, rows, scores.back()};
  return {lead[0], product(lead.subspan(1)), rows, scores.back()};
}

/// The scores so far, as scale * query key^T + bias.
class Scores {
 public:
  Scores(Builder& builder, Value product, const Dims& stretched, Dims heads)
      : builder_(builder), stretched_(stretched), dims_(std::move(heads)) {
    const Value query = product->inputs[0];
    const Value keys = product->inputs[1];
    query_ = as_heads(stretch_matrices(query, dims_[2], query->dim(-1)));
    key_ = builder.swap_axes(as_heads(stretch_matrices(keys, keys->dim(-2), dims_[3])), 2, 3);
  }

  void apply(const Step& step) {
    reshaped_ |= step.value->is(Op::reshape);
    if (!step.value->is(Op::map)) return;
    switch (const Fn fn = step.value->attributes.fn()) {
      case Fn::add: shift(aligned(step.other())); break;
      case Fn::sub: shift(builder_.map(Fn::neg, {aligned(step.other())})); break;
      case Fn::select: fill(step); break;
      case Fn::max: clamp(step.other()); break;
      case Fn::tanh: scale_in_cap_ = std::exchange(scale_, 1); break;
      default: rescale(fn, step.other());
    }
  }

  Value attend(Value values, bool zero_masked) {
    Values operands{query_, key_, as_heads(values)};
    if (bias_ != nullptr) operands.push_back(bias_);
    ir::Attributes attributes{
        {"scale", scale_ * scale_in_cap_.value_or(1)}, {"causal", false}, {"zero_masked", zero_masked}};
    if (scale_in_cap_) attributes.set({"softcap", scale_});
    return builder_.make(Op::attention, operands, attributes);
  }

 private:
  Value stretch_matrices(Value matrices, Expr rows, Expr columns) {
    Dims dims(stretched_.begin(), stretched_.end() - 2);
    dims.insert(dims.end(), {rows, columns});
    return builder_.broadcast(matrices, dims);
  }

  Value as_heads(Value matrices) {
    const Dims dims{dims_[0], dims_[1], matrices->dim(-2), matrices->dim(-1)};
    return matrices->rank() == 2 ? builder_.broadcast(matrices, dims) : builder_.reshape(matrices, dims);
  }

  Value aligned(Value operand) {
    return builder_.reshape(reshaped_ ? operand : builder_.broadcast(operand, stretched_), dims_);
  }

  /// Biases are summed and scaled in fp32, where masks do not overflow.
  Value widened(Value value) { return builder_.convert(value, compute_type(value->dtype())); }

  void shift(Value term) { bias_ = bias_ == nullptr ? term : builder_.add(widened(bias_), widened(term)); }

  void rescale(Fn fn, Value factor) {
    if (bias_ != nullptr) bias_ = builder_.map(fn, {widened(bias_), aligned(factor)});
    const double scalar = ops::known_scalar(factor).value_or(0);
    if (std::isnormal(scalar) && scalar > 0) {
      scale_ *= fn == Fn::mul ? scalar : 1 / scalar;
    } else {
      // The factor is the same for every key, so it may as well act on the query.
      const Value column = builder_.slice(aligned(factor), 3, 0, 1);
      query_ = builder_.map(fn, {query_, column});
    }
  }

  void fill(const Step& step) {
    const DType type = compute_type(step.value->dtype());
    const Value kept = bias_ == nullptr ? builder_.scalar(type, 0) : widened(bias_);
    const Value filler =
        builder_.scalar(type, std::min(ops::known_scalar(step.other()).value_or(0), kAbsorbing));
    const Value condition = aligned(step.value->inputs[0]);
    bias_ = step.carrier == 1 ? builder_.select(condition, kept, filler)
                              : builder_.select(condition, filler, kept);
  }

  void clamp(Value lowest) {
    if (bias_ != nullptr) bias_ = builder_.map(Fn::max, {bias_, aligned(lowest)});
  }

  Builder& builder_;
  Dims stretched_;
  Dims dims_;  ///< [batch, heads, queries, keys]
  bool reshaped_ = false;
  Value query_ = nullptr;
  Value key_ = nullptr;
  Value bias_ = nullptr;
  double scale_ = 1;
  std::optional<double> scale_in_cap_;  ///< With it, the product is tanh(scale_in_cap * query key^T).
};

/// matmul(weights, values) as attention, with `values` transposed first if asked.
Value fuse(Builder& builder, Value weights, Value values, bool transposed) {
  const auto probabilities = find_softmax(weights);
  if (!probabilities) return nullptr;
  std::vector<Step> steps;
  const Value product = find_scores(probabilities->softmax->inputs[0], steps);
  if (product == nullptr || product->dim(-1) == 0 || !has_exact_fills(steps) || !has_plain_cap(steps))
    return nullptr;
  const auto stretched = stretched_dims(product, steps);
  if (!stretched || *(stretched->end() - 2) != weights->dim(-2)) return nullptr;

  if (transposed) values = builder.swap_axes(values, -1, -2);
  Dims heads = split_heads(*stretched, product->inputs[0], steps);
  heads.back() = values->dim(-2);  // The second product has required that already.
  Scores scores(builder, product, *stretched, heads);
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) scores.apply(*step);
  Dims dims = weights->dims();
  dims.back() = values->dim(-1);
  return builder.reshape(scores.attend(values, probabilities->zero_masked), dims);
}

bool swaps_last_axes(Value value) {
  if (!value->is(Op::transpose)) return false;
  Ints swapped = ops::axis_range(0, value->rank());
  std::iter_swap(swapped.end() - 1, swapped.end() - 2);
  return value->attributes.ints("permutation") == swapped;
}

}  // namespace

Value recognize_attention(Builder& builder, Value value) {
  if (!value->is(Op::matmul) || !is_float(value->dtype()) || ops::is_narrow_product(*value)) return nullptr;
  const Value left = value->inputs[0];
  const Value right = value->inputs[1];
  if (const Value attention = fuse(builder, left, right, false)) return attention;
  // Models that keep channels first compute v^T p^T.
  if (left->rank() != right->rank() || !swaps_last_axes(right) || !right->used_once()) return nullptr;
  const Value attention = fuse(builder, right->inputs[0], left, true);
  return attention == nullptr ? nullptr : builder.swap_axes(attention, -1, -2);
}

}  // namespace gk::passes
