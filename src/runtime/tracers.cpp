#include "runtime/tracers.h"

#include <cstdio>
#include <cstdlib>

#include "base/error.h"
#include "base/shared_library.h"
#include "base/statistics.h"

namespace gk::runtime {
namespace {

/// Nothing if the variable is unset or empty.
std::optional<int> read_level(const char* variable, int most) {
  const char* text = std::getenv(variable);  // NOLINT(concurrency-mt-unsafe)
  if (text == nullptr || *text == '\0') return std::nullopt;
  if (text[1] != '\0' || *text < '0' || *text > '0' + most)
    fail(ErrorKind::invalid_input, "{} must be from 0 to {}, but is {}", variable, most, quote(text));
  return *text - '0';
}

class Printer final : public Tracer {
 public:
  explicit Printer(int level) : level_(level) {}

  void begin(const TracedStep& step) override {
    std::vector<std::string> nodes;
    for (const std::string& origin : step.origins) nodes.push_back(quote(origin));
    write(format("Run instruction: {}{}\n", step.text, nodes.empty() ? "" : "  # " + join(nodes)));
  }

  void end(const TracedStep& step, Interval time, const ResultReader& read) override {
    std::string text = format("Time: {:.6f}ms\n", time.duration);
    for (std::size_t i = 0; level_ > 1 && i < step.result_count; ++i) text += describe(read(i));
    write(text);
  }

 private:
  /// Flushed, so that the last line before a crash names its kernel.
  static void write(const std::string& text) {
    std::fwrite(text.data(), 1, text.size(), stdout);
    std::fflush(stdout);
  }

  std::string describe(const Tensor& result) const {
    if (result.size() == 0) return "Output is empty\n";
    const Statistics statistics = statistics_of(result);
    return format(
        "Output has {}\nOutput: {}\nMin value: {:.6g}, Max value: {:.6g}, Mean: {:.6g}, StdDev: {:.6g}\n",
        kinds_of_value(statistics), level_ > 2 ? preview(result, result.size()) : preview(result),
        statistics.min, statistics.max, statistics.mean, statistics.deviation);
  }

  int level_;
};

struct RangeFunctions {
  int (*push)(const char*) = nullptr;
  int (*pop)() = nullptr;
};

std::optional<RangeFunctions> open_ranges(const std::string& prefix, const std::vector<std::string>& files,
                                          std::vector<std::string> folders) {
  folders.insert(folders.begin(), {"", own_folder() + "/../lib/"});
  std::vector<std::string> candidates;
  for (const std::string& folder : folders) {
    for (const std::string& file : files) candidates.push_back(folder + file);
  }
  std::string why_not;
  const std::optional<SharedLibrary> library = SharedLibrary::open(candidates, why_not);
  if (!library) return std::nullopt;
  RangeFunctions functions;
  library->bind(functions.push, (prefix + "RangePushA").c_str());
  library->bind(functions.pop, (prefix + "RangePop").c_str());
  return functions;
}

RangeFunctions find_ranges(DeviceId::Kind device) {
  if (device != DeviceId::Kind::cuda) {
    static const auto roctx = open_ranges(
        "roctx", {"librocprofiler-sdk-roctx.so.1", "libroctx64.so.4", "libroctx64.so"}, {"/opt/rocm/lib/"});
    if (roctx) return *roctx;
  }
  if (device != DeviceId::Kind::hip) {
    static const auto nvtx =
        open_ranges("nvtx", {"libnvtx3interop.so.1", "libnvToolsExt.so.1"},
                    {own_folder() + "/../../nvidia/cu13/lib/", "/usr/local/cuda/lib64/"});
    if (nvtx) return *nvtx;
  }
  fail(ErrorKind::unavailable, "ranges for outside profilers need {}",
       device == DeviceId::Kind::hip ? "rocTX (libroctx64.so), which is part of ROCm"
                                     : "NVTX (libnvtx3interop.so.1): pip install nvidia-nvtx");
}

/// It passes each step on to `inner`, if there is one, outside the range.
class RangeMarker final : public Tracer {
 public:
  RangeMarker(DeviceId::Kind device, std::unique_ptr<Tracer> inner)
      : ranges_(find_ranges(device)), inner_(std::move(inner)) {}
  RangeMarker(const RangeMarker&) = delete;
  RangeMarker& operator=(const RangeMarker&) = delete;
  ~RangeMarker() override {
    if (is_open_) ranges_.pop();
  }

  void begin(const TracedStep& step) override {
    if (inner_) inner_->begin(step);
    ranges_.push(step.text.c_str());
    is_open_ = true;
  }

  void end(const TracedStep& step, Interval time, const ResultReader& read) override {
    ranges_.pop();
    is_open_ = false;
    if (inner_) inner_->end(step, time, read);
  }

 private:
  RangeFunctions ranges_;
  std::unique_ptr<Tracer> inner_;
  bool is_open_ = false;
};

}  // namespace

std::unique_ptr<Tracer> make_range_marker(DeviceId::Kind device) {
  return std::make_unique<RangeMarker>(device, nullptr);
}

int trace_eval_level() {
  static const int level = [] {
    const std::optional<int> own = read_level("GRAPHKILN_TRACE_EVAL", 3);
    return own ? *own : read_level("MIGRAPHX_TRACE_EVAL", 3).value_or(0);
  }();
  return level;
}

EnvironmentTracer::EnvironmentTracer(DeviceId::Kind device) {
  static const bool marks_ranges = read_level("GRAPHKILN_TRACE_RANGES", 1) == 1;
  if (TraceScope::current() != nullptr) return;
  if (trace_eval_level() > 0) tracer_ = std::make_unique<Printer>(trace_eval_level());
  if (marks_ranges) tracer_ = std::make_unique<RangeMarker>(device, std::move(tracer_));
  if (tracer_) scope_.emplace(tracer_.get());
}

}  // namespace gk::runtime
