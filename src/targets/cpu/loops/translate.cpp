// From a kernel's nodes to operations on tiles.
#include <algorithm>
#include <cstring>
#include <limits>

#include "base/error.h"
#include "targets/cpu/loops/program.h"
#include "targets/cpu/loops/tile.h"

namespace gk::cpu {
namespace {

using ir::Fn;
using kir::kNone;
using Kind = Operation::Kind;
using NodeKind = kir::Node::Kind;

constexpr std::uint8_t kBothSides = Operation::kRows | Operation::kLanes;

Index bytes_of(DType type) { return static_cast<Index>(size_of(type)); }

std::uint64_t real_bits(DType type, double value) {
  std::uint64_t bits = 0;
  store_double(type, reinterpret_cast<std::byte*>(&bits), value);
  return bits;
}

/// `value` as a `type`, in its register.
std::uint64_t integer_bits(DType type, Index value) {
  if (!is_integer(type)) return real_bits(register_type(type), static_cast<double>(value));
  std::byte stored[8];
  store_int(type, stored, value);
  return load_int(type, stored);
}

std::uint64_t identity_bits(Fn fn, DType type) {
  if (fn == Fn::add || fn == Fn::mul) return integer_bits(type, fn == Fn::mul ? 1 : 0);
  if (type == DType::boolean) return integer_bits(type, fn == Fn::min ? 1 : 0);
  const double infinity = std::numeric_limits<double>::infinity();
  const std::uint64_t extreme = real_bits(type, fn == Fn::min ? infinity : -infinity);
  return is_float(type) ? extreme : load_int(type, reinterpret_cast<const std::byte*>(&extreme));
}

/// Whether fn keeps booleans and narrow integers within their type.
bool stays_in_type(Fn fn, DType type) {
  if (fn == Fn::bit_not) return type == DType::boolean || is_signed(type);
  return fn == Fn::select || fn == Fn::relu || (fn >= Fn::min && fn <= Fn::bit_xor);
}

class Translator {
 public:
  Translator(const Site& site, const IndexSpace& space, const Tiling& tiling)
      : site_(site),
        space_(space),
        tiling_(tiling),
        vectors_(vector_ops(site.instructions)),
        atoms_(space.atom_count(), kNone) {
    for (int axis = 0; axis < static_cast<int>(space.axes().size()); ++axis) {
      const auto [extent, reduced] = space.axes()[axis];
      if (reduced) reduced_sides_ |= varies_with(axis) & kBothSides;
      sweeps_nothing_ = sweeps_nothing_ || (reduced && extent == 0);
    }
  }

  std::vector<Operation> run() && {
    for (const kir::Node& node : site_.kernel.nodes) {
      const bool unreachable = sweeps_nothing_ && needs_reduce_axes(node);
      unreachable_.push_back(unreachable);
      values_.push_back(unreachable ? constant(0, node.type) : translate(node));
    }
    for (const kir::Store& store : site_.kernel.stores) translate(store);
    return std::move(operations_);
  }

 private:
  int add(Operation operation) {
    operation.id = static_cast<int>(operations_.size());
    for (const int argument : operation.args) {
      if (argument == kNone) continue;
      const Operation& source = operations_[argument];
      operation.varies |= source.varies;
      operation.level = std::max(operation.level, source.level + (source.kind == Kind::accumulate ? 1 : 0));
    }
    operation.spans |= operation.varies;
    operations_.push_back(std::move(operation));
    return operations_.back().id;
  }

  int constant(std::uint64_t bits, DType type) {
    return add({.kind = Kind::constant, .size = bytes_of(register_type(type)), .bits = bits});
  }

  int call(TileFn fn, DType result, int first, int second = kNone, int third = kNone) {
    return add({.kind = Kind::map, .args = {first, second, third}, .size = bytes_of(result), .fn = fn});
  }

  int integer_map(Fn fn, int left, int right) {
    return call(find_map(vectors_, fn, DType::i64), DType::i64, left, right);
  }

  int recode(int value, DType from, DType to) {
    if (from == to) return value;
    // Going back to the narrow form often saves a trip through 64-bit lanes.
    if (const auto found = narrow_forms_.find(value); found != narrow_forms_.end()) {
      const auto [narrow, type] = found->second;
      if (register_type(type) == from) {
        if (type == to) return narrow;
        if (const TileFn direct = vectors_.convert(type, to)) return call(direct, to, narrow);
      }
    }
    return call(find_convert(vectors_, from, to), to, value);
  }

  int widen(int value, DType stored) {
    const int wide = recode(value, stored, register_type(stored));
    if (wide != value) narrow_forms_.try_emplace(wide, value, stored);
    return wide;
  }

  int convert(int value, DType from, DType to) { return widen(recode(value, register_type(from), to), to); }

  std::uint8_t varies_with(int axis) const {
    return (axis == tiling_.row_axis ? Operation::kRows : 0) |
           (axis == tiling_.lane_axis ? Operation::kLanes : 0) |
           (space_.axes()[axis].reduced ? Operation::kSweep : 0);
  }

  /// An operation with the linear part of `form`.
  Operation linear(Kind kind, const IndexForm& form) const {
    Operation operation{.kind = kind, .size = 8, .offset = form.constant};
    for (int axis = 0; axis < static_cast<int>(form.strides.size()); ++axis) {
      const Index stride = form.strides[axis];
      if (stride == 0) continue;
      operation.strides.emplace_back(axis, stride);
      operation.varies |= varies_with(axis);
      if (axis == tiling_.row_axis) operation.row_stride = stride;
      if (axis == tiling_.lane_axis) operation.lane_stride = stride;
    }
    return operation;
  }

  int atom(int id) {
    if (atoms_[id] != kNone) return atoms_[id];
    const IndexAtom& atom = space_.atom(id);
    if (atom.kind == IndexAtom::Kind::bound) return values_[atom.node];
    const int left = index(atom.left);
    const int right = index(atom.right);
    if (atom.kind == IndexAtom::Kind::divide) return atoms_[id] = call(floor_divide, DType::i64, left, right);
    const Fn fn = atom.kind == IndexAtom::Kind::min   ? Fn::min
                  : atom.kind == IndexAtom::Kind::max ? Fn::max
                                                      : Fn::mul;
    return atoms_[id] = integer_map(fn, left, right);
  }

  int term(const std::pair<int, Index>& entry) {
    const int value = atom(entry.first);
    return entry.second == 1 ? value : integer_map(Fn::mul, value, constant(entry.second, DType::i64));
  }

  int index(const IndexForm& form) {
    int sum = add(linear(Kind::index, form));
    for (const auto& entry : form.atoms) sum = integer_map(Fn::add, sum, term(entry));
    return sum;
  }

  Operation access(Kind kind, kir::BufferId buffer, Expr offset) {
    const IndexForm& form = space_.form(offset);
    Operation operation = linear(kind, form);
    operation.buffer = buffer;
    operation.size = bytes_of(stored_type(buffer));
    for (const auto& entry : form.atoms) {
      const int value = term(entry);
      int& sum = operation.args[(operations_[value].varies & Operation::kLanes) != 0 ? 2 : 1];
      sum = sum == kNone ? value : integer_map(Fn::add, sum, value);
    }
    return operation;
  }

  DType stored_type(kir::BufferId buffer) const {
    const DType type = site_.plan.buffers[buffer].type;
    return is_coded(type) ? DType::u8 : type;
  }

  /// Whether no offset is valid, as in a gather from nothing, which fails the run.
  bool has_no_target(kir::BufferId buffer, Expr offset) const {
    const auto& nodes = site_.kernel.nodes;
    return site_.sizes(site_.plan.buffers[buffer].elements) == 0 ||
           std::any_of(nodes.begin(), nodes.end(), [&](const kir::Node& node) {
             return node.kind == NodeKind::bind_index && site_.sizes(node.limit) == 0 &&
                    offset.contains(node.expr);
           });
  }

  /// Only for when the reduce axes are empty, and strides tell nothing.
  bool needs_reduce_axes(Expr expr) const {
    for (const kir::Axis& axis : site_.kernel.reduce_axes) {
      if (!axis.variable.is_constant() && expr.contains(axis.variable)) return true;
    }
    for (std::size_t id = 0; id < unreachable_.size(); ++id) {
      const kir::Node& node = site_.kernel.nodes[id];
      if (unreachable_[id] && node.kind == NodeKind::bind_index && !node.expr.is_constant() &&
          expr.contains(node.expr)) {
        return true;
      }
    }
    return false;
  }

  bool needs_reduce_axes(const kir::Node& node) const {
    if (node.kind == NodeKind::reduce) return false;
    return needs_reduce_axes(node.expr) ||
           std::any_of(node.args.begin(), node.args.end(), [&](kir::NodeId id) { return unreachable_[id]; });
  }

  int argument(const kir::Node& node, std::size_t position) const {
    return position < node.args.size() ? values_[node.args[position]] : kNone;
  }
  DType type_of(kir::NodeId id) const { return site_.kernel.nodes[id].type; }

  int translate(const kir::Node& node) {
    switch (node.kind) {
      case NodeKind::constant:
        return constant(
            is_float(node.type) ? real_bits(node.type, node.real) : integer_bits(node.type, node.integer),
            node.type);
      case NodeKind::index: return convert(index(space_.form(node.expr)), DType::i64, node.type);
      case NodeKind::in_range: return in_range(node);
      case NodeKind::load: return load(node);
      case NodeKind::apply: return apply(node);
      case NodeKind::convert: {
        const int value = convert(argument(node, 0), type_of(node.args[0]), node.via);
        return node.type == compute_type(node.via) ? value : convert(value, node.via, node.type);
      }
      case NodeKind::bitcast:
        return widen(recode(argument(node, 0), register_type(type_of(node.args[0])), node.via), node.as);
      case NodeKind::bind_index: return bind(node);
      case NodeKind::reduce: return reduce(node);
      case NodeKind::anchor: return add({.kind = Kind::anchor, .varies = kBothSides});
    }
    fail(ErrorKind::internal, "unknown kind of node");
  }

  int in_range(const kir::Node& node) {
    const IndexForm& form = space_.form(node.expr);
    const Index limit = std::max<Index>(site_.sizes(node.limit), 0);
    const Range range = space_.range(form);
    if (range.low >= 0 && range.high < limit) return constant(real_bits(DType::f32, 1), DType::f32);
    // As an unsigned number, a negative index is too large.
    return call(find_map(vectors_, Fn::less, DType::u64), DType::f32, index(form),
                constant(limit, DType::i64));
  }

  int load(const kir::Node& node, std::uint64_t masked_bits = 0) {
    if (has_no_target(node.buffer, node.expr)) return constant(0, node.type);
    Operation operation = access(Kind::load, node.buffer, node.expr);
    operation.args[0] = argument(node, 0);
    operation.bits = masked_bits;
    return widen(add(std::move(operation)), stored_type(node.buffer));
  }

  /// Padding comes as select(inside, load if inside, constant), which the load can do alone.
  int padded_load(const kir::Node& select) {
    const kir::Node& data = site_.kernel.nodes[select.args[1]];
    const kir::Node& filler = site_.kernel.nodes[select.args[2]];
    if (data.kind != NodeKind::load || data.args != std::vector{select.args[0]} ||
        filler.kind != NodeKind::constant || !is_float(data.type) || has_no_target(data.buffer, data.expr)) {
      return kNone;
    }
    const DType stored = stored_type(data.buffer);
    const std::uint64_t bits = real_bits(stored, filler.real);
    return load_double(stored, reinterpret_cast<const std::byte*>(&bits)) == filler.real ? load(data, bits)
                                                                                         : kNone;
  }

  int apply(const kir::Node& node) {
    if (const int padded = node.fn == Fn::select ? padded_load(node) : kNone; padded != kNone) return padded;
    if (const TileFn fn = node.type == DType::i32 ? vectors_.map_i32(node.fn) : nullptr) {
      const int left = recode(argument(node, 0), DType::i64, DType::i32);
      const int right = recode(argument(node, 1), DType::i64, DType::i32);
      return widen(call(fn, DType::i32, left, right), DType::i32);
    }
    const DType operands = register_type(type_of(node.args.back()));
    const int value = call(find_map(vectors_, node.fn, operands), register_type(node.type), argument(node, 0),
                           argument(node, 1), argument(node, 2));
    return ir::is_predicate(node.fn) || stays_in_type(node.fn, node.type)
               ? value
               : convert(value, node.type, node.type);
  }

  int bind(const kir::Node& node) {
    return add({.kind = Kind::bind,
                .args = {argument(node, 0), kNone, kNone},
                .size = 8,
                .bits = static_cast<std::uint64_t>(site_.sizes(node.limit)),
                .buffer = node.buffer,
                .offset = node.integer});
  }

  int reduce(const kir::Node& node) {
    const std::uint64_t identity = identity_bits(node.fn, node.type);
    if (sweeps_nothing_) return constant(identity, node.type);
    const DType type = register_type(node.type);
    int value = argument(node, 0);
    if ((reduced_sides_ & Operation::kLanes) != 0) {
      value = add({.kind = Kind::fold,
                   .args = {value, kNone, kNone},
                   .varies = Operation::kSweep,
                   .spans = Operation::kLanes,
                   .size = bytes_of(type),
                   .fn = find_fold(vectors_, node.fn, type)});
      operations_[value].varies &= ~Operation::kLanes;
    }
    const auto kept = static_cast<std::uint8_t>(operations_[value].varies & kBothSides & ~reduced_sides_);
    const int start = add({.kind = Kind::fill,
                           .varies = kept,
                           .level = operations_[value].level,
                           .size = bytes_of(type),
                           .bits = identity});
    const int result =
        add({.kind = Kind::accumulate,
             .args = {start, value, kNone},
             .spans = static_cast<std::uint8_t>(Operation::kSweep | (reduced_sides_ & Operation::kRows)),
             .size = bytes_of(type),
             .fn = find_map(vectors_, node.fn, type)});
    operations_[result].varies = kept;
    return stays_in_type(node.fn, node.type) ? result : convert(result, node.type, node.type);
  }

  void translate(const kir::Store& store) {
    if (sweeps_nothing_ && (unreachable_[store.value] || needs_reduce_axes(store.offset))) return;
    if (has_no_target(store.buffer, store.offset)) return;
    const DType stored = stored_type(store.buffer);
    const DType type = register_type(stored);
    Operation operation = access(store.combine ? Kind::merge : Kind::store, store.buffer, store.offset);
    operation.args[0] =
        recode(values_[store.value], register_type(type_of(store.value)), store.combine ? type : stored);
    if (store.combine) {
      operation.fn = find_map(vectors_, *store.combine, type);
      operation.widen = find_convert(vectors_, stored, type);
      operation.narrow = find_convert(vectors_, type, stored);
      operation.spans = kBothSides & ~reduced_sides_;
      operation.bits = size_of(type);
    }
    add(std::move(operation));
  }

  const Site& site_;
  const IndexSpace& space_;
  const Tiling& tiling_;
  const VectorOps& vectors_;
  std::uint8_t reduced_sides_ = 0;
  bool sweeps_nothing_ = false;
  std::vector<Operation> operations_;
  std::vector<int> values_;        ///< By node.
  std::vector<bool> unreachable_;  ///< By node: it exists only at points of empty reduce axes.
  std::vector<int> atoms_;
  /// For a value that was widened into its register type: what it was made from, and its type.
  std::unordered_map<int, std::pair<int, DType>> narrow_forms_;
};

}  // namespace

std::vector<Operation> translate(const Site& site, const IndexSpace& space, const Tiling& tiling) {
  return Translator(site, space, tiling).run();
}

}  // namespace gk::cpu
