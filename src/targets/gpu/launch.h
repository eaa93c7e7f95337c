// Kernel source, and one launch of it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <type_traits>
#include <vector>

#include "base/tensor.h"
#include "targets/gpu/device/types.cuh"

namespace gk::gpu {

inline std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }
inline std::int64_t round_up(std::int64_t a, std::int64_t b) { return divide_up(a, b) * b; }

/// The largest power of two up to `value`, kept between two others.
std::int64_t power_of_two(std::int64_t value, std::int64_t least, std::int64_t most);

/// One kernel. `text` defines `Params` and `GK_DEVICE void run(const Params&)`. It is placed in a namespace
/// of its own inside gk::gpu::device, after the prelude and an alias `Index` (see Launch::wide), and an entry
/// point that takes Params as its only parameter, in constant memory, is added. Equal sources are compiled
/// once, whatever their names.
struct Source {
  std::string name;                   ///< An identifier, for profilers.
  std::vector<std::string> includes;  ///< Any .cuh under src/, as "targets/gpu/matmul/gemm.cuh".
  std::string text;
  int max_threads = 256;
  int min_blocks = 0;  ///< For each multiprocessor; 0 leaves the number of registers to the compiler.
  int cost = 1;        ///< The compile time, in tens of milliseconds, for spreading sources over cores.
};

/// A Source that has been added to a Context.
using FunctionId = int;

struct Dim3 {
  std::int64_t x = 1;
  std::int64_t y = 1;
  std::int64_t z = 1;
  std::int64_t count() const { return x * y * z; }
  bool operator==(const Dim3&) const = default;
};

struct Launch {
  FunctionId function = 0;
  Dim3 grid;  ///< In blocks. A launch of none is dropped.
  Dim3 block;
  Dim3 cluster;
  std::int64_t shared_bytes = 0;  ///< Dynamic shared memory.
  /// Whether it may start before the kernels that it depends on end, so that it must call wait_for_inputs().
  bool starts_early = true;
  /// Whether `Index` must have 64 bits instead of 32. Generated code sets this, for vast tensors.
  bool wide = false;
  std::vector<std::byte> parameters;

  /// Appends the next member of Params, where a compiler would put it.
  template <class T>
  void append(const T& member) {
    static_assert(std::is_trivially_copyable_v<T>);
    append_bytes(&member, sizeof(T), alignof(T));
  }
  void append_bytes(const void* data, std::size_t size, std::size_t alignment);
  bool operator==(const Launch&) const = default;
};

/// For `divide` in the prelude. The divisor is 0 or more.
device::Divisor make_divisor(std::int64_t value);

/// A strided array as the tensor copy engine sees it. Axes are innermost first. Reads outside it give zeros.
struct TensorMapLayout {
  DType type = DType::f16;
  const std::byte* address = nullptr;
  Ints dims;
  Ints byte_strides;         ///< Of every axis but the first.
  Ints box;                  ///< Unused with `im2col`.
  Ints element_strides;      ///< Empty for all 1.
  int swizzle_bytes = 0;     ///< 0, 32, 64 or 128.
  int l2_fetch_bytes = 128;  ///< 0, 64, 128 or 256.

  struct Im2col {
    Ints lower_corner;  ///< For each spatial axis.
    Ints upper_corner;
    int channels = 0;  ///< Of one copy.
    int pixels = 0;
  };
  std::optional<Im2col> im2col;
};

}  // namespace gk::gpu
