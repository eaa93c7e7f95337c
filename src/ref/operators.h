// The operators behind ref::evaluate.
#pragma once

#include <span>
#include <string>

#include "ir/module.h"

namespace gk::ref {

/// One instruction at known sizes.
struct Call {
  const ir::Instruction& instruction;
  std::span<const Tensor> inputs;
  Bindings& sizes;

  const ir::Attributes& attributes() const { return instruction.attributes; }
  Ints shape() const { return sizes(instruction.dims()); }
  /// The result, uninitialised.
  Tensor allocate() const { return {instruction.dtype(), shape()}; }
  /// Gives the one symbol in `defines` its value.
  void define(std::int64_t value) const;
  /// Fails the run, naming the node.
  [[noreturn]] void reject(const std::string& problem) const;
};

/// The product of shape[first..last).
std::int64_t span_size(const Ints& shape, std::size_t first, std::size_t last);
/// Steps a row-major position, wrapping round at the end.
void advance(Ints& position, const Ints& shape);
Ints position_of(std::int64_t index, const Ints& shape);
Tensor permuted(const Tensor& x, const Ints& permutation);

// custom.cpp
Tensor custom(const Call& call);

// elementwise.cpp
Tensor map(const Call& call);

// movement.cpp
Tensor view(const Call& call);
Tensor pad(const Call& call);
Tensor concat(const Call& call);
Tensor gather(const Call& call);
Tensor scatter(const Call& call);

// rows.cpp
Tensor reduce(const Call& call);
Tensor scan(const Call& call);
Tensor topk(const Call& call);
Tensor softmax(const Call& call);
Tensor norm(const Call& call);
Tensor attention(const Call& call);

// products.cpp
Tensor matmul(const Call& call);
Tensor convolution(const Call& call);

// selection.cpp
Tensor nonzero(const Call& call);
Tensor nms(const Call& call);
Tensor random(const Call& call);

}  // namespace gk::ref
