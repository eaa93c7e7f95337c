// Reads an attention's bias as a window around the diagonal, and what else it holds.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "ops/builder.h"

namespace gk::passes {

/// How many keys a query sees before and after its own. Neither is negative, and a missing one is no limit.
struct Window {
  std::optional<std::int64_t> behind;
  std::optional<std::int64_t> ahead;
};

struct WindowedBias {
  Window window;
  ir::Value rest = nullptr;  ///< Of the bias's dimensions. Null if the window was all.
};

/// Takes out of a bias [batch, heads, queries, keys] those of its conditions that are windows and are
/// `wanted`, if hiding their keys outright gives the same probabilities. Nothing if there are none.
std::optional<WindowedBias> split_window(ops::Builder& builder, ir::Value bias,
                                         const std::function<bool(const Window&)>& wanted);

}  // namespace gk::passes
