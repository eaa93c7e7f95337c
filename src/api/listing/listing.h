// A program as MIGraphX shows it: ordered lists of instructions under its operators' names. Users build and
// edit this form. `lower` turns it into the IR, and `raise` comes back.
#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "api/listing/operation.h"
#include "api/listing/symbols.h"
#include "ir/module.h"

namespace gk::api {

struct Block;

/// It is an ir::Instruction so that the IR's matchers apply. Its inputs and users are all Nodes, and its type
/// is that of its first result.
struct Node : ir::Instruction {
  Operation operation;
  Block* block = nullptr;
  std::vector<Block*> bodies;
  /// For each result, an instruction without operands that has its type, and its value if that is known.
  std::vector<ir::Instruction> stand_ins;
  bool is_tuple = false;
  bool is_removed = false;

  const std::string& name() const { return operation.name; }
  const std::string& parameter_name() const { return operation.attributes.at("parameter").as_text(); }
};

using Nodes = std::vector<Node*>;

inline Node& node_of(ir::Value value) { return *static_cast<Node*>(value); }

/// A module, in MIGraphX's terms. It may use the instructions of those that run it.
struct Block {
  std::string name;
  Nodes nodes;             ///< As added, with removed ones. Use `order`.
  Node* result = nullptr;  ///< The "@return".
  std::vector<std::string> output_names;
  std::vector<ir::Requirement> requirements;  ///< Of the module that it was raised from.

  /// Each after what it uses, and otherwise as added. The "@return" is last.
  Nodes order() const;
  Nodes parameters() const;
  /// What the "@return" gives, or else the last instruction.
  Nodes outputs() const;
};

/// The instructions outside these blocks that they use.
Nodes captured_by(const std::vector<Block*>& blocks);

/// A change that throws leaves it as it was.
class Listing {
 public:
  Listing();
  Listing(const Listing&) = delete;
  Listing& operator=(const Listing&) = delete;

  Block& main() { return blocks_.front(); }
  const std::deque<Block>& blocks() const { return blocks_; }
  Block& block(const std::string& name);
  Block& add_block(const std::string& name);
  Symbols& symbols() { return symbols_; }
  const Symbols& symbols() const { return symbols_; }

  Node& add_parameter(Block& block, const std::string& name, const ir::Type& type);
  Node& add_literal(Block& block, const Tensor& value);
  /// At the end, or else before an instruction. Throws invalid_input if the operands do not fit.
  Node& add(Block& block, const Operation& operation, const Nodes& inputs,
            const std::vector<Block*>& bodies = {}, const Node* before = nullptr);
  Node& set_return(Block& block, const Nodes& outputs);
  /// Redirects the uses of `from`, but those that `to` is computed from, and removes what that leaves unused.
  void replace(Node& from, Node& to);

  /// Adds a node whose results are already known, unchecked.
  Node& adopt(Node node, const Node* before = nullptr);

 private:
  Node& link(Node node);

  std::deque<Block> blocks_;
  std::deque<Node> nodes_;
  Symbols symbols_;
};

/// What `value` is to an instruction that only needs its type and, if it is known, its value.
ir::Instruction stand_in_for(const ir::Instruction& value);

ir::Module lower(Listing& listing);
std::unique_ptr<Listing> raise(const ir::Module& module);

}  // namespace gk::api
