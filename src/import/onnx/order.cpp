// Puts the nodes of a graph in an order in which they can run.
#include <unordered_map>
#include <unordered_set>

#include "base/error.h"
#include "import/onnx/proto.h"

namespace gk::onnx {
namespace {

constexpr std::size_t given = -1;  ///< Stands for the producer of an input or initializer.
using Producers = std::unordered_map<std::string_view, std::size_t>;

Producers find_producers(const GraphProto& graph) {
  Producers producers;
  producers.reserve(graph.nodes.size() + graph.initializers.size());
  for (const ValueInfo& input : graph.inputs) {
    if (!producers.emplace(input.name, given).second) {
      fail(ErrorKind::invalid_model, "it has two inputs named {}", quote(input.name));
    }
  }
  for (const TensorProto& tensor : graph.initializers) producers.emplace(tensor.name, given);
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const std::string_view output : graph.nodes[index].outputs) {
      if (!output.empty() && !producers.emplace(output, index).second) {
        fail(ErrorKind::invalid_model, "node {} defines the value {}, which is defined twice",
             quote(display_name(graph.nodes[index])), quote(output));
      }
    }
  }
  return producers;
}

/// For each node, the nodes that it reads from. Names that the graph does not define go to `outer_names`.
std::vector<std::vector<std::size_t>> find_dependencies(GraphProto& graph) {
  const Producers producers = find_producers(graph);
  std::vector<std::vector<std::size_t>> dependencies(graph.nodes.size());
  std::unordered_set<std::string_view> outer;
  const auto producer_of = [&](std::string_view name) {
    const auto found = producers.find(name);
    if (found != producers.end()) return found->second;
    if (!name.empty() && outer.insert(name).second) graph.outer_names.push_back(name);
    return given;
  };
  for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
    const auto depend_on = [&](const std::vector<std::string_view>& names) {
      for (const std::string_view name : names) {
        if (const std::size_t producer = producer_of(name); producer != given) {
          dependencies[index].push_back(producer);
        }
      }
    };
    depend_on(graph.nodes[index].inputs);
    for (const AttributeProto& attribute : graph.nodes[index].attributes) {
      if (attribute.graph) depend_on(attribute.graph->outer_names);
    }
  }
  for (const ValueInfo& output : graph.outputs) producer_of(output.name);
  return dependencies;
}

}  // namespace

void order_graph(GraphProto& graph) {
  enum class State : std::uint8_t { waiting, open, done };
  std::vector<std::vector<std::size_t>> dependencies = find_dependencies(graph);
  std::vector<State> states(graph.nodes.size(), State::waiting);
  std::vector<NodeProto> sorted;
  sorted.reserve(graph.nodes.size());

  // Depth first, which keeps an order that is already right, and without recursion, as chains are long.
  std::vector<std::size_t> stack;
  for (std::size_t root = 0; root < graph.nodes.size(); ++root) {
    if (states[root] == State::waiting) stack.push_back(root);
    while (!stack.empty()) {
      const std::size_t index = stack.back();
      states[index] = State::open;
      if (dependencies[index].empty()) {
        states[index] = State::done;
        sorted.push_back(std::move(graph.nodes[index]));
        stack.pop_back();
        continue;
      }
      const std::size_t next = dependencies[index].back();
      dependencies[index].pop_back();
      if (states[next] == State::open) {
        fail(ErrorKind::invalid_model, "its graph has a cycle: node {} depends on its own result",
             quote(display_name(graph.nodes[next])));
      }
      if (states[next] == State::waiting) stack.push_back(next);
    }
  }
  graph.nodes = std::move(sorted);
}

}  // namespace gk::onnx
