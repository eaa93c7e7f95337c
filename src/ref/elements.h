// Runs of elements as double or int64, the only two types that the reference computes in.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "base/tensor.h"
#include "ir/op.h"

namespace gk::ref {

/// Elements [first, first + count) of a tensor. An int64 holds the bits of a uint64.
void load(const Tensor& tensor, std::int64_t first, std::int64_t count, double* values);
void load(const Tensor& tensor, std::int64_t first, std::int64_t count, std::int64_t* values);
void store(Tensor& tensor, std::int64_t first, std::int64_t count, const double* values);
void store(Tensor& tensor, std::int64_t first, std::int64_t count, const std::int64_t* values);

template <class Number>
std::vector<Number> load(const Tensor& tensor, std::int64_t first, std::int64_t count) {
  std::vector<Number> values(count);
  load(tensor, first, count, values.data());
  return values;
}

/// `tensor` itself if it has that type.
Tensor converted(const Tensor& tensor, DType type);

/// Covers [0, count) with calls of `task(first, last)`, in parallel if that pays. `cost` is roughly the
/// number of operations for one item.
void for_ranges(std::int64_t count, std::int64_t cost,
                const std::function<void(std::int64_t, std::int64_t)>& task);

/// One element of a map. Operands that `fn` lacks are ignored; `type` is that of the integer operands.
double apply(ir::Fn fn, DType type, double a, double b, double c = 0);
std::int64_t apply(ir::Fn fn, DType type, std::int64_t a, std::int64_t b, std::int64_t c = 0);

}  // namespace gk::ref
