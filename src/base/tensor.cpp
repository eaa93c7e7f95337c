#include "base/tensor.h"

#include <algorithm>
#include <cstring>
#include <new>

#include "base/error.h"

namespace gk {
namespace {

class HeapStorage final : public Storage {
 public:
  explicit HeapStorage(std::size_t bytes)
      : data_(static_cast<std::byte*>(::operator new(bytes, kAlignment, std::nothrow))) {
    if (data_ == nullptr)
      fail(ErrorKind::out_of_memory, "out of host memory: a tensor needs {} bytes", bytes);
  }
  HeapStorage(const HeapStorage&) = delete;
  HeapStorage& operator=(const HeapStorage&) = delete;
  ~HeapStorage() override { ::operator delete(data_, kAlignment); }

  std::byte* data() const { return data_; }

 private:
  static constexpr std::align_val_t kAlignment{64};
  std::byte* data_;
};

}  // namespace

std::int64_t element_count(std::span<const std::int64_t> shape) {
  // Leaves room to count bytes without overflow.
  constexpr std::int64_t kLimit = std::int64_t{1} << 59;
  if (std::any_of(shape.begin(), shape.end(), [](std::int64_t size) { return size < 0; })) {
    fail(ErrorKind::invalid_input, "the shape {{{}}} has a negative size", join(shape));
  }
  if (std::find(shape.begin(), shape.end(), 0) != shape.end()) return 0;
  std::int64_t count = 1;
  for (const std::int64_t size : shape) {
    if (__builtin_mul_overflow(count, size, &count) || count > kLimit) {
      fail(ErrorKind::invalid_input, "the shape {{{}}} has more elements than memory can hold", join(shape));
    }
  }
  return count;
}

Ints dense_strides(std::span<const std::int64_t> shape) {
  Ints strides(shape.size(), 1);
  for (std::size_t i = shape.size(); i > 1; --i) {
    // Only the strides of an empty tensor can overflow, and those mean nothing.
    if (__builtin_mul_overflow(strides[i - 1], shape[i - 1], &strides[i - 2])) strides[i - 2] = 0;
  }
  return strides;
}

Tensor::Tensor(DType type, Ints shape) : type_(type), shape_(std::move(shape)), size_(element_count(shape_)) {
  auto storage = std::make_shared<HeapStorage>(bytes());
  data_ = storage->data();
  storage_ = std::move(storage);
}

Tensor::Tensor(DType type, Ints shape, const void* data, std::shared_ptr<const Storage> storage)
    : type_(type),
      shape_(std::move(shape)),
      size_(element_count(shape_)),
      data_(static_cast<std::byte*>(const_cast<void*>(data))),
      storage_(std::move(storage)) {}

Tensor Tensor::of_ints(DType type, Ints shape, std::span<const std::int64_t> values) {
  Tensor tensor(type, std::move(shape));
  GK_ASSERT(tensor.size() == std::ssize(values));
  for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set_int(i, values[i]);
  return tensor;
}

Tensor Tensor::of_doubles(DType type, Ints shape, std::span<const double> values) {
  Tensor tensor(type, std::move(shape));
  GK_ASSERT(tensor.size() == std::ssize(values));
  for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, values[i]);
  return tensor;
}

Ints Tensor::to_ints() const {
  Ints values(size_);
  for (std::int64_t i = 0; i < size_; ++i) values[i] = get_int(i);
  return values;
}

std::vector<double> Tensor::to_doubles() const {
  std::vector<double> values(size_);
  for (std::int64_t i = 0; i < size_; ++i) values[i] = get(i);
  return values;
}

Tensor Tensor::reshaped(Ints shape) const {
  GK_ASSERT(element_count(shape) == size_);
  return {type_, std::move(shape), data_, storage_};
}

Tensor Tensor::clone() const {
  Tensor copy(type_, shape_);
  if (size_ > 0) std::memcpy(copy.data_, data_, bytes());
  return copy;
}

void Tensor::release_pages() const {
  if (storage_) storage_->release_pages({data_, bytes()});
}

}  // namespace gk
