// Runs the modules that quantizing makes for its own measurements.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "quantize/quantize.h"
#include "runtime/executable.h"

namespace gk::quantize {

class Runner {
 public:
  /// With no target, the module is interpreted.
  Runner(ir::Module module, const std::shared_ptr<runtime::Target>& target);

  std::vector<Tensor> run(const Inputs& inputs);

 private:
  ir::Module interpreted_;
  std::unique_ptr<runtime::Executable> executable_;
};

/// What an error is a share of: the RMS of an output, or its spread. A classifier's logits may have a large
/// mean, which decides nothing.
enum class Scale : std::uint8_t { rms, spread };

/// The largest relative RMS error of any float output. Nothing if there is none that can be compared, as when
/// data decides their sizes.
std::optional<double> output_error(const std::vector<Tensor>& got, const std::vector<Tensor>& want,
                                   Scale scale = Scale::rms);

}  // namespace gk::quantize
