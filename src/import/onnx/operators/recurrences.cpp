// RNN, GRU and LSTM.
#include <algorithm>
#include <cctype>

#include "import/onnx/operators/families.h"
#include "ops/builders/activation.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/recurrent.h"
#include "ops/builders/shape.h"

namespace gk::onnx {
namespace {

using ops::Recurrence;
using Cell = Recurrence::Cell;

struct ActivationRule {
  std::string_view name;
  /// The defaults of the parameters that it has.
  std::optional<double> alpha;
  std::optional<double> beta;
  Value (*apply)(Builder& b, Value x, double alpha, double beta);
};

template <Fn fn>
Value plain(Builder& b, Value x, double /*alpha*/, double /*beta*/) {
  return b.map(fn, {x});
}

constexpr ActivationRule activation_rules[] = {
    {"relu", {}, {}, plain<Fn::relu>},
    {"tanh", {}, {}, plain<Fn::tanh>},
    {"sigmoid", {}, {}, plain<Fn::sigmoid>},
    {"affine", 1, 0,
     [](Builder& b, Value x, double alpha, double beta) {
       return ops::map_scalar(b, Fn::add, ops::scaled(b, x, alpha), beta);
     }},
    {"leakyrelu",
     0.01,
     {},
     [](Builder& b, Value x, double alpha, double) { return ops::leaky_relu(b, x, alpha); }},
    {"thresholdedrelu",
     1,
     {},
     [](Builder& b, Value x, double alpha, double) { return ops::thresholded_relu(b, x, alpha); }},
    {"scaledtanh", 1, 1,
     [](Builder& b, Value x, double alpha, double beta) {
       return ops::scaled(b, b.map(Fn::tanh, {ops::scaled(b, x, beta)}), alpha);
     }},
    {"hardsigmoid", 0.2, 0.5, ops::hard_sigmoid},
    {"elu",
     1,
     {},
     [](Builder& b, Value x, double alpha, double) { return ops::exponential_linear(b, x, alpha); }},
    {"softsign", {}, {}, [](Builder& b, Value x, double, double) { return ops::softsign(b, x); }},
    {"softplus", {}, {}, [](Builder& b, Value x, double, double) { return ops::softplus(b, x); }},
};

const ActivationRule& find_activation(std::string_view name) {
  const auto same = [](char a, char b) { return std::tolower(static_cast<unsigned char>(a)) == b; };
  for (const ActivationRule& rule : activation_rules) {
    if (std::equal(name.begin(), name.end(), rule.name.begin(), rule.name.end(), same)) return rule;
  }
  invalid("{} is not an activation of a recurrent layer", quote(name));
}

/// Each activation that has the parameter takes the next one in the list.
double take(std::vector<double>& list, std::optional<double> fallback) {
  if (!fallback || list.empty()) return fallback.value_or(0);
  const double value = list.front();
  list.erase(list.begin());
  return value;
}

std::vector<Recurrence::Direction> read_directions(const Node& node, Cell cell) {
  std::vector<std::string_view> defaults{"tanh"};
  if (cell != Cell::plain) defaults.insert(defaults.begin(), "sigmoid");
  if (cell == Cell::lstm) defaults.emplace_back("tanh");
  const std::size_t choice = node.choice("direction", {"forward", "reverse", "bidirectional"});
  std::vector<Recurrence::Direction> directions{{.backwards = choice == 1}};
  if (choice == 2) directions.push_back({.backwards = true});

  const std::vector<std::string_view> names = node.texts("activations");
  const std::size_t needed = defaults.size() * directions.size();
  if (!names.empty() && names.size() < needed)
    invalid("it has {} activations, but needs {}", names.size(), needed);
  std::vector<double> alphas = node.reals("activation_alpha");
  std::vector<double> betas = node.reals("activation_beta");
  for (std::size_t i = 0; i < needed; ++i) {
    const ActivationRule& rule = find_activation(names.empty() ? defaults[i % defaults.size()] : names[i]);
    directions[i / defaults.size()].activations.emplace_back(
        [&rule, alpha = take(alphas, rule.alpha), beta = take(betas, rule.beta)](Builder& b, Value x) {
          return rule.apply(b, x, alpha, beta);
        });
  }
  return directions;
}

template <Cell cell>
void recurrent(Node& node) {
  Builder& b = node.builder();
  const bool batch_first = node.flag("layout");
  const auto batched = [&](std::size_t index) {
    return batch_first ? b.swap_axes(node.input(index, 3), 0, 1) : node.input(index, 3);
  };
  Recurrence layer{.cell = cell,
                   .directions = read_directions(node, cell),
                   .input_weights = node.input(1, 3),
                   .state_weights = node.input(2, 3),
                   .bias = node.optional_input(3),
                   .lengths = node.optional_input(4),
                   .initial_hidden = node.has_input(5) ? batched(5) : nullptr,
                   .initial_cell = node.has_input(6) ? batched(6) : nullptr,
                   .peepholes = node.optional_input(7),
                   .linear_before_reset = node.flag("linear_before_reset"),
                   .couple_input_and_forget = node.flag("input_forget")};
  if (node.has("clip")) layer.clip = node.real("clip", 0);
  Values outputs = ops::recurrent_layer(b, batched(0), layer);
  if (batch_first) {
    for (Value& output : outputs) output = ops::move_axis(b, output, -2, 0);
  }
  node.set_outputs(outputs);
}

}  // namespace

void add_recurrences(Registry& registry) {
  registry.add(
      standard_domain,
      {{"GRU", recurrent<Cell::gru>}, {"LSTM", recurrent<Cell::lstm>}, {"RNN", recurrent<Cell::plain>}});
}

}  // namespace gk::onnx
