#include "targets/gpu/matmul/schedule.h"

#include <gtest/gtest.h>

#include "targets/gpu/matmul/wgmma_params.cuh"

namespace gk::gpu::matmul {
namespace {

const Architecture kHopper = {.multiprocessors = 132,
                              .shared_bytes_per_block = 227 << 10,
                              .shared_bytes_per_multiprocessor = 228 << 10};

/// What wgmma.cuh takes for granted.
void expect_runnable(const Schedule& s, const Workload& work) {
  SCOPED_TRACE(to_string(s));
  EXPECT_GE(s.down * s.tile_rows(), work.m);
  EXPECT_GE(s.across * (s.paired ? 2 : 1) * s.shape.columns, work.n);
  EXPECT_TRUE(s.stages >= 2 && s.stages <= device::kMaxStages);
  EXPECT_LE(s.shared_bytes, kHopper.shared_bytes_per_block);
  EXPECT_GE(s.loaded_rows, std::min<std::int64_t>(work.m, s.tile_rows()));
  const std::int64_t b_rows = (s.b_stays ? work.blocks : s.stages) * s.shape.columns;
  const std::int64_t rows =
      (s.stages - 1) * s.loaded_rows + std::max<std::int64_t>(s.tile_rows(), s.loaded_rows + b_rows);
  EXPECT_LE(device::kBarrierBytes + rows * device::kBlockRowBytes, s.shared_bytes);
  EXPECT_TRUE(!s.b_stays || (s.across == 1 && s.splits == 1));
  EXPECT_TRUE(s.clusters >= 1 && s.clusters <= s.down * s.across);
  if (s.splits == 1) return;
  EXPECT_EQ(s.clusters, s.down * s.across);
  EXPECT_LE(s.splits, work.blocks);
  EXPECT_FALSE(s.paired || s.consumers == Consumers::alternating);
}

TEST(Schedule, EveryShapeCanRunEveryWorkload) {
  for (const TileShape& shape : tile_shapes()) {
    for (const std::int64_t m : {1, 9, 64, 65, 200, 4225, 1000000}) {
      for (const std::int64_t n : {1, 64, 320, 50000}) {
        for (const std::int64_t blocks : {1, 3, 200}) {
          const Workload work = {.m = m, .n = n, .blocks = blocks};
          const std::vector<Schedule> schedules = rank_schedules(work, {&shape, 1}, kHopper);
          ASSERT_FALSE(schedules.empty());
          for (const Schedule& schedule : schedules) expect_runnable(schedule, work);
        }
      }
    }
  }
}

Schedule best(const Workload& work) { return rank_schedules(work, tile_shapes(), kHopper).front(); }

TEST(Schedule, FewTilesWithLongSumsAreSplit) { EXPECT_GT(best({.m = 49, .n = 512, .blocks = 72}).splits, 2); }

TEST(Schedule, CostlyEpiloguesAreOverlapped) {
  const Schedule schedule = best({.m = 12288, .n = 3072, .blocks = 12, .has_costly_function = true});
  EXPECT_EQ(schedule.consumers, Consumers::alternating);
  EXPECT_EQ(schedule.shape.rows, 128);
}

}  // namespace
}  // namespace gk::gpu::matmul
