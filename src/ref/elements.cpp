#include "ref/elements.h"

#include <algorithm>
#include <cstring>

#include "base/parallel.h"

namespace gk::ref {
namespace {

template <class Stored, class Number>
void load_as(const std::byte* bytes, std::int64_t count, Number* values) {
  for (std::int64_t i = 0; i < count; ++i) {
    Stored element;
    std::memcpy(&element, bytes + i * sizeof element, sizeof element);
    values[i] = static_cast<Number>(element);
  }
}

template <class Stored, class Number>
void store_as(std::byte* bytes, std::int64_t count, const Number* values) {
  for (std::int64_t i = 0; i < count; ++i) {
    const auto element = static_cast<Stored>(values[i]);
    std::memcpy(bytes + i * sizeof element, &element, sizeof element);
  }
}

std::byte* address(const Tensor& tensor, std::int64_t index) {
  return tensor.data() + index * size_of(tensor.type());
}

template <class Number>
void copy_elements(const Tensor& from, Tensor& to) {
  for_ranges(from.size(), 4, [&](std::int64_t first, std::int64_t last) {
    store(to, first, last - first, load<Number>(from, first, last - first).data());
  });
}

}  // namespace

void load(const Tensor& tensor, std::int64_t first, std::int64_t count, double* values) {
  if (tensor.type() == DType::f32) {
    load_as<float>(address(tensor, first), count, values);
  } else {
    for (std::int64_t i = 0; i < count; ++i) values[i] = tensor.get(first + i);
  }
}

void load(const Tensor& tensor, std::int64_t first, std::int64_t count, std::int64_t* values) {
  if (tensor.type() == DType::i64) {
    load_as<std::int64_t>(address(tensor, first), count, values);
  } else {
    for (std::int64_t i = 0; i < count; ++i) values[i] = tensor.get_int(first + i);
  }
}

void store(Tensor& tensor, std::int64_t first, std::int64_t count, const double* values) {
  if (tensor.type() == DType::f32) {
    store_as<float>(address(tensor, first), count, values);
  } else {
    for (std::int64_t i = 0; i < count; ++i) tensor.set(first + i, values[i]);
  }
}

void store(Tensor& tensor, std::int64_t first, std::int64_t count, const std::int64_t* values) {
  if (tensor.type() == DType::i64) {
    store_as<std::int64_t>(address(tensor, first), count, values);
  } else {
    for (std::int64_t i = 0; i < count; ++i) tensor.set_int(first + i, values[i]);
  }
}

Tensor converted(const Tensor& tensor, DType type) {
  if (tensor.type() == type) return tensor;
  Tensor result(type, tensor.shape());
  if (is_float(tensor.type()) || is_float(type)) {
    copy_elements<double>(tensor, result);
  } else {
    copy_elements<std::int64_t>(tensor, result);
  }
  return result;
}

void for_ranges(std::int64_t count, std::int64_t cost,
                const std::function<void(std::int64_t, std::int64_t)>& task) {
  constexpr std::int64_t range_cost = 1 << 15;  // Keeps a range's temporaries in the cache.
  constexpr std::int64_t thread_cost = 1 << 20;
  cost = std::max<std::int64_t>(cost, 1);
  const std::int64_t length = std::max<std::int64_t>(range_cost / cost, 1);
  const std::int64_t ranges = (count + length - 1) / length;
  const auto run = [&](std::int64_t range) { task(range * length, std::min(count, (range + 1) * length)); };
  if (ranges > 1 && count > thread_cost / cost) {
    parallel_for(ranges, run);
  } else {
    for (std::int64_t range = 0; range < ranges; ++range) run(range);
  }
}

}  // namespace gk::ref
