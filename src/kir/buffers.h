#pragma once

#include <optional>
#include <vector>

#include "kir/caches.h"
#include "kir/indexing.h"

namespace gk::kir {

/// A plan's buffers, and where in them each value is.
class Buffers {
 public:
  Buffers(Plan& plan, const ir::Module& module, std::span<const Cache> caches);

  /// New memory for `dims`, laid out in `order`.
  View allocate(bool is_static, DType type, const Dims& dims, const Ints& order);
  const View& output(std::size_t index) const { return outputs_[index]; }

  void assign(Value value, View view) { views_[value->id] = std::move(view); }
  /// Null unless the value is a parameter, a constant or already stored.
  const View* find(Value value);

  /// The status buffer, and the position in it of the flag for a bad index, or a failed check, at this
  /// instruction.
  std::pair<BufferId, std::int64_t> fault_flag(Value indexer, Expr limit);

  const Buffer& operator[](BufferId id) const { return plan_.buffers[id]; }

 private:
  View add(Buffer buffer, const Dims& dims, Dims strides);

  Plan& plan_;
  std::vector<std::optional<View>> views_;
  std::vector<View> outputs_;
  BufferId status_ = kNone;
};

inline Expr offset_at(const View& view, const Index& index) { return view.offset + dot(index, view.strides); }

}  // namespace gk::kir
