#include "pieces.h"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "ops/builder.h"
#include "ref/interpreter.h"

namespace gk::driver {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;
using Copies = std::unordered_map<Value, Value>;

Value add_copy(ir::Module& module, Value value, Copies& copies) {
  ir::Instruction copy = *value;
  for (Value& input : copy.inputs) input = copies.at(input);
  for (auto& body : copy.modules) body = std::make_shared<ir::Module>(body->clone());
  return copies[value] = module.add(std::move(copy));
}

/// The instruction that does the work: for a result of a branch or loop, that.
Value worker_of(Value value) { return value->is(Op::get) ? value->inputs[0] : value; }

/// Follows a run of the reference, keeping the results that later instructions read.
class Isolator {
 public:
  explicit Isolator(const ir::Module& module)
      : is_constant_(find_constants(module)), results_(module.id_limit()), reads_(module.id_limit()) {
    for (const Value value : module.sorted()) {
      if (!value->modules.empty()) continue;
      for (const Value input : worker_of(value)->inputs) ++reads_[input->id];
    }
  }

  /// Comes after `isolate`, if that is called for the value.
  void record(Value value, const Tensor& result) {
    for (std::int64_t axis = 0; axis < value->rank(); ++axis) {
      if (value->dim(axis).kind() == Expr::Kind::symbol) sizes_.set(value->dim(axis), result.shape()[axis]);
    }
    if (value->is(Op::read_size)) sizes_.set(value->attributes.dims("defines").at(0), result.get_int(0));
    if (reads_[value->id] > 0) results_[value->id] = result;
    for (const Value input : worker_of(value)->inputs) {
      if (--reads_[input->id] == 0) results_[input->id] = {};
    }
  }

  Isolated isolate(Value value, const Tensor& result) const {
    Isolated piece{.result = result};
    ops::Builder builder(piece.module);
    const auto add_input = [&](ir::Type type, Tensor tensor) {
      piece.inputs.push_back(std::move(tensor));
      return builder.param(format("x{}", piece.inputs.size()), std::move(type));
    };
    // Sizes stay symbolic, as in the whole graph. An empty input gives each symbol its value.
    const Value worker = worker_of(value);
    for (const Expr symbol : outer_symbols(worker))
      add_input({DType::f32, {symbol, 0}}, Tensor(DType::f32, {sizes_(symbol), 0}));
    Copies copies;
    for (const Value input : worker->inputs) {
      if (copies.contains(input)) continue;
      const Tensor& known = results_[input->id];
      copies[input] = is_constant_[input->id] ? builder.constant(known) : add_input(input->type, known);
    }
    if (worker != value) add_copy(piece.module, worker, copies);
    piece.module.add_output(format("@{}", value->id), add_copy(piece.module, value, copies));
    return piece;
  }

 private:
  static Dims outer_symbols(Value value) {
    Dims symbols = symbols_of(*value);
    for (const Value input : value->inputs) {
      for (const Expr dim : input->dims()) collect_variables(dim, symbols);
    }
    if (value->attributes.has("defines")) {
      for (const Expr own : value->attributes.dims("defines")) std::erase(symbols, own);
    }
    return symbols;
  }

  std::vector<bool> is_constant_;
  std::vector<Tensor> results_;
  std::vector<int> reads_;
  Bindings sizes_;
};

}  // namespace

ir::Module with_outputs(const ir::Module& module, const Values& outputs) {
  ir::Module part;
  Copies copies;
  std::unordered_set<Value> awaited(outputs.begin(), outputs.end());
  for (const Value value : module.sorted()) {
    if (!awaited.empty() || !value->is(Op::check)) add_copy(part, value, copies);
    awaited.erase(value);
  }
  for (const Value output : outputs) part.add_output(format("@{}", output->id), copies.at(output));
  for (const ir::Requirement& requirement : module.requirements()) part.require(requirement);
  part.remove_dead_code();
  return part;
}

ir::Module trim(const ir::Module& module, std::size_t count) {
  const ir::Module numbered = module.clone();
  const Values order = numbered.sorted();
  if (count > order.size()) {
    fail(ErrorKind::invalid_input, "--trim {} leaves nothing: the graph has {} instructions", count,
         order.size() + 1);
  }
  const Value last = order[order.size() - count];
  return with_outputs(numbered, last->modules.empty() ? Values{last} : last->users);
}

std::vector<bool> find_constants(const ir::Module& module) {
  std::vector<bool> is_constant(module.id_limit());
  for (const Value value : module.sorted()) {
    is_constant[value->id] =
        !value->is(Op::param) && !value->is(Op::random) && symbols_of(*value).empty() &&
        std::ranges::all_of(value->inputs, [&](Value input) { return is_constant[input->id]; });
  }
  return is_constant;
}

Values live_after(const ir::Module& module, Value last) {
  const Values order = module.sorted();
  const std::vector<bool> is_constant = find_constants(module);
  const Values done(order.begin(), std::ranges::find(order, last) + 1);
  const std::unordered_set<Value> is_done(done.begin(), done.end());
  Values live;
  for (const Value value : done) {
    const bool is_needed = value->output_uses > 0 || std::ranges::any_of(value->users, [&](Value user) {
                             return !is_done.contains(user);
                           });
    const bool is_computed = !value->is(Op::param) && !is_constant[value->id] && value->modules.empty();
    if (value == last || (is_needed && is_computed)) live.push_back(value);
  }
  return live;
}

void isolate_each(const ir::Module& module, std::span<const Tensor> inputs, const Values& chosen,
                  const std::function<void(Value, Isolated)>& visit) {
  const std::unordered_set<Value> is_chosen(chosen.begin(), chosen.end());
  Values by_id(module.id_limit());
  for (const Value value : module.sorted()) by_id[value->id] = value;
  Isolator isolator(module);
  ref::run(module, inputs, {}, [&](const ir::Instruction& instruction, const Tensor& result) {
    const Value value = by_id[instruction.id];
    if (is_chosen.contains(value)) visit(value, isolator.isolate(value, result));
    isolator.record(value, result);
  });
}

}  // namespace gk::driver
