#include "targets/cpu/anchors/operand.h"

#include <algorithm>

#include "base/format.h"
#include "targets/cpu/anchors/padding.h"
#include "targets/cpu/loops/loops.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

using NodeKind = kir::Node::Kind;

/// Writes a relayout as a kernel from buffer 0 to buffer 1. Expressions are never freed, so every number in
/// it is a symbol, and new sizes make no new ones.
class CopyPlanner {
 public:
  std::unique_ptr<Step> plan(const Relayout& layout, InstructionSet instructions) {
    const Array& source = layout.source;
    const Ints dense = dense_strides(source.dims);
    Expr from = number(source.offset);
    Expr to = 0;
    for (std::size_t axis = 0; axis < source.dims.size(); ++axis) {
      const Expr extent = number(source.dims[axis]);
      const Expr variable = Expr::index(static_cast<int>(axis), extent);
      kernel_.axes.push_back({variable, extent});
      from = from + variable * number(source.strides[axis]);
      to = to + variable * number(dense[axis]);
    }
    std::vector<kir::NodeId> mask;
    for (const Relayout::Guard& guard : layout.guards) {
      const kir::NodeId inside = test(guard);
      if (!mask.empty()) {
        mask = {add({.kind = NodeKind::apply,
                     .type = DType::boolean,
                     .args = {mask[0], inside},
                     .fn = ir::Fn::bit_and})};
      } else {
        mask = {inside};
      }
    }
    const kir::NodeId value = add(
        {.kind = NodeKind::load, .type = compute_type(source.type), .args = mask, .expr = from, .buffer = 0});
    kernel_.stores.push_back({.buffer = 1, .offset = to, .value = value});
    kir::Plan plan;
    plan.buffers = {{.type = source.type, .elements = 1}, {.type = layout.type, .elements = 1}};
    return plan_loops({plan, kernel_, sizes_, instructions});
  }

 private:
  Expr number(Index value) {
    constexpr Index kFar = Index{1} << 48;
    const Expr symbol = Expr::symbol(format("relayout.{}", sizes_.values().size()), {-kFar, kFar});
    sizes_.set(symbol, value);
    return symbol;
  }

  kir::NodeId add(kir::Node node) {
    kernel_.nodes.push_back(std::move(node));
    return static_cast<kir::NodeId>(kernel_.nodes.size()) - 1;
  }

  kir::NodeId test(const Relayout::Guard& guard) {
    const Expr place =
        kernel_.axes[guard.major].variable * number(guard.scale) + kernel_.axes[guard.minor].variable;
    return add({.kind = NodeKind::in_range,
                .type = DType::boolean,
                .expr = place + number(guard.offset),
                .limit = number(guard.limit)});
  }

  kir::Kernel kernel_;
  Bindings sizes_;
};

void run_copy(const Step& copy, std::byte* from, std::byte* to) {
  std::byte* const buffers[] = {from, to};
  copy.run(buffers, nullptr);
}

}  // namespace

std::byte* WeightCache::get(kir::BufferId source, Ints layout, std::size_t bytes,
                            const std::function<void(std::byte*)>& fill) {
  std::shared_ptr<std::byte>& entry = entries_[{source, std::move(layout)}];
  if (!entry) {
    std::shared_ptr<std::byte> memory = allocate_aligned(bytes);
    fill(memory.get());
    entry = std::move(memory);
  }
  return entry.get();
}

Ints Relayout::key() const {
  Ints key = {static_cast<Index>(type), source.offset};
  key.insert(key.end(), source.dims.begin(), source.dims.end());
  key.insert(key.end(), source.strides.begin(), source.strides.end());
  for (const Guard& guard : guards) key.insert(key.end(), {guard.offset, guard.limit});
  return key;
}

Array channels_last(Array array) {
  std::rotate(array.dims.begin() + 1, array.dims.begin() + 2, array.dims.end());
  std::rotate(array.strides.begin() + 1, array.strides.begin() + 2, array.strides.end());
  return array;
}

Array grouped_weights(Array w, Index groups) {
  const Index columns = w.dims[0] / groups;
  w.dims.push_back(columns);
  w.strides.push_back(w.strides[0]);
  w.dims[0] = groups;
  w.strides[0] *= columns;
  return w;
}

Relayout as_panels(Array matrix, std::size_t summed, Index width, DType type) {
  const Index columns = std::exchange(matrix.dims.back(), width);
  const auto panel_axis = static_cast<Index>(matrix.dims.size() - 1 - summed);
  matrix.dims.insert(matrix.dims.begin() + panel_axis, divide_up(columns, width));
  matrix.strides.insert(matrix.strides.begin() + panel_axis, width * matrix.strides.back());
  const auto lane_axis = static_cast<Index>(matrix.dims.size() - 1);
  return {
      std::move(matrix), type, {{.minor = lane_axis, .limit = columns, .major = panel_axis, .scale = width}}};
}

Packing choose_packing(const Site& site, DType a, const kir::View& b, Index run) {
  if (is_float(b.type)) return {DType::f32, b.type};
  if (a == DType::u8 && run > 0 && run % 4 == 0 && site.instructions != InstructionSet::baseline &&
      is_fixed(site.plan, b)) {
    return {DType::u8, DType::i8};
  }
  return run % 2 == 0 ? Packing{DType::i16, DType::i16} : Packing{};
}

Relayout interleaved(Relayout panels) {
  const Index together = packed_together(panels.type);
  if (together == 1) return panels;
  Array& source = panels.source;
  const std::size_t summed = source.dims.size() - 2;
  source.dims.push_back(together);
  source.strides.push_back(source.strides[summed]);
  source.dims[summed] /= together;
  source.strides[summed] *= together;
  return panels;
}

bool is_readable_as(const Array& array, DType type) {
  for (std::size_t axis = 0; type == DType::u8 && axis + 1 < array.dims.size(); ++axis) {
    if (array.strides[axis] % 4 != 0) return false;
  }
  return array.type == type && (type != DType::u8 || array.offset % 4 == 0);
}

bool is_fixed(const kir::Plan& plan, const kir::View& view) {
  for (std::size_t axis = 0; axis < view.dims.size(); ++axis) {
    if (view.strides[axis] == 0) continue;
    if (!view.strides[axis].is_constant() || !view.dims[axis].is_constant()) return false;
  }
  return plan.buffers[view.buffer].is_constant() && view.offset.is_constant();
}

Operand::Operand(InstructionSet instructions, Relayout layout) : layout_(std::move(layout)) {
  if (element_count(layout_.source.dims) == 0) return;
  copy_ = plan_padding(layout_, instructions);
  if (!copy_) copy_ = CopyPlanner().plan(layout_, instructions);
}

Operand Operand::weights(const Site& site, const kir::View& view, Relayout layout) {
  if (!is_fixed(site.plan, view)) return {site.instructions, std::move(layout)};
  Operand operand(layout.source);
  operand.layout_ = std::move(layout);
  operand.copied_ = true;
  operand.instructions_ = site.instructions;
  operand.literal_ = site.plan.buffers[view.buffer].literal;
  return operand;
}

Ints Operand::strides() const {
  return copied_ ? dense_strides(layout_.source.dims) : layout_.source.strides;
}

std::size_t Operand::bytes() const {
  constexpr Index kWidestVector = 64;
  return round_up(element_count(layout_.source.dims) * static_cast<Index>(size_of(type())) + kWidestVector,
                  256);
}

void Operand::prepare(Buffers buffers, WeightCache& weights) {
  const Array& source = layout_.source;
  if (!copied_ || copy_ || packed_ != nullptr || element_count(source.dims) == 0) return;
  packed_ = weights.get(source.buffer, layout_.key(), bytes(), [&](std::byte* memory) {
    run_copy(*CopyPlanner().plan(layout_, instructions_), buffers[source.buffer], memory);
    literal_.release_pages();
  });
}

const std::int32_t* Operand::companion(WeightCache& weights, Index number, Index count,
                                       const std::function<void(std::byte*, std::int32_t*)>& fill) const {
  Ints key = layout_.key();
  key.insert(key.begin(), -2 - number);  // No other key starts like this.
  return reinterpret_cast<std::int32_t*>(
      weights.get(layout_.source.buffer, key, count * sizeof(std::int32_t),
                  [&](std::byte* memory) { fill(packed_, reinterpret_cast<std::int32_t*>(memory)); }));
}

const std::byte* Operand::fetch(Buffers buffers, std::byte* scratch) const {
  if (!copied_) return layout_.source.at(buffers);
  if (!copy_) return packed_;
  run_copy(*copy_, buffers[layout_.source.buffer], scratch);
  return scratch;
}

}  // namespace gk::cpu
