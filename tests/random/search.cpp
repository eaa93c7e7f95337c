#include "random/search.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <string>

#include "base/format.h"
#include "ir/print.h"
#include "random/differ.h"

namespace gk::random_graphs {
namespace {

constexpr unsigned seconds_for_a_seed = 300;
char last_words[64];

void report_crash(int signal) {
  const std::string_view text = last_words;
  if (write(STDERR_FILENO, text.data(), text.size()) < 0) _exit(1);
  _exit(128 + signal);
}

void report_fault(const Recipe& recipe, const Subject& subject, std::uint64_t seed) {
  const Recipe smallest = shrink(recipe, subject);
  constexpr std::string_view names[] = {"no passes", "optimized", "fp16"};
  std::string text = format("seed {} ({}): {}\n", seed, names[static_cast<int>(subject.passes)],
                            compare(smallest, subject).fault.value_or("the fault comes and goes"));
  try {
    text += to_string(build(smallest));
  } catch (const std::exception& error) {
    text += error.what();
  }
  std::puts(text.c_str());
  std::fflush(stdout);
}

}  // namespace

bool search(const std::shared_ptr<runtime::Target>& target, std::uint64_t first, std::uint64_t count) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGFPE, SIGABRT, SIGALRM, SIGTERM})
    std::signal(signal, report_crash);
  std::uint64_t runs = 0;
  std::uint64_t faults = 0;
  for (std::uint64_t seed = first; seed < first + count; ++seed) {
    std::snprintf(last_words, sizeof last_words, "seed %s crashed, hung or was stopped\n",
                  std::to_string(seed).c_str());
    alarm(seconds_for_a_seed);
    const Subject subject{target, static_cast<Passes>(seed % 3)};
    const Recipe recipe = make_recipe(seed);
    const Verdict verdict = compare(recipe, subject);
    runs += verdict.runs;
    if (!verdict.fault) continue;
    ++faults;
    report_fault(recipe, subject, seed);
  }
  std::puts(format("{} graphs, {} runs, {} faults", count, runs, faults).c_str());
  return faults == 0 && runs >= count;
}

}  // namespace gk::random_graphs
