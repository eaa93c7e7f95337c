#include "passes/precision.h"

#include <algorithm>
#include <optional>
#include <unordered_set>

#include "base/error.h"
#include "ir/print.h"
#include "ops/builder.h"
#include "ops/narrow.h"
#include "ops/table.h"
#include "passes/caches.h"
#include "passes/magnitudes.h"
#include "passes/op_names.h"
#include "passes/ranges.h"
#include "passes/weights.h"
#include "ref/interpreter.h"

namespace gk::passes {
namespace {

using ir::Op;
using ir::Value;
using Magnitudes = std::vector<std::optional<double>>;

/// Below this fp16 loses bits.
constexpr double kSmallestNormal = 0x1p-14;
/// Other inputs may reach further than the samples did.
constexpr double kSampleHeadroom = 4;

bool is_retypable(DType type) { return type == DType::f32 || is_half(type); }

/// The lines for the user: the first for each of the model's nodes.
class Notes {
 public:
  void add(Value value, const std::string& reason) {
    if (origins_.insert(value->origin).second) {
      lines_.push_back(gk::format("{} stays in fp32: {}", quote(value->origin), reason));
    }
  }
  std::vector<std::string> take() { return std::move(lines_); }

 private:
  std::unordered_set<std::string> origins_;
  std::vector<std::string> lines_;
};

Magnitudes measure(const ir::Module& module, const std::vector<std::vector<Tensor>>& samples) {
  Magnitudes largest(module.id_limit());
  const auto record = [&](const ir::Instruction& instruction, const Tensor& result) {
    if (!is_retypable(result.type()) || instruction.is(Op::constant)) return;
    largest[instruction.id] = std::max(largest[instruction.id].value_or(0), largest_magnitude(result));
  };
  for (const std::vector<Tensor>& inputs : samples) {
    ref::run(module, inputs, {}, record);
    for (std::size_t i = 0; i < inputs.size(); ++i) record(*module.parameters()[i], inputs[i]);
  }
  return largest;
}

/// Retypes one module in place, operands first.
class Retyper {
 public:
  /// With no `half`, nothing is narrowed.
  Retyper(ir::Module& module, std::optional<DType> half, Magnitudes measured, std::span<const Reach> outer,
          Notes& notes, std::span<const std::string> op_names = {})
      : module_(module),
        builder_(module),
        half_(half),
        notes_(notes),
        op_names_(op_names),
        order_(module.sorted()),
        weights_(module),
        measured_(std::move(measured)),
        bounds_(bound_weights(module, weights_, half == DType::f16)),
        reaches_(find_reaches(module, weights_, bounds_, outer)),
        precise_(find_precise(module)),
        in_stream_(find_unbounded_streams(module)),
        original_(module.id_limit()) {
    measured_.resize(module.id_limit());
    for (const Value value : order_) original_[value->id] = value->dtype();
    for (const Cache& cache : find_caches(module)) caches_.insert(module.outputs()[cache.output].value);
  }

  void run() {
    for (const Value value : order_) {
      builder_.set_origin(value->origin);
      if (!weights_.contains(value)) retype(value);
    }
    for (std::size_t i = 0; i < module_.outputs().size(); ++i) {
      const Value result = module_.outputs()[i].value;
      builder_.set_origin(result->origin);
      if (result->dtype() != original_[result->id])
        module_.set_output(i, builder_.convert(result, original_[result->id]));
    }
  }

 private:
  void retype(Value value) {
    if (!value->modules.empty()) enter_bodies(value);
    if (!value->modules.empty() || value->is(Op::bitcast) || is_custom(value->op))
      return restore_operands(value);
    const bool fixed =
        value->is(Op::param) || value->is(Op::convert) || value->is(Op::get) || value->is(Op::random);
    if (fixed || !is_retypable(value->dtype())) return;

    if (ops::is_8bit_product(*value)) return;
    if (is_product(value->op)) return retype_product(value);
    if (value->is(Op::gather)) narrow_table(value);
    // Moving elements gains and loses nothing.
    store(value,
          is_view(value->op) || value->is(Op::gather) ? value->inputs[0]->dtype() : storage_type(value));
  }

  void enter_bodies(Value value) {
    std::vector<Reach> outer;
    for (const Value operand : value->inputs) outer.push_back(reaches_[operand->id]);
    const bool fits =
        std::ranges::none_of(value->inputs, [&](Value operand) { return misfit(operand).has_value(); });
    for (const auto& body : value->modules)
      Retyper(*body, fits ? half_ : std::nullopt, {}, outer, notes_, op_names_).run();
  }

  void restore_operands(Value value) {
    for (std::size_t i = 0; i < value->inputs.size(); ++i)
      convert_operand(value, i, original_[value->inputs[i]->id]);
  }

  void convert_operand(Value value, std::size_t index, DType type) {
    const Value operand = value->inputs[index];
    if (operand->dtype() != type) module_.set_input(value, index, builder_.convert(operand, type));
  }

  static void store(Value value, DType type) {
    value->attributes.erase("type");
    std::vector<ir::Requirement> known;
    if (ops::infer_type(*value, known).dtype != type) value->attributes.set({"type", type});
    value->type.dtype = type;
  }

  /// The largest magnitude of a weight or of a measured value, if it shows that fp16 will not do.
  std::optional<double> misfit(Value value) const {
    if (half_ != DType::f16 || !is_retypable(value->dtype())) return std::nullopt;
    const std::optional<double> bound = bounds_[value->id];
    const double largest = bound.value_or(measured_[value->id].value_or(0));
    const bool overflows = largest * (bound ? 1 : kSampleHeadroom) > max_value(DType::f16);
    const bool underflows = largest > 0 && largest < kSmallestNormal && original_[value->id] != DType::f16;
    return overflows || underflows ? std::optional(largest) : std::nullopt;
  }

  /// Whether nothing but an output needs the value, perhaps through views.
  static bool is_final(Value value) {
    while (value->used_once() && is_view(value->users[0]->op)) value = value->users[0];
    return value->users.empty();
  }

  bool shows_cache(Value value) const {
    while (is_view(value->op)) value = value->inputs[0];
    return caches_.contains(value);
  }

  DType storage_type(Value value) {
    const DType original = original_[value->id];
    // In any other type, a cache would have to be converted whole for each token.
    if (is_final(value) || caches_.contains(value)) return original;
    if (reaches_[value->id] >= Reach::wide || precise_[value->id]) return DType::f32;
    if (half_ == DType::f16 && in_stream_[value->id] && original == DType::f32) return original;
    if (const auto largest = misfit(value)) {
      notes_.add(value, gk::format("on the samples its result reaches {}", ir::real_text(*largest)));
      return DType::f32;
    }
    return is_half(original) || !is_named(value, op_names_) ? original : half_.value_or(original);
  }

  void narrow_table(Value gather) {
    const Value table = gather->inputs[0];
    if (!weights_.contains(table) || is_half(table->dtype()) || misfit(table)) return;
    convert_operand(gather, 0, storage_type(gather));
  }

  /// Why this operand of a product cannot be narrowed; empty if it can.
  std::string obstacle(Value operand) const {
    if (const auto largest = misfit(operand)) {
      return bounds_[operand->id]
                 ? gk::format("its weights reach {}, outside the range of fp16", ir::real_text(*largest))
                 : gk::format("on the samples an operand reaches {}", ir::real_text(*largest));
    }
    const bool proven = measured_[operand->id] || is_half(original_[operand->id]);
    if (proven || half_ != DType::f16 || reaches_[operand->id] < Reach::sum) return {};
    return "an operand holds sums, squares, exponentials or huge constants; sample inputs may show that it "
           "fits";
  }

  DType factor_type(Value product) {
    if (precise_[product->id] && is_geometric(product)) return DType::f32;
    const auto factors = factors_of(product);
    const DType first = original_[factors[0]->id];
    const bool alike =
        std::ranges::all_of(factors, [&](Value factor) { return original_[factor->id] == first; });
    if (!half_ || !is_named(product, op_names_)) return alike ? first : DType::f32;
    if (product->is(Op::attention) && factors[1]->dtype() == DType::f32 && shows_cache(factors[1])) {
      notes_.add(product, "it reads an fp32 key/value cache in place; export the cache in half to narrow it");
      return DType::f32;
    }
    for (const Value factor : factors) {
      const std::string reason = obstacle(factor);
      if (reason.empty()) continue;
      notes_.add(product, reason);
      return DType::f32;
    }
    return alike && is_half(first) ? first : *half_;
  }

  void retype_product(Value product) {
    const DType type = factor_type(product);
    for (std::size_t i = 0; i < factors_of(product).size(); ++i) convert_operand(product, i, type);
    if (ops::is_int4_product(*product)) {
      for (std::size_t i = 2; i < product->inputs.size(); ++i) convert_operand(product, i, type);
    }
    // Attention writes the type that it reads, and what kept operands wide may well show in the result.
    const bool follows = product->is(Op::attention) || (half_ && type == DType::f32);
    store(product, follows ? type : storage_type(product));
  }

  ir::Module& module_;
  ops::Builder builder_;
  std::optional<DType> half_;
  Notes& notes_;
  std::span<const std::string> op_names_;
  ir::Values order_;
  Weights weights_;
  Magnitudes measured_;
  Magnitudes bounds_;
  std::vector<Reach> reaches_;
  std::vector<bool> precise_;
  std::vector<bool> in_stream_;
  std::vector<DType> original_;
  std::unordered_set<Value> caches_;
};

bool holds_half(const ir::Module& module) {
  return std::ranges::any_of(module.sorted(), [](Value value) {
    return is_half(value->dtype()) ||
           std::ranges::any_of(value->modules, [](const auto& body) { return holds_half(*body); });
  });
}

}  // namespace

bool widen_storage(ir::Module& module) {
  if (!holds_half(module)) return false;
  Notes notes;
  Retyper(module, std::nullopt, {}, {}, notes).run();
  return true;
}

std::vector<std::string> narrow_storage(ir::Module& module, DType half,
                                        const std::vector<std::vector<Tensor>>& samples,
                                        const std::vector<std::string>& op_names) {
  Notes notes;
  Retyper(module, half, measure(module, samples), {}, notes, op_names).run();
  return notes.take();
}

}  // namespace gk::passes
