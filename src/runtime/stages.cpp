#include "runtime/stages.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

namespace gk::runtime {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

class Splitter {
 public:
  Splitter(const ir::Module& module, const kir::Capabilities& capabilities)
      : module_(module), capabilities_(capabilities), order_(module.sorted()), facts_(module.id_limit()) {}

  std::vector<Stage> run(bool is_body) {
    for (std::size_t position = 0; position < order_.size(); ++position) schedule(order_[position], position);
    for (const ir::Requirement& requirement : module_.requirements()) {
      std::vector<Expr> symbols;
      collect_variables(requirement.left, symbols);
      collect_variables(requirement.right, symbols);
      stage(first_stage_knowing(symbols)).requirements.push_back(requirement);
    }
    for (const ir::Output& output : module_.outputs()) {
      Value value = output.value;
      const bool is_condition = is_body && value->dtype() == DType::boolean && value->elements() == 1;
      if (!is_condition || !(value->is(Op::param) || value->is(Op::constant))) demand(value);
      facts(value).is_output = true;
    }
    // Last first, so that each stage knows all that later ones want of it.
    for (std::size_t index = stages_.size(); index-- > 0;) extract(index);
    for (Value value : order_) {
      if (const Facts& known = facts(value); known.last_read && !known.is_output)
        stage(*known.last_read).expired.push_back(value);
    }
    return std::move(stages_);
  }

 private:
  struct Facts {
    std::size_t position = 0;
    std::size_t ready = 0;  ///< The first stage whose kernels can use it.
    bool is_static = false;
    bool demanded = false;
    bool is_output = false;
    std::optional<std::size_t> last_read;
  };

  Facts& facts(Value value) { return facts_[value->id]; }
  bool is_given(Value value) const { return value->is(Op::param) || kir::runs_on_host(value, capabilities_); }

  Stage& stage(std::size_t index) {
    if (index >= stages_.size()) stages_.resize(index + 1);
    return stages_[index];
  }

  std::size_t first_stage_knowing(const std::vector<Expr>& symbols, Value asker = nullptr) {
    std::size_t first = 0;
    for (const Expr symbol : symbols) {
      Value definer = module_.definer(symbol);
      if (definer != nullptr && definer != asker) first = std::max(first, facts(definer).ready);
    }
    return first;
  }

  void schedule(Value value, std::size_t position) {
    const std::vector<Expr> symbols = symbols_of(*value);
    Facts& known = facts(value);
    known = {position, first_stage_knowing(symbols, value), !is_given(value) && symbols.empty()};
    for (Value input : value->inputs) {
      known.ready = std::max(known.ready, facts(input).ready);
      known.is_static = known.is_static && facts(input).is_static;
    }
    if (!kir::runs_on_host(value, capabilities_)) {
      if (value->is(Op::check)) demand(value);
      return;
    }
    if (value->is(Op::random)) {
      stage(known.ready).draws.push_back(value);
      return;
    }

    const std::size_t index = value->is(Op::get) ? facts(value->inputs[0]).ready - 1 : known.ready++;
    known.ready = index + 1;
    stage(index).host_steps.push_back(value);
    for (Value input : value->inputs) {
      if (!is_given(input) && !is_known_to_host(input)) demand(input);
      note_read(input, index);
    }
  }

  void note_read(Value value, std::size_t index) {
    facts(value).last_read = std::max(facts(value).last_read.value_or(0), index);
  }

  void demand(Value value) {
    if (!std::exchange(facts(value).demanded, true)) stage(facts(value).ready).outputs.push_back(value);
  }

  /// Weights and views cost less to repeat in each stage than to pass between stages.
  bool is_computed_in(Value value, std::size_t index) {
    if (is_given(value)) return false;
    return facts(value).ready == index || facts(value).is_static || value->inputs.empty() ||
           is_view(value->op);
  }

  void extract(std::size_t index) {
    Values members = stages_[index].outputs;
    std::unordered_set<Value> seen(members.begin(), members.end());
    for (std::size_t i = 0; i < members.size(); ++i) {
      if (!is_computed_in(members[i], index)) continue;
      for (Value input : members[i]->inputs) {
        if (seen.insert(input).second) members.push_back(input);
      }
    }
    std::sort(members.begin(), members.end(),
              [&](Value a, Value b) { return facts(a).position < facts(b).position; });

    Stage& result = stages_[index];
    std::unordered_map<Value, Value> copies;
    for (Value value : members) {
      ir::Instruction copy{.op = Op::param, .type = value->type, .origin = value->origin};
      if (is_computed_in(value, index)) {
        copy = {value->op, {}, value->attributes, value->type, {}, {}, value->literal, value->origin};
        for (Value input : value->inputs) copy.inputs.push_back(copies.at(input));
      } else {
        copy.attributes.set({"name", value->origin});
        result.inputs.push_back(value);
        if (!is_given(value)) demand(value);
        note_read(value, index);
      }
      copies.emplace(value, result.graph.add(std::move(copy)));
    }
    for (Value value : result.outputs) result.graph.add_output(value->origin, copies.at(value));
  }

  const ir::Module& module_;
  const kir::Capabilities& capabilities_;
  Values order_;
  std::vector<Facts> facts_;
  std::vector<Stage> stages_;
};

}  // namespace

std::vector<Stage> split_into_stages(const ir::Module& module, const kir::Capabilities& capabilities,
                                     bool is_body) {
  return Splitter(module, capabilities).run(is_body);
}

}  // namespace gk::runtime
