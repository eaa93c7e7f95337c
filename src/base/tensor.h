#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "base/dtype.h"

namespace gk {

using Ints = std::vector<std::int64_t>;

/// The product of `shape`. Throws if a size is negative or the product overflows.
std::int64_t element_count(std::span<const std::int64_t> shape);

/// Row-major strides, in elements.
Ints dense_strides(std::span<const std::int64_t> shape);

/// Keeps the bytes of tensors alive.
class Storage {
 public:
  virtual ~Storage() = default;
  /// Says that a range was read and is not needed soon. A mapped file drops the pages from resident memory.
  virtual void release_pages(std::span<const std::byte> /*range*/) const {}
};

/// A dense row-major array in host memory. Copies share their bytes.
class Tensor {
 public:
  Tensor() = default;
  /// Allocates uninitialised elements, aligned to 64 bytes.
  Tensor(DType type, Ints shape);
  /// Refers to existing bytes, which may be unaligned. With no `storage`, the caller keeps them alive.
  Tensor(DType type, Ints shape, const void* data, std::shared_ptr<const Storage> storage = nullptr);

  static Tensor of_ints(DType type, Ints shape, std::span<const std::int64_t> values);
  static Tensor of_doubles(DType type, Ints shape, std::span<const double> values);

  DType type() const { return type_; }
  const Ints& shape() const { return shape_; }
  std::int64_t size() const { return size_; }
  std::size_t bytes() const { return static_cast<std::size_t>(size_) * size_of(type_); }
  std::byte* data() const { return data_; }

  double get(std::int64_t index) const { return load_double(type_, address(index)); }
  std::int64_t get_int(std::int64_t index) const { return load_int(type_, address(index)); }
  void set(std::int64_t index, double value) { store_double(type_, address(index), value); }
  void set_int(std::int64_t index, std::int64_t value) { store_int(type_, address(index), value); }
  Ints to_ints() const;
  std::vector<double> to_doubles() const;

  /// The same bytes under another shape of the same size.
  Tensor reshaped(Ints shape) const;
  Tensor clone() const;
  void release_pages() const;

 private:
  std::byte* address(std::int64_t index) const {
    return data_ + static_cast<std::size_t>(index) * size_of(type_);
  }

  DType type_ = DType::f32;
  Ints shape_{0};
  std::int64_t size_ = 0;
  std::byte* data_ = nullptr;
  std::shared_ptr<const Storage> storage_;
};

}  // namespace gk
