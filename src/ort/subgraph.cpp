#include "ort/subgraph.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "base/statistics.h"
#include "import/onnx/node.h"
#include "ort/partition.h"
#include "runtime/tensors.h"

namespace gk::ort {
namespace {

/// Each has its own copy of the weights.
constexpr std::size_t kMostPrograms = 8;

bool is_met(const ir::Requirement& requirement, const Bindings& sizes) {
  std::vector<Expr> symbols;
  collect_variables(requirement.left, symbols);
  collect_variables(requirement.right, symbols);
  const bool depends_on_data = std::ranges::any_of(symbols, [&](Expr symbol) { return !sizes.find(symbol); });
  return depends_on_data || requirement.holds(sizes);
}

bool accepts(const ir::Module& module, const std::vector<Ints>& shapes) {
  Bindings sizes;
  for (std::size_t i = 0; i < shapes.size(); ++i) {
    const Dims& dims = module.parameters().at(i)->dims();
    if (dims.size() != shapes[i].size()) return false;
    for (std::size_t axis = 0; axis < dims.size(); ++axis) {
      const Expr dim = dims[axis];
      const std::int64_t size = shapes[i][axis];
      if (dim.kind() == Expr::Kind::symbol && !sizes.find(dim)) sizes.set(dim, size);
      if (sizes(dim) != size || size < dim.range().low || size > dim.range().high) return false;
    }
  }
  return std::ranges::all_of(module.requirements(),
                             [&](const ir::Requirement& requirement) { return is_met(requirement, sizes); });
}

/// Keeps of the declared shapes what is true of these, and fixes every size up to `most_fixed`.
void adapt(std::vector<onnx::ValueInfo>& inputs, const std::vector<Ints>& shapes, std::int64_t most_fixed) {
  std::map<std::string_view, std::int64_t> named;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    auto& declared = inputs[i].type.shape;
    if (!declared || declared->size() != shapes[i].size()) declared.emplace(shapes[i].size());
    for (std::size_t axis = 0; axis < shapes[i].size(); ++axis) {
      onnx::Dimension& dimension = (*declared)[axis];
      const std::int64_t size = shapes[i][axis];
      const std::int64_t expected =
          dimension.size >= 0 ? dimension.size : named.emplace(dimension.name, size).first->second;
      if (size <= most_fixed) {
        dimension = {size};
      } else if (size != expected) {
        dimension = {};
      }
    }
  }
}

std::string describe(const ir::Module& module) {
  std::vector<std::string> inputs;
  for (const ir::Value input : module.parameters()) {
    std::vector<std::string> dims;
    for (const Expr dim : input->dims()) dims.push_back(dim.is_constant() ? to_string(dim) : "?");
    inputs.push_back(format("{} {{{}}}", quote(input->attributes.text("name")), join(dims)));
  }
  return inputs.empty() ? "no inputs" : join(inputs);
}

}  // namespace

Subgraph::Subgraph(const Host& host, const Log& log, const Options& options, Overrides& overrides,
                   const OrtGraph* graph, const OrtNode* fused)
    : host_(host), log_(log), options_(options), graph_(host, graph, Graph::Weights::kept, overrides) {
  for (const GraphNode& node : graph_.nodes) {
    if (!node.obstacle.empty())
      onnx::unsupported("node {}: {}", quote(display_name(node.proto)), node.obstacle);
  }
  part_.nodes.resize(graph_.nodes.size());
  std::iota(part_.nodes.begin(), part_.nodes.end(), 0);
  const auto declaration = [&](const OrtValueInfo* value) {
    const auto found = graph_.types.find(host.ask(host.GetValueInfoName, value));
    GK_ASSERT(found != graph_.types.end());
    return onnx::ValueInfo{found->first, found->second};
  };
  const bool is_overridden = graph_.is_overridden(part_);
  const auto inputs = host.list(host.Node_GetNumInputs, host.Node_GetInputs, fused);
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    onnx::ValueInfo input = declaration(inputs[position]);
    if (graph_.constants.contains(input.name)) {
      if (is_overridden) awaited_.emplace(input.name, position);
      continue;
    }
    part_.inputs.push_back(std::move(input));
    input_positions_.push_back(position);
  }
  for (const OrtValueInfo* value : host.list(host.Node_GetNumOutputs, host.Node_GetOutputs, fused)) {
    const onnx::ValueInfo output = declaration(value);
    part_.outputs.push_back(output.name);
    output_types_.push_back(onnx::to_dtype(output.type.data_type));
  }
  if (is_overridden) {
    GK_ASSERT(awaited_.size() == graph_.constants.size());
  } else if (!part_.outputs.empty() && has_known_ranks(part_)) {
    programs_.push_back(compile(graph_.import(part_)));
  }
}

RawTensor Subgraph::input_at(const OrtKernelContext* context, std::size_t position) const {
  const OrtValue* value = nullptr;
  host_.check(host_.KernelContext_GetInput(context, position, &value));
  GK_ASSERT(value != nullptr);
  return host_.view(value);
}

// They are not copied: initializers last as long as their session.
void Subgraph::take_weights(const OrtKernelContext* context) {
  const std::scoped_lock lock(mutex_);
  if (awaited_.empty()) return;
  for (const auto& [name, position] : awaited_) {
    RawTensor raw = input_at(context, position);
    graph_.constants.at(name) = {
        .name = name, .data_type = raw.data_type, .dims = std::move(raw.shape), .raw_data = raw.bytes};
  }
  awaited_.clear();
}

Subgraph::Program Subgraph::compile(ir::Module module) const {
  GK_ASSERT(module.outputs().size() == part_.outputs.size());
  auto program = std::make_shared<api::Program>(std::move(module));
  if (options_.half) program->quantize(*options_.half);
  program->compile(options_.target, options_.compile);
  const runtime::CompileReport report = program->report();
  log_.info(format("compiled {} nodes into {} kernels for {} ({} from the cache), with {}",
                   part_.nodes.size(), report.kernels, options_.target.name, report.kernels_cached,
                   describe(program->module())));
  log_.warn(report.notes);
  return program;
}

ir::Module Subgraph::import_for(const std::vector<Ints>& shapes) const {
  const auto import = [&](std::int64_t most_fixed) {
    Part part = part_;
    adapt(part.inputs, shapes, most_fixed);
    return graph_.import(part, {.positional_hints = shapes});
  };
  // First with no size fixed; then with those of 0 and 1, which are what changes ranks.
  for (const std::int64_t most_fixed : {-1, 1}) {
    try {
      if (ir::Module module = import(most_fixed); accepts(module, shapes)) return module;
    } catch (const Error&) {
      continue;  // If the next attempts fail too, the last has the plainest message.
    }
  }
  try {
    return import(std::numeric_limits<std::int64_t>::max());
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_model) throw;
    fail(ErrorKind::invalid_input, "the model cannot run at the shapes of these inputs: {}", error.what());
  }
}

Subgraph::Program Subgraph::program_for(const std::vector<Ints>& shapes) {
  const std::scoped_lock lock(mutex_);
  if (last_program_ && shapes == last_shapes_) return last_program_;
  auto found =
      std::ranges::find_if(programs_, [&](const Program& one) { return accepts(one->module(), shapes); });
  if (found == programs_.end()) {
    Program program = compile(import_for(shapes));
    if (!programs_.empty()) {
      log_.warn(
          format("compiled again, since the earlier programs do not accept {}", describe(program->module())));
    }
    // The first is the most general.
    if (programs_.size() == kMostPrograms) programs_.erase(programs_.begin() + 1);
    found = programs_.insert(programs_.end(), std::move(program));
  }
  last_shapes_ = shapes;
  return last_program_ = *found;
}

std::byte* Subgraph::make_output(OrtKernelContext* context, std::size_t index, DType type,
                                 const Ints& shape) const {
  if (type != output_types_[index]) {
    onnx::unsupported("the value {} has {}, where ONNX Runtime expects {}", quote(part_.outputs[index]), type,
                      output_types_[index]);
  }
  OrtValue* value = nullptr;
  host_.check(host_.KernelContext_GetOutput(context, index, shape.data(), shape.size(), &value));
  if (value == nullptr || element_count(shape) == 0) return nullptr;
  return static_cast<std::byte*>(host_.ask(host_.GetTensorMutableData, value));
}

void Subgraph::warn_of_overflow(std::size_t index, const std::byte* output, const Ints& shape) {
  if (options_.half != DType::f16 || output_types_[index] != DType::f32 || has_overflowed_) return;
  const std::span values(reinterpret_cast<const float*>(output), element_count(shape));
  if (all_finite(values) || has_overflowed_.exchange(true)) return;
  log_.warn(
      format("{} holds NaN or infinity. If it does not in fp32, half precision overflowed: use bf16. "
             "`graphkiln verify --fp16` names the node",
             quote(part_.outputs[index])));
}

void Subgraph::run(OrtKernelContext* context) {
  if (part_.outputs.empty()) return;
  take_weights(context);
  std::vector<Tensor> inputs;
  std::vector<Ints> shapes;
  for (const std::size_t position : input_positions_) {
    RawTensor raw = input_at(context, position);
    inputs.emplace_back(onnx::to_dtype(raw.data_type), raw.shape, raw.bytes.data());
    shapes.push_back(std::move(raw.shape));
  }
  const Program program = program_for(shapes);
  runtime::Executable* const executable = program->executable();
  if (executable == nullptr) {
    const std::vector<Tensor> results = program->run(inputs);
    for (std::size_t i = 0; i < results.size(); ++i) {
      if (std::byte* output = make_output(context, i, results[i].type(), results[i].shape())) {
        std::memcpy(output, results[i].data(), results[i].bytes());
        warn_of_overflow(i, output, results[i].shape());
      }
    }
    return;
  }

  // Results go from the device straight to ONNX Runtime's memory.
  runtime::Device& device = executable->target().device();
  std::vector<runtime::DeviceTensor> placed;
  for (std::size_t i = 0; i < inputs.size(); ++i)
    placed.push_back(device.is_host() ? runtime::Slot(inputs[i]).on_device(device)
                                      : executable->upload(i, inputs[i]));
  const auto results = executable->run(placed, {.waits = true, .grows_caches = false});
  for (std::size_t i = 0; i < results.size(); ++i) {
    const runtime::DeviceTensor& result = results[i];
    if (std::byte* output = make_output(context, i, result.type, result.shape)) {
      device.download(output, result.memory.get(), runtime::byte_count(result.type, result.shape));
      warn_of_overflow(i, output, result.shape);
    }
  }
}

}  // namespace gk::ort
