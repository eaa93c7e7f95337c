#include "roofline.h"

#include <algorithm>
#include <map>

#include "output.h"

namespace gk::driver {
namespace {

/// One kernel, or the sum of several.
struct Row {
  std::size_t number = 0;  ///< Its position in the run, or how many are summed.
  std::string text;
  double milliseconds = 0;
  double megabytes = 0;
  double gigaflop = 0;
  double least_milliseconds = 0;

  double loss() const { return milliseconds - least_milliseconds; }

  void add(const runtime::KernelTime& kernel, const Limits& limits) {
    const auto bytes = static_cast<double>(kernel.bytes);
    const auto operations = static_cast<double>(kernel.operations);
    milliseconds += kernel.milliseconds;
    megabytes += bytes / 1e6;
    gigaflop += operations / 1e9;
    least_milliseconds += std::max(bytes / limits.gigabytes, operations / limits.gigaflops) / 1e6;
  }
};

double over(double amount, double time) { return time > 0 ? amount / time : 0; }

void print_table(std::vector<Row> rows, bool by_loss, double total, const char* first, const char* last) {
  if (by_loss) {
    std::stable_sort(rows.begin(), rows.end(),
                     [](const Row& a, const Row& b) { return a.loss() > b.loss(); });
  }
  print("{:>6} {:>9} {:>6} {:>9} {:>8} {:>9} {:>9} {:>8} {:>9}  {}\n", first, "ms", "share", "MB", "GB/s",
        "GFLOP", "GFLOP/s", "of limit", "lost ms", last);
  for (const Row& row : rows) {
    print("{:>6} {:>9.4f} {:>5.1f}% {:>9.3f} {:>8.1f} {:>9.3f} {:>9.1f} {:>7.0f}% {:>9.4f}  {}\n", row.number,
          row.milliseconds, over(100 * row.milliseconds, total), row.megabytes,
          over(row.megabytes, row.milliseconds), row.gigaflop, over(1e3 * row.gigaflop, row.milliseconds),
          over(100 * row.least_milliseconds, row.milliseconds), row.loss(), row.text);
  }
}

std::string describe(const runtime::KernelTime& kernel, bool with_origins) {
  return format("{} [{}]{}", kernel.name, kernel.implementation, with_origins ? labels(kernel.origins) : "");
}

std::vector<Row> sum_by(const std::vector<runtime::KernelTime>& kernels, const Limits& limits,
                        std::string runtime::KernelTime::* field) {
  std::vector<Row> sums;
  std::map<std::string, std::size_t> positions;
  for (const runtime::KernelTime& kernel : kernels) {
    const std::string& key = (kernel.*field).empty() ? kernel.name : kernel.*field;
    const auto [entry, is_new] = positions.try_emplace(key, sums.size());
    if (is_new) sums.push_back({0, key});
    ++sums[entry->second].number;
    sums[entry->second].add(kernel, limits);
  }
  return sums;
}

}  // namespace

void print_roofline(const std::vector<runtime::KernelTime>& kernels, const Limits& limits,
                    const Options& options) {
  std::vector<Row> rows;
  Row all;
  for (const runtime::KernelTime& kernel : kernels) {
    rows.push_back({rows.size(), describe(kernel, options.detailed)});
    rows.back().add(kernel, limits);
    all.add(kernel, limits);
  }
  print("\nLimits: {:.0f} GFLOP/s and {:.0f} GB/s\n", limits.gigaflops, limits.gigabytes);
  print_table(rows, !options.in_order, all.milliseconds, "#", "kernel [implementation]");
  print("\nSummary:\n");
  print_table(sum_by(kernels, limits, &runtime::KernelTime::family), true, all.milliseconds, "count",
              "operator");
  print("\n");
  print_table(sum_by(kernels, limits, &runtime::KernelTime::name), true, all.milliseconds, "count", "kernel");
  print("\nKernels timed one by one: {:.4f}ms, against {:.4f}ms at the limits\n", all.milliseconds,
        all.least_milliseconds);
}

}  // namespace gk::driver
