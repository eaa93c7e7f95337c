// Key/value caches: outputs that are an input with more rows at its end.
#pragma once

#include <vector>

#include "ir/module.h"

namespace gk::passes {

/// The output is a concat along `axis`, whose first operand is the first `kept` rows of the parameter. It can
/// grow in place in a run where those are all the rows.
struct Cache {
  std::size_t parameter = 0;
  std::size_t output = 0;
  std::int64_t axis = 0;
  Expr kept;
};

/// No parameter or output is in two of them.
std::vector<Cache> find_caches(const ir::Module& module);

}  // namespace gk::passes
