#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "targets/gpu/recording.h"

namespace gk::gpu {

/// The Steps that can run one kernel, and which of their choices does at given sizes.
class Contest {
 public:
  Contest(Program& program, Context& context, const kir::Kernel& kernel, bool runs_once);

  /// Whether there is nothing to store at these sizes.
  bool is_empty(const Bindings& sizes) const;
  /// Enough for whichever choice wins.
  std::size_t scratch_bytes(const Bindings& sizes) const;
  /// The choice that timing found, if it has; else the one by formula.
  Choice winner(const Bindings& sizes) const;
  /// With exhaustive tuning, times all choices on the frame's buffers, unless that has been done before.
  void tune(const Surroundings& surroundings) const;

 private:
  std::vector<Choice> choices(const Bindings& sizes) const;
  std::string key_of(const Bindings& sizes, const std::vector<Choice>& choices) const;
  std::optional<Choice> remembered(const std::string& key, const std::vector<Choice>& choices) const;

  Program& program_;
  std::string name_;
  Dims extents_;
  Dims measures_;  ///< With the name and extents, they tell one problem from another.
  bool tunes_;
  std::unique_ptr<Step> own_;
  std::unique_ptr<Step> library_;
};

}  // namespace gk::gpu
