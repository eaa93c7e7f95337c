// The members of Program that quantize to 8 and 4 bits.
#include "api/inputs.h"
#include "api/program.h"
#include "api/stopwatch.h"
#include "base/error.h"
#include "quantize/quantize.h"
#include "targets/cpu/simd/simd.h"

namespace gk::api {

void Program::narrow(const Target& target, quantize::Options options) {
  if (compiled_) fail(ErrorKind::invalid_input, "the program is already compiled: quantize it first");
  for (std::size_t set = 0; set < options.calibration.size(); ++set) {
    try {
      check_inputs(module_, options.calibration[set]);
    } catch (const Error& error) {
      fail(error.kind(), "calibration set {}: {}", set, error.what());
    }
  }
  options.bounds_pairs = target.name == "cpu" && !cpu::multiplies_bytes();
  options.target = target.architecture.empty() ? target.backend : get_target("cpu").backend;

  Stopwatch watch;
  const ir::Lineage::Scope scope(lineage_);
  quantization_ = std::make_shared<quantize::Report>(quantize::quantize(module_, options));
  optimized_ = true;
  timings_.passes += watch.lap();
}

const quantize::Report& Program::quantization() const {
  if (!quantization_) fail(ErrorKind::invalid_input, "the program has not been quantized to 8 or 4 bits");
  return *quantization_;
}

void Program::autocast_fp8() {
  if (compiled_) fail(ErrorKind::invalid_input, "the program is already compiled: call autocast_fp8 first");
  quantize::autocast_fp8(module_);
  optimized_ = false;
}

}  // namespace gk::api
