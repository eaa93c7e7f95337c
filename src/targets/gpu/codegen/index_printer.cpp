#include "targets/gpu/codegen/index_printer.h"

#include <algorithm>
#include <cstdlib>
#include <limits>

#include "base/error.h"

namespace gk::gpu {
namespace {

/// Constants up to this are vector widths and window sizes, which the device compiler makes good use of.
constexpr std::int64_t kLargestUnhoisted = 8;

struct Term {
  Dims atoms;  ///< Those with indices.
  Expr coefficient;
};

std::span<const Expr> parts_of(const Expr& expr, Expr::Kind kind) {
  return expr.kind() == kind ? expr.operands() : std::span(&expr, 1);
}

/// The expression as a polynomial over the atoms that have indices, in an order that depends little on sizes.
std::vector<Term> terms_of(Expr expr) {
  std::vector<Term> terms;
  for (const Expr& summand : parts_of(expr, Expr::Kind::sum)) {
    Term term{{}, 1};
    for (const Expr factor : parts_of(summand, Expr::Kind::product)) {
      if (factor.has_index()) {
        term.atoms.push_back(factor);
      } else {
        term.coefficient = term.coefficient * factor;
      }
    }
    const auto like =
        std::find_if(terms.begin(), terms.end(), [&](const Term& t) { return t.atoms == term.atoms; });
    if (like == terms.end()) {
      terms.push_back(term);
    } else {
      like->coefficient = like->coefficient + term.coefficient;
    }
  }
  const auto rank = [](const Term& term) {
    if (term.atoms.empty()) return std::numeric_limits<int>::max();
    return term.atoms[0].kind() == Expr::Kind::index ? term.atoms[0].number() : -1;
  };
  std::stable_sort(terms.begin(), terms.end(),
                   [&](const Term& a, const Term& b) { return rank(a) < rank(b); });
  return terms;
}

}  // namespace

std::string IndexPrinter::print(Expr expr) {
  if (!expr.has_index()) return size(expr);
  return expr.kind() == Expr::Kind::sum || expr.kind() == Expr::Kind::product ? polynomial(expr) : atom(expr);
}

std::string IndexPrinter::print_offset(Expr expr) {
  const Expr start = parts_of(expr, Expr::Kind::sum).back();
  if (!start.is_constant() || std::abs(start.value()) <= kLargestUnhoisted) return print(expr);
  return format("({} + UIndex({}))", print(expr - start), arguments_.integer(start));
}

std::string IndexPrinter::print_signed(Expr expr) {
  arguments_.must_fit(expr);
  return format("Index({})", print(expr));
}

std::string IndexPrinter::size(Expr expr) {
  const std::int64_t limit = hoists_ ? kLargestUnhoisted : std::numeric_limits<std::int32_t>::max();
  const auto value = expr.constant();
  if (value && *value >= 0 && *value <= limit) return format("{}U", *value);
  if (value && *value < 0 && *value >= -limit) return format("UIndex({})", *value);
  return format("UIndex({})", arguments_.integer(expr));
}

std::string IndexPrinter::polynomial(Expr expr) {
  std::string code;
  for (const Term& term : terms_of(expr)) {
    const bool subtracts = !code.empty() && term.coefficient.is_constant() && term.coefficient.value() < 0;
    const Expr coefficient = subtracts ? -term.coefficient : term.coefficient;
    std::vector<std::string> factors;
    for (const Expr factor : term.atoms) factors.push_back(atom(factor));
    if (factors.empty() || coefficient != 1) factors.push_back(size(coefficient));
    if (!code.empty()) code += subtracts ? " - " : " + ";
    code += join(factors, " * ");
  }
  return format("({})", code);
}

std::string IndexPrinter::atom(Expr expr) {
  if (expr == lanes_.lane) return "UIndex(l)";
  if (const auto known = names_.find(expr); known != names_.end()) return known->second;
  GK_ASSERT(expr.kind() != Expr::Kind::index);
  const auto operands = expr.operands();
  std::string code = print_signed(operands[0]);
  if (expr.kind() == Expr::Kind::div) {
    code = quotient(code, operands[1], !provably_le(0, operands[0]));
  } else if (expr.kind() == Expr::Kind::stretch) {
    code = format("{0} == 1 ? {1} : {0}", code, print_signed(operands[1]));
  } else {
    for (const Expr operand : operands.subspan(1)) {
      code = format("{}({}, {})", expr.kind() == Expr::Kind::min ? "lesser" : "greater", code,
                    print_signed(operand));
    }
  }
  define(expr, code);
  return names_.at(expr);
}

std::string IndexPrinter::quotient(const std::string& numerator, Expr divisor, bool may_be_negative) {
  const bool is_literal = divisor.is_constant() && divisor.value() > 0 &&
                          divisor.value() <= (hoists_ ? kLargestUnhoisted : std::int64_t{1} << 30);
  if (is_literal && !may_be_negative) return format("UIndex({}) / {}", numerator, size(divisor));
  if (is_literal || divisor.has_index())
    return format("floor_divide({}, {})", numerator, print_signed(divisor));
  return format("{}({}, {})", may_be_negative ? "floor_divide" : "divide", numerator,
                arguments_.divisor(divisor));
}

std::string IndexPrinter::declare(std::string_view type, const std::string& code, bool varying) {
  const std::string name = fresh_name("v");
  if (!varying) {
    writer_.line("const {} {} = {};", type, name, code);
    return name;
  }
  writer_.line("{} {}[kWidth];", type, name);
  writer_.line("GK_LANES {}[l] = {};", name, code);
  return name + "[l]";
}

void IndexPrinter::define(Expr variable, const std::string& code) {
  if (!variable.is_constant()) names_[variable] = declare("UIndex", code, lanes_.varies(variable));
}

void IndexPrinter::split(std::string position, std::span<const kir::Axis> axes, bool varying) {
  while (!axes.empty() && axes.front().extent == 1) axes = axes.subspan(1);
  for (; axes.size() > 1; axes = axes.first(axes.size() - 1)) {
    const kir::Axis& axis = axes.back();
    if (axis.extent == 1) continue;
    const std::string rest =
        declare("UIndex", quotient(format("Index({})", position), axis.extent, false), varying);
    define(axis.variable, format("{} - {} * {}", position, rest, size(axis.extent)));
    position = rest;
  }
  if (!axes.empty()) define(axes.front().variable, position);
}

}  // namespace gk::gpu
