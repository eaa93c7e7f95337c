#pragma once

#include <list>
#include <memory>
#include <vector>

#include "kir/caches.h"
#include "runtime/arena.h"
#include "runtime/series.h"
#include "runtime/tensors.h"

namespace gk::runtime {

struct RunMode {
  /// Whether results that are key/value caches get room to grow. Otherwise all results are dense.
  bool grows_caches = false;
  /// If given, the run is waited for and the time of each kernel is appended.
  std::vector<KernelTime>* times = nullptr;
};

/// A straight-line graph on a target: its kernels, weights and arena, and a recording for each recent shape.
class Segment {
 public:
  /// The dense operands of one run, and the memory for its results.
  struct Call {
    std::vector<DeviceTensor> inputs;
    std::vector<DeviceTensor> outputs;
  };

  /// `is_step` says that it is the body of a counted loop.
  Segment(ir::Module graph, const Target& target, bool is_step = false);

  const kir::Plan& plan() const { return plan_; }
  void set_code(std::unique_ptr<Code> code) { code_ = std::move(code); }
  Code& code() const { return *code_; }
  void load(Device& device);

  const std::vector<kir::Cache>& caches() const { return caches_; }

  /// A result is written to its entry in `destinations`, if there is one with memory and enough room.
  std::vector<DeviceTensor> run(std::vector<DeviceTensor> inputs, Bindings sizes, RunMode mode,
                                std::span<const DeviceTensor> destinations = {});

  /// Makes the calls in turn. Unless they are timed or traced, they are queued as one.
  void run_series(std::span<const Call> calls, const Bindings& sizes, RunMode mode);

  /// Throws if a finished run met an index out of range, or failed a check.
  void check_faults();

 private:
  /// What a recording depends on.
  struct Key {
    Ints sizes;
    std::vector<std::byte*> addresses;  ///< Of the inputs, then the outputs.
    bool operator==(const Key&) const = default;
  };
  struct Recording {
    Key key;
    std::unique_ptr<Replay> replay;
    bool grows_in_place = false;
  };

  struct SeriesRecording {
    std::vector<Key> keys;  ///< By call.
    std::unique_ptr<Series> series;
  };

  Series& find_series(std::vector<Key> keys, const Bindings& sizes);
  void make_pasts_usable(std::vector<DeviceTensor>& inputs, Bindings& sizes);
  bool place_presents(const std::vector<DeviceTensor>& inputs, std::vector<DeviceTensor>& results,
                      Bindings& sizes, bool grow);
  Replay& find_replay(Key key, const Bindings& sizes, bool grows_in_place);
  void prepare_next_token(Key key, const Bindings& sizes);
  Frame make_frame(const Key& key, const Bindings& sizes);
  ArenaLayout lay_out_arena(const Bindings& sizes);

  ir::Module graph_;
  std::vector<kir::Cache> caches_;
  kir::Plan plan_;
  Dims symbols_;
  std::vector<Lifetime> lifetimes_;  ///< By buffer, without sizes.

  Device* device_ = nullptr;
  std::vector<Memory> constants_;
  Memory status_;
  Memory arena_;
  std::size_t arena_bytes_ = 0;
  std::optional<std::pair<Ints, ArenaLayout>> last_layout_;  ///< With its sizes.
  std::vector<Recycler> outputs_;
  Bindings last_token_;                     ///< The sizes of the last run that grew its caches in place.
  std::vector<std::byte*> last_addresses_;  ///< Of that run.
  std::unique_ptr<Code> code_;
  std::list<Recording> recordings_;    ///< The most recently used first.
  std::list<SeriesRecording> series_;  ///< Likewise.
};

}  // namespace gk::runtime
