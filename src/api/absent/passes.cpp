#include "base/error.h"
#include "passes/pipeline.h"

namespace gk::passes {
[[gnu::weak]] void optimize(ir::Module&) {}
[[gnu::weak]] std::vector<std::string> quantize_half(ir::Module&, DType, const std::vector<std::vector<Tensor>>&) {
  fail(ErrorKind::unavailable, "this build cannot quantize");
}
}  // namespace gk::passes
