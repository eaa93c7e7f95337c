#include "ref/custom.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "base/error.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

struct Registry {
  std::mutex mutex;
  std::map<std::string, std::shared_ptr<const CustomOperator>> operators;
};

Registry& registry() {
  // Never destroyed: at exit the code that ends an operator may have been unloaded.
  static auto* const instance = new Registry;
  return *instance;
}

}  // namespace

void register_custom(const std::string& name, std::shared_ptr<const CustomOperator> custom) {
  const std::lock_guard lock(registry().mutex);
  registry().operators[name].swap(custom);
}

std::shared_ptr<const CustomOperator> find_custom(const std::string& name) {
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().operators.find(name);
  return found == registry().operators.end() ? nullptr : found->second;
}

std::shared_ptr<const CustomOperator> custom_of(const ir::Instruction& instruction) {
  const std::string& name = instruction.attributes.text("name");
  auto found = find_custom(name);
  if (!found && name.starts_with(kSkippedPrefix)) {
    fail(ErrorKind::unsupported, "the unknown operator {} was skipped, so the model can be read but not run",
         quote(name.substr(kSkippedPrefix.size())));
  }
  if (!found)
    fail(ErrorKind::unavailable, "the custom operator {} is not registered: register it first", quote(name));
  return found;
}

bool needs_own_copy(const ir::Instruction& instruction, std::size_t operand) {
  const ir::Value input = instruction.inputs[operand];
  if (input->is(ir::Op::buffer) && input->used_once()) return false;
  return std::ranges::count(instruction.attributes.ints("writes"), static_cast<std::int64_t>(operand)) > 0;
}

void bind_custom_result(const ir::Instruction& instruction, DType type, const Ints& shape, Bindings& sizes) {
  if (type != instruction.dtype() || !ir::bind_dims(instruction.dims(), shape, sizes)) {
    fail(ErrorKind::invalid_input, "the custom operator {} declared a result of {}, but gave {}, {{{}}}",
         quote(instruction.attributes.text("name")), instruction.type, type, join(shape));
  }
}

Tensor custom(const Call& call) {
  if (call.instruction.is(ir::Op::buffer)) {
    Tensor zeros = call.allocate();
    std::fill_n(zeros.data(), zeros.bytes(), std::byte{});
    return zeros;
  }
  std::vector<Tensor> inputs;
  for (const Tensor& input : call.inputs)
    inputs.push_back(needs_own_copy(call.instruction, inputs.size()) ? input.clone() : input);
  Tensor result = custom_of(call.instruction)->compute(inputs);
  bind_custom_result(call.instruction, result.type(), result.shape(), call.sizes);
  return result;
}

}  // namespace gk::ref
