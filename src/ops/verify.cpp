#include "ops/verify.h"

#include <string>
#include <vector>

#include "base/error.h"
#include "ir/print.h"
#include "ops/table.h"

namespace gk::ops {
namespace {

using ir::Op;
using ir::Value;

class Verifier {
 public:
  Verifier(const ir::Module& module, std::string_view stage)
      : module_(module), stage_(stage), order_(module.sorted()), facts_(module.id_limit()) {}

  void run() {
    for (const Value value : order_) {
      check_operands(value);
      check_type(value);
      for (const auto& body : value->modules) verify(*body, stage_);
    }
    for (const ir::Output& output : module_.outputs()) ++facts_[output.value->id].output_uses;
    for (const Value value : order_) check_uses(value);
  }

 private:
  struct Facts {
    Value value = nullptr;
    int output_uses = 0;
    int operand_uses = 0;
    std::int64_t user_id_sum = 0;  ///< Compares two lists of users without sorting them.
  };

  [[noreturn]] void reject(Value value, const std::string& problem) const {
    fail(ErrorKind::internal, "the graph is malformed{}: {}\n  {}\n  from node {}",
         stage_.empty() ? "" : gk::format(" after {}", stage_), problem, *value, quote(value->origin));
  }

  bool has_valid_id(Value value) const { return value->id >= 0 && value->id < module_.id_limit(); }
  bool was_seen(Value value) const { return has_valid_id(value) && facts_[value->id].value == value; }

  void check_operands(Value value) {
    if (!has_valid_id(value) || facts_[value->id].value != nullptr) reject(value, "its id is not its own");
    if (module_.is_removed(value)) reject(value, "it was removed, but is still needed");
    for (const Value operand : value->inputs) {
      if (!was_seen(operand)) reject(value, "an operand is in another module, or depends on the result");
      ++facts_[operand->id].operand_uses;
      facts_[operand->id].user_id_sum += value->id;
    }
    facts_[value->id].value = value;
  }

  void check_type(Value value) const {
    ir::Type expected;
    try {
      std::vector<ir::Requirement> requirements;
      expected = infer_type(*value, requirements);
    } catch (const Error& error) {
      reject(value, error.what());
    }
    if (expected != value->type) reject(value, gk::format("its type should be {}", expected));
    if (value->is(Op::branch) && value->modules.size() != 2) reject(value, "a branch needs two bodies");
    if (value->is(Op::loop) && value->modules.size() != 1) reject(value, "a loop needs one body");
  }

  void check_uses(Value value) const {
    Facts listed;
    for (const Value user : value->users) {
      if (!was_seen(user)) continue;  // Dead code may still be listed.
      ++listed.operand_uses;
      listed.user_id_sum += user->id;
    }
    const Facts& found = facts_[value->id];
    if (listed.operand_uses != found.operand_uses || listed.user_id_sum != found.user_id_sum) {
      reject(value, "its list of users is wrong");
    }
    if (value->output_uses != found.output_uses) reject(value, "its count of output uses is wrong");
  }

  const ir::Module& module_;
  std::string_view stage_;
  ir::Values order_;
  std::vector<Facts> facts_;
};

}  // namespace

void verify(const ir::Module& module, std::string_view stage) { Verifier(module, stage).run(); }

}  // namespace gk::ops
