#include "timeline.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "output.h"
#include "progress.h"

namespace gk::driver {
namespace {

struct Recorder final : runtime::Tracer {
  bool only_times() const override { return true; }
  void end(const runtime::TracedStep& step, runtime::Interval time,
           const runtime::ResultReader& /*read*/) override {
    events.push_back({step, time, run});
  }

  std::vector<Event> events;
  int run = 0;
};

struct Total {
  std::string key;
  std::size_t count = 0;
  double sum = 0;
  double least = HUGE_VAL;
  double most = 0;
};

}  // namespace

std::vector<Event> record_events(const std::function<void()>& run, int runs) {
  Progress progress("Tracing run", runs);
  Recorder recorder;
  const runtime::TraceScope scope(&recorder);
  for (; recorder.run < runs; ++recorder.run, progress.advance()) run();
  return std::move(recorder.events);
}

void print_totals(const std::vector<Event>& events, const char* heading,
                  const std::function<std::string(const runtime::TracedStep&)>& key_of) {
  std::vector<Total> totals;
  std::map<std::string, std::size_t> positions;
  double all = 0;
  for (const Event& event : events) {
    const auto [entry, is_new] = positions.try_emplace(key_of(event.step), totals.size());
    if (is_new) totals.push_back({entry->first});
    Total& total = totals[entry->second];
    ++total.count;
    total.sum += event.time.duration;
    total.least = std::min(total.least, event.time.duration);
    total.most = std::max(total.most, event.time.duration);
    all += event.time.duration;
  }
  std::ranges::stable_sort(totals, std::greater(), &Total::sum);
  print("{:>7} {:>11} {:>11} {:>11} {:>6}  {}\n", "count", "total ms", "min ms", "max ms", "share", heading);
  for (const Total& total : totals) {
    print("{:>7} {:>11.5f} {:>11.5f} {:>11.5f} {:>5.1f}%  {}\n", total.count, total.sum, total.least,
          total.most, all > 0 ? 100 * total.sum / all : 0, total.key);
  }
}

}  // namespace gk::driver
