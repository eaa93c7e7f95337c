// The epilogue of a product that has taken over kernels which read its result.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "kir/plan.h"

namespace gk::kir {

/// A product whose one store is a dense temporary [rows, columns].
struct Trunk {
  BufferId buffer = kNone;
  Axis row;
  Axis column;
  std::int64_t columns = 0;
};

struct Columns {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// A kernel with one point for each row of the trunk and each of some of its columns.
struct Branch {
  const Kernel* kernel = nullptr;
  Expr own;  ///< The offset of that element.
  Columns columns;
  std::vector<Axis> row_axes;  ///< Innermost first.
  std::vector<Axis> column_axes;
  std::int64_t distance = 0;  ///< To the one other column that it reads, if any.
};

/// The product with a guarded store for each branch, and one for the columns of the trunk that are `kept`.
/// Nothing if a branch reads an element that is not at hand.
///
/// If branches read pairs of columns `distance` apart, it has two parts, and needs `separate_pairs`.
std::optional<Kernel> graft(const Kernel& product, const Trunk& trunk, std::span<const Branch> branches,
                            std::int64_t distance, Columns kept = {});

bool can_separate_pairs(const Plan& plan, Matmul matmul, std::int64_t columns, std::int64_t distance);
/// Gives a product new weights, with the first columns of all pairs and then the second ones.
void separate_pairs(Plan& plan, Matmul& matmul, std::int64_t distance);

}  // namespace gk::kir
