#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/kernel_archive.h"
#include "targets/gpu/cache.h"
#include "targets/gpu/driver.h"

namespace gk::gpu {

/// The distinct kernels of a program, from source to loaded function.
class KernelSet {
 public:
  KernelSet(Platform& platform, Cache cache, bool fast_math);

  FunctionId add(Source source);
  /// Gives every source a binary: a saved one, one from the cache, or else one compiled in batches on all
  /// cores. If all are saved, no compiler is opened.
  void compile(runtime::CompileReport& report, const runtime::KernelArchive* saved);
  void save(runtime::KernelArchive& archive);
  /// Writes each source and binary to a folder.
  void dump(const std::string& folder) const;
  /// Loads a kernel. One that is wide, or was added after `compile`, is compiled on first use.
  Function function(FunctionId id, bool wide);
  /// A hash of all that decides a binary besides its source and the compiler.
  const std::string& environment() const { return environment_; }

 private:
  struct Binary {
    std::string bytes;
    std::unique_ptr<Module> module;
  };
  struct Entry {
    Source source;
    bool wide = false;
    std::string key;
    std::string name;  ///< Of the entry point.
    std::shared_ptr<Binary> binary;
    Function function = nullptr;
    FunctionId wide_twin = -1;
  };
  using Batch = std::vector<Entry*>;

  FunctionId add_entry(Source source, bool wide);
  void compile_missing(runtime::CompileReport& report);
  void restore(const runtime::KernelArchive& saved);
  bool find_saved(Entry& entry);
  std::string cache_key(const Entry& entry) const;
  bool find_cached(Entry& entry);
  std::optional<std::string> compile_batch(const Batch& batch) const;
  std::string unit_of(const std::vector<const Entry*>& entries) const;
  std::vector<Batch> make_batches(const Batch& entries) const;

  Platform& platform_;
  Cache cache_;
  bool fast_math_;
  std::mutex mutex_;
  std::string environment_;
  std::string compiler_;  ///< A hash of its identity, once it is needed.
  /// By key, with their entry points.
  std::unordered_map<std::string, std::pair<std::shared_ptr<Binary>, std::string>> saved_;
  std::deque<Entry> entries_;
  std::unordered_map<std::string, FunctionId> ids_;
  std::unordered_map<std::string, std::shared_ptr<Binary>> cached_binaries_;
};

}  // namespace gk::gpu
