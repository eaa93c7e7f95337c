#include "overflow.h"

#include <algorithm>

#include "api/statistics.h"
#include "api/stopwatch.h"
#include "ir/print.h"
#include "output.h"
#include "ref/interpreter.h"

namespace gk::driver {
namespace {

/// Watches a run, keeping each value only until its last user has been computed.
class Watcher {
 public:
  explicit Watcher(const ir::Module& module) : values_(module.id_limit()) {}

  void see(const ir::Instruction& instruction, const Tensor& result) {
    const api::Statistics statistics =
        is_float(result.type()) ? api::statistics_of(result) : api::Statistics{};
    ir::bind_dims(instruction.dims(), result.shape(), sizes_);
    values_[instruction.id] = {result, statistics, instruction.users.size()};
    if (!statistics.all_finite() && !instruction.inputs.empty()) examine(instruction, statistics);
    for (const ir::Value input : instruction.inputs) {
      if (--values_[input->id].uses_left == 0) values_[input->id].tensor = {};
    }
  }

  bool found_overflow() const { return !overflow_.empty(); }
  /// An overflow of half precision comes first: the infinities of a mask, say, are meant.
  const std::string& finding() const { return overflow_.empty() ? first_nan_ : overflow_; }

 private:
  struct Seen {
    Tensor tensor;
    api::Statistics statistics;
    std::size_t uses_left = 0;
  };

  void examine(const ir::Instruction& instruction, const api::Statistics& statistics) {
    const auto any_operand = [&](auto has) {
      return std::any_of(instruction.inputs.begin(), instruction.inputs.end(),
                         [&](ir::Value input) { return has(values_[input->id].statistics); });
    };
    const std::string node = format("{} ({})", label(instruction.origin), ir::operator_name(instruction));
    if (is_half(instruction.dtype()) && !instruction.is(ir::Op::get) &&
        !any_operand([](const api::Statistics& operand) { return !operand.all_finite(); })) {
      const api::Statistics wide = api::statistics_of(in_fp32(instruction));
      if (wide.all_finite()) {
        overflow_ = format(
            "The first overflow is in node {}: its values span {:.6g} to {:.6g}, and {} ends at {:.6g}. "
            "Use --calibrate (in Python, samples=) to keep it wide, or --bf16.",
            node, wide.min, wide.max, instruction.dtype(), max_value(instruction.dtype()));
      }
    }
    if (first_nan_.empty() && statistics.nans > 0 &&
        !any_operand([](const api::Statistics& operand) { return operand.nans > 0; })) {
      first_nan_ = format("NaN first arises in node {}, whose first operand has {}. Check the inputs.", node,
                          values_[instruction.inputs[0]->id].statistics);
    }
  }

  /// The result of `instruction` before it is rounded to half precision.
  Tensor in_fp32(ir::Instruction instruction) const {
    instruction.type.dtype = DType::f32;
    instruction.attributes.set({"type", DType::f32});
    std::vector<Tensor> operands;
    Bindings sizes = sizes_;
    for (const ir::Value input : instruction.inputs) operands.push_back(values_[input->id].tensor);
    return ref::evaluate(instruction, operands, sizes);
  }

  std::vector<Seen> values_;
  Bindings sizes_;
  std::string overflow_;
  std::string first_nan_;
};

}  // namespace

std::string explain_overflow(const ir::Module& module, std::span<const Tensor> inputs, double seconds) {
  struct Stop : std::exception {};
  Watcher watcher(module);
  api::Stopwatch watch;
  std::string otherwise = "On ref no node overflows or makes a NaN.";
  try {
    ref::run(module, inputs, {}, [&](const ir::Instruction& instruction, const Tensor& result) {
      watcher.see(instruction, result);
      seconds -= watch.lap();
      if (watcher.found_overflow() || seconds < 0) throw Stop();
    });
  } catch (const Stop&) {
    otherwise = "The search for the cause was cut short; verify --ref takes it to the end.";
  }
  return watcher.finding().empty() ? otherwise : watcher.finding();
}

}  // namespace gk::driver
