#include "targets/cpu/onednn/fused.h"

#include <algorithm>

namespace gk::cpu::onednn {

using Kind = PostOpKind;

Fused::Fused(const Library& library, Requantization requantization, const Ints& dims, const Ints& strides)
    : library_(library),
      requantization_(std::move(requantization)),
      chain_(requantization_.evaluate({}).value_or(Chain())),
      rank_(dims.size()),
      columns_(dims[1]),
      vector_layout_(describe_layout(library, DType::f32, {columns_}, {1})) {
  Ints column_dims(rank_, 1);
  column_dims[1] = columns_;
  columns_layout_ = describe_layout(library, DType::f32, column_dims, dense_strides(column_dims));
  for (const PostOp& step : chain_.steps) {
    if (step.kind == Kind::add_tensor)
      tensor_layouts_.emplace_back(step.tensor.type,
                                   describe_layout(library, step.tensor.type, dims, strides));
  }
}

Handle Fused::operand_layout(const PostOp& step) const {
  for (const auto& [type, layout] : tensor_layouts_) {
    if (step.kind == Kind::add_tensor && type == step.tensor.type) return layout.get();
  }
  return step.kind <= Kind::add && step.values.size() > 1 ? columns_layout_.get() : nullptr;
}

std::int32_t Fused::role(std::size_t step) const {
  return role_spacing_ * static_cast<std::int32_t>(step + 1) | Argument::kSecondSource;
}

bool Fused::attach(Handle attributes, int column_mask) const {
  constexpr std::size_t kOtherOperands = 6;
  const auto has_operand = [&](const PostOp& step) { return operand_layout(step) != nullptr; };
  if (std::ranges::count_if(chain_.steps, has_operand) + kOtherOperands > Arguments::kMost) return false;
  const Owned steps = make(library_.post_ops_create, library_.post_ops_destroy);
  const auto append = [&](const PostOp& step) {
    const Columns& values = step.values;
    if (const Handle operand = operand_layout(step)) {
      return library_.post_ops_append_binary(
          steps.get(), step.kind == Kind::multiply ? Algorithm::multiply : Algorithm::add, operand);
    }
    const auto eltwise = library_.post_ops_append_eltwise;
    switch (step.kind) {
      case Kind::multiply: return eltwise(steps.get(), Algorithm::linear, values[0], 0);
      case Kind::add: return eltwise(steps.get(), Algorithm::linear, 1, values[0]);
      case Kind::clip: return eltwise(steps.get(), Algorithm::clip, values[0], values[1]);
      default: return eltwise(steps.get(), Algorithm::round, 0, 0);
    }
  };
  return steps &&
         std::ranges::all_of(chain_.steps, [&](const PostOp& step) { return append(step) == kSuccess; }) &&
         library_.primitive_attr_set_scales_mask(attributes, Argument::kWeights, column_mask) == kSuccess &&
         library_.primitive_attr_set_post_ops(attributes, steps.get()) == kSuccess;
}

bool Fused::find_roles(Handle plan) {
  // Releases of oneDNN 3 differ in this.
  for (const std::int32_t spacing : {1 << 14, 1 << 15}) {
    role_spacing_ = spacing;
    bool all_known = true;
    for (std::size_t i = 0; i < chain_.steps.size(); ++i) {
      if (operand_layout(chain_.steps[i]) == nullptr) continue;
      const Handle layout = library_.primitive_desc_query_md(plan, Query::argument, role(i));
      all_known = all_known && layout != nullptr && library_.memory_desc_get_size(layout) > 0;
    }
    if (all_known) return true;
  }
  return false;
}

void Fused::prepare(Buffers buffers) {
  chain_ = requantization_.evaluate(buffers).value_or(Chain());
  for (Columns* values : {&chain_.scale, &chain_.bias}) values->resize(columns_, float{values->at(0)});
}

void Fused::add_operands(Buffers buffers, Arguments& arguments) const {
  arguments.add(Argument::kScalesOf | Argument::kWeights, vector_layout_.get(), chain_.scale.data());
  arguments.add(Argument::kBias, bias_layout(), chain_.bias.data());
  for (std::size_t i = 0; i < chain_.steps.size(); ++i) {
    const PostOp& step = chain_.steps[i];
    const Handle layout = operand_layout(step);
    if (layout == nullptr) continue;
    const void* const values = step.values.data();
    arguments.add(role(i), layout, step.kind == Kind::add_tensor ? step.tensor.at(buffers) : values);
  }
}

}  // namespace gk::cpu::onednn
