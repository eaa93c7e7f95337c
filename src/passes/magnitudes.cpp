#include "passes/magnitudes.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <limits>

#include "base/parallel.h"
#include "ops/fold.h"
#include "ref/interpreter.h"

namespace gk::passes {
namespace {

using ir::Fn;
using ir::Op;
using ir::Value;
using Bound = std::optional<double>;

constexpr double kUnbounded = std::numeric_limits<double>::infinity();
/// Weights up to this size, such as the statistics of a batch norm, are computed instead of bounded.
constexpr std::int64_t kSmallElements = 1 << 14;

double finite_magnitude(double value) { return std::isfinite(value) ? std::abs(value) : 0; }

/// Runs at the speed of memory, since it reads every weight of a model.
double largest_float(const Tensor& tensor) {
  using Floats = float __attribute__((vector_size(16)));
  using Bits = std::int32_t __attribute__((vector_size(16)));
  constexpr std::int64_t kLanes = 4;
  constexpr std::int64_t kChains = 4;
  constexpr std::int32_t kWithoutSign = 0x7fffffff;
  constexpr std::int32_t kInfinity = 0x7f800000;

  const std::byte* data = tensor.data();
  const std::int64_t whole = tensor.size() - tensor.size() % (kLanes * kChains);
  const auto raise = [data](Floats largest, std::int64_t index) {
    Bits bits;
    std::memcpy(&bits, data + index * sizeof(float), sizeof bits);
    bits &= kWithoutSign;
    const auto magnitude = reinterpret_cast<Floats>(bits & (bits < kInfinity));
    return magnitude > largest ? magnitude : largest;
  };
  std::array<Floats, kChains> chains{};
  for (std::int64_t i = 0; i < whole; i += kLanes * kChains) {
    chains = {raise(chains[0], i), raise(chains[1], i + kLanes), raise(chains[2], i + 2 * kLanes),
              raise(chains[3], i + 3 * kLanes)};
  }

  double largest = 0;
  for (const Floats& chain : chains) {
    for (std::int64_t lane = 0; lane < kLanes; ++lane) largest = std::max<double>(largest, chain[lane]);
  }
  for (std::int64_t i = whole; i < tensor.size(); ++i)
    largest = std::max(largest, finite_magnitude(tensor.get(i)));
  return largest;
}

bool is_small(Value weight) { return weight->elements().value() <= kSmallElements; }

class WeightBounds {
 public:
  WeightBounds(const ir::Module& module, Weights& weights, bool thorough)
      : thorough_(thorough), bounds_(module.id_limit()), small_(module.id_limit()) {
    ir::Values order = module.sorted();
    std::erase_if(order, [&](Value value) { return !weights.contains(value) || value->is(Op::check); });
    if (thorough) read_large_literals(order);
    for (const Value weight : order) {
      if (is_small(weight)) small_[weight->id] = evaluate(weight);
      if (const auto& tensor = small_[weight->id]) {
        bounds_[weight->id] = largest_magnitude(*tensor);
      } else if (!weight->is(Op::constant)) {
        bounds_[weight->id] = estimate(weight);
      }
    }
    for (const Value weight : order) {
      if (std::ranges::any_of(weight->users, [&](Value user) { return !weights.contains(user); }))
        tighten(weight);
    }
  }

  std::vector<Bound> take() { return std::move(bounds_); }

 private:
  void read_large_literals(ir::Values literals) {
    std::erase_if(literals, [&](Value value) {
      return !value->is(Op::constant) || is_small(value) || !is_float(value->dtype()) ||
             is_coded(value->dtype()) || value->dtype() == DType::f16;
    });
    parallel_for(literals.size(), [&](std::size_t i) {
      bounds_[literals[i]->id] = largest_magnitude(literals[i]->literal);
      literals[i]->literal.release_pages();
    });
  }

  std::optional<Tensor> evaluate(Value weight) const {
    if (weight->is(Op::constant)) return weight->literal;
    std::vector<Tensor> operands;
    for (const Value operand : weight->inputs) {
      const auto& tensor = small_[operand->id];
      if (!tensor) return std::nullopt;
      operands.push_back(*tensor);
    }
    Bindings sizes;
    return ref::evaluate(*weight, operands, sizes);
  }

  /// The least absolute value of a small weight, however it is viewed; 0 for any other.
  double least_magnitude(Value weight) const {
    while (is_view(weight->op)) weight = weight->inputs[0];
    const auto& tensor = small_[weight->id];
    if (!tensor) return 0;
    double least = kUnbounded;
    for (const double element : tensor->to_doubles()) least = std::min(least, std::abs(element));
    return least;
  }

  Bound estimate(Value weight) const {
    if (!is_float(weight->dtype()) || is_coded(weight->dtype())) return std::nullopt;
    if (weight->is(Op::convert)) {
      const DType source = weight->inputs[0]->dtype();
      if (!is_float(source) || is_coded(source)) return max_value(source);
    }
    double largest = 0;
    double sum = 0;
    double product = 1;
    for (const Value operand : weight->inputs) {
      if (!is_float(operand->dtype())) continue;
      const Bound bound = bounds_[operand->id];
      if (!bound) return std::nullopt;
      largest = std::max(largest, *bound);
      sum += *bound;
      product *= *bound;
    }
    const bool moves =
        is_view(weight->op) || weight->is(Op::concat) || weight->is(Op::pad) || weight->is(Op::gather);
    if (moves || weight->is(Op::convert) || weight->is(Fn::neg) || weight->is(Fn::select)) return largest;
    if (weight->is(Fn::add) || weight->is(Fn::sub)) return sum;
    if (weight->is(Fn::mul)) return product;
    if (weight->is(Fn::div))
      return bounds_[weight->inputs[0]->id].value_or(0) / least_magnitude(weight->inputs[1]);
    return kUnbounded;
  }

  /// An estimate is cheap but may be far too high, so one that would cost speed is checked.
  void tighten(Value weight) {
    Bound& bound = bounds_[weight->id];
    if (!bound || *bound < kHugeConstant) return;
    while (weight->is(Op::broadcast) || weight->is(Op::reshape) || weight->is(Op::transpose))
      weight = weight->inputs[0];
    if (weight->is(Op::constant) || small_[weight->id]) return;
    const auto tensor = thorough_ ? ops::known_tensor(weight) : std::nullopt;
    bound = tensor ? Bound(largest_magnitude(*tensor)) : std::nullopt;
  }

  bool thorough_;
  std::vector<Bound> bounds_;
  std::vector<std::optional<Tensor>> small_;
};

}  // namespace

double largest_magnitude(const Tensor& tensor) {
  if (tensor.type() == DType::f32) return largest_float(tensor);
  double largest = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i)
    largest = std::max(largest, finite_magnitude(tensor.get(i)));
  return largest;
}

std::vector<Bound> bound_weights(const ir::Module& module, Weights& weights, bool thorough) {
  return WeightBounds(module, weights, thorough).take();
}

}  // namespace gk::passes
