#include "kir/caches.h"

#include <algorithm>

#include "sym/numbered.h"

namespace gk::kir {

std::vector<Cache> lay_out_caches(const ir::Module& module) {
  constexpr std::int64_t kTypicalRows = 256;
  const auto lengths = [&](const passes::Cache& cache) {
    return Dims{module.parameters()[cache.parameter]->dim(cache.axis), cache.kept,
                module.outputs()[cache.output].value->dim(cache.axis)};
  };
  std::vector<Cache> caches;
  for (const passes::Cache& cache : passes::find_caches(module)) {
    const auto twin = std::ranges::find(caches, lengths(cache), lengths);
    if (twin != caches.end()) {
      caches.push_back({cache, twin->past_room, twin->present_room, twin->copied});
    } else {
      // Fresh symbols would make the kernels' source depend on what the process did before.
      const std::int64_t first = 3 * std::ssize(caches);
      caches.push_back({cache, sym::late_symbol("past_room", first, kTypicalRows),
                        sym::late_symbol("present_room", first + 1, kTypicalRows),
                        sym::late_symbol("copied", first + 2, kTypicalRows)});
    }
  }
  return caches;
}

}  // namespace gk::kir
