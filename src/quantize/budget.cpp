#include "quantize/budget.h"

#include <algorithm>
#include <cmath>

#include "quantize/runner.h"

namespace gk::quantize {
namespace {

class Search {
 public:
  Search(const Rewriter& rewriter, const Options& options, const std::vector<std::vector<Tensor>>& expected)
      : rewriter_(rewriter), options_(options), expected_(expected) {}

  Choice run() {
    const double budget = options_.error_budget.value_or(kDefaultBudget);
    Choice choice{rewriter_.candidates()};
    choice.error = measure(choice.narrow);
    const bool fits = choice.error.value_or(0) <= budget;
    if (!choice.error || (fits && !options_.error_budget)) return choice;
    choice.layer_errors = measure_layers();
    if (fits) return choice;

    // The error falls as layers are widened, though not always; only a count that was tried is kept.
    const std::vector<std::size_t> order = most_sensitive_first(choice.layer_errors);
    std::size_t failing = 0;
    std::size_t passing = options_.error_budget ? order.size() : order.size() / 2;
    choice.narrow = without(order, passing);
    choice.error = passing == order.size() ? 0 : measure(choice.narrow);
    while (choice.error.value_or(0) <= budget && passing - failing > 1) {
      const std::size_t count = (failing + passing) / 2;
      const Selection narrow = without(order, count);
      const std::optional<double> error = measure(narrow);
      if (error && *error <= budget) {
        choice = {narrow, error, std::move(choice.layer_errors)};
        passing = count;
      } else {
        failing = count;
      }
    }
    return choice;
  }

 private:
  /// Runs the very module that the selection gives, and remembers the set that the result comes from.
  std::optional<double> measure(const Selection& narrow) {
    Runner runner(rewriter_.narrowed(narrow), options_.target);
    std::vector<std::pair<double, std::size_t>> errors;
    for (std::size_t set = 0; set < expected_.size(); ++set) {
      if (const auto error = output_error(runner.run(options_.calibration[set]), expected_[set]))
        errors.emplace_back(*error, set);
    }
    if (errors.empty()) return std::nullopt;
    std::ranges::sort(errors);
    const auto [error, set] = options_.error_budget ? errors.back() : errors[errors.size() / 2];
    telling_set_ = set;
    return error;
  }

  /// It takes a run for each layer, so one set has to do.
  std::vector<std::optional<double>> measure_layers() const {
    const Selection candidates = rewriter_.candidates();
    Runner runner(rewriter_.switchable(), options_.target);
    Inputs inputs = options_.calibration[telling_set_];
    Tensor& switches = inputs.emplace_back(DType::boolean, Ints{std::ssize(candidates)});
    std::fill_n(switches.data(), switches.bytes(), std::byte{0});
    const std::vector<Tensor> wide = runner.run(inputs);
    std::vector<std::optional<double>> errors(candidates.size());
    for (std::int64_t i = 0; i < std::ssize(candidates); ++i) {
      if (!candidates[i]) continue;
      switches.set_int(i, 1);
      errors[i] = output_error(runner.run(inputs), wide).value_or(HUGE_VAL);
      switches.set_int(i, 0);
    }
    return errors;
  }

  static std::vector<std::size_t> most_sensitive_first(const std::vector<std::optional<double>>& errors) {
    std::vector<std::size_t> order;
    for (std::size_t i = 0; i < errors.size(); ++i) {
      if (errors[i]) order.push_back(i);
    }
    std::ranges::stable_sort(order, [&](std::size_t a, std::size_t b) { return errors[a] > errors[b]; });
    return order;
  }

  Selection without(const std::vector<std::size_t>& order, std::size_t count) const {
    Selection narrow = rewriter_.candidates();
    for (std::size_t i = 0; i < count; ++i) narrow[order[i]] = false;
    return narrow;
  }

  const Rewriter& rewriter_;
  const Options& options_;
  const std::vector<std::vector<Tensor>>& expected_;
  std::size_t telling_set_ = 0;
};

}  // namespace

Choice meet_budget(const Rewriter& rewriter, const Options& options,
                   const std::vector<std::vector<Tensor>>& expected) {
  return Search(rewriter, options, expected).run();
}

}  // namespace gk::quantize
