#include "ir/module.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "base/hash.h"
#include "ir/lineage.h"

namespace gk::ir {
namespace {

struct RelationHash {
  std::size_t operator()(const Requirement& r) const noexcept {
    return mix_hash(r.left.hash(), r.right.hash());
  }
};

struct SameRelation {
  bool operator()(const Requirement& a, const Requirement& b) const {
    return a.kind == b.kind && a.left == b.left && a.right == b.right;
  }
};

const Dims& defined_symbols(const Instruction& instruction) {
  static const Dims kNothing;
  return instruction.attributes.has("defines") ? instruction.attributes.dims("defines") : kNothing;
}

/// Searches from both ends: passes drop either the oldest or the newest users of a much-used constant.
void drop_use(Value value, Value user) {
  Values& users = value->users;
  for (std::size_t i = 0; i < users.size(); ++i) {
    for (const std::size_t at : {users.size() - 1 - i, i}) {
      if (users[at] != user) continue;
      users.erase(users.begin() + static_cast<std::ptrdiff_t>(at));
      return;
    }
  }
}

}  // namespace

struct Module::State {
  std::vector<std::unique_ptr<Instruction>> instructions;  ///< By id; null once freed.
  std::vector<bool> removed;
  Values parameters;
  Values checks;
  std::vector<Output> outputs;
  std::vector<Requirement> requirements;
  std::unordered_set<Requirement, RelationHash, SameRelation> relations;
  std::unordered_map<Expr, Value> definers;

  /// The definers of the symbols that an instruction mentions.
  Values size_sources(Value value) const {
    Values sources;
    if (definers.empty()) return sources;
    for (const Expr symbol : symbols_of(*value)) {
      const auto definer = definers.find(symbol);
      if (definer != definers.end() && definer->second != value) sources.push_back(definer->second);
    }
    return sources;
  }

  void unlink(Value value) {
    removed[value->id] = true;
    for (Value input : std::exchange(value->inputs, {})) drop_use(input, value);
    for (const Expr symbol : defined_symbols(*value)) {
      if (const auto known = definers.find(symbol); known != definers.end() && known->second == value)
        definers.erase(known);
    }
  }

  /// Whether it may matter even with no user. Only remove_dead_code can tell if a definer's symbols are used.
  bool is_pinned(Value value) const {
    const Dims& symbols = defined_symbols(*value);
    return value->is(Op::param) || value->is(Op::check) ||
           std::any_of(symbols.begin(), symbols.end(), [&](Expr symbol) {
             const auto definer = definers.find(symbol);
             return definer != definers.end() && definer->second == value;
           });
  }

  /// Removes `value` if nothing needs it, and likewise its operands. Gives what it removed.
  Values unlink_dead(Value value) {
    Values dead;
    for (Values pending{value}; !pending.empty();) {
      Value next = pending.back();
      pending.pop_back();
      if (!next->users.empty() || next->output_uses > 0 || removed[next->id] || is_pinned(next)) continue;
      pending.insert(pending.end(), next->inputs.begin(), next->inputs.end());
      unlink(next);
      dead.push_back(next);
    }
    return dead;
  }
};

Module::Module() : state_(std::make_unique<State>()) {}
Module::Module(Module&& other) noexcept = default;
Module& Module::operator=(Module&& other) noexcept = default;
Module::~Module() = default;

Module Module::clone() const {
  Module copy;
  Values copies(id_limit());
  for (Value value : sorted()) {
    Instruction twin{value->op,    {}, value->attributes, value->type,
                     value->tuple, {}, value->literal,    value->origin};
    for (Value input : value->inputs) twin.inputs.push_back(copies[input->id]);
    for (const auto& body : value->modules) twin.modules.push_back(std::make_shared<Module>(body->clone()));
    copies[value->id] = copy.add(std::move(twin));
  }
  for (const Output& output : outputs()) copy.add_output(output.name, copies[output.value->id]);
  for (const Requirement& requirement : requirements()) copy.require(requirement);
  return copy;
}

Value Module::add(Instruction instruction) {
  instruction.users.clear();
  instruction.output_uses = 0;
  instruction.id = id_limit();
  Value value =
      state_->instructions.emplace_back(std::make_unique<Instruction>(std::move(instruction))).get();
  state_->removed.push_back(false);
  for (Value input : value->inputs) input->users.push_back(value);
  if (value->is(Op::param)) state_->parameters.push_back(value);
  if (value->is(Op::check)) state_->checks.push_back(value);
  for (const Expr symbol : defined_symbols(*value)) state_->definers[symbol] = value;
  return value;
}

void Module::add_output(std::string name, Value value) {
  state_->outputs.push_back({std::move(name), value});
  ++value->output_uses;
}

void Module::set_output(std::size_t index, Value value) {
  --std::exchange(state_->outputs.at(index).value, value)->output_uses;
  ++value->output_uses;
}

void Module::set_input(Value user, std::size_t index, Value value) {
  GK_ASSERT(!is_removed(value));
  drop_use(std::exchange(user->inputs.at(index), value), user);
  value->users.push_back(user);
}

void Module::replace(Value from, Value to) {
  if (from == to) return;
  for (Value user : std::exchange(from->users, {})) {
    if (user == to) {
      from->users.push_back(user);
      continue;
    }
    *std::find(user->inputs.begin(), user->inputs.end(), from) = to;
    to->users.push_back(user);
  }
  for (std::size_t i = 0; from->output_uses > 0; ++i) {
    if (state_->outputs[i].value == from) set_output(i, to);
  }
  if (from->is(Op::check)) {
    // Whatever replaces a check takes over its duty.
    std::erase(state_->checks, from);
    state_->unlink(from);
  }
  const Values dead = state_->unlink_dead(from);
  if (Lineage* lineage = Lineage::current(); lineage != nullptr && !is_removed(to)) lineage->note(to, dead);
}

void Module::remove_if_dead(Value value) { state_->unlink_dead(value); }

bool Module::is_removed(Value value) const { return state_->removed[value->id]; }

void Module::remove_dead_code() {
  std::vector<bool> live(id_limit());
  const Values order = sorted();
  for (Value value : order) live[value->id] = true;
  for (Value value : order) std::erase_if(value->users, [&](Value user) { return !live[user->id]; });

  // Nothing will give a value to the symbols of dead definers.
  std::vector<Expr> orphans;
  for (const auto& [symbol, definer] : state_->definers) {
    if (!live[definer->id]) orphans.push_back(symbol);
  }
  for (const Expr symbol : orphans) state_->definers.erase(symbol);
  std::erase_if(state_->requirements, [&](const Requirement& requirement) {
    return std::any_of(orphans.begin(), orphans.end(), [&](Expr symbol) {
      return requirement.left.contains(symbol) || requirement.right.contains(symbol);
    });
  });

  for (int id = 0; id < id_limit(); ++id) {
    if (live[id]) continue;
    state_->instructions[id].reset();
    state_->removed[id] = true;
  }
}

Values Module::sorted() const {
  Values order = state_->parameters;
  std::vector<bool> seen(id_limit());
  for (Value parameter : order) seen[parameter->id] = true;

  Values roots = state_->checks;
  for (const Output& output : outputs()) roots.push_back(output.value);

  // Depth first, with its own stack, since a chain may be 100,000 instructions long.
  struct Visit {
    Value value;
    bool entered;
  };
  std::vector<Visit> stack;
  const auto schedule = [&](const Values& values) {
    for (auto value = values.rbegin(); value != values.rend(); ++value) {
      if (!seen[(*value)->id]) stack.push_back({*value, false});
    }
  };
  for (schedule(roots); !stack.empty();) {
    const auto [value, entered] = stack.back();
    stack.pop_back();
    if (entered) {
      order.push_back(value);
    } else if (!seen[value->id]) {
      seen[value->id] = true;
      stack.push_back({value, true});
      schedule(value->inputs);
      schedule(state_->size_sources(value));
    }
  }
  return order;
}

const Values& Module::parameters() const { return state_->parameters; }
const std::vector<Output>& Module::outputs() const { return state_->outputs; }
int Module::id_limit() const { return static_cast<int>(state_->instructions.size()); }

Values Module::added_since(int limit) const {
  Values added;
  for (int id = limit; id < id_limit(); ++id) {
    if (!state_->removed[id]) added.push_back(state_->instructions[id].get());
  }
  return added;
}

void Module::require(Requirement requirement) {
  if (state_->relations.insert(requirement).second) state_->requirements.push_back(std::move(requirement));
}

const std::vector<Requirement>& Module::requirements() const { return state_->requirements; }

void Module::truncate_requirements(std::size_t count) {
  for (; state_->requirements.size() > count; state_->requirements.pop_back()) {
    state_->relations.erase(state_->requirements.back());
  }
}

Value Module::definer(Expr symbol) const {
  const auto definer = state_->definers.find(symbol);
  return definer == state_->definers.end() ? nullptr : definer->second;
}

}  // namespace gk::ir
