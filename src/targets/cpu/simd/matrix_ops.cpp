#include "targets/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/simd/matrix_ops.cpp"
#include <hwy/foreach_target.h>

#include <array>
#include <utility>

#include "targets/cpu/simd/integers-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {
namespace {

// The sums of a register tile fill three quarters of the vector registers.
constexpr int kTileRows = 6;
constexpr int kHalfTileRows = 3;
constexpr int kQuadTileRows = 5;
constexpr Index kCacheLine = 64;
/// Steps along the summed axis between prefetches.
constexpr int kPrefetchInterval = kLanes > 8 ? 1 : 2;

/// sum += a * b. Left to itself, GCC reorders an unrolled loop of these until it runs out of registers.
HWY_INLINE void accumulate(Vector& sum, Vector a, Vector b) {
#if HWY_ARCH_X86 && HWY_TARGET <= HWY_AVX2 && HWY_COMPILER_GCC_ACTUAL
  asm volatile("vfmadd231ps %2, %1, %0" : "+v"(sum.raw) : "v"(a.raw), "v"(b.raw));
#else
  sum = hn::MulAdd(a, b, sum);
#endif
}

/// Where a register tile lies in a product.
struct Place {
  const float* rows[kTileRows];
  Index row;
  Index column;
  const void* panel;
  const char* prefetch;
  Index prefetch_step;  ///< In bytes.
};

template <int Rows, int Vectors>
class RegisterTile {
 public:
  HWY_INLINE RegisterTile(const Product& product, const Place& place) : product_(product), place_(place) {
    GK_UNROLL for (int row = 0; row < Rows; ++row) {
      rows_[row] = place.rows[row];
      GK_UNROLL for (int v = 0; v < Vectors; ++v) sums_[row][v] = splat(0);
    }
  }

  /// For the tile below this one: a shallow product is over before its own would arrive.
  HWY_INLINE void prefetch_results() const {
    GK_UNROLL for (int row = Rows; row < 2 * Rows; ++row) {
      GK_UNROLL for (Index lane = 0; lane < Vectors * kLanes; lane += kCacheLine / sizeof(float)) {
        __builtin_prefetch(at(product_.c, product_.c_stride, row) + lane);
        if (product_.addend) __builtin_prefetch(at(product_.addend, product_.addend_stride, row) + lane);
      }
    }
  }

  /// Adds a[row, k] * b[column].
  template <class T>
  HWY_INLINE void add_outer_product(Index k, const T* b) {
    Vector right[Vectors];
    GK_UNROLL for (int v = 0; v < Vectors; ++v) right[v] = load(b + v * kLanes);
    GK_UNROLL for (int row = 0; row < Rows; ++row) {
      const Vector left = splat(rows_[row][k]);
      GK_UNROLL for (int v = 0; v < Vectors; ++v) {
        if constexpr (std::is_same_v<T, Pair>) {
          accumulate_pairs(sums_[row][v], left, right[v]);
        } else if constexpr (std::is_same_v<T, Quad>) {
          accumulate_quads(sums_[row][v], left, right[v]);
        } else {
          accumulate(sums_[row][v], left, right[v]);
        }
      }
    }
  }

  HWY_INLINE void add_extra_quads() {
    const Quads& quads = *product_.quads;
    const std::int32_t* const starts = quads.extra_starts + place_.column / kLanes;
    GK_UNROLL for (int v = 0; v < Vectors; ++v) {
      for (Index index = starts[v]; index < starts[v + 1]; ++index) {
        const std::int32_t* const extra = quads.extras + index * (1 + kLanes);
        const Index k = quads.depth_offsets[*extra];
        const Vector right = load(reinterpret_cast<const Quad*>(extra + 1));
        GK_UNROLL for (int row = 0; row < Rows; ++row)
            accumulate_quads(sums_[row][v], splat(rows_[row][k]), right);
      }
    }
  }

  HWY_INLINE void finish_quads() {
    add_extra_quads();
    convert_integer_sums();
    if (product_.quads->out == nullptr) return finish();
    requantize(sums_, *product_.quads, place_.row, place_.column, product_.c_stride);
  }

  HWY_INLINE void convert_integer_sums() {
    GK_UNROLL for (int row = 0; row < Rows; ++row) {
      GK_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums_[row][v] = hn::ConvertTo(kFloats, hn::BitCast(kInts, sums_[row][v]));
      }
    }
  }

  /// Adds a[row, k + column] * b[column].
  HWY_INLINE void add_elementwise_product(Index k, const float* b) {
    GK_UNROLL for (int v = 0; v < Vectors; ++v) {
      const Vector right = load(b + v * kLanes);
      GK_UNROLL for (int row = 0; row < Rows; ++row) {
        sums_[row][v] = hn::MulAdd(load(rows_[row] + k + v * kLanes), right, sums_[row][v]);
      }
    }
  }

  HWY_INLINE void finish() {
    if (product_.bias) add(product_.bias, 0);
    if (product_.addend) add(product_.addend, product_.addend_stride);
    if (product_.relu) {
      GK_UNROLL for (int row = 0; row < Rows; ++row) {
        GK_UNROLL for (int v = 0; v < Vectors; ++v) sums_[row][v] = relu(sums_[row][v]);
      }
    }
    const Index stride = product_.c_stride;
    float* const c = at(product_.c, stride, 0);
    GK_UNROLL for (int row = 0; row < Rows; ++row) {
      GK_UNROLL for (int v = 0; v < Vectors; ++v) store(sums_[row][v], c + row * stride + v * kLanes);
    }
  }

 private:
  template <class T>
  HWY_INLINE T* at(T* matrix, Index stride, int row) const {
    return matrix + (place_.row + row) * stride + place_.column;
  }

  HWY_INLINE void add(const float* matrix, Index stride) {
    GK_UNROLL for (int row = 0; row < Rows; ++row) {
      GK_UNROLL for (int v = 0; v < Vectors; ++v) {
        sums_[row][v] = sums_[row][v] + load(at(matrix, stride, row) + v * kLanes);
      }
    }
  }

  const Product& product_;
  const Place& place_;
  const float* rows_[Rows];
  Vector sums_[Rows][Vectors];
};

template <class T>
struct Dense {
  template <int Rows, int Vectors>
  static void run(const Product& product, const Place& place) {
    RegisterTile<Rows, Vectors> tile(product, place);
    if constexpr (!std::is_same_v<T, Quad>) tile.prefetch_results();
    const T* b = static_cast<const T*>(place.panel);
    const Index stride = product.b_stride;
    const char* prefetch = place.prefetch;
    const Index prefetch_step = place.prefetch_step;
    for (const Segment& segment : product.segments) {
      Index k = segment.offset;
      const Index end = k + segment.length;
      for (; k + 4 <= end; k += 4) {
        GK_UNROLL for (int step = 0; step < 4; ++step, b += stride) {
          if (step % kPrefetchInterval == 0)
            __builtin_prefetch(std::exchange(prefetch, prefetch + prefetch_step), 0, 2);
          tile.add_outer_product(k + step, b);
        }
      }
      for (; k < end; ++k, b += stride) tile.add_outer_product(k, b);
    }
    if constexpr (std::is_same_v<T, Quad>) return tile.finish_quads();
    if constexpr (std::is_same_v<T, Pair>) tile.convert_integer_sums();
    tile.finish();
  }
};

struct Depthwise {
  template <int Rows, int Vectors>
  static void run(const Product& product, const Place& place) {
    RegisterTile<Rows, Vectors> tile(product, place);
    const auto* b = static_cast<const float*>(place.panel);
    for (const Segment& segment : product.segments) {
      tile.add_elementwise_product(segment.offset + place.column, b);
      b += product.b_stride;
    }
    tile.finish();
  }
};

using TileKernel = void (*)(const Product&, const Place&);

/// By (rows - 1) * kTileVectors + vectors - 1.
template <class Kind, int... shape>
constexpr std::array<TileKernel, sizeof...(shape)> kernel_table(std::integer_sequence<int, shape...>) {
  return {Kind::template run<shape / kTileVectors + 1, shape % kTileVectors + 1>...};
}

/// A few rows of a stay in the nearest cache while all the panels pass them.
template <class Kind, class T, int MaxRows>
void for_each_tile(const Product& product) {
  static constexpr auto kKernels =
      kernel_table<Kind>(std::make_integer_sequence<int, MaxRows * kTileVectors>());
  constexpr Index kRowBytes = kPanelWidth * sizeof(T);
  const Index groups = divide_up(product.rows, MaxRows);
  Index depth = 0;
  for (const Segment& segment : product.segments) depth += segment.length;

  // Each group of rows fetches a slice of each of the next panels.
  const auto* const next = static_cast<const char*>(product.next_b ? product.next_b : product.b);
  const Index step = std::min(divide_up(kPrefetchInterval * kRowBytes, groups), kCacheLine);
  Place place{.row = 0, .prefetch_step = product.next_b ? step : 0};
  for (Index group = 0; group < groups; ++group) {
    // Even groups, since a tile of one or two rows would wait for its own sums.
    const Index rows = product.rows / groups + (group < product.rows % groups ? 1 : 0);
    for (Index row = 0; row < rows; ++row) {
      const Index index = place.row + row;
      place.rows[row] =
          product.a + (product.row_offsets ? product.row_offsets[index] : index * product.a_stride);
    }
    Index panel_offset = 0;
    for (place.column = 0; place.column < product.columns; place.column += kPanelWidth) {
      place.panel = static_cast<const char*>(product.b) + panel_offset;
      place.prefetch = next + panel_offset + group * place.prefetch_step * (depth / kPrefetchInterval);
      const Index vectors = divide_up(std::min(kPanelWidth, product.columns - place.column), kLanes);
      kKernels[(rows - 1) * kTileVectors + vectors - 1](product, place);
      panel_offset += product.panel_stride * static_cast<Index>(sizeof(T));
    }
    place.row += rows;
  }
}

void multiply(const Product& product) {
  if constexpr (kHasQuads) {
    if (product.b_type == DType::i8) return for_each_tile<Dense<Quad>, Quad, kQuadTileRows>(product);
  }
  if (product.b_type == DType::i16) return for_each_tile<Dense<Pair>, Pair, kTileRows>(product);
  if (product.b_type == DType::f16)
    return for_each_tile<Dense<hwy::float16_t>, hwy::float16_t, kHalfTileRows>(product);
  if (product.b_type == DType::bf16)
    return for_each_tile<Dense<hwy::bfloat16_t>, hwy::bfloat16_t, kHalfTileRows>(product);
  for_each_tile<Dense<float>, float, kTileRows>(product);
}

void depthwise(const Product& product) { for_each_tile<Depthwise, float, kTileRows>(product); }

template <int Columns, class T>
HWY_INLINE void dot_columns(const float* a, const T* b, Index stride, Index depth, float* c) {
  Vector sums[Columns];
  GK_UNROLL for (int column = 0; column < Columns; ++column) sums[column] = splat(0);
  Index k = 0;
  for (; k + kLanes <= depth; k += kLanes) {
    const Vector left = load(a + k);
    GK_UNROLL for (int column = 0; column < Columns; ++column) {
      sums[column] = hn::MulAdd(left, load(b + column * stride + k), sums[column]);
    }
  }
  GK_UNROLL for (int column = 0; column < Columns; ++column) {
    if (const Index rest = depth - k; rest > 0) {
      sums[column] =
          hn::MulAdd(load_first(a + k, rest), load_first(b + column * stride + k, rest), sums[column]);
    }
    c[column] = sum_of_lanes(sums[column]);
  }
}

template <int Columns, class T>
HWY_INLINE void dot_rows(const Product& product, Index column) {
  const T* const b = static_cast<const T*>(product.b) + column * product.b_stride;
  const Segment segment = product.segments.front();
  for (Index row = 0; row < product.rows; ++row) {
    const float* const a =
        product.a + (product.row_offsets ? product.row_offsets[row] : row * product.a_stride);
    dot_columns<Columns>(a + segment.offset, b, product.b_stride, segment.length,
                         product.c + row * product.c_stride + column);
  }
}

template <class T>
void dot_as(const Product& product) {
  Index column = 0;
  for (; column + 4 <= product.columns; column += 4) dot_rows<4, T>(product, column);
  for (; column < product.columns; ++column) dot_rows<1, T>(product, column);
}

void dot(const Product& product) {
  if (product.b_type == DType::f16) return dot_as<hwy::float16_t>(product);
  if (product.b_type == DType::bf16) return dot_as<hwy::bfloat16_t>(product);
  dot_as<float>(product);
}

constexpr MatrixOps kMatrixOps{kLanes, kPanelWidth, kTileRows, multiply, depthwise, dot};

}  // namespace
}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gk::cpu {

const MatrixOps& matrix_ops(InstructionSet set) { return GK_FOR_INSTRUCTION_SET(set, kMatrixOps); }

}  // namespace gk::cpu
#endif
