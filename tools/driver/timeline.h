// When each instruction of a run was worked on.
#pragma once

#include <functional>
#include <vector>

#include "runtime/tracing.h"

namespace gk::driver {

struct Event {
  runtime::TracedStep step;
  runtime::Interval time;
  int run = 0;
};

/// Calls `run` that many times. Kernels run back to back, and are timed by the device's clock.
std::vector<Event> record_events(const std::function<void()>& run, int runs);

/// Prints the count, total, minimum, maximum and share of the events of each key, the largest first.
void print_totals(const std::vector<Event>& events, const char* heading,
                  const std::function<std::string(const runtime::TracedStep&)>& key_of);

}  // namespace gk::driver
