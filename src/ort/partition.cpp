#include "ort/partition.h"

#include <algorithm>
#include <limits>
#include <map>
#include <set>

#include "import/onnx/embedding.h"
#include "import/onnx/node.h"

namespace gk::ort {
namespace {

/// Why no part can hold a value of this type, or pass it to or from ONNX Runtime; empty if one can.
std::string obstacle_of(const onnx::TypeProto& type, bool is_passed) {
  using Kind = onnx::TypeProto::Kind;
  if (type.kind != Kind::tensor) return is_passed ? "only tensors pass between providers" : "";
  try {
    const DType element = onnx::to_dtype(type.data_type);
    if (is_passed && element != DType::boolean && bits_of(element) < 8)
      return "elements narrower than a byte do not pass between providers";
  } catch (const Error& error) {
    return error.what();
  }
  return {};
}

bool has_bodies(const onnx::NodeProto& node) {
  return std::ranges::any_of(node.attributes,
                             [](const auto& attribute) { return attribute.graph != nullptr; });
}

Part with_rank(Part part, std::size_t rank) {
  for (onnx::ValueInfo& input : part.inputs) {
    if (!input.type.shape) input.type.shape.emplace(rank);
  }
  return part;
}

/// Cuts the graph around the refused nodes, and refuses more until every part works.
class Partitioner {
 public:
  Partitioner(const Host& host, const Graph& graph)
      : host_(host), graph_(graph), reasons_(graph.nodes.size()) {
    for (std::size_t index = 0; index < graph.nodes.size(); ++index) {
      const GraphNode& node = graph.nodes[index];
      reasons_[index] = node.obstacle;
      if (std::ranges::all_of(node.proto.outputs, &std::string_view::empty))
        refuse(index, "it has no outputs");
      for (const std::string_view name : node.reads) {
        readers_[name].push_back(index);
        check_value(index, name, false);
      }
      for (const std::string_view name : node.proto.outputs) {
        if (name.empty()) continue;
        producers_[name] = index;
        check_value(index, name, false);
      }
    }
  }

  Partition run() {
    Partition result;
    do {
      changed_ = false;
      result.parts = cut();
      for (const Part& part : result.parts) check_borders(part);
      if (changed_) continue;
      for (const Part& part : result.parts) try_import(part);
    } while (changed_);
    for (std::size_t index = 0; index < reasons_.size(); ++index) {
      if (reasons_[index].empty() || graph_.nodes[index].is_taken) continue;
      result.refusals.push_back(format("left to ONNX Runtime: {}{}", prefix(index), reasons_[index]));
    }
    return result;
  }

 private:
  static constexpr int kLast = std::numeric_limits<int>::max();

  bool is_ours(std::size_t index) const { return reasons_[index].empty() && !graph_.nodes[index].is_taken; }

  /// As the importer's errors begin.
  std::string prefix(std::size_t index) const {
    const onnx::NodeProto& node = graph_.nodes[index].proto;
    const std::string op = quote(node.op_type);
    return format("node {} ({}): ", quote(display_name(node)), op.substr(1, op.size() - 2));
  }

  void refuse(std::size_t index, const std::string& reason) {
    if (!is_ours(index)) return;
    const std::string own = prefix(index);
    reasons_[index] = reason.starts_with(own) ? reason.substr(own.size()) : reason;
    changed_ = true;
  }

  void check_value(std::size_t node, std::string_view name, bool is_passed) {
    if (const std::string obstacle = obstacle_of(graph_.types.at(name), is_passed); !obstacle.empty())
      refuse(node, format("the value {}: {}", quote(name), obstacle));
  }

  /// Our nodes of one round form a part. Other nodes of a round run after that part, and before the next.
  std::vector<int> assign_rounds() const {
    const std::size_t count = graph_.nodes.size();
    std::vector<int> rounds(count);
    std::vector<bool> is_constant(count, true);
    for (std::size_t index = 0; index < count; ++index) {
      int round = is_ours(index) ? 0 : -1;
      for (const std::string_view name : graph_.nodes[index].reads) {
        const auto producer = producers_.find(name);
        if (producer == producers_.end()) {
          if (!graph_.constants.contains(name)) is_constant[index] = false;
          continue;
        }
        const std::size_t from = producer->second;
        round = std::max(round, rounds[from] + (is_ours(index) && !is_ours(from) ? 1 : 0));
        if (!is_constant[from] || !is_ours(from)) is_constant[index] = false;
      }
      rounds[index] = round;
    }
    // Work on weights or on sizes joins its first reader, where it is done once or folded away.
    for (std::size_t index = count; index-- > 0;) {
      if (!is_ours(index) || !(is_constant[index] || reads_only_sizes(index))) continue;
      int first = kLast;
      for (const std::string_view name : graph_.nodes[index].proto.outputs) {
        for (const std::size_t reader : readers_of(name)) first = std::min(first, rounds[reader]);
      }
      if (first != kLast) rounds[index] = first;
    }
    return rounds;
  }

  bool reads_only_sizes(std::size_t index) const {
    return std::ranges::all_of(graph_.nodes[index].reads, [&](std::string_view name) {
      const onnx::TypeProto& type = graph_.types.at(name);
      return type.data_type == onnx::to_data_type(DType::i64) && type.shape && type.shape->size() <= 1;
    });
  }

  std::span<const std::size_t> readers_of(std::string_view name) const {
    const auto found = readers_.find(name);
    return found == readers_.end() ? std::span<const std::size_t>() : found->second;
  }

  std::vector<Part> cut() const {
    const std::vector<int> rounds = assign_rounds();
    std::map<int, Part> by_round;
    std::set<std::pair<int, std::string_view>> listed;
    for (std::size_t index = 0; index < rounds.size(); ++index) {
      if (!is_ours(index)) continue;
      const int round = rounds[index];
      const auto is_outside = [&](std::size_t other) { return !is_ours(other) || rounds[other] != round; };
      Part& part = by_round[round];
      part.nodes.push_back(index);
      for (const std::string_view name : graph_.nodes[index].reads) {
        const auto producer = producers_.find(name);
        const bool is_input =
            producer == producers_.end() ? !graph_.constants.contains(name) : is_outside(producer->second);
        if (is_input && listed.emplace(round, name).second)
          part.inputs.push_back({name, graph_.types.at(name)});
      }
      for (const std::string_view name : graph_.nodes[index].proto.outputs) {
        if (graph_.outputs.contains(name) || std::ranges::any_of(readers_of(name), is_outside))
          part.outputs.push_back(name);
      }
    }
    std::vector<Part> parts;
    parts.reserve(by_round.size());
    for (auto& [round, part] : by_round) parts.push_back(std::move(part));
    return parts;
  }

  void check_borders(const Part& part) {
    for (const onnx::ValueInfo& input : part.inputs) {
      for (const std::size_t reader : readers_of(input.name)) check_value(reader, input.name, true);
    }
    for (const std::string_view name : part.outputs) check_value(producers_.at(name), name, true);
    if (!host_.passes_implicit_inputs) check_implicit_inputs(part);
  }

  void check_implicit_inputs(const Part& part) {
    std::unordered_set<std::string_view> at_hand;
    for (const std::size_t index : part.nodes) {
      const onnx::NodeProto& node = graph_.nodes[index].proto;
      at_hand.insert(node.inputs.begin(), node.inputs.end());
      at_hand.insert(node.outputs.begin(), node.outputs.end());
    }
    const bool keeps_constants = !graph_.is_overridden(part);
    for (const std::size_t index : part.nodes) {
      for (const std::string_view name : graph_.nodes[index].reads) {
        if (at_hand.contains(name) || (keeps_constants && graph_.constants.contains(name))) continue;
        refuse(index, format("ONNX Runtime before 1.27 does not pass {} on to its bodies", quote(name)));
      }
    }
  }

  void try_import(const Part& part) {
    if (part.outputs.empty() || !tried_.insert(part.nodes).second) return;
    if (!has_known_ranks(part)) return try_ranks(part);
    try {
      check_results(part, graph_.import(part));
    } catch (const onnx::NodeError& error) {
      refuse(producers_.at(error.output()), error.what());
    } catch (const Error& error) {
      refuse_all(part, error.what());
    }
  }

  /// Guesses the unknown ranks, since what fails in the first run can no longer go to ONNX Runtime. A wrong
  /// guess may make a graph invalid, which is not held against it. Branches and loops are the operators whose
  /// support depends on ranks, so they must stand every guess.
  void try_ranks(const Part& part) {
    const auto is_control = [&](std::size_t index) { return has_bodies(graph_.nodes[index].proto); };
    std::optional<onnx::NodeError> lack;
    bool has_worked = false;
    for (const std::size_t rank : {4, 3, 2, 1, 5}) {
      try {
        check_results(part, graph_.import(with_rank(part, rank)));
        if (std::ranges::none_of(part.nodes, is_control)) return;
        has_worked = true;
      } catch (const onnx::NodeError& error) {
        if (error.kind() != ErrorKind::unsupported) continue;
        if (const std::size_t culprit = producers_.at(error.output()); is_control(culprit))
          return refuse(culprit, error.what());
        if (!lack) lack = error;
      } catch (const Error& error) {
        return refuse_all(part, error.what());
      }
    }
    if (has_worked) return;
    if (lack) return refuse(producers_.at(lack->output()), lack->what());
    for (const std::size_t index : part.nodes) {
      if (is_control(index))
        refuse(index, "whether graphkiln supports it depends on ranks that ONNX Runtime cannot infer");
    }
  }

  void refuse_all(const Part& part, const std::string& reason) {
    for (const std::size_t index : part.nodes) refuse(index, reason);
  }

  void check_results(const Part& part, const ir::Module& module) {
    for (const std::string_view name : part.outputs) {
      const DType wanted = onnx::to_dtype(graph_.types.at(name).data_type);
      const auto output = std::ranges::find(module.outputs(), name, &ir::Output::name);
      if (output == module.outputs().end() || output->value->dtype() != wanted)
        refuse(producers_.at(name),
               format("graphkiln would not give {} as a tensor of {}", quote(name), wanted));
    }
  }

  const Host& host_;
  const Graph& graph_;
  std::vector<std::string> reasons_;  ///< By node: why it is refused, or nothing.
  std::unordered_map<std::string_view, std::size_t> producers_;
  std::unordered_map<std::string_view, std::vector<std::size_t>> readers_;
  std::set<std::vector<std::size_t>> tried_;
  bool changed_ = false;
};

}  // namespace

bool has_known_ranks(const Part& part) {
  return std::ranges::all_of(part.inputs,
                             [](const onnx::ValueInfo& input) { return input.type.shape.has_value(); });
}

Partition partition(const Host& host, const Graph& graph) { return Partitioner(host, graph).run(); }

}  // namespace gk::ort
