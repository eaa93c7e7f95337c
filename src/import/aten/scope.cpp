#include "import/aten/scope.h"

#include <algorithm>

#include "base/error.h"
#include "ops/fold.h"

namespace gk::aten {
namespace {

using ir::Fn;
using ir::Value;
using Kind = Term::Kind;

template <class Table>
auto function_named(const Table& table, const std::string& name) {
  const auto found = table.find(name);
  if (found == table.end()) fail(ErrorKind::unsupported, "a size is computed with {}", quote(name));
  return found->second;
}

Expr combine(const std::string& name, Expr a, Expr b) {
  static const std::map<std::string_view, Expr (*)(Expr, Expr)> functions{
      {"add", [](Expr x, Expr y) { return x + y; }},
      {"mul", [](Expr x, Expr y) { return x * y; }},
      {"floor_div", floor_div},
      {"mod", mod},
      {"min", min},
      {"max", max}};
  return function_named(functions, name)(a, b);
}

}  // namespace

Scope Scope::nested(const std::function<Value(Value)>& capture) const {
  Scope inner(symbols_);
  inner.sizes_ = sizes_;
  inner.computed_ = computed_;
  for (const auto& [name, scalar] : scalars_) inner.scalars_[name] = capture(scalar);
  return inner;
}

Term Scope::hold(Value tensor) {
  define(next_held_, {tensor});
  return {.kind = Kind::tensor, .integer = next_held_++};
}

void Scope::define_size(const std::string& symbol, Expr size) {
  if (!scalars_.contains(symbol)) sizes_.emplace(symbol, size);
}

void Scope::define_scalar(const std::string& symbol, Value scalar) {
  if (!sizes_.contains(symbol)) scalars_.emplace(symbol, scalar);
}

bool Scope::awaits(const Term& term) const {
  return term.kind == Kind::symbol && symbols_.at(term.text).is_from_data && !sizes_.contains(term.text) &&
         !scalars_.contains(term.text);
}

Expr Scope::symbol(ops::Builder& b, const std::string& name) {
  if (const auto known = sizes_.find(name); known != sizes_.end()) return known->second;
  const Symbol& declared = symbols_.at(name);
  const auto scalar = scalars_.find(name);
  if (declared.is_from_data && scalar == scalars_.end())
    fail(ErrorKind::unsupported, "graphkiln cannot tell how data decides its size {}", name);
  return sizes_[name] = scalar == scalars_.end() ? Expr::symbol(name, declared.range, declared.hint)
                                                 : ops::read_sizes(b, scalar->second, declared.range)[0];
}

void Scope::take_as_given(const Term& term) {
  for (const Term& item : term.items) take_as_given(item);
  if (!awaits(term)) return;
  const Symbol& declared = symbols_.at(term.text);
  define_size(term.text, Expr::symbol(term.text, declared.range, declared.hint));
}

Expr Scope::size(ops::Builder& b, const Term& term) {
  if (term.kind == Kind::integer) return term.integer;
  if (term.kind == Kind::symbol) return symbol(b, term.text);
  if (term.kind == Kind::size) {
    Expr result = size(b, term.items.at(0));
    for (std::size_t i = 1; i < term.items.size(); ++i)
      result = combine(term.text, result, size(b, term.items[i]));
    return result;
  }
  for (const auto& [known, size] : computed_) {
    if (known == term) return size;
  }
  const Expr size = ops::read_sizes(b, b.convert(value(b, term), DType::i64)).at(0);
  computed_.emplace_back(term, size);
  return size;
}

Dims Scope::sizes(ops::Builder& b, const std::vector<Term>& terms) {
  Dims dims;
  for (const Term& term : terms) dims.push_back(size(b, term));
  return dims;
}

Value Scope::value(ops::Builder& b, const Term& term) {
  switch (term.kind) {
    case Kind::tensor: return tensors_.at(term.integer).real;
    case Kind::boolean: return b.integer(term.integer, DType::boolean);
    case Kind::real: return b.scalar(DType::f64, term.real);
    case Kind::scalar: return apply(b, term);
    case Kind::symbol:
      if (const auto scalar = scalars_.find(term.text); scalar != scalars_.end()) return scalar->second;
      [[fallthrough]];
    case Kind::integer:
    case Kind::size: return b.size_value(size(b, term));
    default: fail(ErrorKind::unsupported, "an argument is neither a tensor nor a number");
  }
}

Value Scope::imaginary(const Term& term) const {
  return term.kind == Kind::tensor ? tensors_.at(term.integer).imaginary : nullptr;
}

Value Scope::apply(ops::Builder& b, const Term& term) {
  static const std::map<std::string_view, Fn> functions{
      {"add", Fn::add},     {"mul", Fn::mul},     {"div", Fn::div},     {"pow", Fn::pow},
      {"min", Fn::min},     {"max", Fn::max},     {"sqrt", Fn::sqrt},   {"floor", Fn::floor},
      {"ceil", Fn::ceil},   {"round", Fn::round}, {"equal", Fn::equal}, {"less", Fn::less},
      {"and", Fn::bit_and}, {"or", Fn::bit_or},   {"not", Fn::bit_not}, {"less_equal", Fn::less_equal}};
  ir::Values operands;
  for (const Term& item : term.items) operands.push_back(value(b, item));
  if (term.text == "to_real") return b.convert(operands.at(0), DType::f64);
  if (term.text == "to_integer") return b.convert(operands.at(0), DType::i64);
  if (term.text == "select") return b.map(Fn::select, operands);

  if (std::any_of(operands.begin(), operands.end(), [](Value x) { return is_float(x->dtype()); })) {
    for (Value& operand : operands) operand = b.convert(operand, DType::f64);
  }
  const Fn fn = function_named(functions, term.text);
  if (arity(fn) == 1) return b.map(fn, operands);
  Value result = operands.at(0);
  for (std::size_t i = 1; i < operands.size(); ++i) result = b.map(fn, {result, operands[i]});
  return result;
}

}  // namespace gk::aten
