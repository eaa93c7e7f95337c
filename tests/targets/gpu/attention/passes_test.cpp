#include "targets/gpu/attention/passes.h"

#include <gtest/gtest.h>

namespace gk::gpu::attention {
namespace {

constexpr std::int64_t kBlocks = 132;

TEST(AttentionPasses, CoverAllTilesAndNoneIsEmpty) {
  for (const std::int64_t streams : {1, 12, 20, 131, 384}) {
    for (std::int64_t tiles = 1; tiles < 80; ++tiles) {
      for (const int groups : {1, 2, 3}) {
        const Passes passes = choose_passes(streams, tiles, groups, kBlocks);
        const std::int64_t covered = passes.large * passes.size + passes.small * (passes.size - 1);
        const int last = passes.small > 0 ? passes.size - 1 : passes.size;
        ASSERT_LE(passes.size, groups);
        ASSERT_GE(covered, tiles);
        ASSERT_LT(covered - last, tiles);
      }
    }
  }
}

TEST(AttentionPasses, SpreadLittleWorkOverManyBlocks) {
  const Passes passes = choose_passes(12, 2, 3, kBlocks);
  EXPECT_EQ(passes.large + passes.small, 2);
}

TEST(AttentionPasses, FillALastWaveWithSmallerPasses) {
  const Passes passes = choose_passes(20, 64, 3, kBlocks);
  EXPECT_GT(passes.large, 0);
  EXPECT_GT(passes.small, 0);
  EXPECT_LE(20 * (passes.large + passes.small), 4 * kBlocks);
}

}  // namespace
}  // namespace gk::gpu::attention
