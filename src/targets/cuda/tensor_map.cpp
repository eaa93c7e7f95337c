#include "targets/cuda/tensor_map.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "targets/cuda/driver_api.h"

namespace gk::cuda {
namespace {

constexpr std::size_t kMaxRank = 5;

template <class T>
std::array<T, kMaxRank> padded(const Ints& values) {
  GK_ASSERT(values.size() <= kMaxRank);
  std::array<T, kMaxRank> result;
  result.fill(1);
  std::copy(values.begin(), values.end(), result.begin());
  return result;
}

/// The type matters only to copies that add; others just move its bytes.
int type_code(DType type) {
  switch (type) {
    case DType::f16: return 6;
    case DType::f32: return 7;
    case DType::bf16: return 9;
    default: return size_of(type) == 8 ? 4 : std::countr_zero(size_of(type));
  }
}

/// 0 for none, then 1, 2, 3 for `least` bytes and its doublings.
int size_code(int bytes, int least) {
  return static_cast<int>(std::bit_width(static_cast<unsigned>(bytes / least)));
}

}  // namespace

gpu::device::TensorMap encode_tensor_map(const gpu::TensorMapLayout& layout) {
  const DriverApi& api = driver_api();
  const auto rank = static_cast<unsigned>(layout.dims.size());
  const auto dims = padded<std::uint64_t>(layout.dims);
  const auto strides = padded<std::uint64_t>(layout.byte_strides);
  const auto steps = padded<unsigned>(layout.element_strides);
  const int swizzle = size_code(layout.swizzle_bytes, 32);
  const int fetch = size_code(layout.l2_fetch_bytes, 64);
  alignas(128) gpu::device::TensorMap map{};
  Result result = 0;
  if (const auto& im2col = layout.im2col) {
    result = api.cuTensorMapEncodeIm2col(&map, type_code(layout.type), rank, layout.address, dims.data(),
                                         strides.data(), padded<int>(im2col->lower_corner).data(),
                                         padded<int>(im2col->upper_corner).data(), im2col->channels,
                                         im2col->pixels, steps.data(), 0, swizzle, fetch, 0);
  } else {
    result = api.cuTensorMapEncodeTiled(&map, type_code(layout.type), rank, layout.address, dims.data(),
                                        strides.data(), padded<unsigned>(layout.box).data(), steps.data(), 0,
                                        swizzle, fetch, 0);
  }
  if (result != 0) {
    fail(ErrorKind::internal,
         "The driver refused a tensor map of sizes [{}], strides [{}] and box [{}] (CUDA error {}).",
         join(layout.dims), join(layout.byte_strides), join(layout.box), result);
  }
  return map;
}

}  // namespace gk::cuda
