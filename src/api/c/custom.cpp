// Operators that users supply as callbacks, and their contexts.
#include "api/custom.h"

#include <algorithm>
#include <array>

#include "api/c/listing_handles.h"
#include "api/c/program_handle.h"

using namespace gk;
using namespace gk::api;
using Place = graphkiln_argument::Place;

struct graphkiln_experimental_custom_op {
  std::string name;
  std::shared_ptr<void> object;
  graphkiln_experimental_custom_op_compute compute = nullptr;
  graphkiln_experimental_custom_op_compute_shape compute_shape = nullptr;
  graphkiln_experimental_custom_op_output_alias output_alias = nullptr;
  graphkiln_experimental_custom_op_runs_on_offload_target runs_on_offload_target = nullptr;
};

namespace {

using Message = std::array<char, 1024>;

class CallbackOperator final : public UserOperator {
 public:
  explicit CallbackOperator(graphkiln_experimental_custom_op op) : op_(std::move(op)) {
    if (op_.compute == nullptr || op_.compute_shape == nullptr)
      fail(ErrorKind::invalid_input, "the custom operator {} needs both compute and compute_shape",
           quote(op_.name));
    if (op_.runs_on_offload_target == nullptr) return;
    Message message{};
    check("runs_on_offload_target",
          op_.runs_on_offload_target(&wants_device_, op_.object.get(), message.data(), message.size()),
          message);
  }

  bool wants_device() const override { return wants_device_; }

  Declaration declare(const std::vector<ir::Type>& operands) const override {
    Symbols symbols;
    graphkiln_shapes shapes;
    bool is_dynamic = false;
    for (const ir::Type& type : operands) {
      for (const Expr size : type.dims) symbols.learn(size);
      shapes.items.push_back(to_shape(type, symbols));
      is_dynamic = is_dynamic || !to_constants(type.dims);
    }
    const graphkiln_shape result = shape_for(shapes);
    Declaration declared{{result.type, to_dims(result.sizes())}, aliases_for(shapes)};
    for (std::size_t axis = 0; axis < result.lengths.size(); ++axis) {
      // Plain lengths that come from dynamic shapes hold only for their typical sizes.
      if (result.dynamic.empty() ? !is_dynamic : result.dynamic[axis].min == result.dynamic[axis].max)
        continue;
      const std::optional<Expr> known =
          result.dynamic.empty() ? std::nullopt : symbols.parse(result.dynamic[axis].name);
      Expr& size = declared.type.dims[axis];
      size = known ? *known : declared.defines.emplace_back(Expr::fresh("size", {}, size.value()));
    }
    return declared;
  }

  Tensor compute(std::span<const Tensor> inputs) const override {
    graphkiln_arguments arguments;
    for (const Tensor& input : inputs) arguments.items.push_back(graphkiln_argument::of(input));
    // The result may point into memory that the operator will use again.
    return call({}, arguments).on_host().clone();
  }

  runtime::DeviceTensor compute_on(runtime::Device& device,
                                   std::span<const runtime::DeviceTensor> inputs) const override {
    graphkiln_arguments arguments;
    for (const runtime::DeviceTensor& input : inputs)
      arguments.items.push_back(graphkiln_argument::of(input, device));
    graphkiln_argument result;
    device.enqueue([&](void* stream) { result = call({&device, stream}, arguments); });
    if (result.place == Place::unknown) {
      result.place = Place::device;
      result.gpu = device.id().index;
    }
    if (result.place == Place::host || !result.shape.is_standard())
      return runtime::to_device(device, result.on_host());
    if (result.memory.use_count() > 0) return result.as_device_tensor();
    const runtime::DeviceTensor copy{result.shape.type, result.shape.sizes(),
                                     device.allocate(result.shape.bytes())};
    if (result.shape.bytes() > 0) device.copy(copy.memory.get(), result.memory.get(), result.shape.bytes());
    return copy;
  }

 private:
  void check(const char* callback, graphkiln_status status, Message& message) const {
    if (status == graphkiln_status_success) return;
    message.back() = '\0';
    fail(ErrorKind::invalid_input, "{} of the custom operator {} failed: {}", callback, quote(op_.name),
         message[0] != '\0' ? std::string(message.data()) : format("status {}", static_cast<int>(status)));
  }

  graphkiln_shape shape_for(graphkiln_shapes shapes) const {
    graphkiln_shape result;
    Message message{};
    check("compute_shape",
          op_.compute_shape(&result, op_.object.get(), message.data(), message.size(), &shapes), message);
    return result;
  }

  Ints aliases_for(graphkiln_shapes shapes) const {
    if (op_.output_alias == nullptr) return {};
    const std::size_t operands = shapes.items.size();
    std::vector<std::size_t> positions(std::max<std::size_t>(operands, 1024));
    std::size_t count = positions.size();
    Message message{};
    check(
        "output_alias",
        op_.output_alias(positions.data(), &count, op_.object.get(), message.data(), message.size(), &shapes),
        message);
    positions.resize(std::min(count, positions.size()));
    if (std::ranges::any_of(positions, [&](std::size_t position) { return position >= operands; }))
      fail(ErrorKind::invalid_input, "output_alias gave {{{}}}, but there are {} inputs", join(positions),
           operands);
    return {positions.begin(), positions.end()};
  }

  graphkiln_argument call(graphkiln_context context, graphkiln_arguments inputs) const {
    graphkiln_shapes shapes;
    for (const graphkiln_argument& input : inputs.items) shapes.items.push_back(input.shape);
    graphkiln_shape output = shape_for(shapes);
    graphkiln_argument result;
    Message message{};
    check("compute",
          op_.compute(&result, op_.object.get(), message.data(), message.size(), &context, &output, &inputs),
          message);
    if (result.memory == nullptr && result.shape.bytes() > 0)
      fail(ErrorKind::invalid_input, "compute of the custom operator {} gave no result", quote(op_.name));
    return result;
  }

  graphkiln_experimental_custom_op op_;
  bool wants_device_ = false;
};

std::shared_ptr<void> keep(void* object, graphkiln_experimental_custom_op_copy copy,
                           graphkiln_experimental_custom_op_delete end) {
  if (copy == nullptr) return {std::shared_ptr<void>(), object};
  void* own = nullptr;
  if (copy(&own, object) != graphkiln_status_success)
    fail(ErrorKind::invalid_input, "the custom operator could not be copied");
  return {own, [end](void* pointer) {
            if (end != nullptr) end(pointer);
          }};
}

}  // namespace

graphkiln_status graphkiln_program_experimental_get_context(graphkiln_context_t* out,
                                                            const_graphkiln_program_t program) {
  return answer(out, [&] {
    const std::shared_lock lock(deref(program).mutex);
    if (!program->program.is_compiled())
      fail(ErrorKind::invalid_input, "the program has no context until it is compiled");
    const runtime::Executable* executable = program->program.executable();
    runtime::Device* device = executable != nullptr ? &executable->target().device() : nullptr;
    if (device != nullptr && device->is_host()) device = nullptr;
    const std::scoped_lock lending(program->lending);
    return &program->contexts.try_emplace(device, device).first->second;
  });
}

graphkiln_status graphkiln_context_on_device(bool* out, const_graphkiln_context_t context) {
  return answer(out, [&] { return deref(context).device != nullptr; });
}

graphkiln_status graphkiln_context_get_queue(void** out, const_graphkiln_context_t context) {
  return answer(out, [&] {
    void* queue = deref(context).stream.value_or(nullptr);
    if (context->device != nullptr && !context->stream)
      context->device->enqueue([&](void* stream) { queue = stream; });
    return queue;
  });
}

graphkiln_status graphkiln_context_finish(const_graphkiln_context_t context) {
  return guard([&] {
    if (deref(context).device == nullptr) return;
    // Counts in what an operator has just put on the caller's stream.
    context->device->enqueue([](void* /*stream*/) {});
    context->device->synchronize();
  });
}

GK_DEFINE_HANDLE(experimental_custom_op);

graphkiln_status graphkiln_experimental_custom_op_create(graphkiln_experimental_custom_op_t* out,
                                                         void* object,
                                                         graphkiln_experimental_custom_op_copy copy,
                                                         graphkiln_experimental_custom_op_delete destroy,
                                                         const char* /*type_name*/, const char* name) {
  return create(out,
                [&] { return graphkiln_experimental_custom_op{to_text(name), keep(object, copy, destroy)}; });
}

graphkiln_status graphkiln_experimental_custom_op_set_compute(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_compute callback) {
  return guard([&] { deref(op).compute = callback; });
}

graphkiln_status graphkiln_experimental_custom_op_set_compute_shape(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_compute_shape callback) {
  return guard([&] { deref(op).compute_shape = callback; });
}

graphkiln_status graphkiln_experimental_custom_op_set_output_alias(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_output_alias callback) {
  return guard([&] { deref(op).output_alias = callback; });
}

graphkiln_status graphkiln_experimental_custom_op_set_runs_on_offload_target(
    graphkiln_experimental_custom_op_t op, graphkiln_experimental_custom_op_runs_on_offload_target callback) {
  return guard([&] { deref(op).runs_on_offload_target = callback; });
}

graphkiln_status graphkiln_experimental_custom_op_register(const_graphkiln_experimental_custom_op_t op) {
  return guard([&] {
    const std::string& name = deref(op).name;
    if (name.empty() || name.starts_with('@') || name.starts_with(kOwnPrefix) ||
        std::ranges::binary_search(operator_names(), name))
      fail(ErrorKind::invalid_input, "a custom operator cannot be named {}: that name is graphkiln's",
           quote(name));
    ref::register_custom(name, std::make_shared<CallbackOperator>(*op));
  });
}
