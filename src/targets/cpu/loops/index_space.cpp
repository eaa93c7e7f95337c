#include "targets/cpu/loops/index_space.h"

#include <algorithm>

#include "base/error.h"

namespace gk::cpu {
namespace {

using Kind = IndexAtom::Kind;
using NodeKind = kir::Node::Kind;

/// Ranges saturate here, far above any offset and with room to add.
constexpr Index kUnbounded = Index{1} << 60;

Index saturating_product(Index a, Index b) {
  return static_cast<Index>(std::clamp<__int128>(static_cast<__int128>(a) * b, -kUnbounded, kUnbounded));
}

void add_scaled(Range& sum, Range term, Index factor) {
  const Index first = saturating_product(term.low, factor);
  const Index second = saturating_product(term.high, factor);
  sum.low = std::clamp(sum.low + std::min(first, second), -kUnbounded, kUnbounded);
  sum.high = std::clamp(sum.high + std::max(first, second), -kUnbounded, kUnbounded);
}

void add_scaled(IndexForm& sum, const IndexForm& term, Index factor) {
  sum.constant += term.constant * factor;
  for (std::size_t axis = 0; axis < sum.strides.size(); ++axis)
    sum.strides[axis] += term.strides[axis] * factor;
  for (const auto& entry : term.atoms) {
    const auto same = std::find_if(sum.atoms.begin(), sum.atoms.end(),
                                   [&](const auto& other) { return other.first == entry.first; });
    if (same == sum.atoms.end()) {
      sum.atoms.emplace_back(entry.first, entry.second * factor);
    } else {
      same->second += entry.second * factor;
    }
  }
  std::erase_if(sum.atoms, [](const auto& entry) { return entry.second == 0; });
}

bool is_constant(const IndexForm& form) {
  return form.atoms.empty() &&
         std::all_of(form.strides.begin(), form.strides.end(), [](Index stride) { return stride == 0; });
}

Index floor_quotient(Index a, Index positive) { return a / positive - (a % positive < 0 ? 1 : 0); }

bool has_form(const kir::Node& node) {
  return node.kind == NodeKind::index || node.kind == NodeKind::in_range || node.kind == NodeKind::load;
}

}  // namespace

IndexSpace::IndexSpace(const Site& site) : kernel_(site.kernel) {
  const auto& reduce_axes = kernel_.reduce_axes;
  std::vector<kir::Axis> all = kernel_.axes;
  all.insert(all.end(), reduce_axes.begin(), reduce_axes.end());
  if (all.size() > 64)
    fail(ErrorKind::unsupported, "a kernel has {} axes, but the CPU runs at most 64", all.size());
  for (const kir::Axis& axis : all)
    axes_.push_back({site.sizes(axis.extent), axes_.size() >= kernel_.axes.size()});

  for (std::size_t axis = 0; axis < all.size(); ++axis) {
    if (all[axis].variable.is_constant()) continue;
    IndexForm form = constant(0);
    form.strides[axis] = axes_[axis].extent > 1 ? 1 : 0;
    forms_.emplace(all[axis].variable, std::move(form));
  }
  for (kir::NodeId id = 0; id < static_cast<kir::NodeId>(kernel_.nodes.size()); ++id) {
    const kir::Node& node = kernel_.nodes[id];
    if (has_form(node)) analyse(node.expr, site.sizes);
    if (node.kind == NodeKind::bind_index && !node.expr.is_constant()) {
      const Range range{0, std::max<Index>(site.sizes(node.limit) - 1, 0)};
      forms_.emplace(node.expr, add_atom({.kind = Kind::bound, .node = id, .range = range}));
    }
  }
  for (const kir::Store& store : kernel_.stores) analyse(store.offset, site.sizes);

  // The parts of expressions must not stop axes from merging.
  std::unordered_map<Expr, IndexForm> whole;
  for (const kir::Node& node : kernel_.nodes) {
    if (has_form(node)) whole.emplace(node.expr, form(node.expr));
  }
  for (const kir::Store& store : kernel_.stores) whole.emplace(store.offset, form(store.offset));
  forms_ = std::move(whole);
}

IndexForm IndexSpace::constant(Index value) const { return {value, Ints(axes_.size(), 0), {}}; }

const IndexForm& IndexSpace::analyse(Expr expr, const Bindings& sizes) {
  if (const auto known = forms_.find(expr); known != forms_.end()) return known->second;
  IndexForm form = expr.has_index() ? expand(expr, sizes) : constant(sizes(expr));
  return forms_.emplace(expr, std::move(form)).first->second;
}

IndexForm IndexSpace::expand(Expr expr, const Bindings& sizes) {
  const auto operands = expr.operands();
  const auto binary = [&](Kind kind) {
    IndexForm result = analyse(operands[0], sizes);
    for (const Expr operand : operands.subspan(1)) result = combine(kind, result, analyse(operand, sizes));
    return result;
  };
  switch (expr.kind()) {
    case Expr::Kind::sum: {
      IndexForm sum = constant(0);
      for (const Expr term : operands) add_scaled(sum, analyse(term, sizes), 1);
      return sum;
    }
    case Expr::Kind::product: return binary(Kind::multiply);
    case Expr::Kind::div: return binary(Kind::divide);
    case Expr::Kind::min: return binary(Kind::min);
    case Expr::Kind::max: return binary(Kind::max);
    default: fail(ErrorKind::internal, "{} is no index of the kernel {}", expr, kernel_.name);
  }
}

IndexForm IndexSpace::combine(Kind kind, IndexForm left, IndexForm right) {
  const Range a = range(left);
  const Range b = range(right);
  Range result{-kUnbounded, kUnbounded};
  if (kind == Kind::multiply) {
    if (is_constant(left)) std::swap(left, right);
    if (is_constant(right)) {
      IndexForm scaled = constant(0);
      add_scaled(scaled, left, right.constant);
      return scaled;
    }
  } else if (kind == Kind::divide) {
    if (is_constant(right) && right.constant == 0) return right;
    if (is_constant(right) && right.constant > 0) return divide(left, right.constant);
  } else {
    const bool lesser = kind == Kind::min;
    if (a.high <= b.low) return lesser ? left : right;
    if (b.high <= a.low) return lesser ? right : left;
    result = lesser ? Range{std::min(a.low, b.low), std::min(a.high, b.high)}
                    : Range{std::max(a.low, b.low), std::max(a.high, b.high)};
  }
  return add_atom({.kind = kind, .left = std::move(left), .right = std::move(right), .range = result});
}

/// Symbolic sizes hide many divisions that come out even: (i * n + j) / n is i.
IndexForm IndexSpace::divide(const IndexForm& dividend, Index divisor) {
  IndexForm quotient = constant(0);
  IndexForm rest = dividend;
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    if (rest.strides[axis] % divisor == 0)
      quotient.strides[axis] = std::exchange(rest.strides[axis], 0) / divisor;
  }
  std::erase_if(rest.atoms, [&](const auto& entry) {
    if (entry.second % divisor == 0) quotient.atoms.emplace_back(entry.first, entry.second / divisor);
    return entry.second % divisor == 0;
  });
  Range bounds = range(rest);
  if (bounds.low > -kUnbounded) bounds.low = floor_quotient(bounds.low, divisor);
  if (bounds.high < kUnbounded) bounds.high = floor_quotient(bounds.high, divisor);
  if (bounds.low == bounds.high) {
    quotient.constant = bounds.low;
  } else {
    add_scaled(quotient, add_atom({.left = std::move(rest), .right = constant(divisor), .range = bounds}), 1);
  }
  return quotient;
}

IndexForm IndexSpace::add_atom(IndexAtom atom) {
  IndexForm form = constant(0);
  form.atoms.emplace_back(static_cast<int>(atoms_.size()), 1);
  atoms_.push_back(std::move(atom));
  return form;
}

Range IndexSpace::range(const IndexForm& form) const {
  const Index start = std::clamp(form.constant, -kUnbounded, kUnbounded);
  Range sum{start, start};
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    add_scaled(sum, {0, axes_[axis].extent - 1}, form.strides[axis]);
  }
  for (const auto& [id, factor] : form.atoms) add_scaled(sum, atoms_[id].range, factor);
  const bool saturated = sum.low <= -kUnbounded / 2 || sum.high >= kUnbounded / 2;
  return saturated ? Range{-kUnbounded, kUnbounded} : sum;
}

std::vector<IndexForm*> IndexSpace::all_forms() {
  std::vector<IndexForm*> forms;
  for (auto& entry : forms_) forms.push_back(&entry.second);
  for (IndexAtom& atom : atoms_) {
    if (atom.kind != Kind::bound) forms.insert(forms.end(), {&atom.left, &atom.right});
  }
  return forms;
}

void IndexSpace::merge_axes() {
  const std::vector<IndexForm*> forms = all_forms();
  std::size_t inner = axes_.size();
  for (std::size_t outer = axes_.size(); outer-- > 0;) {
    if (axes_[outer].extent <= 1) continue;
    const auto continues = [&](const IndexForm* form) {
      return form->strides[outer] == form->strides[inner] * axes_[inner].extent;
    };
    if (inner < axes_.size() && axes_[inner].reduced == axes_[outer].reduced &&
        std::all_of(forms.begin(), forms.end(), continues)) {
      axes_[inner].extent *= std::exchange(axes_[outer].extent, 1);
      for (IndexForm* form : forms) form->strides[outer] = 0;
    } else {
      inner = outer;
    }
  }
  node_axes_.clear();
}

AxisSet IndexSpace::irregular_axes(const IndexForm& form) const {
  AxisSet set = 0;
  for (const auto& entry : form.atoms) {
    const IndexAtom& atom = atoms_[entry.first];
    set |= atom.kind == Kind::bound ? axes_of_node(atom.node) : axes_of(atom.left) | axes_of(atom.right);
  }
  return set;
}

AxisSet IndexSpace::axes_of(const IndexForm& form) const {
  AxisSet set = irregular_axes(form);
  for (std::size_t axis = 0; axis < axes_.size(); ++axis) {
    if (form.strides[axis] != 0) set |= AxisSet{1} << axis;
  }
  return set;
}

AxisSet IndexSpace::axes_of_node(kir::NodeId id) const {
  if (const auto known = node_axes_.find(id); known != node_axes_.end()) return known->second;
  const kir::Node& node = kernel_.nodes[id];
  AxisSet set = has_form(node) ? axes_of(form(node.expr)) : 0;
  for (const kir::NodeId argument : node.args) set |= axes_of_node(argument);
  return node_axes_[id] = set;
}

bool IndexSpace::is_indirect(const IndexForm& form) const {
  return std::any_of(form.atoms.begin(), form.atoms.end(), [&](const auto& entry) {
    const IndexAtom& atom = atoms_[entry.first];
    return atom.kind == Kind::bound || is_indirect(atom.left) || is_indirect(atom.right);
  });
}

}  // namespace gk::cpu
