#include "targets/gpu/contest.h"

#include <algorithm>
#include <cstdlib>

#include "targets/gpu/loops/prologue.h"
#include "targets/gpu/loops/step.h"
#include "targets/gpu/sweep/step.h"
#include "targets/gpu/templates.h"

namespace gk::gpu {
namespace {

std::unique_ptr<Step> make_own_step(Context& context, const kir::Kernel& kernel, bool runs_once) {
  if (std::holds_alternative<kir::Loops>(kernel.anchor)) return loops::make_step(context, kernel, runs_once);
  if (std::holds_alternative<kir::Attention>(kernel.anchor)) return attention::make_step(context, kernel);
  if (std::holds_alternative<kir::GroupNorm>(kernel.anchor)) return norm::make_step(context, kernel);
  if (std::holds_alternative<kir::Sweep>(kernel.anchor)) return sweep::make_step(context, kernel);
  return matmul::make_step(context, kernel);
}

}  // namespace

Contest::Contest(Program& program, Context& context, const kir::Kernel& kernel, bool runs_once)
    : program_(program),
      name_(kernel.name),
      tunes_(program.options.exhaustive_tune && !runs_once),
      own_(make_own_step(context, kernel, runs_once)),
      library_(runs_once || kernel.moments ? nullptr : program.platform.make_library_step(context, kernel)) {
  for (const kir::Kernel& rows : kernel.prologue) {
    const std::shared_ptr<const Step> prologue = loops::make_step(context, rows, runs_once);
    own_ = loops::after_prologue(prologue, std::move(own_));
    if (library_) library_ = loops::after_prologue(prologue, std::move(library_));
  }
  for (const kir::Axis& axis : kernel.axes) extents_.push_back(axis.extent);
  if (const kir::View* out = kir::direct_output(kernel)) extents_ = out->dims;
  if (tunes_) measures_ = {kir::operation_count(kernel), kir::bytes_moved(context.plan(), kernel)};
}

bool Contest::is_empty(const Bindings& sizes) const {
  return std::any_of(extents_.begin(), extents_.end(), [&](Expr extent) { return sizes(extent) <= 0; });
}

std::vector<Choice> Contest::choices(const Bindings& sizes) const {
  std::vector<Choice> all;
  for (const Step* step : {own_.get(), library_.get()}) {
    const int count = step != nullptr ? step->choices(sizes) : 0;
    for (int number = 0; number < count; ++number) all.push_back({step, number});
  }
  return all;
}

std::size_t Contest::scratch_bytes(const Bindings& sizes) const {
  std::size_t bytes = 0;
  for (const Choice choice : tunes_ ? choices(sizes) : std::vector{winner(sizes)}) {
    bytes = std::max(bytes, choice.step->scratch_bytes(sizes, choice.number));
  }
  return bytes;
}

std::string Contest::key_of(const Bindings& sizes, const std::vector<Choice>& choices) const {
  std::string problem = format("{} {} {} {} {}", program_.kernels.environment(),
                               program_.platform.architecture().multiprocessors, name_, join(sizes(extents_)),
                               join(sizes(measures_)));
  for (const Choice choice : choices) problem += "\n" + choice.step->describe(sizes, choice.number);
  return content_hash(problem) + ".tuned";
}

std::optional<Choice> Contest::remembered(const std::string& key, const std::vector<Choice>& choices) const {
  const std::scoped_lock lock(program_.tuning_mutex);
  if (!program_.tuned.contains(key)) {
    const auto stored = program_.cache.find(key);
    if (!stored) return std::nullopt;
    program_.tuned[key] = std::strtoul(stored->c_str(), nullptr, 10);
  }
  return choices.at(program_.tuned[key]);
}

Choice Contest::winner(const Bindings& sizes) const {
  if (tunes_) {
    const std::vector<Choice> all = choices(sizes);
    if (const auto choice = remembered(key_of(sizes, all), all)) return *choice;
  }
  const bool to_library = library_ && own_->prefers_library(sizes) && library_->choices(sizes) > 0;
  return {to_library ? library_.get() : own_.get(), 0};
}

void Contest::tune(const Surroundings& surroundings) const {
  constexpr int kRepeats = 4;
  if (!tunes_) return;
  const std::vector<Choice> all = choices(surroundings.frame.sizes);
  const std::string key = key_of(surroundings.frame.sizes, all);
  if (all.size() < 2 || remembered(key, all)) return;
  std::vector<Sequence> trials;
  for (const Choice choice : all) {
    const Sequence once = record_step(program_, choice, surroundings);
    Sequence& trial = trials.emplace_back();
    for (int i = 0; i < kRepeats; ++i) trial.insert(trial.end(), once.begin(), once.end());
  }
  const std::vector<double> times = time_sequences(program_, trials);
  const auto best = static_cast<std::size_t>(std::min_element(times.begin(), times.end()) - times.begin());
  const std::scoped_lock lock(program_.tuning_mutex);
  program_.tuned[key] = best;
  program_.cache.store(key, format("{}", best));
}

}  // namespace gk::gpu
