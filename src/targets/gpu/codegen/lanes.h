// One thread works on several points of a kernel at once: its lanes.
#pragma once

#include <optional>
#include <vector>

#include "base/format.h"
#include "kir/plan.h"

namespace gk::gpu {

/// Printed code counts lanes with `l`, below `kWidth`.
struct Lanes {
  int width = 1;
  /// Whether only the lanes below a variable `count` exist.
  bool ragged = false;
  /// The index variables that differ between lanes.
  std::vector<Expr> varying;

  // For lanes that are neighbours along an axis, whose variable is then group.variable * width + lane.
  kir::Axis group;
  Expr lane;
  Substitution substitution;

  static Lanes along(const kir::Axis& axis, int width);

  Expr apply(Expr expr) const { return substitution.empty() ? expr : substitute(expr, substitution); }
  bool varies(Expr applied) const;
  /// The value in lane 0, if each lane's is 1 more than the last.
  std::optional<Expr> start_of_run(Expr applied) const;
  /// The largest power of two, up to the width, that divides the expression.
  int alignment_of(Expr applied) const;
};

}  // namespace gk::gpu
