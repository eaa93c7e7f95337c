#include "emulator/emulator.h"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "emulator/block.h"
#include "emulator/host_compiler.h"
#include "targets/gpu/cache.h"
#include "targets/gpu/target.h"
#include "targets/hip/architectures.h"

/// Interned expressions are never freed, compute-sanitizer loads first, and NVIDIA's driver maps memory into
/// the shadow gap.
extern "C" __attribute__((visibility("default"))) const char* __asan_default_options() {
  return "detect_leaks=0:verify_asan_link_order=0:protect_shadow_gap=0:allocator_may_return_null=1:malloc_"
         "context_size=4";
}

namespace gk::emulator {
namespace {

std::optional<int> allocations_left;
thread_local Calls calls;

bool has_room() {
  ++calls.allocations;
  if (allocations_left == 0) return false;
  if (allocations_left) --*allocations_left;
  return true;
}

void run_node(const gpu::GraphNode& node, const gpu::Architecture& architecture) {
  const Entry& entry = *static_cast<const Entry*>(node.function);
  GK_ASSERT(entry.warp_size == architecture.warp_size);
  run_launch(entry, node.launch, architecture.shared_bytes_per_block);
}

class HostModule final : public gpu::Module {
 public:
  /// The library stays loaded, and on disk for the sanitizers to read.
  explicit HostModule(const std::string& binary) {
    const std::string folder = work_folder() + "/libraries";
    const std::string name = gpu::content_hash(binary) + ".so";
    const std::string path = folder + "/" + name;
    if (::access(path.c_str(), R_OK) != 0) gpu::write_atomically(folder, name, binary);
    handle_ = ::dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ == nullptr) fail(ErrorKind::device, "Cannot load kernels: {}", ::dlerror());
  }

  gpu::Function find(const std::string& entry) override {
    void* function = ::dlsym(handle_, entry.c_str());
    GK_ASSERT(function != nullptr);
    return function;
  }

 private:
  void* handle_;
};

/// Runs each node as late as its dependencies allow, so that a missing one shows.
class HostGraph final : public gpu::Graph {
 public:
  HostGraph(std::span<const gpu::GraphNode> nodes, const gpu::Architecture& architecture)
      : nodes_(nodes.begin(), nodes.end()), architecture_(architecture) {}

  void launch() override {
    ++calls.queued;
    std::vector<bool> done(nodes_.size());
    const auto is_ready = [&](std::size_t i) {
      return !done[i] && std::all_of(nodes_[i].after.begin(), nodes_[i].after.end(),
                                     [&](int earlier) { return done[earlier]; });
    };
    for (std::size_t count = 0; count < nodes_.size(); ++count) {
      std::size_t last = nodes_.size() - 1;
      while (!is_ready(last)) --last;
      run_node(nodes_[last], architecture_);
      done[last] = true;
    }
  }

  void update(std::size_t node, const gpu::GraphNode& replacement) override {
    ++calls.updates;
    nodes_[node].launch = replacement.launch;
  }

 private:
  std::vector<gpu::GraphNode> nodes_;
  const gpu::Architecture& architecture_;
};

/// Work is done as it is queued.
class PastEvent final : public gpu::Event {
 public:
  void record() override {}
  void wait() override { ++calls.waits; }
};

class HostDriver final : public gpu::Driver {
 public:
  explicit HostDriver(const gpu::Architecture& architecture) : architecture_(architecture) {}

  std::string name() const override { return "GPU emulator"; }

  std::byte* allocate(std::size_t bytes) override {
    // Atomic operations on small elements work on whole words.
    const std::size_t size = gpu::round_up(std::max<std::size_t>(bytes, 1), 4);
    void* memory = nullptr;
    if (!has_room() || ::posix_memalign(&memory, 256, size) != 0) return nullptr;
    return static_cast<std::byte*>(std::memset(memory, 0xff, size));
  }
  std::byte* allocate_pinned(std::size_t bytes) override {
    return has_room() ? static_cast<std::byte*>(std::malloc(bytes)) : nullptr;
  }
  void free(std::byte* memory) override { std::free(memory); }
  void free_pinned(std::byte* memory) override { std::free(memory); }
  bool allocates_slowly() const override { return false; }

  void copy(std::byte* destination, const std::byte* source, std::size_t bytes) override {
    ++calls.queued;
    std::memcpy(destination, source, bytes);
  }
  void clear(std::byte* destination, std::size_t bytes) override {
    ++calls.queued;
    std::memset(destination, 0, bytes);
  }
  std::unique_ptr<gpu::Event> make_event() override { return std::make_unique<PastEvent>(); }
  void synchronize() override { ++calls.waits; }

  std::unique_ptr<gpu::Module> load(const std::string& binary) override {
    return std::make_unique<HostModule>(binary);
  }
  gpu::device::TensorMap encode(const gpu::TensorMapLayout& /*layout*/) override {
    fail(ErrorKind::unsupported, "The emulator has no tensor maps.");
  }
  void launch(const gpu::GraphNode& node) override {
    ++calls.queued;
    run_node(node, architecture_);
  }
  std::unique_ptr<gpu::Graph> make_graph(std::span<const gpu::GraphNode> nodes) override {
    ++calls.graphs;
    return std::make_unique<HostGraph>(nodes, architecture_);
  }

 private:
  const gpu::Architecture& architecture_;
};

class HostPlatform final : public gpu::Platform {
 public:
  explicit HostPlatform(gpu::Architecture architecture) : architecture_(std::move(architecture)) {}

  const gpu::Architecture& architecture() override { return architecture_; }
  const gpu::Compiler& compiler() override { return host_compiler(architecture_.name); }
  gpu::Driver& driver() override { return driver_; }

 private:
  gpu::Architecture architecture_;
  HostDriver driver_{architecture_};
};

}  // namespace

gpu::Architecture default_architecture() {
  return {.name = "emulator",
          .multiprocessors = 4,
          .shared_bytes_per_block = std::int64_t{163} * 1024,
          .shared_bytes_per_multiprocessor = std::int64_t{164} * 1024,
          .l2_bytes = std::int64_t{4} << 20,
          .has_mma = true,
          .has_dependent_launch = true};
}

gpu::Architecture amd_architecture(const std::string& name) {
  gpu::Architecture architecture = hip::named_architecture(name);
  architecture.multiprocessors = default_architecture().multiprocessors;
  return architecture;
}

std::shared_ptr<gpu::Platform> make_platform(const gpu::Architecture& architecture) {
  return std::make_shared<HostPlatform>(architecture);
}

std::shared_ptr<runtime::Target> make_target(const gpu::Architecture& architecture) {
  return gpu::make_target(make_platform(architecture), work_folder() + "/cache");
}

Calls take_calls() { return std::exchange(calls, {}); }

std::optional<int> limit_allocations(std::optional<int> count) {
  return std::exchange(allocations_left, count);
}

}  // namespace gk::emulator
