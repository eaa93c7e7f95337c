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
  Search(Rewriter& rewriter, const Options& options, const std::vector<std::vector<Tensor>>& expected)
      : rewriter_(rewriter), options_(options), expected_(expected) {}

  Choice run() {
    Trial best = measure(rewriter_.candidates());
    if (best.error && !best.fits && rewriter_.refine()) best = measure(best.narrow);
    if (!best.error || (best.fits && !options_.error_budget)) return {best.narrow, best.error};
    const std::vector<std::optional<double>> layer_errors = measure_layers(best.sets);

    // The error falls as layers are widened, though not always; only a count that was tried is kept.
    const std::vector<std::size_t> order = most_sensitive_first(layer_errors);
    std::size_t failing =
        options_.error_budget ? 0 : std::max<std::size_t>(standouts(order, layer_errors), 1) - 1;
    std::size_t passing = best.fits ? 0 : options_.error_budget ? order.size() : order.size() / 2;
    if (passing == order.size()) {
      best = {without(order, passing), 0, true};
    } else if (passing > 0) {
      best = measure(without(order, passing));
    }
    while (best.fits && passing > failing + 1) {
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
    std::vector<std::size_t> sets;  ///< Those that count, worst first.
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
    if (!options_.error_budget) results.resize(3 * (results.size() - 1) / 4 + 1);
    const auto [judged, error, worst] = results.back();
    Trial trial{narrow, error, judged <= options_.error_budget.value_or(kDefaultBudget)};
    for (auto result = results.rbegin(); result != results.rend(); ++result)
      trial.sets.push_back(std::get<2>(*result));
    return trial;
  }

  /// It takes a run for each layer, so a few items from the first of `sets` have to do.
  std::vector<std::optional<double>> measure_layers(const std::vector<std::size_t>& sets) const {
    constexpr std::int64_t kMostItemRuns = 256;
    const Selection candidates = rewriter_.candidates();
    Runner runner(rewriter_.switchable(), options_.target);
    std::vector<double> squares(candidates.size());
    std::int64_t items_left = std::clamp<std::int64_t>(kMostItemRuns / (std::ssize(candidates) + 1), 1, 4);
    std::size_t used = 0;
    for (; used < sets.size() && items_left > 0; ++used) {
      Inputs inputs = first_items(rewriter_.module(), options_.calibration[sets[used]]);
      items_left -=
          inputs.empty() || inputs[0].shape().empty() ? 1 : std::max<std::int64_t>(inputs[0].shape()[0], 1);
      Tensor& switches = inputs.emplace_back(DType::boolean, Ints{std::ssize(candidates)});
      std::fill_n(switches.data(), switches.bytes(), std::byte{0});
      const std::vector<Tensor> wide = runner.run(inputs);
      for (std::int64_t i = 0; i < std::ssize(candidates); ++i) {
        if (!candidates[i]) continue;
        switches.set_int(i, 1);
        squares[i] += std::pow(output_error(runner.run(inputs), wide).value_or(HUGE_VAL), 2);
        switches.set_int(i, 0);
      }
    }
    std::vector<std::optional<double>> errors(candidates.size());
    for (std::size_t i = 0; i < candidates.size(); ++i) {
      if (candidates[i]) errors[i] = std::sqrt(squares[i] / static_cast<double>(used));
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

  /// How many layers are far worse than most. They do still worse on other data, so by default they stay wide
  /// once any has to.
  static std::size_t standouts(const std::vector<std::size_t>& order,
                               const std::vector<std::optional<double>>& errors) {
    constexpr double kRatio = 2.5;
    const auto error = [&](std::size_t rank) { return errors[order[rank]].value_or(0); };
    std::size_t count = 0;
    while (count < order.size() / 6 && error(count) > kRatio * error(order.size() / 2)) ++count;
    return count;
  }

  Selection without(const std::vector<std::size_t>& order, std::size_t count) const {
    Selection narrow = rewriter_.candidates();
    for (std::size_t i = 0; i < count; ++i) narrow[order[i]] = false;
    return narrow;
  }

  Rewriter& rewriter_;
  const Options& options_;
  const std::vector<std::vector<Tensor>>& expected_;
};

}  // namespace

Choice meet_budget(Rewriter& rewriter, const Options& options,
                   const std::vector<std::vector<Tensor>>& expected) {
  return Search(rewriter, options, expected).run();
}

}  // namespace gk::quantize
