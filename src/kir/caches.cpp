#include "kir/caches.h"

#include <algorithm>

#include "sym/numbered.h"

namespace gk::kir {

std::vector<Cache> find_caches(const ir::Module& module) {
  constexpr std::int64_t kTypicalRows = 256;
  const ir::Values& parameters = module.parameters();
  std::vector<Cache> caches;
  for (std::size_t output = 0; output < module.outputs().size(); ++output) {
    ir::Value present = module.outputs()[output].value;
    if (!present->is(ir::Op::concat) || present->output_uses > 1) continue;
    ir::Value past = present->inputs[0];
    const std::int64_t axis = present->attributes.integer("axis");
    if (!past->is(ir::Op::param) || past->dtype() != present->dtype() || past->dim(axis).is_constant())
      continue;
    // Rows of single elements gain little, and callers expect such results (tokens, masks) to be dense.
    if (axis + 1 == present->rank() && present->rank() < 4) continue;

    const auto parameter =
        static_cast<std::size_t>(std::find(parameters.begin(), parameters.end(), past) - parameters.begin());
    if (std::any_of(caches.begin(), caches.end(),
                    [&](const Cache& other) { return other.parameter == parameter; }))
      continue;
    const auto twin = std::find_if(caches.begin(), caches.end(), [&](const Cache& other) {
      return parameters[other.parameter]->dim(other.axis) == past->dim(axis) &&
             module.outputs()[other.output].value->dim(other.axis) == present->dim(axis);
    });
    if (twin != caches.end()) {
      caches.push_back({parameter, output, axis, twin->past_room, twin->present_room, twin->copied});
    } else {
      // Fresh symbols would make the kernels' source depend on what the process did before.
      const std::int64_t first = 3 * std::ssize(caches);
      caches.push_back({parameter, output, axis, sym::late_symbol("past_room", first, kTypicalRows),
                        sym::late_symbol("present_room", first + 1, kTypicalRows),
                        sym::late_symbol("copied", first + 2, kTypicalRows)});
    }
  }
  return caches;
}

}  // namespace gk::kir
