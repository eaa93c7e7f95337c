// The `trace` command, and Chrome's trace-event format.
#include <nlohmann/json.hpp>

#include "base/atomic_file.h"
#include "base/error.h"
#include "commands.h"
#include "output.h"
#include "runtime/tracers.h"
#include "steady_run.h"
#include "timeline.h"

namespace gk::driver {
namespace {

using nlohmann::json;

constexpr int kProcess = 1;
constexpr int kDeviceTrack = 1;
constexpr int kHostTrack = 2;

json track_name(int track, const std::string& name) {
  return {
      {"ph", "M"}, {"name", "thread_name"}, {"pid", kProcess}, {"tid", track}, {"args", {{"name", name}}}};
}

std::string to_trace_file(const std::vector<Event>& events, const std::string& device) {
  json list = json::array({track_name(kDeviceTrack, device), track_name(kHostTrack, "host steps")});
  for (const auto& [step, time, run] : events) {
    list.push_back({{"ph", "X"},
                    {"name", step.name},
                    {"cat", step.family},
                    {"pid", kProcess},
                    {"tid", step.implementation == "host" ? kHostTrack : kDeviceTrack},
                    {"ts", 1e3 * (time.start - events.front().time.start)},
                    {"dur", 1e3 * time.duration},
                    {"args",
                     {{"index", step.index},
                      {"instruction", step.text},
                      {"implementation", step.implementation},
                      {"nodes", step.origins},
                      {"run", run}}}});
  }
  const json file{{"traceEvents", list}, {"displayTimeUnit", "ms"}};
  return file.dump(-1, ' ', true, json::error_handler_t::replace) + "\n";
}

void run_in_ranges(const SteadyRun& run, const api::Target& target) {
  std::unique_ptr<runtime::Tracer> marker;
  try {
    marker = runtime::make_range_marker(target.backend ? target.backend->device().id().kind
                                                       : runtime::DeviceId::Kind::host);
  } catch (const Error& error) {
    print("Note: {}\n", error.what());
    return;
  }
  const runtime::TraceScope scope(marker.get());
  run();
  print("One more run had each instruction in a range, for outside profilers\n");
}

}  // namespace

void trace(Job& job) {
  const Options& options = job.options();
  std::vector<Tensor> inputs = job.data_set(0).inputs;
  job.compile();
  const SteadyRun run(job, std::move(inputs));
  const std::vector<Event> events = record_events(std::cref(run), options.iterations.value_or(1));
  print("\n");
  print_totals(events, "kernel", [](const runtime::TracedStep& step) { return step.name; });
  print("\n");
  if (!options.trace_file.empty()) {
    const api::Target& target = job.target();
    write_file(options.trace_file,
               to_trace_file(events, target.backend ? target.backend->device().name() : target.name));
    print("Wrote {} events to {}: open it in Perfetto or chrome://tracing\n", events.size(),
          label(options.trace_file));
  }
  run_in_ranges(run, job.target());
}

}  // namespace gk::driver
