#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "import/onnx/item.h"
#include "import/onnx/model.h"
#include "import/onnx/size_cutter.h"

namespace gk::onnx {

/// The named values of one graph or function body while it is imported.
class Scope {
 public:
  /// The scope of the main graph.
  Scope(Model& model, ir::Module& module) : model_(model), module_(module) {}
  /// The scope of a subgraph. It sees the values of `outer` if both build the same module.
  Scope(Scope& outer, ir::Module& module);
  /// The scope of the function that `caller` calls.
  Scope(Node& caller, const FunctionProto& function);

  Model& model() const { return model_; }
  ir::Module& module() const { return module_; }

  SizeCutter& size_cutter() { return size_cutter_; }

  void define(std::string_view name, Item item) { items_[name] = std::move(item); }
  /// Null for a name that stands for a left-out input of a function. Throws if it is undefined.
  const Item* find(std::string_view name);
  /// The attribute of the function call that a `reference` stands for; null if it is not given.
  const AttributeProto* referenced_attribute(std::string_view reference) const;

  /// Imports the nodes of `graph` and returns its results.
  Items import(const GraphProto& graph, const Items& inputs);

 private:
  Items import_body(const GraphProto& graph);
  void import_node(const NodeProto& proto);
  void call(Node& caller);

  Model& model_;
  ir::Module& module_;
  Scope* outer_ = nullptr;
  const Node* caller_ = nullptr;
  const FunctionProto* function_ = nullptr;
  std::string origin_prefix_;
  int depth_ = 0;
  SizeCutter size_cutter_;
  /// A name maps to nothing if it stands for a left-out input.
  std::unordered_map<std::string_view, std::optional<Item>> items_;
  /// They are loaded when first read, so those that nothing reads cannot fail.
  std::unordered_map<std::string_view, const TensorProto*> initializers_;
};

}  // namespace gk::onnx
