// Reports and the progress line, which share the terminal.
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <utility>

#include "output.h"
#include "progress.h"
#include "runtime/tracers.h"

namespace gk::driver {
namespace {

using namespace std::chrono_literals;

constexpr const char* kEraseLine = "\r\033[K";

struct Terminal {
  std::mutex mutex;
  std::FILE* reports = stdout;
  bool has_progress = false;
  bool shows_line = false;

  void erase_line() {
    if (std::exchange(shows_line, false)) std::fputs(kEraseLine, stderr);
  }
};

Terminal& terminal() {
  static Terminal instance;
  return instance;
}

bool can_show_progress() {
  const char* kind = std::getenv("TERM");  // NOLINT(concurrency-mt-unsafe)
  return isatty(STDERR_FILENO) != 0 && (kind == nullptr || std::string_view(kind) != "dumb") &&
         runtime::trace_eval_level() == 0;
}

}  // namespace

void write_report(std::string_view text) {
  const std::scoped_lock lock(terminal().mutex);
  terminal().erase_line();
  std::fwrite(text.data(), 1, text.size(), terminal().reports);
}

void report_on_stderr() { terminal().reports = stderr; }

Progress::Progress(std::string activity, std::size_t total) : activity_(std::move(activity)), total_(total) {
  // What was reported so far should be seen before the long wait, in a log too.
  std::fflush(stdout);
  if (!can_show_progress() || std::exchange(terminal().has_progress, true)) return;
  painter_ = std::thread([this] { draw_until_ended(); });
}

Progress::~Progress() {
  if (!painter_.joinable()) return;
  {
    const std::scoped_lock lock(terminal().mutex);
    ended_ = true;
    terminal().has_progress = false;
    terminal().erase_line();
  }
  wake_.notify_one();
  painter_.join();
}

void Progress::draw_until_ended() {
  const auto start = std::chrono::steady_clock::now();
  std::unique_lock lock(terminal().mutex);
  while (!wake_.wait_for(lock, 200ms, [&] { return ended_; })) {
    const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
    const std::string steps = total_ == 0 ? "" : format(" {} of {}", done_.load(), total_);
    std::fputs(format("{}{}{} ({:.1f}s)", kEraseLine, activity_, steps, elapsed.count()).c_str(), stderr);
    terminal().shows_line = true;
  }
}

}  // namespace gk::driver
