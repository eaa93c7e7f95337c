#include "targets/gpu/codegen/lanes.h"

#include <algorithm>
#include <numeric>

namespace gk::gpu {
namespace {

// Far from the numbers of any kernel's own variables.
constexpr int kGroupNumber = 1 << 24;
constexpr int kLaneNumber = kGroupNumber + 1;

}  // namespace

Lanes Lanes::along(const kir::Axis& axis, int width) {
  Lanes lanes;
  if (width == 1) {
    lanes.group = axis;
    return lanes;
  }
  lanes.width = width;
  lanes.ragged = axis.extent.known_divisor() % width != 0;
  const Expr groups = ceil_div(axis.extent, width);
  lanes.group = {Expr::index(kGroupNumber, groups), groups};
  lanes.lane = Expr::index(kLaneNumber, width);
  lanes.varying = {lanes.lane};
  if (!axis.variable.is_constant())
    lanes.substitution = {{axis.variable, lanes.group.variable * width + lanes.lane}};
  return lanes;
}

bool Lanes::varies(Expr applied) const {
  return std::any_of(varying.begin(), varying.end(),
                     [&](Expr variable) { return applied.contains(variable); });
}

std::optional<Expr> Lanes::start_of_run(Expr applied) const {
  if (lane.is_constant()) return std::nullopt;
  const Expr start = applied - lane;
  return varies(start) ? std::nullopt : std::optional(start);
}

int Lanes::alignment_of(Expr applied) const {
  return static_cast<int>(std::gcd(applied.known_divisor(), std::int64_t{width}));
}

}  // namespace gk::gpu
