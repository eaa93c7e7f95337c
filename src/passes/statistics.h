// Finds reductions behind the views and arithmetic that exporters wrap them in.
#pragma once

#include <optional>

#include "ir/module.h"

namespace gk::passes {

/// Looks through broadcasts, reshapes and float converts.
ir::Value skip_wrapping(ir::Value value);

/// The reduce instruction, if `value` is a sum divided by the number of its terms; else null.
ir::Value averaged_sum(ir::Value value);

}  // namespace gk::passes
