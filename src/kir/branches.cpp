#include "kir/branches.h"

#include <algorithm>
#include <functional>

#include "kir/indexing.h"
#include "kir/int4.h"
#include "kir/nodes.h"
#include "kir/unique.h"

namespace gk::kir {
namespace {

using Kind = Node::Kind;

/// Branches start, end and pair columns only at multiples of this, so that their stores stay vectors.
constexpr std::int64_t kRun = 8;
constexpr std::size_t kReach = 16;
constexpr std::size_t kMostBranches = 4;
constexpr std::size_t kMostNodes = 96;
/// Above the number of any loop variable.
constexpr int kFirstNumber = 500;

/// A product whose one store is a dense temporary [rows, columns].
struct Trunk {
  BufferId buffer = kNone;
  Axis row;
  Axis column;
  std::int64_t columns = 0;
};

struct Columns {
  std::int64_t first = 0;
  std::int64_t count = 0;
};

/// A kernel with one point for each row of the trunk and each of some of its columns.
struct Branch {
  const Kernel* kernel = nullptr;
  Expr own;  ///< The offset of that element.
  Columns columns;
  std::vector<Axis> row_axes;  ///< Innermost first.
  std::vector<Axis> column_axes;
  std::int64_t distance = 0;  ///< To the one other column that it reads, if any.
};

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

/// Writes the epilogue of a product with branches. If they read pairs of columns `distance` apart, the
/// product gets two parts, which hold the first and the second of each pair.
class Grafter {
 public:
  Grafter(const Kernel& product, const Trunk& trunk, std::int64_t distance)
      : product_(product),
        trunk_(trunk),
        parts_(distance == 0 ? 1 : 2),
        distance_(distance == 0 ? trunk.columns : distance),
        pair_(Expr::index(kFirstNumber, trunk.columns / (parts_ * distance_))),
        within_(Expr::index(kFirstNumber + 1, distance_)),
        column_(Expr::index(trunk.column.variable.number(), trunk.columns / parts_)),
        kernel_(product) {
    kernel_.nodes.clear();
    kernel_.stores.clear();
    kernel_.results.clear();
    kernel_.axes[3] = {column_, trunk.columns / parts_};
    std::get<Matmul>(kernel_.anchor).parts = parts_;
    for (int part = 0; part < parts_; ++part) {
      const auto anchor = [&](const Node& node) -> std::optional<NodeId> {
        return node.kind == Kind::anchor ? add({.kind = Kind::anchor, .integer = part})
                                         : std::optional<NodeId>();
      };
      values_.push_back(copy(product, {{trunk.column.variable, column_of(part)}}, anchor));
    }
  }

  /// False if it reads an element that is not at hand.
  bool graft(const Branch& branch) {
    if (!is_whole_pairs(branch.columns)) return false;
    bool at_hand = true;
    for (int part = 0; part < parts_; ++part) {
      const auto from_trunk = [&](const Node& node) -> std::optional<NodeId> {
        if (node.kind != Kind::load || node.buffer != trunk_.buffer) return std::nullopt;
        if (node.expr == branch.own) return values_[part];
        at_hand = at_hand && parts_ == 2 && node.expr - branch.own == (part == 0 ? distance_ : -distance_);
        return values_[parts_ - 1 - part];
      };
      const Substitution point = point_of(branch, part);
      const Store& store = branch.kernel->stores.front();
      add_store(store.buffer, substitute(store.offset, point), copy(*branch.kernel, point, from_trunk),
                branch.columns);
    }
    credit(kernel_, *branch.kernel);
    if (!kernel_.name.ends_with(branch.kernel->name)) kernel_.name += "_" + branch.kernel->name;
    return at_hand && kernel_.nodes.size() <= kMostNodes;
  }

  /// Stores these columns as the product did.
  void keep(Columns columns) {
    if (!is_whole_pairs(columns)) columns = {0, trunk_.columns};
    for (int part = 0; part < parts_; ++part)
      add_store(trunk_.buffer, trunk_.row.variable * trunk_.columns + column_of(part), values_[part],
                columns);
    if (columns.count == trunk_.columns) credit(kernel_, product_);
  }

  Kernel finish() {
    remove_unused_nodes(kernel_);
    return std::move(kernel_);
  }

 private:
  NodeId add(Node node) { return add_once(kernel_.nodes, std::move(node)); }
  bool is_whole_pairs(Columns columns) const {
    return parts_ == 1 || (columns.first % (2 * distance_) == 0 && columns.count % (2 * distance_) == 0);
  }

  /// In pair_ and within_, whose ranges settle on which side of a pair it is.
  Expr column_of(int part) const { return (pair_ * parts_ + part) * distance_ + within_; }
  Expr in_own_axes(Expr expr) const {
    return substitute(expr, {{pair_, floor_div(column_, distance_)}, {within_, mod(column_, distance_)}});
  }

  /// Outside the branch's columns it wraps around, so that loads stay in bounds.
  Substitution point_of(const Branch& branch, int part) const {
    Substitution point;
    Expr rest = column_of(part) + (branch.columns.count - branch.columns.first % branch.columns.count);
    for (const Axis& axis : branch.column_axes) {
      point.emplace_back(axis.variable, mod(rest, axis.extent));
      rest = floor_div(rest, axis.extent);
    }
    rest = trunk_.row.variable;
    for (const Axis& axis : branch.row_axes) {
      point.emplace_back(axis.variable, &axis == &branch.row_axes.back() ? rest : mod(rest, axis.extent));
      rest = floor_div(rest, axis.extent);
    }
    return point;
  }

  void add_store(BufferId buffer, Expr offset, NodeId value, Columns columns) {
    Store& store = kernel_.stores.emplace_back(Store{buffer, in_own_axes(offset), value});
    if (columns.count == trunk_.columns) return;
    store.guard = add({.kind = Kind::in_range,
                       .type = DType::boolean,
                       .expr = column_ - columns.first / parts_,
                       .limit = columns.count / parts_});
  }

  std::optional<bool> truth_of(NodeId id) const {
    const Node& node = kernel_.nodes[id];
    return node.kind == Kind::constant ? std::optional(node.integer != 0) : std::nullopt;
  }

  /// Copies the nodes of a kernel at a point, but for those that `replace` takes and those that the point
  /// settles. Gives the value that it stores.
  NodeId copy(const Kernel& source, const Substitution& point,
              const std::function<std::optional<NodeId>(const Node&)>& replace) {
    std::vector<NodeId> ids;
    for (Node node : source.nodes) {
      for (NodeId& arg : node.args) arg = ids[arg];
      const bool chooses = node.kind == Kind::load || (node.kind == Kind::apply && node.fn == Fn::select);
      const std::optional<bool> truth = chooses && !node.args.empty() ? truth_of(node.args[0]) : std::nullopt;
      if (truth && node.kind == Kind::apply) {
        ids.push_back(node.args[*truth ? 1 : 2]);
        continue;
      }
      if (truth) node.args.clear();
      if (truth == false) node = {.kind = Kind::constant, .type = node.type};
      const std::optional<NodeId> replaced = replace(node);
      ids.push_back(replaced ? unless_skipped(node, *replaced) : add(placed(std::move(node), point)));
    }
    return ids[source.stores.front().value];
  }

  NodeId unless_skipped(const Node& load, NodeId value) {
    if (load.args.empty()) return value;
    const NodeId zero = add({.kind = Kind::constant, .type = load.type});
    return add(
        {.kind = Kind::apply, .type = load.type, .args = {load.args[0], value, zero}, .fn = Fn::select});
  }

  Node placed(Node node, const Substitution& point) const {
    const Expr expr = substitute(node.expr, point);
    if (node.kind == Kind::in_range) {
      const bool inside = provably_le(0, expr) && provably_lt(expr, node.limit);
      if (inside || provably_lt(expr, 0) || provably_le(node.limit, expr))
        return {.kind = Kind::constant, .type = DType::boolean, .integer = static_cast<std::int64_t>(inside)};
    }
    node.expr = in_own_axes(expr);
    return node;
  }

  const Kernel& product_;
  Trunk trunk_;
  int parts_;
  std::int64_t distance_;
  Expr pair_;
  Expr within_;
  Expr column_;
  Kernel kernel_;
  std::vector<NodeId> values_;  ///< What the product stored, for each part.
};

std::vector<View*> weight_views(Matmul& matmul) {
  std::vector<View*> views{&matmul.b};
  if (matmul.int4) views.push_back(&matmul.int4->scales);
  if (matmul.int4 && matmul.int4->zeros) views.push_back(&*matmul.int4->zeros);
  return views;
}

/// The columns that one column of those views stands for.
std::int64_t packed_columns(const Matmul& matmul) { return matmul.int4 ? kInt4Strip : 1; }

/// Makes a weight with the first columns of all pairs, then the second ones.
void separate_pairs(Plan& plan, View& weight, std::int64_t distance) {
  const Expr pairs = floor_div(weight.dims[3], 2 * distance);
  const bool by_column = weight.strides[2] == 1;
  const std::vector<Axis> axes = make_axes(by_column ? Dims{2, pairs, distance, weight.dims[2]}
                                                     : Dims{weight.dims[2], 2, pairs, distance});
  Index at = variables_of(axes);
  if (!by_column) std::rotate(at.begin(), at.begin() + 1, at.end());
  const auto offset = [&](Expr column) { return at[3] * weight.strides[2] + column * weight.strides[3]; };

  const auto buffer = static_cast<BufferId>(plan.buffers.size());
  const DType stored = plan.buffers[weight.buffer].type;
  const Expr last = (weight.dims[2] - 1) * weight.strides[2] + (weight.dims[3] - 1) * weight.strides[3];
  plan.buffers.push_back({.role = Buffer::Role::weight, .type = stored, .elements = last + 1});
  Kernel kernel{.name = "separate_pairs", .axes = axes};
  kernel.nodes = {{.kind = Kind::load,
                   .type = is_coded(stored) ? DType::u8 : compute_type(stored),
                   .expr = weight.offset + offset((at[1] * 2 + at[0]) * distance + at[2]),
                   .buffer = weight.buffer}};
  kernel.stores = {{buffer, offset((at[0] * pairs + at[1]) * distance + at[2]), 0}};
  plan.kernels.push_back(std::move(kernel));
  weight.buffer = buffer;
  weight.offset = 0;
}

bool may_pair(const Plan& plan, Matmul matmul, std::int64_t columns, std::int64_t distance) {
  const std::vector<View*> views = weight_views(matmul);
  return columns % (2 * distance) == 0 && distance % packed_columns(matmul) == 0 &&
         std::all_of(views.begin(), views.end(), [&](const View* view) {
           return plan.buffers[view->buffer].is_constant() && !runs_backward(*view) &&
                  view->strides[3] != 0 && view->offset.is_constant() && view->dims[2].is_constant();
         });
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

  std::optional<Grafter> graft() const {
    std::optional<Grafter> grafter(std::in_place, product_, trunk_, distance);
    for (const Branch& branch : branches_) {
      if (!grafter->graft(branch)) return std::nullopt;
    }
    return grafter;
  }

  std::vector<std::size_t> positions;
  std::int64_t distance = 0;

 private:
  bool accept(const Kernel& kernel) {
    const std::optional<Branch> branch = as_branch(kernel, trunk_);
    if (!branch || branches_.size() == kMostBranches) return false;
    const std::int64_t before = distance;
    if (branch->distance != 0) {
      if (distance != 0
              ? distance != branch->distance
              : !may_pair(plan_, std::get<Matmul>(product_.anchor), trunk_.columns, branch->distance)) {
        return false;
      }
      distance = branch->distance;
    }
    branches_.push_back(*branch);
    if (graft()) return true;
    branches_.pop_back();
    distance = before;
    return false;
  }

  const Plan& plan_;
  const Kernel& product_;
  Trunk trunk_;
  std::vector<BufferId> inputs_;
  std::vector<BufferId> outputs_;
  std::vector<Branch> branches_;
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

    Grafter grafter = search.graft().value();
    std::int64_t low = trunk->columns;
    std::int64_t high = 0;
    for (std::size_t i = search.positions.back() + 1; i < kernels.size(); ++i) {
      if (!uses(reads(kernels[i]), trunk->buffer)) continue;
      const Columns columns = columns_read(kernels[i], *trunk);
      low = std::min(low, columns.first);
      high = std::max(high, columns.first + columns.count);
    }
    if (low < high) grafter.keep({low, high - low});
    if (low >= high) plan.buffers[trunk->buffer].elements = 0;
    Kernel fused = grafter.finish();
    if (search.distance != 0) {
      for (View* weight : weight_views(std::get<Matmul>(fused.anchor)))
        separate_pairs(plan, *weight, search.distance / packed_columns(std::get<Matmul>(fused.anchor)));
    }

    writers[trunk->buffer] = 0;
    kernels[search.positions.back()] = std::move(fused);
    for (std::size_t i = search.positions.size() - 1; i-- > 0;)
      kernels.erase(kernels.begin() + static_cast<std::ptrdiff_t>(search.positions[i]));
    kernels.erase(kernels.begin() + static_cast<std::ptrdiff_t>(first--));
  }
}

}  // namespace gk::kir
