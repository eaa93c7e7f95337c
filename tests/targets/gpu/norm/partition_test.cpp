#include "targets/gpu/norm/partition.h"

#include <gtest/gtest.h>

#include <numeric>

namespace gk::gpu::norm {
namespace {

void expect_sound(const Extents& extents, int multiprocessors) {
  const Partition partition = choose_partition(extents, multiprocessors);
  EXPECT_EQ(partition.lanes * extents.width, partition.slab_groups * extents.group_channels);
  EXPECT_LE(partition.lanes, kThreads);
  EXPECT_GE(partition.slabs * partition.slab_groups, extents.groups);
  EXPECT_LT((partition.slabs - 1) * partition.slab_groups, extents.groups);
  EXPECT_GE(partition.chunks, 1);
  EXPECT_LT((partition.chunks - 1) * partition.rows(), extents.pixels);
}

TEST(GroupNormPartition, CoversEverythingWithNoEmptyBlock) {
  for (const int multiprocessors : {1, 132}) {
    for (const std::int64_t images : {1, 2, 300}) {
      for (const std::int64_t pixels : {1, 63, 1024, 4097, 262144}) {
        for (const std::int64_t groups : {1, 7, 32, 1000}) {
          for (const std::int64_t channels : {1, 4, 10, 30, 255, 256}) {
            expect_sound({images, pixels, groups, channels, std::gcd(groups * channels, 8), 2},
                         multiprocessors);
          }
        }
      }
    }
  }
}

}  // namespace
}  // namespace gk::gpu::norm
