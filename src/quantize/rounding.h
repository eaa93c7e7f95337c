// Rounds int8 weights so that their errors cancel on typical inputs.
#pragma once

#include <optional>
#include <vector>

#include "quantize/encoding.h"

namespace gk::quantize {

/// Recipe::codes for each layer of the module, given the encoding of each source. It takes another pass over
/// the calibration data and a copy of the weights on the host, so it gives nothing for a large model.
std::vector<Tensor> round_together(const ir::Module& module, const Options& options,
                                   const std::vector<std::optional<Encoding>>& sources);

}  // namespace gk::quantize
