#include "api/listing/listing.h"

#include <algorithm>
#include <unordered_set>

#include "api/listing/call.h"
#include "base/error.h"

namespace gk::api {
namespace {

using ir::Op;

Nodes inputs_of(const Node& node) {
  Nodes inputs;
  for (const ir::Value input : node.inputs) inputs.push_back(&node_of(input));
  return inputs;
}

Nodes needs_of(const Node& node) {
  Nodes needs = inputs_of(node);
  for (Node* captured : captured_by(node.bodies)) needs.push_back(captured);
  return needs;
}

bool runs(const Block& block, const Block& other) {
  return &block == &other || std::ranges::any_of(block.nodes, [&](const Node* node) {
    return std::ranges::any_of(node->bodies, [&](const Block* body) { return runs(*body, other); });
  });
}

void check_usable(const Block& block, const Nodes& inputs) {
  for (const Node* input : inputs) {
    if (input->is_removed) fail(ErrorKind::invalid_input, "this {} has been replaced", input->name());
    if (input == input->block->result) fail(ErrorKind::invalid_input, "a @return is no operand");
    if (input->block != &block && (block.name == "main" || runs(block, *input->block))) {
      fail(ErrorKind::invalid_input, "module {} cannot use an instruction of module {}", quote(block.name),
           quote(input->block->name));
    }
  }
}

void drop_inputs(Node& node) {
  for (const ir::Value input : std::exchange(node.inputs, {}))
    input->users.erase(std::ranges::find(input->users, &node));
  node.is_removed = true;
}

/// Whether it matters even with no user.
bool is_pinned(const Node& node) {
  return node.is(Op::param) || node.name() == format("{}check", kOwnPrefix) ||
         node.operation.attributes.find("defines") != nullptr;
}

void remove_unused(Node& root) {
  for (Nodes pending{&root}; !pending.empty();) {
    Node& node = *pending.back();
    pending.pop_back();
    if (node.is_removed || !node.users.empty() || is_pinned(node)) continue;
    for (Node* input : inputs_of(node)) pending.push_back(input);
    drop_inputs(node);
  }
}

std::unordered_set<const Node*> cone_of(Node& root) {
  std::unordered_set<const Node*> cone{&root};
  for (Nodes pending{&root}; !pending.empty();) {
    const Node& node = *pending.back();
    pending.pop_back();
    for (Node* need : needs_of(node)) {
      if (cone.insert(need).second) pending.push_back(need);
    }
  }
  return cone;
}

bool may_be_alike(const ir::Type& a, const ir::Type& b) {
  return a.dtype == b.dtype &&
         std::ranges::equal(a.dims, b.dims, [](Expr x, Expr y) { return !provably_ne(x, y); });
}

/// Lets matchers try the operands of these in either order.
std::optional<ir::Fn> commutative_function(const std::string& name) {
  for (const ir::Fn fn : {ir::Fn::add, ir::Fn::mul, ir::Fn::min, ir::Fn::max, ir::Fn::equal}) {
    if (name == to_string(fn)) return fn;
  }
  return {};
}

}  // namespace

Nodes Block::order() const {
  Nodes sorted;
  std::unordered_set<const Node*> seen;
  // With its own stack, since a chain may be very long.
  std::vector<std::pair<Node*, bool>> stack;
  const auto schedule = [&](const Nodes& list) {
    for (auto node = list.rbegin(); node != list.rend(); ++node) {
      if ((*node)->block == this && !(*node)->is_removed) stack.emplace_back(*node, false);
    }
  };
  for (schedule(nodes); !stack.empty();) {
    const auto [node, is_ready] = stack.back();
    stack.pop_back();
    if (is_ready) {
      sorted.push_back(node);
    } else if (seen.insert(node).second) {
      stack.emplace_back(node, true);
      schedule(needs_of(*node));
    }
  }
  if (result != nullptr) sorted.push_back(result);
  return sorted;
}

Nodes Block::parameters() const {
  Nodes found = nodes;
  std::erase_if(found, [](const Node* node) { return !node->is(Op::param); });
  return found;
}

Nodes Block::outputs() const {
  if (result != nullptr) return inputs_of(*result);
  const auto is_computed = [](const Node* node) { return !node->name().starts_with('@'); };
  const auto last = std::find_if(nodes.rbegin(), nodes.rend(), is_computed);
  if (last != nodes.rend()) return {*last};
  return nodes.empty() ? Nodes() : Nodes{nodes.back()};
}

Nodes captured_by(const std::vector<Block*>& blocks) {
  Nodes captured;
  for (const Block* block : blocks) {
    for (const Node* node : block->order()) {
      for (Node* need : needs_of(*node)) {
        if (need->block != block && std::ranges::count(captured, need) == 0) captured.push_back(need);
      }
    }
  }
  return captured;
}

ir::Instruction stand_in_for(const ir::Instruction& value) {
  if (!value.is(Op::constant) && !value.is(Op::dim_value))
    return {.op = Op::param, .attributes = {{"name", "operand"}}, .type = value.type};
  return {.op = value.op, .attributes = value.attributes, .type = value.type, .literal = value.literal};
}

Listing::Listing() { add_block("main"); }

Block& Listing::block(const std::string& name) {
  const auto found = std::ranges::find(blocks_, name, &Block::name);
  if (found == blocks_.end()) fail(ErrorKind::invalid_input, "the program has no module {}", quote(name));
  return *found;
}

Block& Listing::add_block(const std::string& name) {
  if (std::ranges::count(blocks_, name, &Block::name) > 0)
    fail(ErrorKind::invalid_input, "the program already has a module {}", quote(name));
  return blocks_.emplace_back(Block{.name = name});
}

Node& Listing::link(Node node) {
  Node& added = nodes_.emplace_back(std::move(node));
  added.id = static_cast<int>(nodes_.size()) - 1;
  if (added.origin.empty()) added.origin = format("{}@{}", added.name(), added.id);
  if (!added.stand_ins.empty()) added.type = added.stand_ins[0].type;
  if (!added.name().starts_with('@')) added.op = Op::custom;
  if (const auto fn = commutative_function(added.name()); fn && added.inputs.size() == 2) {
    added.op = Op::map;
    added.attributes = {{"fn", *fn}};
  }
  for (const ir::Value input : added.inputs) input->users.push_back(&added);
  for (const ir::Instruction& result : added.stand_ins) {
    for (const Expr size : result.dims()) symbols_.learn(size);
  }
  return added;
}

Node& Listing::adopt(Node node, const Node* before) {
  Node& added = link(std::move(node));
  Nodes& nodes = added.block->nodes;
  nodes.insert(before == nullptr ? nodes.end() : std::ranges::find(nodes, before), &added);
  return added;
}

Node& Listing::add_parameter(Block& block, const std::string& name, const ir::Type& type) {
  for (const Node* parameter : block.parameters()) {
    if (parameter->parameter_name() == name)
      fail(ErrorKind::invalid_input, "module {} already has a parameter {}", quote(block.name), quote(name));
  }
  Node node{{.op = Op::param, .type = type, .origin = name}, {"@param"}, &block};
  node.operation.attributes.set("parameter", Setting::of(name));
  node.stand_ins.push_back(stand_in_for(node));
  return adopt(std::move(node));
}

Node& Listing::add_literal(Block& block, const Tensor& value) {
  Node node{{.op = Op::constant, .type = {value.type(), to_dims(value.shape())}, .literal = value},
            {"@literal"},
            &block};
  node.stand_ins.push_back(stand_in_for(node));
  return adopt(std::move(node));
}

Node& Listing::add(Block& block, const Operation& operation, const Nodes& inputs,
                   const std::vector<Block*>& bodies, const Node* before) {
  check_usable(block, inputs);
  if (before != nullptr && before->block != &block)
    fail(ErrorKind::invalid_input, "the place to insert at is not in module {}", quote(block.name));
  for (const Block* body : bodies) {
    if (body == &main() || runs(*body, block))
      fail(ErrorKind::invalid_input, "module {} cannot run module {}", quote(block.name), quote(body->name));
  }
  Node node{{.inputs = {inputs.begin(), inputs.end()}}, operation, &block, bodies};

  // A trial on stand-ins gives the types.
  ir::Module trial;
  Scope scope(trial, symbols_);
  for (const Node* need : needs_of(node)) scope.stand_in(*need);
  const Results results = scope.lower(node);
  for (const ir::Value value : results.values) node.stand_ins.push_back(stand_in_for(*value));
  node.is_tuple = results.is_tuple;
  return adopt(std::move(node), before);
}

Node& Listing::set_return(Block& block, const Nodes& outputs) {
  check_usable(block, outputs);
  Node node{{.op = Op::custom, .inputs = {outputs.begin(), outputs.end()}}, {"@return"}, &block};
  std::vector<std::string> names;
  Nodes earlier = block.result != nullptr ? block.outputs() : Nodes();
  for (Node* output : outputs) {
    if (output->stand_ins.empty())
      fail(ErrorKind::invalid_input, "{} has no value to return", output->name());
    // An output keeps its name if it stays, wherever it moves.
    const std::size_t place = std::ranges::find(earlier, output) - earlier.begin();
    const bool stays = place < std::min(earlier.size(), block.output_names.size());
    names.push_back(stays ? block.output_names[place] : "");
    if (stays) earlier[place] = nullptr;
  }
  if (!outputs.empty()) node.type = outputs[0]->type;
  if (block.result != nullptr) drop_inputs(*block.result);
  block.output_names = names;
  block.result = &link(std::move(node));
  return *block.result;
}

void Listing::replace(Node& from, Node& to) {
  check_usable(*from.block, {&from, &to});
  if (from.block->result == nullptr)
    fail(ErrorKind::invalid_input, "module {} has no return: add that first", quote(from.block->name));
  if (from.is_tuple != to.is_tuple ||
      (from.stand_ins.size() > 1 && to.stand_ins.size() != from.stand_ins.size()) || to.stand_ins.empty() ||
      !may_be_alike(from.type, to.type)) {
    fail(ErrorKind::invalid_input, "cannot replace {}, which gives {}, by {}, which gives {}", from.name(),
         from.type, to.name(), to.type);
  }
  const std::unordered_set<const Node*> cone = cone_of(to);
  if (&from == &to) return;
  for (const ir::Value user : std::exchange(from.users, {})) {
    const bool stays = cone.contains(&node_of(user));
    if (!stays) *std::ranges::find(user->inputs, &from) = &to;
    (stays ? from : to).users.push_back(user);
  }
  remove_unused(from);
}

}  // namespace gk::api
