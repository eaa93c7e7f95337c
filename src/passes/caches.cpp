#include "passes/caches.h"

#include <algorithm>

#include "passes/axes.h"

namespace gk::passes {
namespace {

using ir::Op;
using ir::Value;

/// What `value` is the first rows of, if they may be all of them; otherwise the value itself.
Value whole_of(Value value, std::int64_t axis) {
  if (!value->is(Op::slice)) return value;
  const Value whole = value->inputs[0];
  Dims dims = value->dims();
  dims[axis] = whole->dim(axis);
  const auto is_prefix = [](const Stride& stride) { return stride.start == 0 && stride.step == 1; };
  const bool may_be_whole = dims == whole->dims() && value->dtype() == whole->dtype() &&
                            std::ranges::all_of(strides_of(value), is_prefix) &&
                            !value->dim(axis).is_constant() && !provably_lt(value->dim(axis), dims[axis]);
  return may_be_whole ? whole : value;
}

}  // namespace

std::vector<Cache> find_caches(const ir::Module& module) {
  const ir::Values& parameters = module.parameters();
  std::vector<Cache> caches;
  for (std::size_t output = 0; output < module.outputs().size(); ++output) {
    const Value present = module.outputs()[output].value;
    if (!present->is(Op::concat) || present->output_uses > 1) continue;
    const std::int64_t axis = present->attributes.integer("axis");
    const Value past = whole_of(present->inputs[0], axis);
    if (!past->is(Op::param) || past->dtype() != present->dtype() || past->dim(axis).is_constant()) continue;
    // Rows of single elements gain little, and callers expect such results (tokens, masks) to be dense.
    if (axis + 1 == present->rank() && present->rank() < 4) continue;

    const auto parameter = static_cast<std::size_t>(std::ranges::find(parameters, past) - parameters.begin());
    if (std::ranges::find(caches, parameter, &Cache::parameter) == caches.end())
      caches.push_back({parameter, output, axis, present->inputs[0]->dim(axis)});
  }
  return caches;
}

}  // namespace gk::passes
