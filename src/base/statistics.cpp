#include "base/statistics.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/format.h"

namespace gk {

Statistics statistics_of(const Tensor& tensor) {
  Statistics result;
  double count = 0;
  double squares = 0;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    const double value = tensor.get(i);
    if (!std::isfinite(value)) {
      ++(std::isnan(value) ? result.nans : result.infinities);
      continue;
    }
    ++(value == 0 ? result.zeros : result.normals);
    result.min = count == 0 ? value : std::min(result.min, value);
    result.max = count == 0 ? value : std::max(result.max, value);
    // Welford's update, which does not cancel.
    const double step = value - result.mean;
    result.mean += step / ++count;
    squares += step * (value - result.mean);
  }
  if (count > 0) result.deviation = std::sqrt(squares / count);
  return result;
}

std::string to_string(const Statistics& statistics) {
  std::string text = format("min {:.6g}, max {:.6g}, mean {:.6g}, stddev {:.6g}", statistics.min,
                            statistics.max, statistics.mean, statistics.deviation);
  if (statistics.infinities > 0) text += format(", {} inf", statistics.infinities);
  if (statistics.nans > 0) text += format(", {} nan", statistics.nans);
  return text;
}

std::string kinds_of_value(const Statistics& statistics) {
  std::vector<std::string> kinds;
  if (statistics.normals > 0) kinds.emplace_back("normal");
  if (statistics.zeros > 0) kinds.emplace_back("zero");
  if (statistics.infinities > 0) kinds.emplace_back("inf");
  if (statistics.nans > 0) kinds.emplace_back("nan");
  return join(kinds);
}

std::string preview(const Tensor& tensor, std::int64_t at_each_end) {
  std::vector<std::string> items;
  for (std::int64_t i = 0; i < tensor.size(); ++i) {
    if (i == at_each_end && tensor.size() > 2 * at_each_end) {
      items.emplace_back("...");
      i = tensor.size() - at_each_end;
    }
    items.push_back(is_float(tensor.type()) ? format("{:.6g}", tensor.get(i))
                                            : format("{}", tensor.get_int(i)));
  }
  return join(items);
}

bool all_finite(std::span<const float> values) {
  using Bits = std::int32_t __attribute__((vector_size(16)));
  constexpr std::size_t kLanes = 4;
  constexpr std::int32_t kExponent = 0x7f800000;
  Bits found{};
  for (; values.size() >= kLanes; values = values.subspan(kLanes)) {
    Bits bits;
    std::memcpy(&bits, values.data(), sizeof bits);
    found |= (bits & kExponent) == kExponent;
  }
  return (found[0] | found[1] | found[2] | found[3]) == 0 &&
         std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

}  // namespace gk
