// Watching a run, one kernel or host step at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "kir/plan.h"
#include "runtime/target.h"

namespace gk::runtime {

/// A kernel, or an instruction that the host computes. To users, each is an instruction.
struct TracedStep {
  std::string name;
  std::string family;          ///< The operator that the rest is fused around, as "conv".
  std::string implementation;  ///< As Code::describe gives it, or "host".
  std::vector<std::string> origins;
  std::vector<ir::Type> results;  ///< With plain sizes, but for those that the step itself decides.
};

/// Gives a host copy of one of a step's results.
using ResultReader = std::function<Tensor(std::size_t)>;

class Tracer {
 public:
  virtual ~Tracer() = default;
  /// If so, kernels run back to back and are only timed: `end` comes afterwards, with no `begin` or reader.
  virtual bool only_times() const { return false; }
  /// Comes when all earlier work has ended.
  virtual void begin(const TracedStep& /*step*/) {}
  /// Comes when the step has ended.
  virtual void end(const TracedStep& step, Interval time, const ResultReader& read) = 0;
};

/// While it lives, the runs that this thread starts are shown to a tracer; or to none, if that is null.
class TraceScope {
 public:
  explicit TraceScope(Tracer* tracer);
  TraceScope(const TraceScope&) = delete;
  TraceScope& operator=(const TraceScope&) = delete;
  ~TraceScope();

  static Tracer* current();

 private:
  Tracer* outer_;
};

/// Runs the kernels of a replay, which is bound to `frame`, and waits for them.
void trace_kernels(Tracer& tracer, const kir::Plan& plan, Code& code, Replay& replay, const Frame& frame,
                   Device& device);

/// Computes an instruction on the host, showing it to this thread's tracer if there is one.
Tensor trace_host_step(const ir::Instruction& instruction, Device* device,
                       const std::function<Tensor()>& compute);

/// A step for an instruction that is computed on its own.
TracedStep step_of(const ir::Instruction& instruction, std::string implementation);

std::string family_of(const kir::Kernel& kernel);

/// The clock of Intervals, in milliseconds.
double host_clock();

}  // namespace gk::runtime
