// Remembers the model's nodes that rewriting makes vanish, so that a kernel can still name them.
#pragma once

#include <map>
#include <string>
#include <unordered_set>
#include <vector>

#include "ir/module.h"

namespace gk::ir {

/// For an origin, the nodes whose work it took over: a batch norm that was folded into a convolution, or the
/// parts of a recognised attention.
class Lineage {
 public:
  /// While it lives, this thread's replacements are noted in a lineage, and its kernels are named by that.
  class Scope {
   public:
    explicit Scope(Lineage& lineage);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    Lineage* outer_;
  };

  /// Null outside any Scope.
  static Lineage* current();

  /// Notes that `heir` has made the instructions in `dead` needless.
  void note(Value heir, const Values& dead);

  /// Appends the nodes that `origins` took over, directly or not, but for those that are `still_present`.
  void expand(std::vector<std::string>& origins, const std::unordered_set<std::string>& still_present) const;

  std::map<std::string, std::vector<std::string>> absorbed;
};

}  // namespace gk::ir
