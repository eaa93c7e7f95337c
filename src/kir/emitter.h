#pragma once

#include <map>
#include <optional>
#include <unordered_map>

#include "kir/buffers.h"
#include "kir/fusion.h"
#include "kir/legalize.h"

namespace gk::kir {

/// Writes the nodes of one kernel, by inlining values down to those that are in memory.
class Emitter {
 public:
  /// `nest` holds the kernel's reductions, and `epilogue` its anchor, if it has any.
  Emitter(Buffers& buffers, const Ancestry& ancestry, LoopNest nest = {}, const Epilogue* epilogue = nullptr)
      : buffers_(buffers), ancestry_(ancestry), nest_(std::move(nest)), epilogue_(epilogue) {}

  /// One element of a value. Where `guard` is false, the index may be out of bounds and nothing is read.
  NodeId element(Value value, const Index& index, NodeId guard = kNone);
  /// An index variable that holds the integer `position`, checked on behalf of a gather or scatter.
  Expr bind_position(Value indexer, NodeId position, Expr limit);
  void store(const View& view, const Index& index, NodeId node, std::optional<Fn> combine = std::nullopt);
  /// Counts an instruction towards the kernel's name and origins.
  void credit(Value value);

  /// The sizes of the pieces of a wide concat that runs along `variable`. The nodes are then unusable: each
  /// piece needs a kernel of its own.
  struct Split {
    Expr variable;
    Dims sizes;
  };
  void allow_split(Index variables) { splittable_ = std::move(variables); }
  const std::optional<Split>& split() const { return split_; }

  Kernel& kernel() { return kernel_; }
  Kernel finish();

 private:
  NodeId add(Node node);
  NodeId constant(DType type, const Tensor& value);
  NodeId zero(DType type);
  NodeId apply(Fn fn, std::vector<NodeId> args);
  NodeId convert(NodeId node, DType type);
  NodeId size_node(Expr expr);

  NodeId compute(Value value, const Index& index, NodeId guard);
  NodeId compute_map(Value value, const Index& index, NodeId guard);
  NodeId compute_sizes(Value value, const Index& index);
  NodeId compute_pieces(Value value, const Index& index, NodeId guard);
  NodeId compute_gather(Value value, const Index& index, NodeId guard);
  bool request_split(Value concat, const Index& index);

  Buffers& buffers_;
  const Ancestry& ancestry_;
  LoopNest nest_;
  const Epilogue* epilogue_;
  Kernel kernel_;
  std::vector<std::string_view> name_parts_;
  std::map<std::pair<int, NodeId>, std::vector<std::pair<Index, NodeId>>> elements_;  ///< By value and guard.
  int positions_ = 0;
  Index splittable_;
  std::optional<Split> split_;
};

}  // namespace gk::kir
