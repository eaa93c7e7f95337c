#include "import/onnx/import.h"

#include "base/mapped_file.h"
#include "import/onnx/embedding.h"
#include "import/onnx/refine.h"
#include "import/onnx/scope.h"
#include "import/owned_bytes.h"

namespace gk::onnx {
namespace {

void add_outputs(ir::Module& module, std::string_view name, const Item& item) {
  if (item.kind == Item::Kind::tensor) {
    module.add_output(std::string(name), item.tensors[0]);
  } else if (item.kind == Item::Kind::sequence) {
    for (std::int64_t i = 0; i < std::ssize(item.tensors); ++i)
      module.add_output(element_name(name, i), item.tensors[i]);
  } else if (item.kind == Item::Kind::stacked) {
    module.add_output(std::string(name), item.tensors[0]);
    module.add_output(format("{}.shapes", name), item.tensors[1]);
  } else if (item.kind == Item::Kind::maybe) {
    add_outputs(module, name, item.content());
    module.add_output(format("{}.present", name), item.tensors.back());
  }
}

ir::Module build(Model& model, const ImportOptions& options, const Symbols& symbols) {
  const GraphProto& graph = model.graph();
  ir::Module module;
  model.reset_count();
  const Items results = Scope(model, module).import(graph, declare_inputs(graph, options, symbols, module));
  for (std::size_t i = 0; i < results.size(); ++i) add_outputs(module, graph.outputs[i].name, results[i]);
  module.remove_dead_code();
  return module;
}

bool builds_unpinned(Model& model) {
  try {
    build(model, {}, {});
    return true;
  } catch (const Error&) {
    return false;
  }
}

/// Blames the caller's dimensions, and not the model, if it builds without them.
ir::Module first_build(Model& model, const ImportOptions& options) {
  try {
    return build(model, options, {});
  } catch (const Error& error) {
    const bool is_pinned = !options.input_dims.empty() || !options.dim_params.empty() || options.batch > 0 ||
                           options.default_dim > 0;
    if (error.kind() != ErrorKind::invalid_model || !is_pinned || !builds_unpinned(model)) throw;
    fail(ErrorKind::invalid_input, "it cannot run at the dimensions that were given: {}", error.what());
  }
}

}  // namespace

ir::Module import_proto(ModelProto proto, TensorLoader tensors, const ImportOptions& options) {
  Model model(std::move(proto), std::move(tensors), options.skip_unknown_operators);
  if (model.graph().outputs.empty()) invalid("its graph has no outputs");
  ir::Module module = first_build(model, options);
  const Symbols refined = refine_symbols(module, options);
  if (refined.empty()) return module;
  module = {};  // Two would double the peak of memory.
  return build(model, options, refined);
}

ir::Module import_file(const std::string& path, const ImportOptions& options) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  try {
    ir::Module module = import_proto(parse_model(file->bytes()), {file, SideFiles::beside(path)}, options);
    // The kernel maps the pages around each header that was read, which are weights.
    file->release_pages(file->bytes());
    return module;
  } catch (const Error& error) {
    fail(error.kind(), "cannot import {}: {}", quote(path), error.what());
  }
}

ir::Module import_bytes(std::span<const std::byte> bytes, const std::string& folder,
                        const ImportOptions& options) {
  const auto copy = std::make_shared<const OwnedBytes>(bytes);
  try {
    return import_proto(parse_model(copy->bytes()), {copy, SideFiles::in_folder(folder)}, options);
  } catch (const Error& error) {
    fail(error.kind(), "cannot import the model: {}", error.what());
  }
}

NamedTensor read_tensor_file(const std::string& path) {
  const std::shared_ptr<const MappedFile> file = MappedFile::open(path);
  try {
    const TensorProto proto = parse_tensor(file->bytes());
    // A copy is aligned, and the caller may write to it.
    return {std::string(proto.name), TensorLoader(file, SideFiles::beside(path)).load(proto).clone()};
  } catch (const Error& error) {
    fail(error.kind(), "cannot read the tensor in {}: {}", quote(path), error.what());
  }
}

std::vector<std::string> operator_names() { return Registry::instance().names(); }

}  // namespace gk::onnx
