#pragma once

#include <unordered_map>

#include "kir/buffers.h"
#include "kir/fusion.h"

namespace gk::kir {

/// Chooses where each stored value is written: in its output, in the concat that reads it, or in new memory.
class Destinations {
 public:
  Destinations(const ir::Module& module, const Capabilities& capabilities, const Placements& placements,
               std::span<const Cache> caches, Buffers& buffers);

  /// New memory is laid out in `order`. A value keeps the first answer that it gets.
  View of(Value value, const Ints& order);

  /// The output in which the value is computed, if any.
  std::optional<std::size_t> home(Value value) const;
  /// Whether the value is the output of a key/value cache.
  bool is_cache(Value value) const;
  /// Whether `piece` was written to `concat`, from `start` on.
  bool lies_in(Value piece, Value concat, Expr start) const;
  bool has_operand_in_place(Value value) const;

 private:
  /// Where in a concat one of its operands belongs.
  struct Host {
    Value concat;
    Expr start;
    bool is_there = false;
  };

  void offer_room(Value concat);
  std::optional<View> place_in_host(Value value, const Ints& order);
  const Host* settled_host(Value piece) const;

  const Placements& placements_;
  std::span<const Cache> caches_;
  Buffers& buffers_;
  std::int64_t alignment_;
  std::unordered_map<Value, std::size_t> homes_;
  std::unordered_map<Value, Host> hosts_;
  std::unordered_map<Value, View> chosen_;
};

}  // namespace gk::kir
