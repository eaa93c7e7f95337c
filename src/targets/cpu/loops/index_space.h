// A kernel's index expressions at known sizes.
#pragma once

#include <unordered_map>
#include <utility>
#include <vector>

#include "targets/cpu/step.h"

namespace gk::cpu {

/// A bit for each axis.
using AxisSet = std::uint64_t;

/// constant + the sum of stride * axis + the sum of factor * atom.
struct IndexForm {
  Index constant = 0;
  Ints strides;
  std::vector<std::pair<int, Index>> atoms;
};

/// What is not linear in the axes.
struct IndexAtom {
  enum class Kind : std::uint8_t { divide, min, max, multiply, bound };
  Kind kind = Kind::divide;
  IndexForm left;
  IndexForm right;
  kir::NodeId node = kir::kNone;  ///< The bind_index that gives a bound variable.
  Range range;
};

class IndexSpace {
 public:
  struct Axis {
    Index extent = 1;
    bool reduced = false;
  };

  /// The axes are the kernel's, then its reduce axes. One of extent 1 has a stride of 0 everywhere.
  explicit IndexSpace(const Site& site);

  /// Makes one axis of each pair that every expression walks through as one. The outer gets extent 1.
  void merge_axes();

  const std::vector<Axis>& axes() const { return axes_; }
  const IndexAtom& atom(int id) const { return atoms_[id]; }
  std::size_t atom_count() const { return atoms_.size(); }
  /// Of the `expr` of a node, or the `offset` of a store.
  const IndexForm& form(Expr expr) const { return forms_.at(expr); }
  Range range(const IndexForm& form) const;

  /// The axes that a form's atoms depend on, also through bound variables.
  AxisSet irregular_axes(const IndexForm& form) const;
  AxisSet axes_of(const IndexForm& form) const;
  AxisSet axes_of_node(kir::NodeId id) const;
  /// Whether the form depends on data.
  bool is_indirect(const IndexForm& form) const;

 private:
  const IndexForm& analyse(Expr expr, const Bindings& sizes);
  IndexForm expand(Expr expr, const Bindings& sizes);
  IndexForm constant(Index value) const;
  IndexForm combine(IndexAtom::Kind kind, IndexForm left, IndexForm right);
  IndexForm divide(const IndexForm& dividend, Index divisor);
  IndexForm add_atom(IndexAtom atom);

  std::vector<IndexForm*> all_forms();

  const kir::Kernel& kernel_;
  std::vector<Axis> axes_;
  std::vector<IndexAtom> atoms_;
  std::unordered_map<Expr, IndexForm> forms_;
  mutable std::unordered_map<kir::NodeId, AxisSet> node_axes_;
};

}  // namespace gk::cpu
