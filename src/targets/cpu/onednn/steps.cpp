// oneDNN computes the bare product of floats, since its relu need not pass NaN on. For 8-bit integers it does
// the epilogue too, where it can.
#include "targets/cpu/onednn/steps.h"

#include <algorithm>

#include "base/error.h"
#include "targets/cpu/anchors/epilogue.h"
#include "targets/cpu/anchors/operand.h"
#include "targets/cpu/onednn/fused.h"
#include "targets/cpu/onednn/layout.h"

namespace gk::cpu::onednn {
namespace {

/// The stride of an axis of size 1 means nothing to us, but oneDNN recognises layouts by it.
Ints tidy_strides(const Array& array, const Ints& inner_first) {
  Ints strides = array.strides;
  Index dense = 1;
  for (const Index axis : inner_first) {
    if (array.dims[axis] == 1) strides[axis] = dense;
    dense = std::max(dense, strides[axis] * array.dims[axis]);
  }
  return strides;
}

/// The operands of a primitive, and how to ask oneDNN for a plan of it.
struct Problem {
  Array x;
  Array w;
  Ints out_dims;
  Ints out_strides;
  int column_mask = 0;  ///< The axes of the weights that count the result's columns.
  std::function<Owned(Handle x, Handle w, Handle bias, Handle out, Handle attributes)> plan;
};

Ints innermost_first(std::size_t rank) {
  Ints axes(rank);
  for (std::size_t place = 0; place < rank; ++place) axes[place] = static_cast<Index>(rank - 1 - place);
  return axes;
}

std::optional<Problem> pose(const Site& site, const Library& library, const kir::Matmul& matmul) {
  Problem problem{Array(matmul.a, site.sizes), Array(matmul.b, site.sizes)};
  for (Array* operand : {&problem.x, &problem.w}) {
    if (operand->dims[0] * operand->dims[1] != 1) return std::nullopt;
    operand->dims.erase(operand->dims.begin(), operand->dims.begin() + 2);
    operand->strides.erase(operand->strides.begin(), operand->strides.begin() + 2);
    operand->strides = tidy_strides(*operand, innermost_first(2));
  }
  problem.out_dims = {problem.x.dims[0], problem.w.dims[1]};
  problem.out_strides = dense_strides(problem.out_dims);
  problem.column_mask = 0b10;
  problem.plan = [&library](Handle a, Handle b, Handle bias, Handle out, Handle attributes) {
    return make(library.matmul_primitive_desc_create, library.primitive_desc_destroy, library.engine, a, b,
                bias, out, attributes);
  };
  return problem;
}

Problem pose(const Site& site, const Library& library, const kir::Conv& conv) {
  Problem problem{Array(conv.x, site.sizes), Array(conv.w, site.sizes), site.sizes(conv.out)};
  Ints channels_first = innermost_first(conv.x.dims.size());
  std::rotate(channels_first.begin(), channels_first.end() - 2, channels_first.end() - 1);
  Array& w = problem.w;
  problem.x.strides = tidy_strides(problem.x, channels_first);
  problem.out_dims.insert(problem.out_dims.begin(), {problem.x.dims[0], w.dims[0]});
  problem.out_strides.resize(channels_first.size());
  Index stride = 1;
  for (const Index axis : channels_first)
    problem.out_strides[axis] = std::exchange(stride, stride * problem.out_dims[axis]);
  if (conv.groups > 1) {
    w.dims[0] /= conv.groups;
    w.strides.insert(w.strides.begin(), w.dims[0] * w.strides[0]);
    w.dims.insert(w.dims.begin(), conv.groups);
  }
  w.strides = tidy_strides(w, innermost_first(w.dims.size()));

  problem.column_mask = conv.groups > 1 ? 0b11 : 0b1;
  problem.plan = [&](Handle x, Handle weights, Handle bias, Handle out, Handle attributes) {
    Ints gaps = conv.dilations;
    for (Index& gap : gaps) --gap;
    return make(library.convolution_forward_primitive_desc_create, library.primitive_desc_destroy,
                library.engine, kInference, kDirectConvolution, x, weights, bias, out,
                padded(conv.strides).data(), padded(gaps).data(), padded(site.sizes(conv.before)).data(),
                padded(site.sizes(conv.after)).data(), attributes);
  };
  return problem;
}

class PrimitiveStep final : public Step {
 public:
  PrimitiveStep(const Site& site, const Library& library, const Problem& problem,
                const std::optional<Requantization>& requantization)
      : library_(library),
        x_(problem.x),
        w_(problem.w),
        columns_(site.sizes(site.kernel.axes.back().extent)),
        rows_(element_count(problem.out_dims) / columns_),
        row_axis_(site.kernel.axes.size() - 2),
        x_layout_(describe_layout(library, x_.type, x_.dims, x_.strides)),
        w_layout_(describe_layout(library, w_.type, w_.dims, w_.strides)),
        out_layout_(describe_layout(library, requantization ? requantization->out().type : DType::f32,
                                    problem.out_dims, problem.out_strides)) {
    const Owned any =
        make(library.memory_desc_create_with_tag, library.memory_desc_destroy,
             static_cast<int>(w_.dims.size()), padded(w_.dims).data(), type_code(w_.type), kAnyLayout);
    const Owned attributes = make(library.primitive_attr_create, library.primitive_attr_destroy);
    if (!x_layout_ || !w_layout_ || !out_layout_ || !any || !attributes) return;
    library.primitive_attr_set_scratchpad_mode(attributes.get(), kUserScratchpad);
    if (requantization) {
      fused_.emplace(library, *requantization, problem.out_dims, problem.out_strides);
      // Release 3.2 adds a tensor wrongly to a depthwise convolution's last, partial vector of channels.
      if (fused_->adds_tensor() && w_.dims.size() > x_.dims.size()) return;
      if (!fused_->attach(attributes.get(), problem.column_mask)) return;
    } else {
      epilogue_.emplace(site, columns_);
    }
    plan_ = problem.plan(x_layout_.get(), any.get(), fused_ ? fused_->bias_layout() : nullptr,
                         out_layout_.get(), attributes.get());
    if (plan_ && fused_ && !fused_->find_roles(plan_.get())) return;
    // Its reference implementations are hundreds of times slower than its kernels.
    if (plan_ && !implementation().starts_with("ref")) primitive_ = create(plan_);
  }

  bool is_usable() const { return primitive_ != nullptr; }

  std::string describe() const override {
    return format("oneDNN {}{}{}", is_float(w_.type) ? "" : "int8 ", fused_ ? "requantizing " : "",
                  implementation());
  }

  std::size_t scratch_bytes() const override {
    return result_bytes() + library_.memory_desc_get_size(layout(Query::scratchpad));
  }

  void prepare(Buffers buffers, WeightCache& weights) override {
    if (packed_ != nullptr) return;
    if (fused_) fused_->prepare(buffers);
    const Handle wanted = layout(Query::weights);
    packed_ =
        weights.get(w_.buffer, packing_key(), library_.memory_desc_get_size(wanted), [&](std::byte* memory) {
          const Owned plan = make(library_.reorder_primitive_desc_create, library_.primitive_desc_destroy,
                                  w_layout_.get(), library_.engine, wanted, library_.engine, nullptr);
          Arguments arguments(library_);
          arguments.add(Argument::kSource, w_layout_.get(), w_.at(buffers));
          arguments.add(Argument::kDestination, wanted, memory);
          execute(create(plan), arguments.list());
        });
  }

  void run(Buffers buffers, std::byte* scratch) const override {
    Arguments arguments(library_);
    arguments.add(Argument::kSource, x_layout_.get(), x_.at(buffers));
    arguments.add(Argument::kWeights, layout(Query::weights), packed_);
    arguments.add(Argument::kDestination, out_layout_.get(), fused_ ? fused_->out().at(buffers) : scratch);
    arguments.add(Argument::kScratchpad, layout(Query::scratchpad), scratch + result_bytes());
    if (fused_) fused_->add_operands(buffers, arguments);
    execute(primitive_, arguments.list());
    if (!epilogue_) return;
    const Index block = divide_up(16 * 1024, columns_);
    parallel(divide_up(rows_, block), [&](Index task) {
      Position position{};
      const Index row = position[row_axis_] = task * block;
      epilogue_->run(buffers, position, {reinterpret_cast<float*>(scratch) + row * columns_, columns_},
                     std::min(block, rows_ - row), columns_);
    });
  }

 private:
  Index result_bytes() const {
    return fused_ ? 0 : round_up(rows_ * columns_ * static_cast<Index>(sizeof(float)), 256);
  }
  Handle layout(Query what) const { return library_.primitive_desc_query_md(plan_.get(), what, 0); }

  std::string_view implementation() const {
    const char* name = "";
    library_.primitive_desc_query(plan_.get(), Query::implementation, 0, &name);
    return name;
  }

  /// Other sizes share the packed weights if oneDNN asks for the same blocks.
  Ints packing_key() const {
    const Handle wanted = layout(Query::weights);
    // No key of a Relayout starts like this. Weights for a signed input are followed by their sums.
    Ints key = {-1, w_.offset, static_cast<Index>(library_.memory_desc_get_size(wanted))};
    key.insert(key.end(), w_.dims.begin(), w_.dims.end());
    key.insert(key.end(), w_.strides.begin(), w_.strides.end());
    std::int32_t blocks = 0;
    library_.memory_desc_query(wanted, Query::block_count, &blocks);
    for (const Query what : {Query::strides, Query::block_sizes, Query::block_axes}) {
      Numbers numbers = nullptr;
      library_.memory_desc_query(wanted, what, &numbers);
      if (numbers != nullptr)
        key.insert(key.end(), numbers, numbers + (what == Query::strides ? w_.dims.size() : blocks));
    }
    return key;
  }

  Owned create(const Owned& plan) const {
    return make(library_.primitive_create, library_.primitive_destroy, plan.get());
  }

  void execute(const Owned& primitive, std::span<const Argument> arguments) const {
    const Owned stream = make(library_.stream_create, library_.stream_destroy, library_.engine, kInOrder);
    const Status status = library_.primitive_execute(primitive.get(), stream.get(),
                                                     static_cast<int>(arguments.size()), arguments.data());
    if (status != kSuccess) fail(ErrorKind::device, "{} failed with status {}", describe(), status);
  }

  const Library& library_;
  Array x_;
  Array w_;
  Index columns_;
  Index rows_;
  std::size_t row_axis_;
  Owned x_layout_;
  Owned w_layout_;
  Owned out_layout_;
  Owned plan_{nullptr, nullptr};
  Owned primitive_{nullptr, nullptr};
  std::optional<Fused> fused_;
  std::optional<Epilogue> epilogue_;
  std::byte* packed_ = nullptr;
};

/// Without dot products of bytes, oneDNN's 8-bit sums saturate at 16 bits.
bool has_instructions_for(DType weights) {
  return (weights == DType::bf16 && multiplies_bf16()) || (weights == DType::i8 && multiplies_bytes());
}

std::optional<Problem> pose(const Site& site, const Library& library, bool forced) {
  const auto suits = [&](const kir::View& weights) {
    const bool runs = weights.type == DType::f32 || (forced && weights.type == DType::i8);
    return (runs || has_instructions_for(weights.type)) && is_fixed(site.plan, weights);
  };
  if (const auto* matmul = std::get_if<kir::Matmul>(&site.kernel.anchor); matmul && suits(matmul->b)) {
    return pose(site, library, *matmul);
  }
  if (const auto* conv = std::get_if<kir::Conv>(&site.kernel.anchor); conv && suits(conv->w)) {
    return pose(site, library, *conv);
  }
  return std::nullopt;
}

/// oneDNN handles no empty operand, nor one that repeats or reverses its elements.
bool is_plain(const Array& array) {
  const auto positive = [](Index number) { return number > 0; };
  return std::all_of(array.dims.begin(), array.dims.end(), positive) &&
         std::all_of(array.strides.begin(), array.strides.end(), positive);
}

}  // namespace

bool is_preferred(const kir::Kernel& kernel) {
  const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor);
  const auto* conv = std::get_if<kir::Conv>(&kernel.anchor);
  return (matmul && has_instructions_for(matmul->b.type)) || (conv && has_instructions_for(conv->w.type));
}

std::unique_ptr<Step> plan_step(const Site& site, const Library& library, bool forced) {
  std::optional<Problem> problem = pose(site, library, forced);
  if (!problem || !is_plain(problem->x) || !is_plain(problem->w)) return nullptr;
  if (const auto requantization = is_float(problem->w.type) ? std::nullopt : Requantization::match(site)) {
    auto step = std::make_unique<PrimitiveStep>(site, library, *problem, requantization);
    if (step->is_usable()) return step;
  }
  auto step = std::make_unique<PrimitiveStep>(site, library, *problem, std::nullopt);
  return step->is_usable() ? std::move(step) : nullptr;
}

}  // namespace gk::cpu::onednn
