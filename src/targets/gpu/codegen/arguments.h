#pragma once

#include <string>
#include <vector>

#include "base/format.h"
#include "runtime/target.h"
#include "targets/gpu/codegen/writer.h"
#include "targets/gpu/launch.h"

namespace gk::gpu {

/// The run-time values that printed code needs, gathered into `struct Args`. Members that give code expect a
/// variable `args` of that type. Expressions have no indices unless it says so.
class Arguments {
 public:
  explicit Arguments(const kir::Plan& plan) : plan_(&plan) {}

  std::string pointer(kir::BufferId buffer);
  std::string integer(Expr value);  ///< An i64.
  std::string divisor(Expr value);
  /// Says that every value of `expr`, which may have indices, must fit in an Index.
  void must_fit(Expr expr);

  void declare(Writer& writer) const;
  void append(Launch& launch, const runtime::Frame& frame) const;

 private:
  const kir::Plan* plan_;
  std::vector<kir::BufferId> buffers_;
  std::vector<Expr> integers_;
  std::vector<Expr> divisors_;
  std::vector<Expr> limited_;
};

}  // namespace gk::gpu
