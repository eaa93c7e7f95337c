#include "search.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "compare.h"
#include "ir/print.h"
#include "output.h"
#include "pieces.h"
#include "progress.h"
#include "ref/interpreter.h"

namespace gk::driver {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

/// Errors that one part of a graph can cause, and so are findings.
bool is_finding(ErrorKind kind) {
  return kind == ErrorKind::internal || kind == ErrorKind::unsupported || kind == ErrorKind::invalid_input ||
         kind == ErrorKind::device;
}

class Search {
 public:
  /// In the copy, each id is the number that `read` prints.
  Search(Job& job, const Tolerance& tolerance)
      : job_(job), tolerance_(tolerance), module_(job.program().module().clone()) {}

  /// Gives the first instruction at which the results part, or null.
  Value run(const std::vector<Tensor>& inputs) {
    first_bad_ = nullptr;
    switch (job_.options().search) {
      case SearchKind::per_instruction: each_alone(inputs); break;
      case SearchKind::reduce: each_prefix(inputs); break;
      default: bisect(inputs);
    }
    return first_bad_;
  }

 private:
  /// Views compute nothing, and random draws differ by design.
  Values candidates(bool with_constants) const {
    const std::vector<bool> is_constant = find_constants(module_);
    Values chosen = module_.sorted();
    std::erase_if(chosen, [&](Value value) {
      if (!value->modules.empty() || value->is(Op::random) || value->is(Op::check)) return true;
      if (value->output_uses > 0) return false;
      return value->inputs.empty() || is_view(value->op) || (is_constant[value->id] && !with_constants);
    });
    return chosen;
  }

  Comparison try_part(ir::Module part, const std::vector<Tensor>& inputs,
                      const std::vector<Tensor>& expected) const {
    api::Program program(std::move(part));
    job_.transform(program, [&] { return Samples{inputs}; });
    program.compile(job_.target(), job_.compile_options());
    const std::vector<Tensor> results = program.run(inputs);
    Comparison comparison;
    for (std::size_t i = 0; i < results.size(); ++i) {
      comparison = compare(results[i], expected[i], tolerance_);
      if (comparison.agrees) continue;
      if (i + 1 < results.size())
        comparison.account = format("in {}, {}", program.module().outputs()[i].name, comparison.account);
      break;
    }
    return comparison;
  }

  bool check(Value last, ir::Module part, const std::vector<Tensor>& inputs,
             const std::vector<Tensor>& expected) {
    Comparison comparison;
    try {
      comparison = try_part(std::move(part), inputs, expected);
    } catch (const Error& error) {
      if (!is_finding(error.kind())) throw;
      comparison.account = error.what();
    }
    print("  {} @{} = {} at node {}: {}\n", comparison.agrees ? "ok" : "MISMATCH", last->id,
          ir::operator_name(*last), label(last->origin), comparison.account);
    if (!comparison.agrees && (first_bad_ == nullptr || last->id < first_bad_->id)) first_bad_ = last;
    return comparison.agrees;
  }

  void each_alone(const std::vector<Tensor>& inputs) {
    Values chosen = candidates(true);
    std::erase_if(chosen, [](Value value) { return value->is(Op::param); });
    Progress progress("Verifying instruction", chosen.size());
    isolate_each(module_, inputs, chosen, [&](Value value, Isolated piece) {
      check(value, std::move(piece.module), piece.inputs, {piece.result});
      progress.advance();
    });
  }

  void each_prefix(const std::vector<Tensor>& inputs) {
    const Values chosen = candidates(false);
    Progress progress("Verifying up to instruction", chosen.size());
    auto next = chosen.begin();
    ref::run(module_, inputs, {}, [&](const ir::Instruction& instruction, const Tensor& result) {
      if (next == chosen.end() || *next != &instruction) return;
      check(*next, with_outputs(module_, {*next}), inputs, {result});
      ++next;
      progress.advance();
    });
  }

  /// A cut checks all that passes it, so that a fault on one branch is not hidden by a cut on another.
  void bisect(const std::vector<Tensor>& inputs) {
    const Values chosen = candidates(false);
    Progress progress("Bisecting, step", std::bit_width(chosen.size()) + 1);
    const auto agrees = [&](Value last) {
      ir::Module part = with_outputs(module_, live_after(module_, last));
      const std::vector<Tensor> expected = ref::run(part, inputs);
      const bool verdict = check(last, std::move(part), inputs, expected);
      progress.advance();
      return verdict;
    };
    if (chosen.empty() || agrees(chosen.back())) return;
    for (std::size_t low = 0, bad = chosen.size() - 1; low < bad;) {
      const std::size_t middle = (low + bad) / 2;
      if (agrees(chosen[middle])) {
        low = middle + 1;
      } else {
        bad = middle;
      }
    }
  }

  Job& job_;
  const Tolerance& tolerance_;
  ir::Module module_;
  Value first_bad_ = nullptr;
};

}  // namespace

bool search_for_mismatch(Job& job, const Tolerance& tolerance) {
  job.choose_target();
  Search search(job, tolerance);
  for (std::size_t index = 0; index < job.data_set_count(); ++index) {
    const DataSet set = job.data_set(index);
    print("{}: against ref\n", set.name);
    if (const Value bad = search.run(set.inputs)) {
      print("Failure starts at node {}: {}\n", label(bad->origin), *bad);
      return false;
    }
  }
  return true;
}

}  // namespace gk::driver
