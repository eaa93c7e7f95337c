// What the handles of the C interface hold, and how its functions report errors.
#pragma once

#include <graphkiln/graphkiln.h>

#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/error.h"
#include "runtime/executable.h"

struct graphkiln_optimals {
  std::vector<std::size_t> sizes;
};

struct graphkiln_dynamic_dimension {
  std::size_t min = 0;
  std::size_t max = 0;
  std::vector<std::size_t> optimals;
  std::string name;

  bool operator==(const graphkiln_dynamic_dimension& other) const {
    return min == other.min && max == other.max && optimals == other.optimals;
  }
  std::size_t typical() const;
};

struct graphkiln_dynamic_dimensions {
  std::vector<graphkiln_dynamic_dimension> items;
};

struct graphkiln_shape {
  gk::DType type = gk::DType::f32;
  std::vector<std::size_t> lengths;
  std::vector<std::size_t> strides;
  std::vector<graphkiln_dynamic_dimension> dynamic;  ///< Empty for a fixed shape.

  static graphkiln_shape dense(gk::DType type, const gk::Ints& lengths);
  /// With the lengths that it has at `sizes`.
  static graphkiln_shape of(const gk::ir::Type& type, const gk::Bindings& sizes);

  bool operator==(const graphkiln_shape&) const = default;
  gk::Ints sizes() const { return {lengths.begin(), lengths.end()}; }
  std::size_t elements() const;
  /// From the first element to the end of the last.
  std::size_t bytes() const;
  bool is_standard() const;
  std::size_t offset_of(std::size_t element) const;
};

struct graphkiln_shapes {
  std::vector<graphkiln_shape> items;
};

struct graphkiln_argument {
  /// A borrowed pointer is `unknown`: the program that receives it decides.
  enum class Place : std::uint8_t { host, device, unknown };

  graphkiln_shape shape;
  gk::runtime::Memory memory;
  Place place = Place::host;
  std::shared_ptr<const gk::runtime::Claim> claim;  ///< Of a key/value cache with room to grow.
  int gpu = 0;                                      ///< Which one, if it is on a device.
  bool is_read_only = false;
  bool is_generated = false;  ///< Then it is poor data to calibrate on.

  static graphkiln_argument of(const gk::Tensor& tensor);
  static graphkiln_argument of(const gk::runtime::DeviceTensor& tensor, const gk::runtime::Device& device);

  /// Each copies only if it must. The argument has to outlive the result.
  gk::Tensor on_host() const;
  gk::runtime::DeviceTensor on_device(gk::runtime::Device& device) const;
  /// The same memory, wherever it is. Throws if it has strides that kernels do not take.
  gk::runtime::DeviceTensor as_device_tensor() const;
  /// Throws if it is on another GPU than `device`.
  void check_gpu(const gk::runtime::Device& device) const;
};

struct graphkiln_arguments {
  std::vector<graphkiln_argument> items;
};

struct graphkiln_text {
  std::string text;
};

namespace gk::api {

/// Records the exception in flight for graphkiln_last_error, and gives its status.
graphkiln_status report_exception() noexcept;

/// Runs the body of a C function, which no exception may leave.
template <class Body>
graphkiln_status guard(const Body& body) noexcept {
  try {
    body();
    return graphkiln_status_success;
  } catch (...) {
    return report_exception();
  }
}

[[noreturn]] void fail_null();

template <class T>
T& deref(T* pointer) {
  if (pointer == nullptr) fail_null();
  return *pointer;
}

template <class Options>
Options or_default(const Options* options) {
  return options != nullptr ? *options : Options{};
}

inline std::string to_text(const char* text) { return &deref(text); }

template <class T>
std::span<const T> to_span(const T* items, std::size_t count) {
  return count == 0 ? std::span<const T>() : std::span<const T>(&deref(items), count);
}

template <class T>
std::vector<T> copies_of(const T* const* handles, std::size_t count) {
  std::vector<T> copies;
  for (const T* handle : to_span(handles, count)) copies.push_back(deref(handle));
  return copies;
}

/// A C function that sets `*out` to what `compute` returns.
template <class T, class Compute>
graphkiln_status answer(T* out, const Compute& compute) noexcept {
  return guard([&] {
    T& result = deref(out);
    result = compute();
  });
}

/// A C function that hands the caller a new object, which `make` returns.
template <class Handle, class Make>
graphkiln_status create(Handle** out, const Make& make) noexcept {
  return answer(out, [&] { return new Handle(make()); });
}

template <class Handle>
graphkiln_status destroy(Handle* handle) noexcept {
  return guard([&] { delete handle; });
}

/// Defines the two functions that GRAPHKILN_HANDLE declares.
#define GK_DEFINE_HANDLE(name)                                                      \
  graphkiln_status graphkiln_##name##_destroy(graphkiln_##name##_t handle) {        \
    return gk::api::destroy(handle);                                                \
  }                                                                                 \
  graphkiln_status graphkiln_##name##_assign_to(graphkiln_##name##_t output,        \
                                                const_graphkiln_##name##_t input) { \
    return gk::api::answer(output, [&] { return gk::api::deref(input); });          \
  }                                                                                 \
  static_assert(true)

template <class T>
const T& item_at(const std::vector<T>& items, std::size_t index) {
  if (index >= items.size())
    fail(ErrorKind::invalid_input, "there is no item {} among {}", index, items.size());
  return items[index];
}

DType to_dtype(graphkiln_shape_datatype_t type);
std::int64_t to_size(std::size_t size);
Ints to_sizes(const std::size_t* sizes, std::size_t count);

}  // namespace gk::api
