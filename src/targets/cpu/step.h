// A kernel, planned for one set of sizes.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>

#include "kir/plan.h"
#include "targets/cpu/simd/simd.h"

namespace gk::cpu {

class WeightCache;

/// Addresses by kir::BufferId.
using Buffers = std::span<std::byte* const>;

/// What a step is planned from. A step keeps no reference to the kernel or the sizes.
struct Site {
  const kir::Plan& plan;
  const kir::Kernel& kernel;
  const Bindings& sizes;
  InstructionSet instructions;
};

/// It holds no address but those of constants, so it serves every frame with its sizes.
class Step {
 public:
  virtual ~Step() = default;
  virtual std::string describe() const = 0;
  virtual std::size_t scratch_bytes() const { return 0; }
  /// Packs constant operands, or finds them packed. It comes before any run, and may be repeated.
  virtual void prepare(Buffers /*buffers*/, WeightCache& /*weights*/) {}
  virtual void run(Buffers buffers, std::byte* scratch) const = 0;
};

/// A kir::View at known sizes.
struct Array {
  Array() = default;
  Array(const kir::View& view, const Bindings& sizes)
      : buffer(view.buffer),
        type(view.type),
        offset(sizes(view.offset)),
        dims(sizes(view.dims)),
        strides(sizes(view.strides)) {}

  /// The address `elements` past the first element.
  std::byte* at(Buffers buffers, Index elements = 0) const {
    return buffers[buffer] + (offset + elements) * static_cast<Index>(size_of(type));
  }
  /// Whether neighbours along the axis are neighbours in memory.
  bool is_dense(std::size_t axis) const { return dims[axis] <= 1 || strides[axis] == 1; }

  kir::BufferId buffer = kir::kNone;
  DType type = DType::f32;
  Index offset = 0;
  Ints dims;
  Ints strides;
};

}  // namespace gk::cpu
