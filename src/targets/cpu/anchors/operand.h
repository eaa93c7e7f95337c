// An operand of an anchor, in the layout that its kernel wants.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "targets/cpu/step.h"

namespace gk::cpu {

/// Rearranged constants, which the steps for all sizes share.
class WeightCache {
 public:
  /// The `bytes` made from `source` in the way that `layout` stands for. `fill` makes them if they are new.
  std::byte* get(kir::BufferId source, Ints layout, std::size_t bytes,
                 const std::function<void(std::byte*)>& fill);

 private:
  std::map<std::pair<kir::BufferId, Ints>, std::shared_ptr<std::byte>> entries_;
};

/// A dense copy of an array that may reach past its data, as it does for padding.
struct Relayout {
  /// The element is 0 unless 0 <= offset + scale * position[major] + position[minor] < limit.
  struct Guard {
    Index minor = 0;
    Index offset = 0;
    Index limit = 0;
    Index major = 0;
    Index scale = 0;
  };

  Array source;
  DType type = DType::f32;
  std::vector<Guard> guards;

  /// Equal for equal relayouts.
  Ints key() const;
};

/// Moves axis 1 to the end.
Array channels_last(Array array);

/// [o, window..., c] as [group, window..., c, o in the group].
Array grouped_weights(Array w, Index groups);

/// [lead..., columns] as [lead..., panel, rest..., width], where `rest` are the last `summed` leading axes.
Relayout as_panels(Array matrix, std::size_t summed, Index width, DType type);

/// What the operands of a product are packed as.
struct Packing {
  DType a = DType::f32;
  DType b = DType::f32;
};
/// 8-bit integers go in fours if they can, or in pairs of int16, or else in fp32. The summed axis is made of
/// dense runs of `run` elements.
Packing choose_packing(const Site& site, DType a, const kir::View& b, Index run);

/// How many neighbours along the summed axis share the place of one float.
inline Index packed_together(DType b) { return b == DType::i8 ? 4 : b == DType::i16 ? 2 : 1; }
/// Makes those neighbours in memory.
Relayout interleaved(Relayout panels);

/// Whether a left operand with a dense last axis needs no copy to be of this packed type.
bool is_readable_as(const Array& array, DType type);

/// Whether the view shows the same constant elements at all sizes.
bool is_fixed(const kir::Plan& plan, const kir::View& view);

class Operand {
 public:
  /// Used where it lies.
  explicit Operand(Array array) : layout_{.source = std::move(array)}, copied_(false) {
    layout_.type = layout_.source.type;
  }
  /// Copied in each run. A whole vector can be read at any element of a copy.
  Operand(InstructionSet instructions, Relayout layout);
  /// Copied only once if the view that `layout` was made from is fixed.
  static Operand weights(const Site& site, const kir::View& view, Relayout layout);

  DType type() const { return layout_.type; }
  /// Of what `fetch` gives.
  Ints strides() const;

  Index elements() const { return element_count(layout_.source.dims); }

  std::size_t scratch_bytes() const { return copy_ ? bytes() : 0; }
  void prepare(Buffers buffers, WeightCache& weights);
  const std::byte* fetch(Buffers buffers, std::byte* scratch) const;
  /// Numbers that are kept beside prepared constants. `fill` makes them once, and may change the constants.
  const std::int32_t* companion(WeightCache& weights, Index number, Index count,
                                const std::function<void(std::byte*, std::int32_t*)>& fill) const;

 private:
  std::size_t bytes() const;

  Relayout layout_;
  bool copied_ = true;
  InstructionSet instructions_{};
  std::unique_ptr<Step> copy_;
  Tensor literal_;
  std::byte* packed_ = nullptr;
};

}  // namespace gk::cpu
