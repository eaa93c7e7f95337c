#include "kir/norms.h"

#include <algorithm>
#include <numeric>

#include "kir/indexing.h"
#include "kir/nodes.h"

namespace gk::kir {
namespace {

constexpr std::int64_t kFewRows = 2;
/// A smaller tensor is still in the cache, so that reading it again costs less than summing it on the way.
constexpr std::int64_t kLeastSummedElements = 6 << 20;

/// For each buffer, the position of the kernel that writes it; kNone unless there is exactly one.
std::vector<int> sole_writers(const Plan& plan, const std::vector<Kernel>& kernels) {
  std::vector<int> counts(plan.buffers.size());
  std::vector<int> writers(plan.buffers.size(), kNone);
  for (int i = 0; i < kernels.size(); ++i) {
    for (const BufferId buffer : writes(kernels[i])) writers[buffer] = counts[buffer]++ == 0 ? i : kNone;
  }
  return writers;
}

bool writes_rows_of(const Kernel& rows, const View& a) {
  const auto binds = [](const Node& node) { return node.kind == Node::Kind::bind_index; };
  if (!std::holds_alternative<Loops>(rows.anchor) || rows.axes.size() != 1 || rows.reduce_axes.size() != 1 ||
      rows.stores.size() != 1 || std::any_of(rows.nodes.begin(), rows.nodes.end(), binds)) {
    return false;
  }
  const Axis& row = rows.axes.front();
  const Axis& depth = rows.reduce_axes.front();
  return row.extent == a.dims[2] && depth.extent == a.dims[3] && depth.extent.is_constant() &&
         a.strides[3] == 1 &&
         rows.stores.front().offset == a.offset + row.variable * a.strides[2] + depth.variable;
}

bool may_have_prologue(const Kernel& kernel, const View& a, bool decodes) {
  const auto loads_a = [&](const Node& node) {
    return node.kind == Node::Kind::load && node.buffer == a.buffer;
  };
  return is_half(a.type) && (decodes || provably_le(a.dims[2], kFewRows)) && kernel.axes[0].extent == 1 &&
         kernel.axes[1].extent == 1 && provably_le(1, kernel.axes[3].extent) &&
         std::get<Matmul>(kernel.anchor).b.buffer != a.buffer &&
         std::none_of(kernel.nodes.begin(), kernel.nodes.end(), loads_a);
}

/// Whether a product's one store is all of `x`, with a row for each pixel of each image.
bool writes_pixels_of(const Plan& plan, const Kernel& product, const View& x) {
  const auto* matmul = std::get_if<Matmul>(&product.anchor);
  const bool is_product =
      matmul != nullptr ? matmul->parts == 1 : std::holds_alternative<Conv>(product.anchor);
  if (!is_product || product.stores.size() != 1 || product.stores.front().guard != kNone) return false;
  const Axis& column = product.axes.back();
  const Axis& row = product.axes[product.axes.size() - 2];
  return is_half(plan.buffers[x.buffer].type) && column.extent == x.dims[2] &&
         row.extent == x.dims[0] * x.dims[1] &&
         (matmul == nullptr || (product.axes[0].extent == 1 && product.axes[1].extent == 1)) &&
         (x.dims[0] == 1 || x.strides[0] == x.dims[1] * x.strides[1]) &&
         product.stores.front().offset == x.offset + row.variable * x.strides[1] + column.variable;
}

}  // namespace

void attach_prologues(const Plan& plan, std::vector<Kernel>& kernels, bool decodes) {
  const std::vector<int> writers = sole_writers(plan, kernels);
  std::vector<bool> moved(kernels.size());
  for (int i = 0; i < kernels.size(); ++i) {
    const auto* matmul = std::get_if<Matmul>(&kernels[i].anchor);
    if (matmul == nullptr || !may_have_prologue(kernels[i], matmul->a, decodes)) continue;
    const int writer = writers[matmul->a.buffer];
    if (writer == kNone || moved[writer] || !writes_rows_of(kernels[writer], matmul->a)) continue;
    const Kernel& rows = kernels[writer];
    const std::vector<BufferId> inputs = reads(rows);
    const auto overwrites = [&](const Kernel& kernel) { return share_any(writes(kernel), inputs); };
    const auto needs_rows = [&](const Kernel& kernel) { return uses(reads(kernel), matmul->a.buffer); };
    const auto after = kernels.begin() + writer + 1;
    if (std::any_of(after, kernels.begin() + i + 1, overwrites) ||
        std::any_of(after, kernels.begin() + i, needs_rows))
      continue;
    credit(kernels[i], rows);
    kernels[i].name = rows.name + "_" + kernels[i].name;
    kernels[i].prologue = {rows};
    moved[writer] = true;
  }
  std::vector<Kernel> left;
  for (std::size_t i = 0; i < kernels.size(); ++i) {
    if (!moved[i]) left.push_back(std::move(kernels[i]));
  }
  kernels = std::move(left);
}

void attach_moments(Plan& plan, std::vector<Kernel>& kernels, const Capabilities& capabilities) {
  constexpr std::int64_t kRun = 8;
  const std::vector<int> writers = sole_writers(plan, kernels);
  for (Kernel& kernel : kernels) {
    auto* norm = std::get_if<GroupNorm>(&kernel.anchor);
    if (norm == nullptr || writers[norm->x.buffer] == kNone || !norm->x.dims[2].is_constant()) continue;
    const View& x = norm->x;
    Kernel& producer = kernels[writers[x.buffer]];
    const std::int64_t channels = x.dims[2].value();
    const std::int64_t columns = std::gcd(channels / norm->groups, kRun);
    const Expr elements = product(x.dims);
    if (producer.moments || columns < 2 || channels % kRun != 0 || !is_aligned(x, 2, 2 * kRun) ||
        typical_value(elements) < kLeastSummedElements || !writes_pixels_of(plan, producer, x) ||
        !capabilities.makes_moments(producer)) {
      continue;
    }
    const Expr pays =
        min(floor_div(elements, kLeastSummedElements), 1) * (1 - min(mod(x.dims[1], kMomentRows), 1));
    const Expr count = floor_div(x.dims[0] * x.dims[1], kMomentRows) * (channels / columns * 2);
    producer.moments = norm->moments = Moments{static_cast<BufferId>(plan.buffers.size()), columns};
    plan.buffers.push_back({.elements = pays * count});
  }
}

}  // namespace gk::kir
