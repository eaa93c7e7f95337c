// What a back end provides.
#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kir/lower.h"
#include "runtime/device.h"

namespace gk::runtime {

struct KernelArchive;

struct CompileOptions {
  /// Allows approximate exp, tanh and division, each good to about 1e-6. NaN and infinity keep their meaning.
  bool fast_math = true;
  /// Times the candidate kernels for each new shape instead of choosing by formula.
  bool exhaustive_tune = false;
  /// A folder to write generated sources and binaries to.
  std::string dump_folder;
  /// Whether results are copied to the host. Only the interfaces read it, and each has its own default.
  std::optional<bool> offload_copy;
  /// The kernels of a saved program. Those that fit are not compiled again.
  std::shared_ptr<const KernelArchive> saved;
};

struct CompileReport {
  std::size_t kernels = 0;           ///< In a run.
  std::size_t kernels_compiled = 0;  ///< Distinct sources given to a device compiler.
  std::size_t kernels_cached = 0;    ///< Distinct sources found in the cache or a saved program.
  /// Every fallback to the host or to a slow path, a line each.
  std::vector<std::string> notes;
};

/// Everything that varies between runs of a plan.
struct Frame {
  Bindings sizes;
  std::vector<std::byte*> buffers;  ///< By kir::BufferId.
  std::vector<std::byte*> scratch;  ///< By kernel: Code::scratch_bytes of uninitialised memory, its alone.
};

/// In milliseconds, on the host's steady clock.
struct Interval {
  double start = 0;
  double duration = 0;
};

/// The kernels of a run, bound to one Frame. One thread uses it at a time.
class Replay {
 public:
  virtual ~Replay() = default;
  /// Queues the run, allocating nothing and not waiting for it.
  virtual void run() = 0;
  /// Runs, and gives the device time of each kernel after the set-up ones, in milliseconds.
  virtual std::vector<double> profile() = 0;
  /// Runs, and gives when the device worked on each of those kernels.
  virtual std::vector<Interval> timeline() = 0;
  /// Queues only one of them.
  virtual void run_kernel(std::size_t index) = 0;
  /// Moves to another frame if that is cheaper than recording anew. Returns whether it did.
  virtual bool rebind(const Frame& /*frame*/) { return false; }
};

/// The compiled kernels of one plan, which outlives it. They serve every size. Calls are never concurrent.
class Code {
 public:
  virtual ~Code() = default;
  /// Queues one set-up kernel. Only its own buffers are set in the frame.
  virtual void run_setup(std::size_t kernel, const Frame& frame) = 0;
  /// Called once for each other kernel, with only constant buffers set in the frame. The target may copy
  /// constants into layouts of its own; it returns those that this kernel will never read again.
  virtual std::vector<kir::BufferId> load(std::size_t /*kernel*/, const Frame& /*frame*/) { return {}; }
  virtual std::size_t scratch_bytes(std::size_t kernel, const Bindings& sizes) = 0;
  /// Constant buffers hold their final values by now, and have the same address in every frame. Temporaries
  /// share memory: kernels may overlap in time only where their address ranges do not conflict.
  virtual std::unique_ptr<Replay> record(const Frame& frame) = 0;
  /// How a kernel runs at these sizes, as "wgmma 128x256" or "oneDNN".
  virtual std::string describe(std::size_t kernel, const Bindings& sizes) = 0;
  /// Gives the device code of all the plans that were compiled together with this one.
  virtual void save(KernelArchive& /*archive*/) {}
};

class Target {
 public:
  virtual ~Target() = default;
  virtual std::string name() const = 0;
  /// Rewrites one straight-line module to suit the target's kernels, just before fusion.
  virtual void adapt(ir::Module& /*module*/) const {}
  virtual kir::Capabilities capabilities() const = 0;
  /// Compiles all plans of a program together. It opens no device if the architecture was given.
  virtual std::vector<std::unique_ptr<Code>> compile(std::span<const kir::Plan* const> plans,
                                                     const CompileOptions& options,
                                                     CompileReport& report) = 0;
  /// Opens the device on first use, or says what is missing.
  virtual Device& device() = 0;
};

}  // namespace gk::runtime
