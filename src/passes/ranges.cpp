#include "passes/ranges.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "ops/fold.h"
#include "ops/narrow.h"
#include "passes/magnitudes.h"
#include "passes/terms.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;

/// Scalars below this are epsilons or scales that half would round or flush.
constexpr double kTiny = 1e-4;
constexpr std::int64_t kMaxCoordinates = 4;

bool is_epsilon(Value value) {
  const double scalar = std::abs(ops::known_scalar(value).value_or(0));
  return scalar > 0 && scalar < kTiny;
}

bool compares(Value value) {
  return value->is(Fn::less) || value->is(Fn::less_equal) || value->is(Fn::equal);
}

/// Whether the value compares something with 0, which rounding does not affect.
bool tests_sign(Value value) {
  return compares(value) && !value->is(Fn::equal) &&
         std::ranges::any_of(value->inputs, [](Value x) { return ops::known_scalar(x) == 0.0; });
}

/// Whether the value is the sums of an 8-bit product, perhaps shifted, but not yet scaled.
bool holds_sums_of_codes(Value value) {
  while (value->is(Fn::add) || value->is(Fn::sub) || value->is(Op::convert)) value = value->inputs[0];
  return ops::is_8bit_product(*value);
}

/// Whether the value is what an 8-bit layer gives in place of a float one: its scaled sums, with any bias.
bool is_8bit_result(Value value) {
  const auto adds_bias = [](Value sum) { return sum->is(Fn::add) && sum->inputs[1]->is(Op::broadcast); };
  if (value->used_once() && adds_bias(value->users[0])) return false;
  while (adds_bias(value)) value = value->inputs[0];
  return value->is(Fn::mul) && holds_sums_of_codes(value->inputs[0]);
}

/// What an RMS norm reads, or the sum of squares in one that was not recognised; otherwise null.
Value rms_operand(Value value) {
  if (value->is(Op::norm)) return value->attributes.flag("center") ? nullptr : value->inputs[0];
  if (!value->is(Op::reduce) || value->attributes.fn() != Fn::add) return nullptr;
  return is_square(value->inputs[0]) ? value->inputs[0]->inputs[0] : nullptr;
}

class Reaches {
 public:
  explicit Reaches(std::vector<Reach>& known) : known_(known) {}

  Reach of_instruction(Value value) const {
    switch (value->op) {
      case Op::map: return is_8bit_result(value) ? Reach::ordinary : of_map(value);
      case Op::convert: return of_convert(value);
      case Op::reduce:
      case Op::scan: return of_reduction(value->attributes.fn(), at(value->inputs[0]));
      case Op::scatter:
        return value->attributes.has("combine") ? of_reduction(value->attributes.fn("combine"), widest(value))
                                                : widest(value);
      case Op::concat: return of_concat(value);
      case Op::softmax: return Reach::unit;
      case Op::attention: return std::max(at(value->inputs[2]), Reach::ordinary);
      case Op::matmul:
      case Op::conv:
      case Op::conv_transpose: return of_product(value);
      case Op::param:
      case Op::random:
      case Op::get:
      case Op::buffer:
      case Op::custom:
      case Op::bitcast:
      case Op::norm: return Reach::ordinary;
      default: return widest(value);
    }
  }

 private:
  Reach at(Value value) const { return known_[value->id]; }

  Reach widest(Value value) const {
    Reach reach = Reach::unit;
    for (const Value operand : value->inputs) {
      if (is_float(operand->dtype())) reach = std::max(reach, at(operand));
    }
    return reach;
  }

  static Reach of_reduction(Fn fn, Reach reach) {
    if (fn == Fn::add) return std::max(reach, Reach::sum);
    return fn == Fn::mul ? std::max(reach, Reach::growth) : reach;
  }

  /// Whether the value is the mean of a window over activations, which is no larger than they are.
  bool is_average_pool(Value value) const {
    const auto product = as_scaled(value);
    if (!product) return false;
    Value sum = product->operand;
    if (sum->is(Op::reshape)) sum = sum->inputs[0];
    if (!sum->is(Op::reduce) || sum->attributes.fn() != Fn::add || !sum->inputs[0]->is(Op::window))
      return false;
    Expr terms = 1;
    for (const std::int64_t axis : sum->attributes.ints("axes")) terms = terms * sum->inputs[0]->dim(axis);
    const auto count = terms.constant();
    return count && is_near(product->scalar * static_cast<double>(*count), 1, DType::f32) &&
           at(sum->inputs[0]) <= Reach::ordinary;
  }

  /// Beside other activations, pooled ones are not statistics that something is about to cancel against.
  Reach of_concat(Value value) const {
    const auto is_activation = [&](Value piece) { return at(piece) == Reach::ordinary; };
    const bool joins_activations = std::ranges::any_of(value->inputs, is_activation) &&
                                   std::ranges::all_of(value->inputs, [&](Value piece) {
                                     return is_activation(piece) || is_average_pool(piece);
                                   });
    return joins_activations ? Reach::ordinary : widest(value);
  }

  Reach of_product(Value value) const {
    if (ops::is_8bit_product(*value)) return Reach::wide;
    if (ops::is_int4_product(*value))
      return at(value->inputs[0]) >= Reach::sum ? Reach::wide : Reach::ordinary;
    const Reach reach = widest(value);
    // Huge weights make a huge result, but a layer that was trained on huge values has learnt to scale them.
    if (at(value->inputs[1]) == Reach::extreme) return reach;
    // Nothing was trained to keep the product of two activations in range.
    const bool unweighted = std::min(at(value->inputs[0]), at(value->inputs[1])) >= Reach::ordinary;
    return unweighted || reach >= Reach::sum ? Reach::wide : Reach::ordinary;
  }

  Reach of_convert(Value value) const {
    const Value x = value->inputs[0];
    if (x->dtype() == DType::boolean) return Reach::unit;
    if (size_of(x->dtype()) == 1) return Reach::ordinary;
    const Reach reach = is_float(x->dtype()) ? at(x) : Reach::wide;
    return is_half(value->dtype()) && reach != Reach::extreme ? std::min(reach, Reach::ordinary) : reach;
  }

  Reach combined(Value value) const {
    const Reach reach = widest(value);
    if (std::ranges::any_of(value->inputs, is_epsilon)) return std::max(reach, Reach::wide);
    const bool meets_activation = std::ranges::any_of(
        value->inputs, [&](Value x) { return is_float(x->dtype()) && at(x) == Reach::ordinary; });
    return reach == Reach::wide && meets_activation ? Reach::ordinary : reach;
  }

  static Reach grown(Reach reach) {
    return reach == Reach::unit ? Reach::unit : std::max(reach, Reach::growth);
  }
  static Reach shrunk(Reach reach) { return std::min(reach, Reach::wide); }

  Reach of_multiplication(Value value) const {
    if (is_square(value)) return grown(at(value->inputs[0]));
    const auto product = as_scaled(value);
    const bool averages = product && at(product->operand) == Reach::sum && std::abs(product->scalar) < 1;
    return averages ? Reach::wide : combined(value);
  }

  Reach of_division(Value value) const {
    const Reach above = at(value->inputs[0]);
    const Reach below = at(value->inputs[1]);
    if (above == Reach::ordinary && !ops::known_scalar(value->inputs[1])) return above;
    if (below >= Reach::sum || above == Reach::sum) return Reach::wide;
    if (above < Reach::ordinary && !ops::known_scalar(value->inputs[1])) return Reach::wide;
    return combined(value);
  }

  Reach of_clamp(Value value, Fn fn) const {
    const auto clamp = with_scalar(value, fn);
    if (!clamp) {
      // As when boxes are clipped to the image.
      const bool capped = fn == Fn::min && widest(value) == Reach::growth &&
                          std::min(at(value->inputs[0]), at(value->inputs[1])) <= Reach::wide;
      return capped ? Reach::wide : combined(value);
    }
    const Reach reach = at(clamp->operand);
    if ((fn == Fn::min ? clamp->scalar : -clamp->scalar) >= kHugeConstant) return reach;
    return fn == Fn::min && reach == Reach::growth ? Reach::ordinary : combined(value);
  }

  /// As in ELU, a growing branch that is taken by the sign of the other one is the harmless side of a curve.
  Reach of_select(Value value) const {
    const Value condition = value->inputs[0];
    if (widest(value) != Reach::growth || !tests_sign(condition)) return combined(value);
    for (const Value x : condition->inputs) {
      if (at(x) == Reach::ordinary && (x == value->inputs[1] || x == value->inputs[2]))
        return Reach::ordinary;
    }
    return Reach::growth;
  }

  Reach of_map(Value value) const {
    switch (const Fn fn = value->attributes.fn()) {
      case Fn::sign:
      case Fn::sin:
      case Fn::cos:
      case Fn::asin:
      case Fn::acos:
      case Fn::atan:
      case Fn::tanh:
      case Fn::erf:
      case Fn::sigmoid: return Reach::unit;
      case Fn::log:
      case Fn::asinh:
      case Fn::acosh:
      case Fn::atanh: return std::max(shrunk(widest(value)), Reach::modest);
      case Fn::sqrt: return shrunk(widest(value));
      case Fn::rsqrt:
      case Fn::tan: return Reach::wide;
      case Fn::exp:
      case Fn::sinh:
      case Fn::cosh:
      case Fn::pow: return widest(value) == Reach::unit ? Reach::modest : Reach::growth;
      case Fn::mul: return of_multiplication(value);
      case Fn::div: return of_division(value);
      case Fn::min:
      case Fn::max: return of_clamp(value, fn);
      case Fn::select: return of_select(value);
      default: return combined(value);
    }
  }

  std::vector<Reach>& known_;
};

Reach reach_of_bound(double bound) {
  if (bound <= 1) return Reach::unit;
  return bound < kHugeConstant ? Reach::modest : Reach::extreme;
}

/// Whether a small error in the float operands can change the result a lot.
bool amplifies(Value value) {
  switch (value->op) {
    case Op::convert: return !is_float(value->dtype()) || is_coded(value->dtype());
    case Op::bitcast:
    case Op::topk:
    case Op::nms:
    case Op::nonzero:
    case Op::softmax: return true;
    case Op::map: break;
    default: return false;
  }
  static constexpr std::array kAmplifiers{Fn::floor, Fn::ceil, Fn::round, Fn::rem,
                                          Fn::sin,   Fn::cos,  Fn::tan,   Fn::exp};
  return std::ranges::count(kAmplifiers, value->attributes.fn()) > 0 ||
         (compares(value) && !tests_sign(value));
}

/// Whether more precise operands would make a more precise result.
bool passes_precision(Value value) {
  if (!is_float(value->dtype())) return false;
  if (is_product(value->op)) return is_geometric(value);
  return !value->is(Op::norm) && !value->is(Op::get) && !(value->is(Op::convert) && is_half(value->dtype()));
}

}  // namespace

std::span<const Value> factors_of(Value product) {
  if (ops::is_int4_product(*product)) return std::span(product->inputs).first(1);
  return std::span(product->inputs).first(product->is(Op::attention) ? 3 : 2);
}

bool is_geometric(Value product) {
  return product->is(Op::matmul) && provably_le(product->inputs[0]->dim(-1), kMaxCoordinates);
}

std::vector<Reach> find_reaches(const ir::Module& module, Weights& weights,
                                const std::vector<std::optional<double>>& bounds,
                                std::span<const Reach> outer) {
  std::vector<Reach> known(module.id_limit(), Reach::ordinary);
  const ir::Values& parameters = module.parameters();
  for (std::size_t i = 1; i <= std::min(outer.size(), parameters.size()); ++i) {
    known[parameters[parameters.size() - i]->id] = outer[outer.size() - i];
  }
  const Reaches reaches(known);
  for (const Value value : module.sorted()) {
    if (!is_float(value->dtype()) || value->is(Op::param)) continue;
    if (const auto bound = bounds[value->id]) {
      known[value->id] = reach_of_bound(*bound);
    } else {
      known[value->id] = weights.contains(value) ? Reach::modest : reaches.of_instruction(value);
    }
  }
  return known;
}

std::vector<bool> find_precise(const ir::Module& module) {
  std::vector<bool> precise(module.id_limit());
  ir::Values order = module.sorted();
  std::ranges::reverse(order);
  // What is rounded to the 8 bits of a layer's input needs fewer than half has.
  std::vector<bool> encodes(module.id_limit());
  for (const Value value : order) {
    const bool is_step =
        size_of(value->dtype()) == 1 || value->is(Fn::add) || value->is(Fn::min) || value->is(Fn::max);
    if (ops::is_8bit_product(*value) || (encodes[value->id] && is_step)) {
      for (const Value operand : value->inputs) encodes[operand->id] = true;
    }
    if (encodes[value->id] && (value->is(Op::convert) || value->is(Fn::round))) continue;
    if (amplifies(value) || (precise[value->id] && passes_precision(value))) {
      for (const Value operand : value->inputs) precise[operand->id] = true;
    }
    if (value->is(Op::attention) && value->inputs.size() > factors_of(value).size()) {
      precise[value->inputs.back()->id] = true;
    }
  }
  return precise;
}

std::vector<bool> find_unbounded_streams(const ir::Module& module) {
  std::vector<bool> in_stream(module.id_limit());
  ir::Values order = module.sorted();
  std::ranges::reverse(order);
  for (const Value value : order) {
    if (const Value row = rms_operand(value); row != nullptr && row->is(Fn::add)) in_stream[row->id] = true;
    if (!in_stream[value->id] || !(value->is(Fn::add) || value->is(Op::reshape))) continue;
    for (const Value term : value->inputs) in_stream[term->id] = !term->is(Op::gather);
  }
  return in_stream;
}

}  // namespace gk::passes
