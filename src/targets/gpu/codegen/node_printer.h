// The nodes and stores of a kernel as device code, for loop kernels and epilogues alike.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "targets/gpu/codegen/index_printer.h"

namespace gk::gpu {

/// For each node, the nodes that must come before it: its operands, and those that bind its index variables.
std::vector<std::vector<kir::NodeId>> prerequisites_of(const kir::Kernel& kernel);

/// The bind_index nodes whose variables are in `expr`.
std::vector<kir::NodeId> binders_of(const kir::Kernel& kernel, Expr expr);

/// Prints each node when it is first needed in a block. The caller defines the variables of the axes, and
/// gives the values of reductions.
class NodePrinter {
 public:
  /// With `reduces_lanes`, the lanes lie along a reduce axis, so that they share each reduction's result.
  NodePrinter(const kir::Plan& plan, const kir::Kernel& kernel, Lanes lanes, bool reduces_lanes, bool hoists,
              Writer& writer, Arguments& arguments);

  IndexPrinter& indices() { return indices_; }
  const Lanes& lanes() const { return lanes_; }
  bool varies(kir::NodeId id) const { return varies_[id]; }
  /// The nodes that are not yet known among `roots` and their prerequisites, in order.
  std::vector<kir::NodeId> missing(std::span<const kir::NodeId> roots) const;
  /// The nodes that a store needs.
  std::vector<kir::NodeId> inputs_of(const kir::Store& store) const;

  /// The code that reads a node's value, in lane `l` if it varies.
  std::string value(kir::NodeId id);
  void set_value(kir::NodeId id, std::string code) { scope_.values[id] = std::move(code); }

  /// A load's stored elements: an array over the lanes if it varies, else one.
  std::string raw_type(kir::NodeId load) const;
  std::string read(kir::NodeId load);
  /// Makes a load take its stored elements from a variable.
  void supply(kir::NodeId load, std::string code) { scope_.supplied[load] = std::move(code); }

  /// What a store writes: a Vec of stored elements.
  std::string stored_vector(const kir::Store& store);
  /// Writes the store, once for each lane if `in_lanes`.
  void write(const kir::Store& store, bool in_lanes);

  /// Prints a block, whose variables are forgotten after it.
  void block(std::string_view head, const std::function<void()>& body);

 private:
  struct Scope {
    std::unordered_map<kir::NodeId, std::string> values;
    std::unordered_map<kir::NodeId, std::string> supplied;
  };

  void prepare_expressions();
  std::optional<Expr> start_of_run(kir::NodeId load) const;
  void emit(kir::NodeId id);
  std::string operation(kir::NodeId id);
  std::string application(const kir::Node& node);
  std::string binding(kir::NodeId id);
  std::vector<std::string> bounds_guards(Expr offset);
  std::string merge(const kir::Store& store, const std::string& address);

  const kir::Plan& plan_;
  const kir::Kernel& kernel_;
  Lanes lanes_;
  bool reduces_lanes_;
  Writer& writer_;
  Arguments& arguments_;
  IndexPrinter indices_;
  std::vector<std::vector<kir::NodeId>> prerequisites_;
  std::vector<Expr> exprs_;  ///< Of the nodes, in terms of lanes.
  std::vector<bool> varies_;
  Scope scope_;
};

}  // namespace gk::gpu
