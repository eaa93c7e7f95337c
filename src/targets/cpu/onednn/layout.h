// Describes memory to oneDNN.
#pragma once

#include <array>
#include <span>

#include "base/tensor.h"
#include "targets/cpu/onednn/library.h"

namespace gk::cpu::onednn {

/// oneDNN takes arrays of a fixed length.
Ints padded(Ints numbers);

int type_code(DType type);

Owned describe_layout(const Library& library, DType type, const Ints& dims, const Ints& strides);

/// The operands of one call.
class Arguments {
 public:
  static constexpr std::size_t kMost = 16;

  explicit Arguments(const Library& library) : library_(library) {}
  Arguments(const Arguments&) = delete;
  Arguments& operator=(const Arguments&) = delete;
  ~Arguments();

  void add(std::int32_t role, Handle layout, const void* address);
  std::span<const Argument> list() const { return {items_.data(), count_}; }

 private:
  const Library& library_;
  std::array<Argument, kMost> items_{};
  std::size_t count_ = 0;
};

}  // namespace gk::cpu::onednn
