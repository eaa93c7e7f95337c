#include "ops/symbolic_elements.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/error.h"
#include "ref/interpreter.h"

namespace gk::ops {
namespace {

using ir::Fn;
using ir::Op;

/// An element: top / bottom. The bottom is never negative, and is 1 for integers and bools.
struct Ratio {
  Expr top;
  Expr bottom = 1;
  /// Whether a float only approximates the ratio. It still lies between the same two integers, so it can be
  /// rounded to one or moved by one, but nothing else.
  bool inexact = false;

  bool is_whole() const { return bottom == 1; }
};

using Element = std::optional<Ratio>;
using Elements = std::vector<Element>;

Expr magnitude(Expr x) { return max(x, -x); }

Expr truncated_div(Expr a, Expr b) {
  if (provably_le(0, a)) return floor_div(a, b);
  return floor_div(max(a, 0), b) - floor_div(max(-a, 0), b);
}

/// 1 if a < b, else 0.
Expr less(Expr a, Expr b) {
  if (a.range().high < b.range().low || provably_lt(a, b)) return 1;
  return provably_le(b, a) ? 0 : min(max(b - a, 0), 1);
}

Expr differ(Expr a, Expr b) { return provably_ne(a, b) ? 1 : min(magnitude(a - b), 1); }

/// Whether arithmetic on it cannot overflow, as it would with the ends of int64 that stand for "all".
bool is_moderate(const Ratio& x) {
  constexpr std::int64_t limit = std::int64_t{1} << 40;
  const auto value = x.top.constant();
  return !value || (-limit < *value && *value < limit);
}

/// A float with few enough bits that its products with sizes are exact.
Element exact_ratio(double value) {
  constexpr double largest_integer = 1 << 24;
  constexpr double largest_top = 64;
  constexpr std::int64_t finest = 256;
  for (std::int64_t bottom = 1; bottom <= finest; bottom *= 2) {
    const double top = value * static_cast<double>(bottom);
    if (top == std::floor(top) && std::abs(top) <= (bottom == 1 ? largest_integer : largest_top)) {
      return Ratio{static_cast<std::int64_t>(top), bottom};
    }
  }
  return {};
}

std::optional<Expr> logical(Fn fn, Expr a, Expr b) {
  switch (fn) {
    case Fn::bit_not: return 1 - a;
    case Fn::mul:
    case Fn::min:
    case Fn::bit_and: return min(a, b);
    case Fn::add:
    case Fn::max:
    case Fn::bit_or: return max(a, b);
    case Fn::bit_xor: return differ(a, b);
    default: return {};
  }
}

std::optional<Expr> arithmetic(Fn fn, Expr a, Expr b) {
  switch (fn) {
    case Fn::neg: return -a;
    case Fn::abs: return magnitude(a);
    case Fn::sign: return min(max(a, -1), 1);
    case Fn::relu: return max(a, 0);
    case Fn::floor:
    case Fn::ceil:
    case Fn::round: return a;
    case Fn::add: return a + b;
    case Fn::sub: return a - b;
    case Fn::mul: return a * b;
    case Fn::div:
      if (b == 0) return 0;
      if (provably_le(0, b)) return truncated_div(a, b);
      if (provably_le(b, 0)) return -truncated_div(a, -b);
      return {};
    case Fn::rem: return b == 0 ? 0 : a - magnitude(b) * truncated_div(a, magnitude(b));
    case Fn::pow: return b == 2 ? std::optional(a * a) : std::nullopt;
    default: return {};
  }
}

Element divide(const Ratio& a, const Ratio& b) {
  if (a.inexact || b.inexact || b.top == 0 || !provably_le(0, b.top)) return {};
  const auto divisor = b.top.constant();
  const bool by_power_of_two = divisor && (*divisor & (*divisor - 1)) == 0;
  return Ratio{a.top * b.bottom, a.bottom * b.top, !by_power_of_two};
}

Element fractional(Fn fn, const Ratio& a, const Ratio& b) {
  switch (fn) {
    case Fn::neg: return Ratio{-a.top, a.bottom, a.inexact};
    case Fn::floor: return Ratio{floor_div(a.top, a.bottom)};
    case Fn::ceil: return Ratio{ceil_div(a.top, a.bottom)};
    case Fn::sub: return fractional(Fn::add, a, {-b.top, b.bottom, b.inexact});
    case Fn::add:
      if ((a.inexact && !b.is_whole()) || (b.inexact && !a.is_whole())) return {};
      return Ratio{a.top * b.bottom + b.top * a.bottom, a.bottom * b.bottom, a.inexact || b.inexact};
    case Fn::mul:
      if (a.inexact || b.inexact) return {};
      return Ratio{a.top * b.top, a.bottom * b.bottom};
    default: return {};
  }
}

Element whole(std::optional<Expr> value) { return value ? Element(Ratio{*value}) : std::nullopt; }

/// A function of one or two operands of this type.
Element apply(Fn fn, DType type, const Element& first, const Element& second) {
  if (!first || !second) return {};
  if (is_float(type) && fn == Fn::div) return divide(*first, *second);
  if (!first->is_whole() || !second->is_whole()) return fractional(fn, *first, *second);
  const Expr a = first->top;
  const Expr b = second->top;
  if (fn == Fn::equal) return Ratio{1 - differ(a, b)};
  if (fn == Fn::less) return Ratio{less(a, b)};
  if (fn == Fn::less_equal) return Ratio{1 - less(b, a)};
  if (type == DType::boolean) return whole(logical(fn, a, b));
  if (fn == Fn::min) return Ratio{min(a, b)};
  if (fn == Fn::max) return Ratio{max(a, b)};
  return is_moderate(*first) && is_moderate(*second) ? whole(arithmetic(fn, a, b)) : std::nullopt;
}

Element select(const Element& condition, const Element& yes, const Element& no) {
  if (!condition) return {};
  if (condition->top.is_constant()) return condition->top == 0 ? no : yes;
  if (!yes || !no || !yes->is_whole() || !no->is_whole() || !is_moderate(*yes) || !is_moderate(*no))
    return {};
  return Ratio{no->top + condition->top * (yes->top - no->top)};
}

Element convert(const Element& x, DType type) {
  if (!x) return {};
  if (is_float(type))
    return x->top.is_constant() && x->is_whole() && !exact_ratio(x->top.value()) ? Element() : x;
  if (type == DType::boolean) return Ratio{differ(x->top, 0)};
  return Ratio{truncated_div(x->top, x->bottom)};
}

/// Whether storing `x` as `type` keeps its value.
bool fits(const Ratio& x, DType type) {
  if (is_float(type)) return type == DType::f32 || type == DType::f64;
  if (type == DType::i64 || type == DType::boolean) return true;
  if (type == DType::i32 && !x.top.is_constant()) return true;
  const Range range = x.top.range();
  const double highest = max_value(type);
  return static_cast<double>(range.high) <= highest &&
         static_cast<double>(range.low) >= (is_signed(type) ? -highest - 1 : 0);
}

Elements literal_elements(const Tensor& literal) {
  Elements elements;
  for (std::int64_t i = 0; i < literal.size(); ++i) {
    elements.push_back(is_float(literal.type()) ? exact_ratio(literal.get(i)) : Ratio{literal.get_int(i)});
  }
  return elements;
}

Elements whole_elements(const Dims& values) {
  Elements elements;
  for (const Expr value : values) elements.emplace_back(Ratio{value});
  return elements;
}

Ints shape_of(const ir::Instruction& instruction) {
  return to_constants(instruction.dims()).value_or(Ints());
}

Tensor numbered(const Ints& shape, std::int64_t first) {
  Ints numbers(element_count(shape));
  std::iota(numbers.begin(), numbers.end(), first);
  return Tensor::of_ints(DType::i64, shape, numbers);
}

/// Runs an operator that only moves elements on their numbers, to learn where each lands.
Elements move(const ir::Instruction& instruction, const std::vector<Elements>& operands) {
  if (!ir::symbols_of(instruction).empty() || instruction.attributes.has("combine")) return {};
  Elements pool;
  std::vector<Tensor> inputs;
  for (std::size_t i = 0; i < operands.size(); ++i) {
    Tensor& input = inputs.emplace_back(numbered(shape_of(*instruction.inputs[i]), std::ssize(pool)));
    pool.insert(pool.end(), operands[i].begin(), operands[i].end());
    if (i != 1 || !(instruction.is(Op::gather) || instruction.is(Op::scatter))) continue;
    for (std::int64_t j = 0; j < input.size(); ++j) {
      const Element& index = operands[i][j];
      if (!index || !index->top.is_constant()) return {};
      input.set_int(j, index->top.value());
    }
  }
  const ir::Instruction on_numbers{
      .op = instruction.op, .attributes = instruction.attributes, .type = {DType::i64, instruction.dims()}};
  Bindings none;
  Elements moved;
  for (const std::int64_t number : ref::evaluate(on_numbers, inputs, none).to_ints()) {
    moved.push_back(pool[number]);
  }
  return moved;
}

Elements reduce(const ir::Instruction& instruction, const Elements& operand) {
  // Broadcasting the result's numbers over the operand tells which result each element goes to.
  const ir::Instruction spread{.op = Op::broadcast, .type = {DType::i64, instruction.inputs[0]->dims()}};
  const Tensor numbers = numbered(shape_of(instruction), 0);
  Bindings none;
  const Ints targets = ref::evaluate(spread, {&numbers, 1}, none).to_ints();
  Elements totals;
  for (std::size_t i = 0; i < operand.size(); ++i) {
    if (targets[i] == std::ssize(totals)) {
      totals.push_back(operand[i]);
    } else {
      totals[targets[i]] =
          apply(instruction.attributes.fn(), instruction.dtype(), totals[targets[i]], operand[i]);
    }
  }
  return totals;
}

Elements elementwise(const ir::Instruction& instruction, const std::vector<Elements>& operands) {
  Elements elements;
  for (std::size_t i = 0; i < operands[0].size(); ++i) {
    if (instruction.is(Op::convert)) {
      elements.push_back(convert(operands[0][i], instruction.dtype()));
    } else if (instruction.is(Fn::select)) {
      elements.push_back(select(operands[0][i], operands[1][i], operands[2][i]));
    } else {
      elements.push_back(apply(instruction.attributes.fn(), instruction.inputs[0]->dtype(), operands[0][i],
                               operands.back()[i]));
    }
  }
  return elements;
}

class Evaluator {
 public:
  /// Nothing if the instruction depends on data; an element is missing if it has no exact expression.
  std::optional<Elements> evaluate(const ir::Instruction& instruction) {
    const auto count = small_count(instruction, max_symbolic_elements);
    if (!count) return {};
    Elements elements = compute(instruction);
    if (std::ssize(elements) != *count) return {};
    for (Element& element : elements) {
      if (element && !fits(*element, instruction.dtype())) element.reset();
    }
    return elements;
  }

 private:
  Elements compute(const ir::Instruction& instruction) {
    switch (instruction.op) {
      case Op::constant: return literal_elements(instruction.literal);
      case Op::iota: return literal_elements(numbered(shape_of(instruction), 0));
      case Op::dim_value: return whole_elements(instruction.attributes.dims("values"));
      case Op::read_size: return whole_elements(instruction.attributes.dims("defines"));
      default: break;
    }
    const bool is_elementwise = instruction.is(Op::map) || instruction.is(Op::convert);
    const bool moves = instruction.op >= Op::reshape && instruction.op <= Op::scatter;
    if ((!is_elementwise && !moves && !instruction.is(Op::reduce)) || --budget_ < 0) return {};
    std::vector<Elements> operands;
    for (const ir::Value input : instruction.inputs) {
      std::optional<Elements> operand = evaluate(*input);
      if (!operand) return {};
      operands.push_back(std::move(*operand));
    }
    if (is_elementwise) return elementwise(instruction, operands);
    return moves ? move(instruction, operands) : reduce(instruction, operands[0]);
  }

  int budget_ = 48;  ///< Instructions left to visit, which keeps building a graph linear in its size.
};

}  // namespace

std::optional<std::int64_t> small_count(const ir::Instruction& instruction, std::int64_t limit) {
  std::int64_t count = 1;
  for (const Expr dim : instruction.dims()) {
    const auto size = dim.constant();
    if (!size || *size < 0) return {};
    count = std::min(count * std::min(*size, limit + 1), limit + 1);
  }
  return count <= limit ? std::optional(count) : std::nullopt;
}

std::optional<Dims> symbolic_elements(const ir::Instruction& instruction) {
  if (is_float(instruction.dtype())) return {};
  std::optional<Elements> elements;
  try {
    elements = Evaluator().evaluate(instruction);
  } catch (const Error&) {
    return {};  // An overflow or a bad index is reported by the run, if the run gets there.
  }
  if (!elements) return {};
  Dims values;
  for (const Element& element : *elements) {
    if (!element) return {};
    values.push_back(element->top);
  }
  return values;
}

}  // namespace gk::ops
