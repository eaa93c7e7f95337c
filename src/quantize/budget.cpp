#include "quantize/budget.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "quantize/runner.h"

namespace gk::quantize {
namespace {

/// The first few items, if all inputs are batches of any size and nothing else depends on that size.
Inputs first_items(const ir::Module& module, Inputs inputs) {
  constexpr std::int64_t kMostItems = 2;
  const Values& parameters = module.parameters();
  const Expr batch = parameters.empty() || parameters[0]->rank() == 0 ? Expr(1) : parameters[0]->dim(0);
  const auto is_batch = [&](Value x) {
    return x->rank() > 1 && x->dim(0) == batch && std::ranges::count(x->dims(), batch) == 1;
  };
  const auto binds_batch = [&](const ir::Requirement& requirement) {
    return requirement.left.contains(batch) || requirement.right.contains(batch);
  };
  if (batch.is_constant() || batch.range().low > kMostItems || !std::ranges::all_of(parameters, is_batch) ||
      std::ranges::any_of(module.requirements(), binds_batch)) {
    return inputs;
  }
  for (Tensor& input : inputs) {
    Ints shape = input.shape();
    shape[0] = std::min(shape[0], kMostItems);
    input = Tensor(input.type(), shape, input.data()).clone();
  }
  return inputs;
}

class Search {
 public:
  Search(const Rewriter& rewriter, const Options& options, const std::vector<std::vector<Tensor>>& expected)
      : rewriter_(rewriter), options_(options), expected_(expected) {}

  Choice run() {
    Trial best = measure(rewriter_.candidates());
    if (!best.error || (best.fits && !options_.error_budget)) return {best.narrow, best.error};
    const std::vector<std::optional<double>> layer_errors = measure_layers(best.set);

    // The error falls as layers are widened, though not always; only a count that was tried is kept.
    const std::vector<std::size_t> order = most_sensitive_first(layer_errors);
    std::size_t failing = 0;
    std::size_t passing = best.fits ? 0 : options_.error_budget ? order.size() : order.size() / 2;
    if (passing == order.size()) {
      best = {without(order, passing), 0, true};
    } else if (passing > 0) {
      best = measure(without(order, passing));
    }
    while (best.fits && passing - failing > 1) {
      const std::size_t count = (failing + passing) / 2;
      Trial trial = measure(without(order, count));
      (trial.fits ? passing : failing) = count;
      if (trial.fits) best = std::move(trial);
    }
    return {best.narrow, best.error, layer_errors};
  }

 private:
  struct Trial {
    Selection narrow;
    std::optional<double> error;
    bool fits = false;
    std::size_t set = 0;  ///< Whose error it is.
  };

  /// Runs the very module that the selection gives.
  Trial measure(const Selection& narrow) const {
    Runner runner(rewriter_.narrowed(narrow), options_.target);
    const Scale scale = options_.error_budget ? Scale::rms : Scale::spread;
    std::vector<std::tuple<double, std::optional<double>, std::size_t>> results;
    for (std::size_t set = 0; set < expected_.size(); ++set) {
      const std::vector<Tensor> outputs = runner.run(options_.calibration[set]);
      if (const auto judged = output_error(outputs, expected_[set], scale))
        results.emplace_back(*judged, output_error(outputs, expected_[set]), set);
    }
    if (results.empty()) return {narrow};
    std::ranges::sort(results);
    const auto [judged, error, set] = options_.error_budget ? results.back() : results[results.size() / 2];
    return {narrow, error, judged <= options_.error_budget.value_or(kDefaultBudget), set};
  }

  /// It takes a run for each layer, so part of one set has to do.
  std::vector<std::optional<double>> measure_layers(std::size_t set) const {
    const Selection candidates = rewriter_.candidates();
    Runner runner(rewriter_.switchable(), options_.target);
    Inputs inputs = first_items(rewriter_.module(), options_.calibration[set]);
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
};

}  // namespace

Choice meet_budget(const Rewriter& rewriter, const Options& options,
                   const std::vector<std::vector<Tensor>>& expected) {
  return Search(rewriter, options, expected).run();
}

}  // namespace gk::quantize
