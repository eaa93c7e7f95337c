#include "kir/graft.h"

#include <algorithm>
#include <functional>

#include "kir/indexing.h"
#include "kir/int4.h"
#include "kir/nodes.h"
#include "kir/unique.h"

namespace gk::kir {
namespace {

using Kind = Node::Kind;

constexpr std::size_t kMostNodes = 96;
/// Above the number of any loop variable.
constexpr int kFirstNumber = 500;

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

void permute_columns(Plan& plan, View& weight, std::int64_t distance) {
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

}  // namespace

std::optional<Kernel> graft(const Kernel& product, const Trunk& trunk, std::span<const Branch> branches,
                            std::int64_t distance, Columns kept) {
  Grafter grafter(product, trunk, distance);
  for (const Branch& branch : branches) {
    if (!grafter.graft(branch)) return std::nullopt;
  }
  if (kept.count > 0) grafter.keep(kept);
  return grafter.finish();
}

bool can_separate_pairs(const Plan& plan, Matmul matmul, std::int64_t columns, std::int64_t distance) {
  const std::vector<View*> views = weight_views(matmul);
  return columns % (2 * distance) == 0 && distance % packed_columns(matmul) == 0 &&
         std::all_of(views.begin(), views.end(), [&](const View* view) {
           return plan.buffers[view->buffer].is_constant() && !runs_backward(*view) &&
                  view->strides[3] != 0 && view->offset.is_constant() && view->dims[2].is_constant();
         });
}

void separate_pairs(Plan& plan, Matmul& matmul, std::int64_t distance) {
  for (View* weight : weight_views(matmul)) permute_columns(plan, *weight, distance / packed_columns(matmul));
}

}  // namespace gk::kir
