#pragma once

#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include "runtime/counted_loop.h"
#include "runtime/segment.h"
#include "runtime/stages.h"

namespace gk::runtime {

/// A module, or the body of a branch or loop, as segments with the host's steps between them.
class Routine {
 public:
  /// The module must outlive it. `notes` gets a line for each step that the host runs.
  Routine(const ir::Module& module, const Target& target, bool is_body, std::vector<std::string>& notes);

  /// Appends the segments, those of bodies too.
  void collect_segments(std::vector<Segment*>& segments);

  /// The axis along which a parameter grows, if it is a key/value cache.
  std::optional<std::int64_t> growing_axis(std::size_t parameter) const;

  /// `sizes` holds the symbols of outer modules. `destinations` are offered to the segments, by output.
  std::vector<Slot> run(Device& device, std::vector<Slot> inputs, Bindings sizes, RunMode mode,
                        std::span<const DeviceTensor> destinations = {});

 private:
  class Run;

  std::optional<ir::Module> offloaded_;
  const ir::Module& module_;  ///< The one given, or else offloaded_.
  std::vector<Stage> stages_;
  std::vector<std::unique_ptr<Segment>> segments_;  ///< By stage; null where it has no kernels.
  std::unordered_map<ir::Value, std::vector<std::unique_ptr<Routine>>> bodies_;
  std::unordered_map<ir::Value, CountedLoop> counted_loops_;  ///< These have no entry in bodies_.
  std::unordered_map<ir::Value, Slot> constants_;    ///< Those that host steps read, uploaded at most once.
  std::unordered_map<ir::Value, Recycler> buffers_;  ///< For custom operators on the device.
};

}  // namespace gk::runtime
