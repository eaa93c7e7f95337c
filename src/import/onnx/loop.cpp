#include "import/onnx/loop.h"

#include <algorithm>

#include "import/onnx/form.h"
#include "ops/builders/control_flow.h"
#include "ops/builders/shape.h"
#include "ops/fold.h"

namespace gk::onnx {
namespace {

using Kind = Item::Kind;

constexpr std::int64_t max_unrolled = 8;
/// Unrolling keeps a sequence's length known, which spares copies and lets it be an output of the model.
constexpr std::int64_t max_unrolled_with_sequences = 256;

/// What one pass gives.
struct Results {
  Value condition;
  Items carried;
  Values scanned;
};

Results run_body(const Loop& loop, const Iteration& iteration) {
  const Items items = loop.body(iteration);
  const std::int64_t end = 1 + std::ssize(loop.carried);
  if (std::ssize(items) < end) {
    invalid("its body has too few outputs for {} carried values", loop.carried.size());
  }
  if (items[0].kind != Kind::tensor) invalid("the condition that its body gives must be a tensor");
  Builder& b = iteration.builder;
  Value condition = loop.condition != nullptr ? items[0].tensors[0] : b.integer(1);
  Results results{
      b.convert(b.reshape(condition, {}), DType::boolean), Items(items.begin() + 1, items.begin() + end), {}};
  for (const Item& item : std::span(items).subspan(end)) {
    if (item.kind != Kind::tensor) invalid("its scan outputs must be tensors");
    results.scanned.push_back(item.tensors[0]);
  }
  return results;
}

Value first_condition(Builder& b, const Loop& loop) {
  return loop.condition != nullptr ? loop.condition : b.integer(1, DType::boolean);
}

/// Nothing unless the number of passes is small and known now.
std::optional<Items> unroll(Node& node, const GraphProto& graph, const Loop& loop) {
  Builder& b = node.builder();
  const bool has_sequence = std::any_of(loop.carried.begin(), loop.carried.end(),
                                        [](const Item& item) { return item.kind == Kind::sequence; });
  const std::optional<double> limit = ops::known_scalar(loop.limit);
  if (!limit || *limit > (has_sequence ? max_unrolled_with_sequences : max_unrolled)) return {};
  const auto import = [&](const Items& inputs) { return node.inline_graph(graph, inputs); };
  Results last{first_condition(b, loop), loop.carried, {}};
  std::vector<Values> scanned;
  std::int64_t number = 0;
  for (; number < static_cast<std::int64_t>(*limit); ++number) {
    const std::optional<double> goes_on = ops::known_scalar(last.condition);
    if (!goes_on) return {};
    if (*goes_on == 0) break;
    last = run_body(loop, {b, b.integer(number), last.condition, last.carried, loop.operands, import});
    scanned.resize(last.scanned.size());
    for (std::size_t i = 0; i < scanned.size(); ++i) scanned[i].push_back(last.scanned[i]);
  }
  // Only the body can tell the types of the scan outputs.
  if (number == 0 && node.output_count() > loop.carried.size()) return {};
  for (const Values& parts : scanned) last.carried.emplace_back(ops::stack(b, parts, 0));
  return last.carried;
}

/// The loop as an instruction, on the assumption that its carried items keep to certain forms.
class Attempt {
 public:
  Attempt(Node& node, const GraphProto& graph, const Loop& loop, std::vector<Form> forms)
      : outer_(node.builder()), loop_(loop), forms_(std::move(forms)), inner_(*body_, outer_.origin()) {
    Value number = pass(loop.limit, loop.limit->type);
    Value condition = pass(first_condition(outer_, loop), {DType::boolean, {}});
    Values carriers;
    for (std::size_t i = 0; i < forms_.size(); ++i) {
      const Values initial = to_carriers(outer_, loop.carried[i], forms_[i]);
      const std::vector<ir::Type> types = carrier_types(forms_[i], bound_);
      for (std::size_t j = 0; j < types.size(); ++j) carriers.push_back(pass(initial[j], types[j]));
    }
    Items operands = loop.operands;
    for (Item& item : operands) {
      for (Value& tensor : item.tensors) tensor = pass(tensor, tensor->type);
    }
    const Captures captures(node, {&graph});
    inputs_.insert(inputs_.end(), captures.values().begin(), captures.values().end());
    const auto import = [&](const Items& inputs) { return captures.import(graph, *body_, inputs); };
    results_ = run_body(loop, {inner_, number, condition, from_carriers(forms_, carriers), operands, import});
  }

  /// The assumed forms, widened to cover what the body gives.
  std::vector<Form> needed_forms() const {
    std::vector<Form> needed;
    for (std::size_t i = 0; i < forms_.size(); ++i) {
      const Form next = form_outside(results_.carried[i], *body_, bound_);
      const std::optional<Form> form = unite(forms_[i], next);
      if (!form) unsupported("its carried value {} starts as {}, but becomes {}", i, forms_[i], next);
      needed.push_back(*form);
    }
    return needed;
  }

  Items finish() {
    ir::Instruction instruction{.op = Op::loop, .inputs = inputs_, .modules = {body_}};
    Dims defined;
    for (const Form& form : forms_) {
      for (const ir::Type& type : carrier_types(form, defined)) instruction.tuple.push_back(type);
    }
    const std::int64_t carried = std::ssize(instruction.tuple);
    Items results = results_.carried;
    const std::optional<Expr> passes = known_passes();
    Expr length = passes.value_or(0);
    if (!passes && !results_.scanned.empty()) length = defined.emplace_back(Expr::fresh("iterations"));
    for (Value scanned : results_.scanned) {
      forms_.push_back(form_outside(results.emplace_back(scanned), *body_, bound_));
      instruction.tuple.push_back(
          {scanned->dtype(), ops::joined({length}, carrier_types(forms_.back(), defined)[0].dims)});
    }
    body_->add_output("condition", results_.condition);
    add_results(inner_, results, forms_);
    body_->remove_dead_code();
    instruction.attributes = {{"carried", carried}, {"defines", defined}};
    return from_carriers(forms_, ops::add_control_flow(outer_, instruction));
  }

 private:
  Value pass(Value value, const ir::Type& type) {
    inputs_.push_back(value);
    return inner_.param(format("operand{}", inputs_.size()), type);
  }

  /// The number of passes, if the condition is always true and the limit is a size.
  std::optional<Expr> known_passes() const {
    const bool stays_true =
        results_.condition == body_->parameters()[1] || ops::known_scalar(results_.condition) == 1;
    const std::optional<Dims> limit = ops::known_sizes(loop_.limit);
    if (!stays_true || ops::known_scalar(inputs_[1]) != 1 || !limit) return {};
    return max(limit->at(0), 0);
  }

  Builder& outer_;
  const Loop& loop_;
  std::vector<Form> forms_;
  std::shared_ptr<ir::Module> body_ = std::make_shared<ir::Module>();
  Builder inner_;
  Values inputs_;
  Dims bound_;  ///< The symbols of the body's parameters.
  Results results_{};
};

}  // namespace

Items import_loop(Node& node, const GraphProto& graph, const Loop& loop) {
  if (std::optional<Items> unrolled = unroll(node, graph, loop)) return std::move(*unrolled);
  std::vector<Form> forms;
  for (const Item& item : loop.carried) forms.push_back(form_of(item));
  // Each round forgets a size or a length for good, so this ends.
  while (true) {
    Attempt attempt(node, graph, loop, forms);
    std::vector<Form> needed = attempt.needed_forms();
    if (needed == forms) return attempt.finish();
    forms = std::move(needed);
  }
}

}  // namespace gk::onnx
