// Evaluates small tensors whose elements are expressions of sizes.
#pragma once

#include <optional>

#include "ir/module.h"

namespace gk::ops {

/// The most elements that a tensor of expressions may have.
inline constexpr std::int64_t max_symbolic_elements = 64;

/// The number of elements, if it is constant and at most `limit`.
std::optional<std::int64_t> small_count(const ir::Instruction& instruction, std::int64_t limit);

/// The elements of an integer or bool result, if they follow from constants and sizes alone.
///
/// Exporters compute sizes through int32 and float, and this follows them on one assumption: that a size is
/// small enough for those types to hold it exactly.
std::optional<Dims> symbolic_elements(const ir::Instruction& instruction);

}  // namespace gk::ops
