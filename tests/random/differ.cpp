#include "random/differ.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "ops/verify.h"
#include "passes/pipeline.h"
#include "ref/interpreter.h"
#include "runtime/executable.h"

namespace gk::random_graphs {
namespace {

using Tensors = std::vector<Tensor>;

constexpr std::uint64_t input_sets = 4;
/// Beyond this, cancellation makes honest rounding errors look like faults.
constexpr double largest_trusted = 2000;

struct Expected {
  Tensors outputs;
  double largest = 0;  ///< Of all floats on the way.
};

/// Nothing if the sizes do not suit the graph, or if its floats get out of hand.
std::optional<Expected> run_reference(const ir::Module& module, const Tensors& inputs) {
  Expected expected;
  const auto observe = [&](const ir::Instruction& instruction, const Tensor& tensor) {
    // Padding for a maximum is infinite on purpose.
    const bool computes =
        instruction.output_uses > 0 ||
        (!instruction.inputs.empty() && !instruction.is(ir::Op::pad) && !ir::is_view(instruction.op));
    for (std::int64_t i = 0; computes && is_float(tensor.type()) && i < tensor.size(); ++i) {
      const double value = tensor.get(i);
      expected.largest = std::max(expected.largest, std::isnan(value) ? HUGE_VAL : std::abs(value));
    }
  };
  try {
    expected.outputs = ref::run(module, inputs, {}, observe);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_input) throw;
    return {};
  }
  return expected.largest <= largest_trusted ? std::optional(expected) : std::nullopt;
}

std::optional<std::string> difference(const Tensor& got, const Tensor& want, double slack) {
  if (got.type() != want.type() || got.shape() != want.shape()) {
    return format("is {} {{{}}}, not {} {{{}}}", got.type(), join(got.shape()), want.type(),
                  join(want.shape()));
  }
  for (std::int64_t i = 0; i < want.size(); ++i) {
    const double allowed = 2e-3 * std::abs(want.get(i)) + slack;
    const bool agrees = is_float(want.type())
                            ? got.get(i) == want.get(i) || std::abs(got.get(i) - want.get(i)) <= allowed
                            : got.get_int(i) == want.get_int(i);
    if (!agrees) return format("has {} at element {}, not {}", got.get(i), i, want.get(i));
  }
  return {};
}

std::unique_ptr<runtime::Executable> compile(ir::Module module, const Subject& subject) {
  if (subject.passes == Passes::optimize) passes::optimize(module);
  if (subject.passes == Passes::half) passes::quantize_half(module, DType::f16);
  ops::verify(module);
  return std::make_unique<runtime::Executable>(std::move(module), subject.target);
}

}  // namespace

Verdict compare(const Recipe& recipe, const Subject& subject) {
  Verdict verdict;
  std::string when = "while building";
  try {
    const ir::Module module = build(recipe);
    std::unique_ptr<runtime::Executable> executable;
    for (std::uint64_t seed = 0; seed < input_sets && !verdict.fault; ++seed) {
      const Tensors inputs = make_inputs(module, recipe[0].seed + seed).value_or(Tensors());
      if (inputs.empty()) continue;
      when = format("at n, m = {}", join(inputs[0].shape()));
      const std::optional<Expected> expected = run_reference(module, inputs);
      if (!expected) continue;
      if (!executable) executable = compile(module.clone(), subject);
      const Tensors outputs = executable->run(std::span(inputs));
      ++verdict.runs;
      const double slack = (subject.passes == Passes::half ? 1e-2 : 2e-5) * (5 + expected->largest);
      for (std::size_t i = 0; i < outputs.size() && !verdict.fault; ++i) {
        if (const auto wrong = difference(outputs[i], expected->outputs[i], slack)) {
          verdict.fault = format("{}, {} {}", when, module.outputs()[i].name, *wrong);
        }
      }
    }
  } catch (const std::exception& error) {
    verdict.fault = format("{}: {}", when, error.what());
  }
  return verdict;
}

Recipe shrink(Recipe recipe, const Subject& subject) {
  bool shrank = true;
  const auto attempt = [&](const Recipe& smaller) {
    if (std::none_of(smaller.begin(), smaller.end(), [](const Step& step) { return step.is_output; })) return;
    if (!compare(smaller, subject).fault) return;
    recipe = smaller;
    shrank = true;
  };
  while (std::exchange(shrank, false)) {
    for (std::size_t i = recipe.size(); i-- > 0;) {
      Recipe smaller = recipe;
      if (std::exchange(smaller[i].is_output, false)) attempt(smaller);
      smaller = recipe;
      if (i > 0 && !std::exchange(smaller[i].is_skipped, true)) attempt(smaller);
    }
  }
  return recipe;
}

}  // namespace gk::random_graphs
