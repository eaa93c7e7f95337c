#include "targets/cpu/threads.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>
#include <thread>
#include <vector>

namespace gk::cpu {
namespace {

bool runs_each_task_once(int count) {
  std::vector<int> runs(count);
  parallel(count, [&](std::int64_t index) { ++runs[index]; });
  return std::count(runs.begin(), runs.end(), 1) == count;
}

TEST(CpuThreads, SeveralCallersShareThePool) {
  std::vector<std::jthread> callers;
  for (int caller = 0; caller < 3; ++caller) {
    callers.emplace_back([] {
      for (int count = 0; count < 300; ++count) EXPECT_TRUE(runs_each_task_once(count));
    });
  }
}

TEST(CpuThreads, AnExceptionReachesTheCaller) {
  const auto task = [](std::int64_t index) {
    if (index == 70) throw std::runtime_error("seventy");
  };
  EXPECT_THROW(parallel(100, task), std::runtime_error);
  EXPECT_TRUE(runs_each_task_once(100));
}

TEST(CpuThreads, AForkedChildCanGoOn) {
  ASSERT_TRUE(runs_each_task_once(100));
  const pid_t child = fork();
  if (child == 0) _exit(runs_each_task_once(1000) ? 0 : 1);
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace gk::cpu
