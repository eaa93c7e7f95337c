#include "kir/buffers.h"

#include "base/format.h"

namespace gk::kir {

using Role = Buffer::Role;

Buffers::Buffers(Plan& plan, const ir::Module& module) : plan_(plan), views_(module.id_limit()) {
  const auto add_dense = [&](Role role, Value value, std::size_t index) {
    return add({role, value->dtype(), value->elements(), static_cast<int>(index)}, value->dims(),
               dense_strides(value->dims()));
  };
  for (std::size_t i = 0; i < module.parameters().size(); ++i) {
    assign(module.parameters()[i], add_dense(Role::input, module.parameters()[i], i));
  }
  for (const ir::Output& output : module.outputs())
    outputs_.push_back(add_dense(Role::output, output.value, outputs_.size()));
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
  plan_.faults.push_back(
      format("an index at node {} is out of range: the axis that it selects from has size {}",
             quote(indexer->origin), limit));
  plan_.buffers[status_].elements = std::ssize(plan_.faults);
  return {status_, std::ssize(plan_.faults) - 1};
}

}  // namespace gk::kir
