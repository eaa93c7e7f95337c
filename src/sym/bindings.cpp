// Evaluation.
#include <algorithm>

#include "base/error.h"
#include "sym/polynomial.h"

namespace gk {

using Kind = Expr::Kind;

sym::Wide sym::combine_values(Kind kind, Wide a, Wide b) {
  switch (kind) {
    case Kind::sum: return a + b;
    case Kind::product: return a * b;
    case Kind::min: return std::min(a, b);
    case Kind::max: return std::max(a, b);
    case Kind::stretch: return a == 1 ? b : a;
    default: return b == 0 ? 0 : a / b - static_cast<Wide>(a % b != 0 && (a < 0) != (b < 0));
  }
}

void Bindings::set(Expr variable, std::int64_t value) {
  for (auto& [known, old] : values_) {
    if (known == variable) {
      old = value;
      return;
    }
  }
  values_.emplace_back(variable, value);
}

std::optional<std::int64_t> Bindings::find(Expr variable) const {
  for (const auto& [known, value] : values_) {
    if (known == variable) return value;
  }
  return std::nullopt;
}

std::int64_t Bindings::operator()(Expr expr) const {
  const Expr::Node& node = expr.node();
  if (node.kind == Kind::constant) return node.value;
  if (node.kind == Kind::symbol || node.kind == Kind::index) {
    if (const auto value = find(expr)) return *value;
    fail(ErrorKind::internal, "the size {} has no value yet", expr);
  }
  sym::Wide value = (*this)(node.operands.front());
  for (std::size_t i = 1; i < node.operands.size(); ++i) {
    value = sym::combine_values(node.kind, value, (*this)(node.operands[i]));
    if (value != static_cast<std::int64_t>(value)) {
      fail(ErrorKind::invalid_input, "at these input sizes, {} does not fit in 64 bits", expr);
    }
  }
  return static_cast<std::int64_t>(value);
}

std::vector<std::int64_t> Bindings::operator()(std::span<const Expr> dims) const {
  std::vector<std::int64_t> sizes;
  sizes.reserve(dims.size());
  for (const Expr dim : dims) sizes.push_back((*this)(dim));
  return sizes;
}

}  // namespace gk
