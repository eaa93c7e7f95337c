// How one fused kernel becomes launches.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>

#include "base/format.h"
#include "runtime/target.h"
#include "targets/gpu/architecture.h"
#include "targets/gpu/launch.h"

namespace gk::gpu {

/// What a Step is made with. No device need exist. The plan and the architecture outlive the Step.
class Context {
 public:
  virtual ~Context() = default;
  virtual const Architecture& architecture() const = 0;
  virtual const runtime::CompileOptions& options() const = 0;
  virtual const kir::Plan& plan() const = 0;
  /// Has `source` compiled. A Step adds every variant that any size may need.
  virtual FunctionId add(Source source) = 0;
  /// Tells the user of a slow path. Repeats are dropped.
  virtual void note(std::string line) = 0;
};

/// Takes the launches of one Step for one frame. They run in order, each after the one before it.
class Recorder {
 public:
  virtual ~Recorder() = default;
  virtual const runtime::Frame& frame() const = 0;
  /// Step::scratch_bytes of uninitialised memory, aligned to 256 bytes.
  virtual std::byte* scratch() const = 0;
  /// Counters that are 0 once the Step has waited for its inputs, and which it must leave at 0.
  virtual std::uint32_t* counters(std::size_t count) = 0;
  /// The largest constant buffer of the next kernel that has one, for prefetching. It may be empty.
  virtual std::span<const std::byte> next_weights() const = 0;
  virtual device::TensorMap encode(const TensorMapLayout& layout) = 0;

  virtual void launch(Launch launch) = 0;
  /// Work that a vendor's library puts on the stream that it is given.
  virtual void call_library(std::function<void(void* stream)> call) = 0;

  std::int64_t size(Expr expr) const { return frame().sizes(expr); }
  /// Of the first element.
  std::byte* address(const kir::View& view) const {
    return frame().buffers[view.buffer] + size(view.offset) * static_cast<std::int64_t>(size_of(view.type));
  }
};

/// One kir::Kernel, for all sizes. It is not asked about sizes at which one of the kernel's axes is empty.
class Step {
 public:
  virtual ~Step() = default;
  /// The number of ways to run at these sizes. Choice 0 is the best by formula; tuning times them all.
  virtual int choices(const Bindings& /*sizes*/) const { return 1; }
  /// Whether the vendor's library, if it has the operation, is likely to beat choice 0.
  virtual bool prefers_library(const Bindings& /*sizes*/) const { return false; }
  /// Whether every choice computes Kernel::prologue itself. If not, a launch of its own comes first.
  virtual bool runs_prologue(const Bindings& /*sizes*/) const { return false; }
  virtual std::size_t scratch_bytes(const Bindings& /*sizes*/, int /*choice*/) const { return 0; }
  /// As "wgmma 128x256".
  virtual std::string describe(const Bindings& sizes, int choice) const = 0;
  virtual void record(Recorder& recorder, int choice) const = 0;
};

}  // namespace gk::gpu
