// Interning, and what an expression knows of itself.
#include "sym/expr.h"

#include <algorithm>
#include <atomic>
#include <mutex>
#include <numeric>
#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "sym/numbered.h"
#include "sym/polynomial.h"

namespace gk {
namespace {

using Kind = Expr::Kind;
using Node = Expr::Node;

std::atomic<std::int64_t> last_serial = 0;

struct NodeHash {
  std::size_t operator()(const Node& node) const noexcept { return node.hash; }
};

struct NodeEqual {
  bool operator()(const Node& a, const Node& b) const {
    return a.kind == b.kind && a.value == b.value && a.name == b.name && a.operands == b.operands &&
           a.range.low == b.range.low && a.range.high == b.range.high && a.hint == b.hint;
  }
};

const Node& unique(Node node) {
  node.hash = hash_text(mix_hash(static_cast<std::uint64_t>(node.kind), node.value), node.name);
  for (const Expr operand : node.operands) node.hash = mix_hash(node.hash, operand.hash());

  static std::mutex mutex;
  // Never destroyed: static objects elsewhere may hold expressions until the process ends.
  static auto& nodes = *new std::unordered_set<Node, NodeHash, NodeEqual>;
  const std::scoped_lock lock(mutex);
  return *nodes.insert(std::move(node)).first;
}

const Node& unique_constant(std::int64_t value) {
  return unique({.kind = Kind::constant, .value = value, .range = {value, value}, .hint = value});
}

const Node& constant_node(std::int64_t value) {
  static const Node* const kCommon[] = {&unique_constant(0), &unique_constant(1)};
  return value == 0 || value == 1 ? *kCommon[value] : unique_constant(value);
}

std::string to_factor_string(Expr expr) {
  return expr.kind() == Kind::sum || expr.kind() == Kind::product || expr.kind() == Kind::div
             ? "(" + to_string(expr) + ")"
             : to_string(expr);
}

std::string symbol_string(const std::string& name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '#' || c == '.';
  };
  const bool plain = !name.empty() && std::isdigit(static_cast<unsigned char>(name[0])) == 0 &&
                     std::all_of(name.begin(), name.end(), is_plain);
  return plain ? name : quote(name);
}

}  // namespace

Expr sym::intern(Kind kind, std::vector<Expr> operands) {
  // Every walk over an expression recurses, so this bounds the stack.
  constexpr int kDeepest = 600;
  Node node{.kind = kind, .range = operands.front().range()};
  Wide hint = operands.front().hint();
  for (std::size_t i = 0; i < operands.size(); ++i) {
    node.depth = std::max(node.depth, operands[i].node().depth + 1);
    node.has_index = node.has_index || operands[i].has_index();
    if (i == 0) continue;
    node.range = combine_ranges(kind, node.range, operands[i].range());
    hint = std::clamp<Wide>(combine_values(kind, hint, operands[i].hint()), -INT64_MAX, INT64_MAX);
  }
  if (node.depth > kDeepest) {
    fail(ErrorKind::unsupported, "a size is nested over {} operations deep: pin some dimensions", kDeepest);
  }
  node.hint = static_cast<std::int64_t>(hint);
  node.operands = std::move(operands);
  return Expr(unique(std::move(node)));
}

Expr::Expr(std::int64_t value) : node_(&constant_node(value)) {}

Expr Expr::symbol(std::string_view name, Range range, std::int64_t hint) {
  GK_ASSERT(range.low <= range.high);
  return Expr(unique({.kind = Kind::symbol,
                      .name = std::string(name),
                      .range = range,
                      .hint = std::clamp(hint, range.low, range.high)}));
}

Expr Expr::fresh(std::string_view prefix, Range range, std::int64_t hint) {
  Node node = symbol(prefix, range, hint).node();
  node.value = ++last_serial;
  node.name = format("{}#{}", prefix, node.value);
  return Expr(unique(std::move(node)));
}

std::int64_t sym::serial_of(Expr symbol) { return symbol.node().value; }

Expr sym::restore_symbol(std::string_view name, std::int64_t serial, Range range, std::int64_t hint) {
  for (std::int64_t last = last_serial; last < serial && !last_serial.compare_exchange_weak(last, serial);) {
  }
  Node node = Expr::symbol(name, range, hint).node();
  node.value = serial;
  return Expr(unique(std::move(node)));
}

Expr sym::late_symbol(std::string_view prefix, std::int64_t number, std::int64_t hint) {
  Node node = Expr::symbol(format("{}#{}", prefix, number), {}, hint).node();
  node.value = INT64_MAX / 2 + number;
  return Expr(unique(std::move(node)));
}

Expr Expr::index(int number, Expr extent) {
  if (extent == 1) return 0;
  const std::int64_t most = extent.range().high;
  return Expr(unique({.kind = Kind::index,
                      .value = number,
                      .operands = {extent},
                      .range = {0, most == INT64_MAX ? most : std::max<std::int64_t>(most, 1) - 1},
                      .depth = extent.node().depth + 1,
                      .has_index = true}));
}

Kind Expr::kind() const { return node_->kind; }
Range Expr::range() const { return node_->range; }
std::int64_t Expr::hint() const { return node_->hint; }
std::uint64_t Expr::hash() const { return node_->hash; }
bool Expr::has_index() const { return node_->has_index; }
const std::string& Expr::name() const { return node_->name; }
int Expr::number() const { return static_cast<int>(node_->value); }

std::span<const Expr> Expr::operands() const {
  return kind() == Kind::index ? std::span<const Expr>() : node_->operands;
}

std::optional<std::int64_t> Expr::constant() const {
  return is_constant() ? std::optional(node_->value) : std::nullopt;
}

std::int64_t Expr::value() const {
  GK_ASSERT(is_constant());
  return node_->value;
}

Expr Expr::extent() const {
  GK_ASSERT(kind() == Kind::index);
  return node_->operands.front();
}

bool Expr::contains(Expr atom) const {
  if (*this == atom) return true;
  if (node_->depth <= atom.node_->depth || (atom.has_index() && !has_index())) return false;
  const std::span<const Expr> parts = operands();
  return std::any_of(parts.begin(), parts.end(), [&](Expr part) { return part.contains(atom); });
}

std::int64_t Expr::known_divisor() const {
  switch (kind()) {
    case Kind::constant: return value() == INT64_MIN ? INT64_MIN / -2 : std::abs(value());
    case Kind::product: return operands().front().is_constant() ? operands().front().known_divisor() : 1;
    case Kind::sum:
    case Kind::min:
    case Kind::max:
    case Kind::stretch: {
      std::int64_t divisor = 0;
      for (const Expr operand : operands()) divisor = std::gcd(divisor, operand.known_divisor());
      return divisor;
    }
    default: return 1;
  }
}

void collect_variables(Expr expr, std::vector<Expr>& variables) {
  if (expr.kind() == Kind::symbol || expr.kind() == Kind::index) {
    if (std::find(variables.begin(), variables.end(), expr) == variables.end()) variables.push_back(expr);
  }
  for (const Expr operand : expr.operands()) collect_variables(operand, variables);
}

std::string to_string(Expr expr) {
  const std::span<const Expr> operands = expr.operands();
  std::string text;
  switch (expr.kind()) {
    case Kind::constant: return std::to_string(expr.value());
    case Kind::symbol: return symbol_string(expr.name());
    case Kind::index: return format("i{}", expr.number());
    case Kind::div: return to_factor_string(operands[0]) + "/" + to_factor_string(operands[1]);
    case Kind::min: return format("min({})", join(operands));
    case Kind::max: return format("max({})", join(operands));
    case Kind::stretch: return format("stretch({})", join(operands));
    case Kind::product:
      for (const Expr factor : operands) text += (text.empty() ? "" : "*") + to_factor_string(factor);
      return text.starts_with("-1*") ? "-" + text.substr(3) : text;
    case Kind::sum:
      for (const Expr term : operands) {
        const std::string part = to_string(term);
        text += (text.empty() || part.starts_with('-') ? "" : "+") + part;
      }
  }
  return text;
}

std::string to_string(const Dims& dims) { return "{" + join(dims) + "}"; }

Dims to_dims(std::span<const std::int64_t> sizes) { return {sizes.begin(), sizes.end()}; }

std::optional<std::vector<std::int64_t>> to_constants(std::span<const Expr> dims) {
  std::vector<std::int64_t> sizes;
  for (const Expr dim : dims) {
    if (!dim.is_constant()) return std::nullopt;
    sizes.push_back(dim.value());
  }
  return sizes;
}

Dims dense_strides(std::span<const Expr> dims) {
  Dims strides(dims.size(), 1);
  for (std::size_t i = dims.size(); i > 1; --i) strides[i - 2] = strides[i - 1] * dims[i - 1];
  return strides;
}

}  // namespace gk
