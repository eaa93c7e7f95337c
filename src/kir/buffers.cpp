#include "kir/buffers.h"

#include "base/format.h"

namespace gk::kir {
namespace {

using Role = Buffer::Role;

std::string fault_message(Value value, Expr limit) {
  if (value->is(Op::check)) {
    const std::string node = value->origin.empty() ? "" : format("node {}: ", quote(value->origin));
    return node + std::string(value->attributes.text("message"));
  }
  const std::string size =
      limit.is_constant() ? format(": the axis that it selects from has size {}", limit) : "";
  return format("an index at node {} is out of range{}", quote(value->origin), size);
}

}  // namespace

Buffers::Buffers(Plan& plan, const ir::Module& module, std::span<const Cache> caches)
    : plan_(plan), views_(module.id_limit()) {
  const auto add_port = [&](Role role, Value value, std::size_t index) {
    Dims allocated = value->dims();
    for (const Cache& cache : caches) {
      if (role == Role::input && cache.parameter == index) allocated[cache.axis] = cache.past_room;
      if (role == Role::output && cache.output == index) allocated[cache.axis] = cache.present_room;
    }
    return add({role, value->dtype(), product(allocated), static_cast<int>(index)}, value->dims(),
               dense_strides(allocated));
  };
  for (std::size_t i = 0; i < module.parameters().size(); ++i) {
    assign(module.parameters()[i], add_port(Role::input, module.parameters()[i], i));
  }
  for (const ir::Output& output : module.outputs()) {
    outputs_.push_back(add_port(Role::output, output.value, outputs_.size()));
  }
}

View Buffers::add(Buffer buffer, const Dims& dims, Dims strides) {
  plan_.buffers.push_back(std::move(buffer));
  return {static_cast<BufferId>(plan_.buffers.size() - 1), plan_.buffers.back().type, 0, dims,
          std::move(strides)};
}

View Buffers::allocate(bool is_static, DType type, const Dims& dims, const Ints& order) {
  return add({is_static ? Role::weight : Role::temporary, type, product(dims)}, dims,
             strides_in_order(dims, order));
}

const View* Buffers::find(Value value) {
  std::optional<View>& view = views_[value->id];
  if (!view && value->is(Op::constant)) {
    view = add({Role::literal, value->dtype(), value->elements(), 0, value->literal}, value->dims(),
               dense_strides(value->dims()));
  }
  return view ? &*view : nullptr;
}

std::pair<BufferId, std::int64_t> Buffers::fault_flag(Value indexer, Expr limit) {
  if (status_ == kNone) status_ = add({Role::status, DType::i32}, {}, {}).buffer;
  plan_.faults.push_back(fault_message(indexer, limit));
  plan_.buffers[status_].elements = std::ssize(plan_.faults);
  return {status_, std::ssize(plan_.faults) - 1};
}

}  // namespace gk::kir
