#include "targets/cpu/simd/int4_ops.h"

#include "targets/cpu/simd/dispatch.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "targets/cpu/simd/int4_ops.cpp"
#include <hwy/foreach_target.h>

#include "targets/cpu/simd/vector-inl.h"

HWY_BEFORE_NAMESPACE();
namespace gk::cpu::HWY_NAMESPACE {
namespace {

struct TwoRows {
  Vector even;
  Vector odd;
};

HWY_INLINE TwoRows unpack(const std::uint8_t* codes) {
  const auto bytes = hn::PromoteTo(kInts, hn::LoadU(hn::Rebind<std::uint8_t, decltype(kInts)>(), codes));
  return {hn::ConvertTo(kFloats, hn::And(bytes, hn::Set(kInts, 15))),
          hn::ConvertTo(kFloats, hn::ShiftRight<4>(bytes))};
}

HWY_INLINE Vector zeros_at(const Int4Panel& panel, Index offset) {
  return panel.zeros != nullptr ? load(panel.zeros + offset) : splat(8);
}

void expand(const Int4Panel& panel, float* weights) {
  const Index last = panel.first + panel.depth;
  for (Index row = panel.first; row < last;) {
    const Index group = row / panel.group;
    Vector scales[kTileVectors];
    Vector zeros[kTileVectors];
    GK_UNROLL for (int v = 0; v < kTileVectors; ++v) {
      scales[v] = load(panel.scales + group * kPanelWidth + v * kLanes);
      zeros[v] = zeros_at(panel, group * kPanelWidth + v * kLanes);
    }
    const std::uint8_t* codes = panel.codes + row / 2 * kPanelWidth;
    for (const Index end = std::min(last, (group + 1) * panel.group); row < end; row += 2) {
      GK_UNROLL for (int v = 0; v < kTileVectors; ++v, codes += kLanes, weights += kLanes) {
        const TwoRows rows = unpack(codes);
        store((rows.even - zeros[v]) * scales[v], weights);
        store((rows.odd - zeros[v]) * scales[v], weights + kPanelWidth);
      }
      weights += kPanelWidth;
    }
  }
}

/// Each group is summed in bare codes, and its zero and scale are applied once.
void multiply_row(const Int4Panel& panel, const float* a, float* c) {
  constexpr Index kPrefetchBytes = 2048;
  const std::uint8_t* codes = panel.codes;
  std::fill_n(c, kPanelWidth, 0.0F);
  for (Index group = 0; group < panel.depth / panel.group; ++group) {
    TwoRows sums[kTileVectors];
    GK_UNROLL for (TwoRows& sum : sums) sum = {splat(0), splat(0)};
    Vector a_sum = splat(0);
    for (const float* const end = a + panel.group; a < end; a += 2) {
      const TwoRows left{splat(a[0]), splat(a[1])};
      a_sum = a_sum + (left.even + left.odd);
      __builtin_prefetch(codes + kPrefetchBytes);
      GK_UNROLL for (int v = 0; v < kTileVectors; ++v, codes += kLanes) {
        const TwoRows rows = unpack(codes);
        sums[v] = {hn::MulAdd(left.even, rows.even, sums[v].even),
                   hn::MulAdd(left.odd, rows.odd, sums[v].odd)};
      }
    }
    GK_UNROLL for (int v = 0; v < kTileVectors; ++v) {
      const Index offset = group * kPanelWidth + v * kLanes;
      const Vector centered = hn::NegMulAdd(zeros_at(panel, offset), a_sum, sums[v].even + sums[v].odd);
      store(hn::MulAdd(centered, load(panel.scales + offset), load(c + v * kLanes)), c + v * kLanes);
    }
  }
}

constexpr Int4Ops kInt4Ops{expand, multiply_row};

}  // namespace
}  // namespace gk::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace gk::cpu {

const Int4Ops& int4_ops(InstructionSet set) { return GK_FOR_INSTRUCTION_SET(set, kInt4Ops); }

}  // namespace gk::cpu
#endif
