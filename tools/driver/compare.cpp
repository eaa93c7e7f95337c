#include "compare.h"

#include <algorithm>
#include <cmath>

#include "api/inputs.h"
#include "base/format.h"

namespace gk::driver {
namespace {

/// Counts the elements that fail a test, and remembers the first.
struct Offenders {
  std::int64_t count = 0;
  std::int64_t first = 0;

  void add(std::int64_t index) {
    if (count++ == 0) first = index;
  }
};

std::string element(const Tensor& got, const Tensor& want, std::int64_t index) {
  Ints position(got.shape().size());
  std::int64_t rest = index;
  for (std::size_t axis = position.size(); axis-- > 0; rest /= got.shape()[axis])
    position[axis] = rest % got.shape()[axis];
  return format("[{}] is {:.7g}, expected {:.7g}", join(position), got.get(index), want.get(index));
}

}  // namespace

Comparison compare(const Tensor& got, const Tensor& want, const Tolerance& tolerance) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return {.account = format("expected {}, but got {}", api::describe(want.type(), want.shape()),
                              api::describe(got.type(), got.shape()))};
  }
  const bool by_element = tolerance.absolute || tolerance.relative;
  // Long double holds the square of any double.
  long double error_squares = 0;
  long double want_squares = 0;
  double largest = 0;
  std::int64_t worst = 0;
  Offenders not_finite;
  Offenders outside;
  for (std::int64_t i = 0; i < want.size(); ++i) {
    const double a = got.get(i);
    const double b = want.get(i);
    if (!std::isfinite(a) || !std::isfinite(b)) {
      if (a != b && !(std::isnan(a) && std::isnan(b))) not_finite.add(i);
      continue;
    }
    const double error = std::abs(a - b);
    error_squares += static_cast<long double>(error) * error;
    want_squares += static_cast<long double>(b) * b;
    if (error > largest) worst = i;
    largest = std::max(largest, error);
    if (by_element && error > tolerance.absolute.value_or(0) + tolerance.relative.value_or(0) * std::abs(b))
      outside.add(i);
  }
  if (not_finite.count > 0) {
    return {.overflowed = true,
            .account = format("{} of {} elements differ in being NaN or infinite; {}", not_finite.count,
                              want.size(), element(got, want, not_finite.first))};
  }
  // Against all zeros, the error is absolute.
  const long double scale = want_squares > 0 ? want_squares : std::max<std::int64_t>(want.size(), 1);
  const auto rms = static_cast<double>(std::sqrt(error_squares / scale));
  Comparison result{.agrees = rms <= *tolerance.rms && outside.count == 0,
                    .account = format("relative RMS error {:.3e}", rms)};
  if (rms > *tolerance.rms) {
    result.account += format(" is above {}; {}", *tolerance.rms, element(got, want, worst));
  } else if (outside.count > 0) {
    result.account += format(", but {} of {} elements are outside atol and rtol; {}", outside.count,
                             want.size(), element(got, want, outside.first));
  }
  return result;
}

}  // namespace gk::driver
