#include "kir/branches.h"

#include <algorithm>
#include <functional>

#include "kir/graft.h"
#include "kir/indexing.h"
#include "kir/nodes.h"

namespace gk::kir {
namespace {

using Kind = Node::Kind;

/// Branches start, end and pair columns only at multiples of this, so that their stores stay vectors.
constexpr std::int64_t kRun = 8;
constexpr std::size_t kReach = 16;
constexpr std::size_t kMostBranches = 4;

std::optional<Trunk> as_trunk(const Plan& plan, const Kernel& kernel) {
  const auto* matmul = std::get_if<Matmul>(&kernel.anchor);
  if (matmul == nullptr || matmul->parts != 1 || kernel.stores.size() != 1) return std::nullopt;
  const Store& store = kernel.stores.front();
  const Buffer& buffer = plan.buffers[store.buffer];
  const Axis& row = kernel.axes[2];
  const Axis& column = kernel.axes[3];
  const auto binds = [](const Node& node) { return node.kind == Kind::bind_index; };
  if (buffer.role != Buffer::Role::temporary || compute_type(buffer.type) != DType::f32 ||
      is_coded(buffer.type) || !column.extent.is_constant() || column.extent.value() < kRun ||
      kernel.axes[0].extent != 1 || kernel.axes[1].extent != 1 ||
      buffer.elements != row.extent * column.extent ||
      store.offset != row.variable * column.extent + column.variable ||
      std::any_of(kernel.nodes.begin(), kernel.nodes.end(), binds)) {
    return std::nullopt;
  }
  return Trunk{store.buffer, row, column, column.extent.value()};
}

/// Takes out the axes that count densely from `stride` on, while `goes_on`. Gives the number of their points.
Expr take_dense(std::vector<std::pair<Axis, Expr>>& axes, Expr stride, std::vector<Axis>& taken,
                const std::function<bool(Expr)>& goes_on) {
  Expr points = 1;
  while (goes_on(points)) {
    const auto next = std::find_if(axes.begin(), axes.end(),
                                   [&](const auto& axis) { return axis.second == stride * points; });
    if (next == axes.end()) break;
    taken.push_back(next->first);
    points = points * next->first.extent;
    axes.erase(next);
  }
  return points;
}

std::optional<Branch> as_branch(const Kernel& kernel, const Trunk& trunk) {
  const auto reads_trunk = [&](const Node& node) {
    return node.kind == Kind::load && node.buffer == trunk.buffer;
  };
  const auto own = std::find_if(kernel.nodes.begin(), kernel.nodes.end(),
                                [&](const Node& node) { return reads_trunk(node) && node.args.empty(); });
  if (!is_pointwise(kernel) || own == kernel.nodes.end()) return std::nullopt;
  const std::optional<View> view = linear_view(own->expr, kernel.axes);
  if (!view || !view->offset.is_constant()) return std::nullopt;

  std::vector<std::pair<Axis, Expr>> axes;
  for (std::size_t i = 0; i < kernel.axes.size(); ++i) {
    if (kernel.axes[i].extent != 1) axes.emplace_back(kernel.axes[i], view->strides[i]);
  }
  Branch branch{&kernel, own->expr};
  const Expr count = take_dense(axes, 1, branch.column_axes,
                                [&](Expr points) { return points.is_constant() && points != trunk.columns; });
  const Expr rows = take_dense(axes, trunk.columns, branch.row_axes, [](Expr) { return true; });
  if (!axes.empty() || rows != trunk.row.extent || !count.is_constant() || branch.column_axes.empty())
    return std::nullopt;
  branch.columns = {view->offset.value(), count.value()};
  const Axis& innermost = branch.column_axes.front();
  if (branch.columns.first < 0 || branch.columns.first + branch.columns.count > trunk.columns ||
      branch.columns.first % kRun != 0 || innermost.extent.value() % kRun != 0 ||
      coefficient(kernel.stores.front().offset, innermost.variable) != Expr(1)) {
    return std::nullopt;
  }

  for (const Node& node : kernel.nodes) {
    if (!reads_trunk(node) || node.expr == branch.own) continue;
    const std::int64_t distance = std::abs((node.expr - branch.own).constant().value_or(1));
    if (distance % kRun != 0 || (branch.distance != 0 && branch.distance != distance)) return std::nullopt;
    branch.distance = distance;
  }
  return branch;
}

/// The columns of the trunk that a kernel may read.
Columns columns_read(const Kernel& kernel, const Trunk& trunk) {
  const Columns all{0, trunk.columns};
  const auto* attention = std::get_if<Attention>(&kernel.anchor);
  if (attention == nullptr || (attention->bias && attention->bias->buffer == trunk.buffer)) return all;
  if (attention->key_bias && attention->key_bias->buffer == trunk.buffer) return all;
  std::int64_t first = trunk.columns;
  std::int64_t end = 0;
  for (const View* view : {&attention->q, &attention->k, &attention->v}) {
    if (view->buffer != trunk.buffer) continue;
    Expr last = view->offset;
    for (std::size_t axis = 0; axis < view->dims.size(); ++axis) {
      if (view->strides[axis].known_divisor() % trunk.columns != 0)
        last = last + (view->dims[axis] - 1) * view->strides[axis];
    }
    if (!view->offset.is_constant() || !last.is_constant() || runs_backward(*view) ||
        last.value() >= trunk.columns)
      return all;
    first = std::min(first, view->offset.value());
    end = std::max(end, last.value() + 1);
  }
  return first % kRun == 0 && end % kRun == 0 ? Columns{first, end - first} : all;
}

/// Gathers the branches of kernels[first], which moves down to where the last of them was.
class Search {
 public:
  Search(const Plan& plan, const std::vector<Kernel>& kernels, std::size_t first, const Trunk& trunk)
      : plan_(plan), product_(kernels[first]), trunk_(trunk), inputs_(reads(product_)) {
    for (std::size_t i = first + 1; i < std::min(kernels.size(), first + kReach); ++i) {
      const std::vector<BufferId> read = reads(kernels[i]);
      const std::vector<BufferId> written = writes(kernels[i]);
      if (share_any(read, outputs_) || share_any(written, inputs_)) break;
      if (!uses(read, trunk.buffer)) {
        if (share_any(written, outputs_)) break;
        continue;
      }
      if (share_any(read, written) || !accept(kernels[i])) break;
      inputs_.insert(inputs_.end(), read.begin(), read.end());
      outputs_.push_back(written.front());
      positions.push_back(i);
    }
  }

  std::vector<Branch> branches;
  std::vector<std::size_t> positions;  ///< Of their kernels.
  std::int64_t distance = 0;

 private:
  bool accept(const Kernel& kernel) {
    const std::optional<Branch> branch = as_branch(kernel, trunk_);
    if (!branch || branches.size() == kMostBranches) return false;
    const std::int64_t before = distance;
    if (branch->distance != 0) {
      if (distance != 0 ? distance != branch->distance
                        : !can_separate_pairs(plan_, std::get<Matmul>(product_.anchor), trunk_.columns,
                                              branch->distance)) {
        return false;
      }
      distance = branch->distance;
    }
    branches.push_back(*branch);
    if (graft(product_, trunk_, branches, distance)) return true;
    branches.pop_back();
    distance = before;
    return false;
  }

  const Plan& plan_;
  const Kernel& product_;
  Trunk trunk_;
  std::vector<BufferId> inputs_;
  std::vector<BufferId> outputs_;
};

}  // namespace

void absorb_branches(Plan& plan, std::vector<Kernel>& kernels) {
  std::vector<int> writers(plan.buffers.size());
  for (const Kernel& kernel : kernels) {
    for (const BufferId buffer : writes(kernel)) ++writers[buffer];
  }
  for (std::size_t first = 0; first < kernels.size(); ++first) {
    const std::optional<Trunk> trunk = as_trunk(plan, kernels[first]);
    if (!trunk || writers[trunk->buffer] != 1) continue;
    const Search search(plan, kernels, first, *trunk);
    if (search.positions.empty()) continue;

    std::int64_t low = trunk->columns;
    std::int64_t high = 0;
    for (std::size_t i = search.positions.back() + 1; i < kernels.size(); ++i) {
      if (!uses(reads(kernels[i]), trunk->buffer)) continue;
      const Columns columns = columns_read(kernels[i], *trunk);
      low = std::min(low, columns.first);
      high = std::max(high, columns.first + columns.count);
    }
    Kernel fused = graft(kernels[first], *trunk, search.branches, search.distance, {low, high - low}).value();
    if (low >= high) plan.buffers[trunk->buffer].elements = 0;
    if (search.distance != 0) separate_pairs(plan, std::get<Matmul>(fused.anchor), search.distance);

    writers[trunk->buffer] = 0;
    kernels[search.positions.back()] = std::move(fused);
    for (std::size_t i = search.positions.size() - 1; i-- > 0;)
      kernels.erase(kernels.begin() + static_cast<std::ptrdiff_t>(search.positions[i]));
    kernels.erase(kernels.begin() + static_cast<std::ptrdiff_t>(first--));
  }
}

}  // namespace gk::kir
