#include "kir/counted_loops.h"

#include <algorithm>
#include <unordered_map>

#include "base/format.h"
#include "ops/builder.h"
#include "ops/fold.h"
#include "passes/weights.h"

namespace gk::kir {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

/// The limit and the condition come before a loop's other operands, and its body's other parameters.
constexpr std::size_t kControls = 2;

bool keeps_condition(const ir::Module& body) {
  const Value condition = body.outputs()[0].value;
  return body.parameters()[1]->dtype() == DType::boolean &&
         (condition == body.parameters()[1] || ops::known_scalar(condition) == 1);
}

/// Whether the number of steps is the only size that is not known outside the loop.
bool keeps_shapes(const ir::Instruction& loop) {
  const ir::Module& body = *loop.modules[0];
  for (std::size_t i = kControls; i < loop.inputs.size(); ++i) {
    if (body.parameters()[i]->type != loop.inputs[i]->type) return false;
  }
  const std::size_t carried = loop.attributes.integer("carried");
  for (std::size_t i = 0; i < loop.tuple.size(); ++i) {
    ir::Type type = loop.tuple[i];
    if (i >= carried) type.dims.erase(type.dims.begin());
    if (type != body.outputs()[1 + i].value->type) return false;
    if (i < carried && type != loop.inputs[kControls + i]->type) return false;
  }
  return true;
}

bool needs_host(const ir::Module& body, const Capabilities& capabilities) {
  return std::ranges::any_of(body.sorted(), [&](Value value) { return runs_on_host(value, capabilities); });
}

Expr pitch_of(Value row) {
  const std::int64_t unit = kRowAlignment / static_cast<std::int64_t>(size_of(row->dtype()));
  const Expr elements = row->elements();
  return elements.known_divisor() % unit == 0 ? elements : ceil_div(elements, unit) * unit;
}

Value add_like(ir::Module& module, const ir::Instruction& model, Values inputs) {
  return module.add({.op = model.op,
                     .inputs = std::move(inputs),
                     .attributes = model.attributes,
                     .type = model.type,
                     .literal = model.literal,
                     .origin = model.origin});
}

/// Makes the counted form of one loop.
class Rewriter {
 public:
  Rewriter(ir::Module& module, Value loop, passes::Weights& weights, const Capabilities& capabilities)
      : loop_(loop),
        body_(*loop->modules[0]),
        carried_(loop->attributes.integer("carried")),
        weights_(weights),
        capabilities_(capabilities),
        outer_(module, loop->origin),
        inner_(*step_, loop->origin) {}

  void run() {
    const Values& parameters = body_.parameters();
    counted_.inputs = {loop_->inputs[0], loop_->inputs[1]};
    copies_[parameters[0]] = inner_.param("iteration", parameters[0]->type);
    copies_[parameters[1]] = inner_.full(parameters[1]->dims(), DType::boolean, 1);
    for (std::size_t i = kControls + carried_; i < parameters.size(); ++i)
      captured_[parameters[i]] = loop_->inputs[i];
    carry_state();
    for (const Value value : body_.sorted()) {
      if (captured_under(value) == nullptr) inside(value);
    }
    for (const ir::Requirement& requirement : body_.requirements()) step_->require(requirement);

    for (const auto& [index, type] : state_) add_result(inner_.convert(result(index), type));
    for (const ir::Output& output : step_->outputs()) counted_.tuple.push_back(output.value->type);
    const Values gets = loop_->users;
    std::vector<std::size_t> places;
    for (const Value get : gets) places.push_back(place_result(get->attributes.integer("index")));
    for (const Value value : body_.sorted()) {
      if (value->is(Op::check)) add_result(inside(value));
    }
    step_->remove_dead_code();

    counted_.attributes.set({"carried", std::ssize(state_)});
    counted_.attributes.set({"counted", true});
    const Value tuple = outer_.module().add(counted_);
    for (std::size_t i = 0; i < gets.size(); ++i) {
      Value part = outer_.make(Op::get, {tuple}, {{"index", static_cast<std::int64_t>(places[i])}});
      if (places[i] >= state_.size()) {
        const Expr elements = step_->outputs()[places[i]].value->elements();
        part = outer_.reshape(outer_.slice(part, 1, 0, elements), gets[i]->dims());
      }
      outer_.module().replace(gets[i], part);
    }
  }

 private:
  /// A carried value that a product reads in another type is also carried in that one, so that the kernel
  /// which computes it converts it too.
  void carry_state() {
    const auto carry = [&](std::size_t index, Value value) {
      state_.emplace_back(index, value->dtype());
      copies_[value] = pass(outer_.convert(loop_->inputs[kControls + index], value->dtype()));
    };
    const auto feeds_product = [](Value value) {
      return value->is(Op::convert) && std::ranges::any_of(value->users, [](Value user) {
               return user->is(Op::matmul) || user->is(Op::conv);
             });
    };
    for (std::size_t i = 0; i < carried_; ++i) carry(i, body_.parameters()[kControls + i]);
    for (std::size_t i = 0; i < carried_; ++i) {
      for (const Value user : body_.parameters()[kControls + i]->users) {
        if (feeds_product(user)) carry(i, user);
      }
    }
  }

  Value pass(Value operand) {
    counted_.inputs.push_back(operand);
    return inner_.param(format("operand{}", counted_.inputs.size()), operand->type);
  }

  Value result(std::size_t index) { return inside(body_.outputs()[1 + index].value); }
  void add_result(Value value) { step_->add_output(format("result{}", step_->outputs().size()), value); }

  /// Where one of the loop's results is in the new tuple.
  std::size_t place_result(std::size_t index) {
    if (index < carried_) return index;
    const Value row = result(index);
    add_result(row);
    counted_.tuple.push_back({row->dtype(), {loop_->tuple[index].dims[0], pitch_of(row)}});
    return counted_.tuple.size() - 1;
  }

  /// The operand of the loop that a value of the body only rearranges; otherwise null.
  Value captured_under(Value value) const {
    while (value->is(Op::reshape) || value->is(Op::transpose) || value->is(Op::slice))
      value = value->inputs[0];
    const auto found = captured_.find(value);
    return found == captured_.end() ? nullptr : found->second;
  }

  /// A target can prepare weights only where it sees that they are constant.
  bool moves_inside(Value operand) {
    if (!operand->is(Op::dim_value) && !weights_.contains(operand)) return false;
    const auto [known, is_new] = has_kernels_.try_emplace(operand, !runs_on_host(operand, capabilities_));
    if (!is_new || !known->second) return known->second;
    const bool all = std::ranges::all_of(operand->inputs, [&](Value input) { return moves_inside(input); });
    return has_kernels_[operand] = all;
  }

  /// The step's form of a value of the body, or of a weight outside it.
  Value inside(Value value) {
    if (const auto known = copies_.find(value); known != copies_.end()) return known->second;
    const Value copy = make_inside(value);
    return copies_[value] = copy;
  }

  Value make_inside(Value value) {
    if (value->is(Op::param)) {
      const Value operand = captured_.at(value);
      return moves_inside(operand) ? inside(operand) : pass(operand);
    }
    if (value->is(Op::convert)) {
      const Value operand = captured_under(value->inputs[0]);
      if (operand != nullptr && !moves_inside(operand)) return pass(outside(value));
    }
    Values inputs;
    for (const Value input : value->inputs) inputs.push_back(inside(input));
    return add_like(*step_, *value, std::move(inputs));
  }

  /// Computes, before the loop, a chain of the body's instructions that starts at a captured value.
  Value outside(Value value) {
    if (value->is(Op::param)) return captured_.at(value);
    return add_like(outer_.module(), *value, {outside(value->inputs[0])});
  }

  Value loop_;
  const ir::Module& body_;
  std::size_t carried_;
  passes::Weights& weights_;
  const Capabilities& capabilities_;
  std::shared_ptr<ir::Module> step_ = std::make_shared<ir::Module>();
  ops::Builder outer_;
  ops::Builder inner_;
  ir::Instruction counted_{
      .op = Op::loop, .attributes = loop_->attributes, .modules = {step_}, .origin = loop_->origin};
  std::vector<std::pair<std::size_t, DType>> state_;  ///< Which of the body's carried values, in what type.
  std::unordered_map<Value, Value> captured_;         ///< From the body's parameters to the loop's operands.
  std::unordered_map<Value, Value> copies_;
  std::unordered_map<Value, bool> has_kernels_;
};

}  // namespace

std::optional<ir::Module> count_loops(const ir::Module& module, const Capabilities& capabilities) {
  const auto can_count = [&](Value value) {
    return value->is(Op::loop) && keeps_condition(*value->modules[0]) && keeps_shapes(*value) &&
           !needs_host(*value->modules[0], capabilities);
  };
  if (std::ranges::none_of(module.sorted(), can_count)) return std::nullopt;
  ir::Module copy = module.clone();
  passes::Weights weights(copy);
  for (const Value value : copy.sorted()) {
    if (!copy.is_removed(value) && can_count(value)) Rewriter(copy, value, weights, capabilities).run();
  }
  copy.remove_dead_code();
  return copy;
}

}  // namespace gk::kir
