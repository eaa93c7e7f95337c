#include "kir/origins.h"

#include <span>

#include "ir/lineage.h"

namespace gk::kir {

void complete_origins(Plan& plan) {
  const ir::Lineage* lineage = ir::Lineage::current();
  if (lineage == nullptr) return;
  const std::span<Kernel> running = std::span(plan.kernels).subspan(plan.setup_count);
  std::unordered_set<std::string> present;
  for (const Kernel& kernel : running) present.insert(kernel.origins.begin(), kernel.origins.end());
  for (Kernel& kernel : running) lineage->expand(kernel.origins, present);
}

}  // namespace gk::kir
