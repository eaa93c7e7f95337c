// What a back end provides to run the steps of a counted loop.
#pragma once

#include <memory>
#include <span>

#include "runtime/target.h"

namespace gk::runtime {

/// Runs of one plan, a Frame each, that act as if made in turn but are queued as one.
class Series {
 public:
  virtual ~Series() = default;
  /// Allocates nothing and does not wait.
  virtual void run() = 0;
  /// Moves to as many other frames if that is cheaper than recording anew. Returns whether it did.
  virtual bool rebind_all(std::span<const Frame> frames) = 0;
};

/// The Code of a target with Capabilities::avoids_host.
class SeriesCode : public Code {
 public:
  /// As `record`. The frames have the same sizes, and may share memory.
  virtual std::unique_ptr<Series> record_series(std::span<const Frame> frames) = 0;
};

}  // namespace gk::runtime
