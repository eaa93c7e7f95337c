// Watching a run, one kernel or host step at a time.
#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <unordered_map>
#include <vector>

#include "kir/plan.h"
#include "runtime/target.h"

namespace gk::runtime {

/// A kernel, or an instruction that the host computes. To users, each is an instruction.
struct TracedStep {
  /// On ref, its number in the text form. Otherwise steps are numbered as they first run.
  std::size_t index = 0;
  std::string name;
  std::string family;          ///< The operator that the rest is fused around, as "conv".
  std::string implementation;  ///< As Code::describe gives it, or "host", "custom" or "ref".
  std::string text;            ///< As "@3 = name[...] -> types".
  std::vector<std::string> origins;
  std::size_t result_count = 1;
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

  /// The index of a kernel or instruction, which it keeps when a loop or another run comes back to it.
  std::size_t index_of(const void* step) { return indices_.try_emplace(step, indices_.size()).first->second; }

 private:
  std::unordered_map<const void*, std::size_t> indices_;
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

/// Computes an instruction that is no kernel, showing it to this thread's tracer if there is one.
void trace_step(const ir::Instruction& instruction, const char* implementation, Device& device,
                const std::function<void()>& compute, const ResultReader& read);

/// As ref::run, showing each instruction to this thread's tracer or to one that the environment asks for.
std::vector<Tensor> run_on_reference(const ir::Module& module, std::span<const Tensor> inputs);

std::string family_of(const kir::Kernel& kernel);

/// The clock of Intervals, in milliseconds.
double host_clock();

}  // namespace gk::runtime
