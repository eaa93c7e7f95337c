#include "import/tf/import.h"

#include <sys/stat.h>

#include <algorithm>
#include <charconv>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "base/mapped_file.h"
#include "import/onnx/tensor_loader.h"
#include "import/owned_bytes.h"
#include "import/tf/node.h"

namespace gk::tf {
namespace {

constexpr std::string_view placeholder = "Placeholder";

const Operators& operators() {
  static const Operators all = [] {
    Operators table = array_operators();
    table.merge(layer_operators());
    table.merge(math_operators());
    return table;
  }();
  return all;
}

/// One result of a node.
struct Edge {
  std::string_view node;
  std::size_t index = 0;
};

Edge parse_edge(std::string_view name) {
  const std::size_t colon = name.rfind(':');
  if (colon == std::string_view::npos) return {name};
  Edge edge{name.substr(0, colon)};
  const auto [end, error] = std::from_chars(name.begin() + colon + 1, name.end(), edge.index);
  return error == std::errc() && end == name.end() ? edge : Edge{name};
}

std::int64_t typical_size(std::size_t axis, std::size_t rank) {
  constexpr std::int64_t image_side = 224;
  constexpr std::int64_t length = 128;
  if (axis == 0) return 1;
  return rank == 4 ? image_side : length;
}

class Importer {
 public:
  Importer(std::span<const std::byte> bytes, std::shared_ptr<const Storage> storage,
           const ImportOptions& options)
      : nodes_(parse_graph(bytes)), storage_(std::move(storage)), options_(options) {
    for (const NodeDef& node : nodes_) {
      if (!by_name_.emplace(node.name, &node).second) {
        fail(ErrorKind::invalid_model, "two nodes have the name {}", quote(node.name));
      }
    }
  }

  ir::Module import() {
    const std::vector<std::string> outputs =
        options_.output_names.empty() ? unread_nodes() : options_.output_names;
    if (outputs.empty()) fail(ErrorKind::invalid_model, "it has no outputs: name them");
    std::vector<const NodeDef*> order = needed_nodes(outputs);
    check_supported(order);
    // Parameters keep the order of the file.
    const auto rest = std::stable_partition(order.begin(), order.end(),
                                            [](const NodeDef* node) { return node->op == placeholder; });
    std::sort(order.begin(), rest);
    for (const NodeDef* node : order) import_node(*node);
    for (const auto& [name, sizes] : options_.input_dims) {
      if (by_name_.contains(name) && by_name_.at(name)->op == placeholder) continue;
      fail(ErrorKind::invalid_input, "dimensions were given for {}, but it has no such placeholder",
           quote(name));
    }
    for (const std::string& name : outputs) module_.add_output(name, value_of(name));
    module_.remove_dead_code();
    return std::move(module_);
  }

 private:
  const NodeDef& source_of(std::string_view edge) const {
    const auto found = by_name_.find(parse_edge(edge).node);
    if (found == by_name_.end()) fail(ErrorKind::invalid_model, "it has no node {}", quote(edge));
    return *found->second;
  }

  std::vector<std::string> unread_nodes() const {
    std::unordered_set<std::string_view> read;
    for (const NodeDef& node : nodes_) {
      for (const std::string_view input : node.inputs) read.insert(parse_edge(input).node);
    }
    std::vector<std::string> names;
    for (const NodeDef& node : nodes_) {
      if (!node.inputs.empty() && node.op != "Assert" && !read.contains(node.name))
        names.emplace_back(node.name);
    }
    return names;
  }

  /// Each after those that it reads.
  std::vector<const NodeDef*> needed_nodes(const std::vector<std::string>& outputs) const {
    std::vector<const NodeDef*> order;
    std::unordered_map<const NodeDef*, bool> is_finished;
    std::vector<std::pair<const NodeDef*, std::size_t>> path;
    const auto visit = [&](const NodeDef& node) {
      const auto [entry, is_new] = is_finished.emplace(&node, false);
      if (is_new) {
        path.emplace_back(&node, 0);
      } else if (!entry->second) {
        fail(ErrorKind::unsupported, "node {} depends on itself, and loops are not supported",
             quote(node.name));
      }
    };
    for (const std::string& output : outputs) {
      for (visit(source_of(output)); !path.empty();) {
        const NodeDef* node = path.back().first;
        if (path.back().second < node->inputs.size()) {
          visit(source_of(node->inputs[path.back().second++]));
          continue;
        }
        is_finished[node] = true;
        order.push_back(node);
        path.pop_back();
      }
    }
    return order;
  }

  static void check_supported(const std::vector<const NodeDef*>& nodes) {
    std::set<std::string> missing;
    for (const NodeDef* node : nodes) {
      if (node->op == "VariableV2" || node->op == "ReadVariableOp") {
        fail(ErrorKind::unsupported,
             "node {} is a variable, so the graph is not frozen. Freeze it with "
             "convert_variables_to_constants_v2",
             quote(node->name));
      }
      if (node->op != placeholder && !operators().contains(node->op)) missing.insert(quote(node->op));
    }
    if (!missing.empty())
      fail(ErrorKind::unsupported, "these operators are not supported: {}", join(missing));
  }

  Value value_of(std::string_view edge) const {
    const Values& results = results_.at(&source_of(edge));
    const std::size_t index = parse_edge(edge).index;
    if (index >= results.size())
      fail(ErrorKind::unsupported, "{} is not a result that graphkiln computes", quote(edge));
    return results[index];
  }

  Value parameter(Node& node) const {
    const std::string name(node.definition.name);
    std::optional<Ints> shape = node.has("shape") ? node.attribute("shape").shape : std::nullopt;
    if (const auto pinned = options_.input_dims.find(name); pinned != options_.input_dims.end()) {
      if (shape && shape->size() != pinned->second.size()) {
        fail(ErrorKind::invalid_input, "it has rank {}, but {{{}}} was given", shape->size(),
             join(pinned->second));
      }
      shape = pinned->second;
    }
    if (!shape) {
      fail(ErrorKind::invalid_input,
           "its rank is unknown. Give its dimensions with --input-dim or map_input_dims");
    }
    Dims dims = to_dims(*shape);
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      if (dims[axis].value() >= 0) continue;
      const bool is_pinned = axis == 0 && options_.batch > 0;
      dims[axis] = is_pinned ? options_.batch
                             : Expr::symbol(format("{}.{}", name, axis), {}, typical_size(axis, dims.size()));
    }
    return node.b.param(name, {to_dtype(node.attribute("dtype").integer), dims});
  }

  void import_node(const NodeDef& definition) {
    try {
      Node node{definition, Builder(module_, std::string(definition.name)), {}, storage_};
      if (definition.op == placeholder) {
        results_[&definition] = {parameter(node)};
      } else {
        for (const std::string_view input : definition.inputs) node.inputs.push_back(value_of(input));
        results_[&definition] = operators().at(definition.op)(node);
      }
      for (Value result : results_[&definition]) onnx::check_limits(result->dims());
    } catch (const Error& error) {
      fail(error.kind(), "node {} ({}): {}", quote(definition.name), definition.op, error.what());
    }
  }

  std::vector<NodeDef> nodes_;
  std::shared_ptr<const Storage> storage_;
  const ImportOptions& options_;
  std::unordered_map<std::string_view, const NodeDef*> by_name_;
  std::unordered_map<const NodeDef*, Values> results_;
  ir::Module module_;
};

}  // namespace

bool looks_like_graph(const std::string& path) {
  if (!path.ends_with(".pb")) return false;
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  return !file->bytes().empty() && file->bytes()[0] == std::byte{'\n'};
}

void refuse_saved_model(const std::string& path) {
  constexpr std::string_view file = "/saved_model.pb";
  struct stat status{};
  const bool names_file = ("/" + path).ends_with(file);
  if (stat((names_file ? path : path + std::string(file)).c_str(), &status) != 0) return;
  fail(ErrorKind::unsupported,
       "{} is a TensorFlow SavedModel, and only frozen graphs can be read. Freeze it in Python: pass "
       "tf.saved_model.load(folder).signatures['serving_default'] to convert_variables_to_constants_v2 (in "
       "tensorflow.python.framework.convert_to_constants), and save the result's graph with "
       "tf.io.write_graph(frozen.graph, '.', 'model.pb', as_text=False)",
       quote(path));
}

ir::Module import_file(const std::string& path, const ImportOptions& options) {
  refuse_saved_model(path);
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  try {
    ir::Module module = Importer(file->bytes(), file, options).import();
    file->release_pages(file->bytes());
    return module;
  } catch (const Error& error) {
    fail(error.kind(), "cannot import {}: {}", quote(path), error.what());
  }
}

ir::Module import_bytes(std::span<const std::byte> bytes, const ImportOptions& options) {
  const auto copy = std::make_shared<const OwnedBytes>(bytes);
  return Importer(copy->bytes(), copy, options).import();
}

std::vector<std::string> operator_names() {
  std::set<std::string> names{std::string(placeholder)};
  for (const auto& entry : operators()) names.emplace(entry.first);
  return {names.begin(), names.end()};
}

}  // namespace gk::tf
