#include "passes/overflow.h"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <exception>
#include <limits>
#include <vector>

#include "base/format.h"
#include "ir/print.h"
#include "ref/interpreter.h"

namespace gk::passes {
namespace {

using ir::Instruction;
using ir::Op;
using ir::Value;

struct Census {
  double low = std::numeric_limits<double>::infinity();  ///< Of the finite elements.
  double high = -std::numeric_limits<double>::infinity();
  std::int64_t nans = 0;
  std::int64_t infinities = 0;

  void count(const Tensor& tensor) {
    if (!is_float(tensor.type())) return;
    for (std::int64_t i = 0; i < tensor.size(); ++i) {
      const double element = tensor.get(i);
      if (std::isfinite(element)) {
        low = std::min(low, element);
        high = std::max(high, element);
      } else {
        ++(std::isnan(element) ? nans : infinities);
      }
    }
  }

  std::string span() const { return ir::real_text(low) + " to " + ir::real_text(high); }
  bool is_finite() const { return nans + infinities == 0; }
};

Census census_of(std::span<const Tensor> tensors) {
  Census census;
  for (const Tensor& tensor : tensors) census.count(tensor);
  return census;
}

std::string describe(const Instruction& instruction) {
  if (instruction.is(Op::param)) return "input " + quote(instruction.attributes.text("name"));
  if (instruction.is(Op::constant)) return "weight " + quote(instruction.origin);
  return gk::format("node {} ({})", quote(instruction.origin), operator_name(instruction));
}

/// Ends the reference's run early.
struct Interruption : std::exception {};

class Watcher {
 public:
  explicit Watcher(const ir::Module& module) : results_(module.id_limit()), reads_(module.id_limit()) {}

  void observe(const Instruction& instruction, const Tensor& result) {
    ir::bind_dims(instruction.dims(), result.shape(), sizes_);
    for (const Expr symbol :
         instruction.is(Op::read_size) ? instruction.attributes.dims("defines") : Dims()) {
      sizes_.set(symbol, result.get_int(0));
    }
    const std::vector<Tensor> operands = take_operands(instruction);
    results_[instruction.id] = result;
    const Census census = census_of({&result, 1});
    if (!census.is_finite()) examine(instruction, operands, census);
  }

  bool found_overflow() const { return overflow_.has_value(); }

  std::optional<std::string> verdict() const {
    if (overflow_) return overflow_;
    return nan_ ? nan_ : infinity_;
  }

 private:
  /// Each result is held only until its last user has run.
  std::vector<Tensor> take_operands(const Instruction& instruction) {
    std::vector<Tensor> operands;
    for (const Value operand : instruction.inputs) {
      operands.push_back(operand->is(Op::constant) ? operand->literal : results_[operand->id]);
      if (++reads_[operand->id] == operand->users.size()) results_[operand->id] = {};
    }
    return operands;
  }

  void examine(const Instruction& instruction, const std::vector<Tensor>& operands, const Census& stored) {
    if (is_half(instruction.dtype()) && !operands.empty() && !instruction.is(Op::get) &&
        !instruction.is(Op::bitcast) && !instruction.is(Op::custom)) {
      const Census exact = census_in_fp32(instruction, operands);
      if (exact.infinities < stored.infinities) {
        overflow_ = gk::format(
            "{} overflowed: its result spans {}, but {} holds at most {}. Give sample inputs to keep it in "
            "fp32 "
            "(--calibrate, or samples= in Python), or use bf16 or fp32",
            describe(instruction), exact.span(), instruction.dtype(),
            ir::real_text(max_value(instruction.dtype())));
        return;
      }
    }
    const Census given = census_of(operands);
    if (!nan_ && stored.nans > 0 && given.nans == 0) nan_ = blame(instruction, "NaN", given);
    if (!infinity_ && given.is_finite()) infinity_ = blame(instruction, "infinity", given);
  }

  Census census_in_fp32(Instruction instruction, const std::vector<Tensor>& operands) const {
    instruction.attributes.set({"type", DType::f32});
    instruction.type.dtype = DType::f32;
    Bindings sizes = sizes_;
    const Tensor exact = ref::evaluate(instruction, operands, sizes);
    return census_of({&exact, 1});
  }

  static std::string blame(const Instruction& instruction, const char* what, const Census& given) {
    if (instruction.inputs.empty()) return gk::format("{} holds {}", describe(instruction), what);
    return gk::format(
        "{} is the first to give {}, from operands that span {}{}. Nothing overflowed "
        "half precision: check the inputs and the model",
        describe(instruction), what, given.span(), given.is_finite() ? "" : " and hold infinity");
  }

  std::vector<Tensor> results_;
  std::vector<std::size_t> reads_;
  Bindings sizes_;
  std::optional<std::string> overflow_;
  std::optional<std::string> nan_;
  std::optional<std::string> infinity_;
};

}  // namespace

std::optional<std::string> explain_overflow(const ir::Module& module, std::span<const Tensor> inputs,
                                            double seconds) {
  const auto start = std::chrono::steady_clock::now();
  Watcher watcher(module);
  const auto observe = [&](const Instruction& instruction, const Tensor& result) {
    watcher.observe(instruction, result);
    const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start;
    if (watcher.found_overflow() || spent.count() >= seconds) throw Interruption();
  };
  try {
    return census_of(ref::run(module, inputs, {}, observe)).is_finite() ? std::nullopt : watcher.verdict();
  } catch (const Interruption&) {
    if (watcher.found_overflow()) return watcher.verdict();
    return "the search for the cause was cut short; verify --ref takes it to the end";
  }
}

}  // namespace gk::passes
