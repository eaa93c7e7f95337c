// The tracers that environment variables turn on.
#pragma once

#include <memory>
#include <optional>

#include "runtime/tracing.h"

namespace gk::runtime {

/// Wraps each step in an NVTX or rocTX range. Throws `unavailable` if the library for `device` is missing.
std::unique_ptr<Tracer> make_range_marker(DeviceId::Kind device);

/// GRAPHKILN_TRACE_EVAL, or else MIGRAPHX_TRACE_EVAL, as it was at the first run.
int trace_eval_level();

/// Lives as long as a run. Unless the thread has a tracer, it gives it the one that the environment asks for.
class EnvironmentTracer {
 public:
  explicit EnvironmentTracer(DeviceId::Kind device);

 private:
  std::unique_ptr<Tracer> tracer_;
  std::optional<TraceScope> scope_;
};

}  // namespace gk::runtime
