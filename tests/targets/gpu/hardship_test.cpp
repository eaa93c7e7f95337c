// Killed writers, shared and read-only caches, a full disk, and a device that runs out of memory.
#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <map>

#include "base/error.h"
#include "emulator/emulator.h"
#include "gpu_suite/graph.h"
#include "ref/interpreter.h"
#include "targets/gpu/cache.h"
#include "targets/gpu/target.h"

namespace gk::gpu_suite {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

/// The emulator, with a compiler that remembers. After one compile it needs no disk, and so is spared what
/// these tests do to the cache's.
class RememberingPlatform final : public gpu::Platform, gpu::Compiler {
 public:
  const gpu::Architecture& architecture() override { return inner_->architecture(); }
  const gpu::Compiler& compiler() override { return *this; }
  gpu::Driver& driver() override { return inner_->driver(); }

 private:
  std::string identity() const override { return inner_->compiler().identity(); }
  std::string extension() const override { return inner_->compiler().extension(); }
  std::string compile(const std::string& source) const override {
    if (!binaries_.contains(source)) binaries_[source] = inner_->compiler().compile(source);
    return binaries_[source];
  }

  std::shared_ptr<gpu::Platform> inner_ = emulator::make_platform();
  mutable std::map<std::string, std::string> binaries_;
};

/// Compiles a graph of one kernel and checks its result.
runtime::CompileReport negate(const fs::path& cache) {
  static const auto platform = std::make_shared<RememberingPlatform>();
  Graph g;
  g.output(g.map(Fn::neg, {g.input(DType::i32, {kN})}));
  runtime::Executable executable(g.clone(), gpu::make_target(platform, cache));
  EXPECT_THAT(executable.run(Inputs{Tensor::of_ints(DType::i32, {2}, Ints{3, -4})})[0].to_ints(),
              ElementsAre(-3, 4));
  return executable.report();
}

pid_t start_process(const std::function<void()>& work) {
  std::fflush(nullptr);
  const pid_t child = ::fork();
  if (child != 0) return child;
  EXPECT_NO_THROW(work());
  std::fflush(nullptr);
  ::_exit(::testing::Test::HasFailure() ? 1 : 0);
}

int status_of(pid_t child) {
  int status = -1;
  ::waitpid(child, &status, 0);
  return status;
}

/// A write that passes 1000 bytes, as a binary does, kills the process, or fails if the signal is ignored.
void limit_files(sighandler_t handler) {
  const rlimit bytes{1000, 1000};
  const rlimit none{0, 0};
  ::setrlimit(RLIMIT_FSIZE, &bytes);
  ::setrlimit(RLIMIT_CORE, &none);
  std::signal(SIGXFSZ, handler);
}

class CacheHardship : public ::testing::Test {
 protected:
  void SetUp() override {
    negate(folder_ / "first");
    ASSERT_EQ(gpu::Cache(cache_).store(key(0), "earlier"), std::nullopt);
  }
  void TearDown() override { fs::remove_all(folder_); }

  static std::string key(int number) { return format("{:032x}.binary", number); }
  std::optional<std::string> find(int number) const { return gpu::Cache(cache_).find(key(number)); }

  fs::path folder_ = fs::temp_directory_path() / format("graphkiln_hardship_{}", ::getpid());
  fs::path cache_ = folder_ / "cache";
};

TEST_F(CacheHardship, AKilledWriterLeavesNoBadEntry) {
  const int status = status_of(start_process([&] {
    limit_files(SIG_DFL);
    negate(cache_);
  }));
  EXPECT_TRUE(WIFSIGNALED(status) && WTERMSIG(status) == SIGXFSZ);
  EXPECT_EQ(find(0), "earlier");
  EXPECT_EQ(negate(cache_).kernels_compiled, 1);
  EXPECT_EQ(negate(cache_).kernels_cached, 1);
}

TEST_F(CacheHardship, AFullDiskGetsANote) {
  EXPECT_EQ(0, status_of(start_process([&] {
              limit_files(SIG_IGN);
              EXPECT_THAT(negate(cache_).notes, ElementsAre(HasSubstr("File too large")));
              EXPECT_TRUE(gpu::Cache(cache_).store(key(0), std::string(2000, 'x')));
            })));
  EXPECT_EQ(find(0), "earlier");
  EXPECT_EQ(std::distance(fs::directory_iterator(cache_), {}), 1);
}

TEST_F(CacheHardship, AReadOnlyCacheServesWhatItHasAndGetsANoteForTheRest) {
  const auto set_folders = [&](fs::perms permissions) {
    for (const fs::path& folder : {folder_ / "first", cache_}) fs::permissions(folder, permissions);
  };
  set_folders(fs::perms{0555});
  EXPECT_EQ(0, status_of(start_process([&] {
              // Root may write anywhere.
              constexpr uid_t kNobody = 65534;
              ASSERT_TRUE(::geteuid() != 0 || ::seteuid(kNobody) == 0);
              EXPECT_EQ(negate(folder_ / "first").kernels_cached, 1);
              EXPECT_THAT(negate(cache_).notes, ElementsAre(HasSubstr("Permission denied")));
            })));
  set_folders(fs::perms::owner_all);
}

TEST_F(CacheHardship, ProcessesShareACacheWhileOneEmptiesIt) {
  std::vector<pid_t> children;
  for (int process = 0; process < 3; ++process) {
    children.push_back(start_process([&] {
      for (int round = 0; round < 30; ++round) {
        EXPECT_THAT(negate(cache_).notes, ::testing::IsEmpty());
        if (process == 0) gpu::Cache(cache_).trim(0);
      }
    }));
  }
  for (const pid_t child : children) EXPECT_EQ(status_of(child), 0);
}

TEST_F(CacheHardship, TheEntriesUnusedForLongestMakeRoom) {
  constexpr std::size_t kBytes = 300'000;
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(100);
  for (int number = 1; number <= 5; ++number) {
    gpu::Cache(cache_).store(key(number), std::string(kBytes, 'x'));
    fs::last_write_time(cache_ / key(number), long_ago + std::chrono::hours(number));
  }
  for (const char* name : {"notes.txt", ".graphkiln-0.part"}) {
    std::ofstream(cache_ / name) << std::string(kBytes, 'x');
    fs::last_write_time(cache_ / name, long_ago);
  }
  ASSERT_TRUE(find(1));
  EXPECT_EQ(0, status_of(start_process([&] {
              ::setenv("GRAPHKILN_CACHE_SIZE", "1 GB", 1);
              EXPECT_THAT([&] { negate(cache_); }, ::testing::ThrowsMessage<Error>(HasSubstr("mebibytes")));
              ::setenv("GRAPHKILN_CACHE_SIZE", "1", 1);
              negate(cache_);
            })));
  EXPECT_TRUE(find(1) && find(5) && !find(2) && !find(3));
  EXPECT_EQ(negate(cache_).kernels_cached, 1);
  EXPECT_TRUE(fs::exists(cache_ / "notes.txt"));
  EXPECT_FALSE(fs::exists(cache_ / ".graphkiln-0.part"));
}

/// Weights to set up, temporaries, a fault flag and a cache that grows.
void add_decoder(Graph& g) {
  const Value past = g.input(DType::f32, {kM, 16});
  const Value table = g.map(Fn::neg, {g.weights(DType::f32, {8, 16})});
  const Value rows = g.gather(table, g.input(DType::i64, {kN}), 0);
  const Value present = g.concat({past, rows}, 0);
  g.output(present);
  g.output(g.softmax(g.softmax(present, 0), 1));
}

TEST(DeviceMemory, RunningOutAtAnyAllocationIsAClearErrorAndTheProgramGoesOn) {
  Graph g;
  add_decoder(g);
  int failures = 0;
  for (int granted = 0; granted == failures; ++granted) {
    runtime::Executable executable(g.clone(), emulator::make_target());
    runtime::Device& device = executable.target().device();
    Inputs inputs = {random_tensor(DType::f32, {2, 16}, 0), {}};
    std::vector<runtime::DeviceTensor> results;
    const auto step = [&] {
      const runtime::DeviceTensor past = results.empty() ? executable.upload(0, inputs[0]) : results[0];
      results = executable.run(std::vector{past, executable.upload(1, inputs[1])}, {.waits = true});
    };
    std::optional<int> left = granted;
    for (const std::int64_t count : {3, 1, 200}) {
      inputs[1] = random_tensor(DType::i64, {count}, count);
      emulator::limit_allocations(left);
      try {
        step();
        left = emulator::limit_allocations(std::nullopt);
      } catch (const Error& error) {
        EXPECT_EQ(error.kind(), ErrorKind::out_of_memory);
        EXPECT_THAT(error.what(), HasSubstr("no room for"));
        ++failures;
        emulator::limit_allocations(left = std::nullopt);
        step();
      }
      const Inputs wanted = ref::run(g, inputs);
      for (std::size_t i = 0; i < wanted.size(); ++i)
        EXPECT_TRUE(is_close(runtime::to_host(device, results[i]), wanted[i])) << "after " << granted;
      inputs[0] = wanted[0];
    }
  }
  EXPECT_GE(failures, 10);
}

}  // namespace
}  // namespace gk::gpu_suite
