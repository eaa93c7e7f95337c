#include "ir/match.h"

#include <algorithm>
#include <span>

#include "base/error.h"
#include "ir/print.h"

namespace gk::ir::match {

struct Matcher::Node {
  enum class Kind : std::uint8_t { test, bind, args, arg, either_arg, skip, any_of, none_of };
  Kind kind = Kind::test;
  std::vector<Matcher> parts;
  std::function<bool(Value)> test;  ///< Of a test or skip.
  std::string name;                 ///< Of a bind.
  std::size_t first = 0;            ///< The operands of arg and either_arg.
  std::size_t second = 0;
};

namespace {

using Kind = Matcher::Node::Kind;

Matcher make(Matcher::Node node) { return Matcher(std::make_shared<const Matcher::Node>(std::move(node))); }

}  // namespace

/// A depth-first search over a stack of goals. A choice is undone when any later goal fails, so a name bound
/// deep in one operand can decide the operand order of another.
class Matcher::Search {
 public:
  explicit Search(Captures& captures) : captures_(captures) {}

  /// Whether `parts` all match `value`, and then the goals that were waiting can be met.
  bool all(std::span<const Matcher> parts, Value value) {
    return attempt(parts.size(), [&](std::size_t i) { return Goal{parts[i].node_.get(), value}; });
  }

 private:
  struct Goal {
    const Node* node;
    Value value;
  };

  bool attempt(std::size_t count, const auto& goal_at) {
    const std::size_t depth = goals_.size();
    for (std::size_t i = count; i-- > 0;) goals_.push_back(goal_at(i));
    if (solve()) return true;
    goals_.resize(depth);
    return false;
  }

  bool each(std::span<const Matcher> parts, std::span<const Value> values) {
    return parts.size() == values.size() &&
           attempt(parts.size(), [&](std::size_t i) { return Goal{parts[i].node_.get(), values[i]}; });
  }

  bool either(std::span<const Matcher> parts, Value a, Value b) {
    return each(parts, Values{a, b}) || (a != b && each(parts, Values{b, a}));
  }

  /// Leaves the goals as it found them if it fails.
  bool solve() {
    if (goals_.empty()) return true;
    const Goal goal = goals_.back();
    goals_.pop_back();
    if (expand(*goal.node, goal.value)) return true;
    goals_.push_back(goal);
    return false;
  }

  bool bind(const Node& node, Value value) {
    if (const Value earlier = captures_[node.name]) return earlier == value && all(node.parts, value);
    captures_.entries_.emplace_back(node.name, value);
    if (all(node.parts, value)) return true;
    captures_.entries_.pop_back();
    return false;
  }

  bool expand(const Node& node, Value value) {
    const Values& operands = value->inputs;
    switch (node.kind) {
      case Kind::test: return node.test(value) && all(node.parts, value);
      case Kind::bind: return bind(node, value);
      case Kind::args:
        return value->is(Op::map) && is_commutative(value->attributes.fn())
                   ? either(node.parts, operands[0], operands[1])
                   : each(node.parts, operands);
      case Kind::arg: return node.first < operands.size() && all(node.parts, operands[node.first]);
      case Kind::either_arg:
        return std::max(node.first, node.second) < operands.size() &&
               either(node.parts, operands[node.first], operands[node.second]);
      case Kind::skip:
        while (!value->inputs.empty() && node.test(value)) value = value->inputs[0];
        return all(node.parts, value);
      case Kind::any_of:
        return std::ranges::any_of(node.parts, [&](const Matcher& part) { return all({&part, 1}, value); });
      case Kind::none_of:
        return std::ranges::none_of(node.parts,
                                    [&](const Matcher& part) { return part.match(value).has_value(); }) &&
               solve();
    }
    return false;
  }

  Captures& captures_;
  std::vector<Goal> goals_;
};

Value Captures::operator[](std::string_view name) const {
  for (const auto& [bound, value] : entries_) {
    if (bound == name) return value;
  }
  return nullptr;
}

Matcher Matcher::with(std::vector<Matcher> parts) const {
  const Kind kind = node_->kind;
  if (kind == Kind::args || kind == Kind::any_of || kind == Kind::none_of) {
    parts.insert(parts.begin(), *this);
    return all_of(std::move(parts));
  }
  Node node = *node_;
  node.parts.insert(node.parts.end(), parts.begin(), parts.end());
  if (kind == Kind::either_arg && node.parts.size() != 2) {
    fail(ErrorKind::invalid_input, "either_arg takes 2 matchers, but was given {}", node.parts.size());
  }
  return make(std::move(node));
}

Matcher Matcher::bind(std::string name) const {
  return make({.kind = Kind::bind, .parts = {*this}, .name = std::move(name)});
}

std::optional<Captures> Matcher::match(Value value) const {
  // Most attempts end at the root's own test, which needs no search.
  if (node_->kind == Kind::test && !node_->test(value)) return std::nullopt;
  Captures captures;
  if (!Search(captures).all({this, 1}, value)) return std::nullopt;
  return captures;
}

Matcher any() {
  return where([](Value) { return true; });
}

Matcher where(std::function<bool(Value)> test) { return make({.test = std::move(test)}); }

Matcher name(std::string name) {
  return where([name = std::move(name)](Value value) { return operator_name(*value) == name; });
}

Matcher op(Op op) {
  return where([op](Value value) { return value->is(op); });
}

Matcher map(Fn fn, std::vector<Matcher> operands) {
  return where([fn](Value value) { return value->is(fn); })(args(std::move(operands)));
}

Matcher used_once() {
  return where([](Value value) { return value->used_once(); });
}

Matcher standard_shape() {
  return where([](Value value) { return !is_view(value->op) || value->is(Op::reshape); });
}

Matcher args(std::vector<Matcher> operands) {
  return make({.kind = Kind::args, .parts = std::move(operands)});
}

Matcher arg(std::size_t index) { return make({.kind = Kind::arg, .first = index}); }

Matcher either_arg(std::size_t first, std::size_t second) {
  return make({.kind = Kind::either_arg, .first = first, .second = second});
}

Matcher skip(Matcher through) {
  return make({.kind = Kind::skip, .test = [through = std::move(through)](Value value) {
                 return through.match(value).has_value();
               }});
}

Matcher any_of(std::vector<Matcher> parts) { return make({.kind = Kind::any_of, .parts = std::move(parts)}); }

Matcher all_of(std::vector<Matcher> parts) { return any().with(std::move(parts)); }

Matcher none_of(std::vector<Matcher> parts) {
  return make({.kind = Kind::none_of, .parts = std::move(parts)});
}

}  // namespace gk::ir::match
