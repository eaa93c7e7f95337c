#include "quantize/runner.h"

#include <algorithm>
#include <cmath>

#include "ref/elements.h"
#include "ref/interpreter.h"

namespace gk::quantize {
namespace {

double relative_error(const Tensor& got, const Tensor& want, Scale scale) {
  // An output of nearly one value has no spread to speak of.
  constexpr double kLeastSpread = 0.1;
  constexpr std::int64_t kChunk = 4096;
  double error_squares = 0;
  double want_squares = 0;
  double want_sum = 0;
  for (std::int64_t first = 0; first < want.size(); first += kChunk) {
    const std::int64_t count = std::min(kChunk, want.size() - first);
    const std::vector<double> a = ref::load<double>(got, first, count);
    const std::vector<double> b = ref::load<double>(want, first, count);
    for (std::int64_t i = 0; i < count; ++i) {
      if (!std::isfinite(b[i])) continue;
      if (!std::isfinite(a[i])) return HUGE_VAL;
      error_squares += (a[i] - b[i]) * (a[i] - b[i]);
      want_squares += b[i] * b[i];
      want_sum += b[i];
    }
  }
  if (error_squares == 0) return 0;
  if (scale == Scale::spread) {
    want_squares = std::max(want_squares - want_sum * want_sum / static_cast<double>(want.size()),
                            kLeastSpread * kLeastSpread * want_squares);
  }
  return std::sqrt(error_squares / want_squares);
}

}  // namespace

Runner::Runner(ir::Module module, const std::shared_ptr<runtime::Target>& target) {
  if (target) {
    executable_ = std::make_unique<runtime::Executable>(std::move(module), target);
  } else {
    interpreted_ = std::move(module);
  }
}

std::vector<Tensor> Runner::run(const Inputs& inputs) {
  if (!executable_) return ref::run(interpreted_, inputs);
  std::vector<Tensor> outputs = executable_->run(std::span<const Tensor>(inputs));
  // They outlive the program whose buffers they may be.
  for (Tensor& output : outputs) output = output.clone();
  return outputs;
}

std::optional<double> output_error(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                                   Scale scale) {
  std::optional<double> worst;
  for (std::size_t i = 0; i < want.size(); ++i) {
    if (is_float(want[i].type()) && got[i].shape() == want[i].shape())
      worst = std::max(worst.value_or(0), relative_error(got[i], want[i], scale));
  }
  return worst;
}

}  // namespace gk::quantize
