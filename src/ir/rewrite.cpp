#include "ir/rewrite.h"

#include <algorithm>

#include "base/error.h"
#include "ir/print.h"

namespace gk::ir {
namespace {

/// Far more replacements for each instruction than any set of rules that ends will make.
constexpr std::size_t kReplacementsPerInstruction = 256;

/// What one call of a rule adds to a module. Whatever is not in use at the end is removed.
class Patch {
 public:
  explicit Patch(Module& module)
      : module_(module), first_id_(module.id_limit()), requirement_count_(module.requirements().size()) {}
  Patch(const Patch&) = delete;
  Patch& operator=(const Patch&) = delete;

  ~Patch() {
    if (!applied_) module_.truncate_requirements(requirement_count_);
    for (const Value value : added()) module_.remove_if_dead(value);
  }

  void apply(Value from, Value to) {
    module_.replace(from, to);
    applied_ = true;
  }

  /// Users first.
  Values added() const {
    Values values = module_.added_since(first_id_);
    std::ranges::reverse(values);
    return values;
  }

 private:
  Module& module_;
  int first_id_;
  std::size_t requirement_count_;
  bool applied_ = false;
};

}  // namespace

bool rewrite(Module& module, const Rule& rule) {
  Values pending = module.sorted();
  // Dead users would make values look shared.
  if (module.added_since(0).size() != pending.size()) module.remove_dead_code();
  std::ranges::reverse(pending);
  const std::size_t limit = kReplacementsPerInstruction * (pending.size() + 1);

  std::size_t replacements = 0;
  while (!pending.empty()) {
    const Value value = pending.back();
    pending.pop_back();
    if (module.is_removed(value)) continue;

    Patch patch(module);
    const Value replacement = rule(value);
    if (replacement == nullptr || replacement == value || replacement->type != value->type) continue;
    if (++replacements > limit) {
      fail(ErrorKind::internal, "the rewrite rules do not come to an end at {}", *value);
    }
    patch.apply(value, replacement);
    const Values added = patch.added();
    pending.insert(pending.end(), added.begin(), added.end());
  }
  if (replacements > 0) module.remove_dead_code();
  return replacements > 0;
}

}  // namespace gk::ir
