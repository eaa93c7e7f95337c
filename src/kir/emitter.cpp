#include "kir/emitter.h"

#include <algorithm>
#include <cmath>

#include "base/error.h"
#include "kir/nodes.h"
#include "kir/unique.h"

namespace gk::kir {
namespace {

using Kind = Node::Kind;

/// Above the number of any loop variable.
constexpr int kFirstPositionNumber = 1000;

DType node_type(DType stored) { return is_coded(stored) ? DType::u8 : compute_type(stored); }
DType storage_type(DType stored) { return is_coded(stored) ? DType::u8 : stored; }

bool is_zero(const Node& node) {
  return node.kind == Kind::constant && node.integer == 0 && node.real == 0 && !std::signbit(node.real);
}

/// Such a load gives 0 by itself where `guard` is false.
bool is_load_if(const Node& node, NodeId guard) {
  return node.kind == Kind::load && node.args == std::vector{guard};
}

}  // namespace

NodeId Emitter::add(Node node) { return add_once(kernel_.nodes, std::move(node)); }

NodeId Emitter::constant(DType type, const Tensor& value) {
  Node node{.kind = Kind::constant, .type = node_type(type)};
  if (is_float(node.type)) {
    node.real = value.get(0);
  } else {
    node.integer = load_int(node.type, value.data());
  }
  return add(std::move(node));
}

NodeId Emitter::zero(DType type) { return add({.kind = Kind::constant, .type = node_type(type)}); }

NodeId Emitter::apply(Fn fn, std::vector<NodeId> args) {
  const DType type = is_predicate(fn) ? DType::boolean : kernel_.nodes[args.back()].type;
  return add({.kind = Kind::apply, .type = type, .args = std::move(args), .fn = fn});
}

NodeId Emitter::convert(NodeId node, DType type) {
  if (kernel_.nodes[node].type == type) return node;
  return add({.kind = Kind::convert, .type = compute_type(type), .args = {node}, .via = type});
}

NodeId Emitter::size_node(Expr expr) {
  if (expr.is_constant()) return add({.kind = Kind::constant, .type = DType::i64, .integer = expr.value()});
  return add({.kind = Kind::index, .type = DType::i64, .expr = expr});
}

void Emitter::credit(Value value) {
  if (!value->origin.empty()) add_once(kernel_.origins, value->origin);
  if (!ancestry_[value->id].empty()) {
    add_once(name_parts_, ancestry_[value->id]);
  } else if (!value->is(Op::convert) && !value->is(Op::dim_value)) {
    add_once(name_parts_, value->is(Op::map) ? to_string(value->attributes.fn()) : to_string(value->op));
  }
}

NodeId Emitter::element(Value value, const Index& index, NodeId guard) {
  for (const auto& [known_index, node] : elements_[{value->id, guard}]) {
    if (known_index == index) return node;
  }
  NodeId node = kNone;
  if (value->elements() == 0) {
    node = zero(value->dtype());
  } else if (value->is(Op::constant) && value->literal.size() == 1) {
    node = constant(value->dtype(), value->literal);
  } else if (const View* view = buffers_.find(value)) {
    node = add({.kind = Kind::load,
                .type = node_type(value->dtype()),
                .args = guard == kNone ? std::vector<NodeId>{} : std::vector{guard},
                .expr = offset_at(*view, index),
                .buffer = view->buffer});
  } else {
    node = convert(compute(value, index, guard), node_type(value->dtype()));
    if (!is_view(value->op)) credit(value);
  }
  elements_[{value->id, guard}].emplace_back(index, node);
  return node;
}

NodeId Emitter::compute(Value value, const Index& index, NodeId guard) {
  if (epilogue_ != nullptr && value == epilogue_->anchor) {
    // The columns of the second part start past all those of the first.
    const bool second = epilogue_->parts == 2 && index.back().range().low > 0;
    return add({.kind = Kind::anchor, .integer = static_cast<std::int64_t>(second)});
  }
  if (is_view(value->op)) {
    Value source = value->inputs[0];
    Index at = source_index(value, index);
    // A loop, not recursion: nothing bounds the length of a chain of views.
    for (; is_pure_view(source) && buffers_.find(source) == nullptr; source = source->inputs[0])
      at = source_index(source, at);
    return element(source, at, guard);
  }
  switch (value->op) {
    case Op::iota: return size_node(index[0]);
    case Op::dim_value: return compute_sizes(value, index);
    case Op::map: return compute_map(value, index, guard);
    case Op::convert: {
      const NodeId operand = element(value->inputs[0], index, guard);
      const DType from = value->inputs[0]->dtype();
      if (is_coded(from) != is_coded(value->dtype())) {
        const DType to = value->dtype();
        return add({.kind = Kind::bitcast,
                    .type = node_type(to),
                    .args = {operand},
                    .via = is_coded(to) ? to : DType::u8,
                    .as = is_coded(to) ? DType::u8 : from});
      }
      // A decomposition narrows its result only to say how it is stored.
      const bool is_storage = is_half(value->dtype()) && !ancestry_[value->id].empty();
      return is_storage || value->dtype() == from ? operand : convert(operand, value->dtype());
    }
    case Op::bitcast:
      return add({.kind = Kind::bitcast,
                  .type = node_type(value->dtype()),
                  .args = {element(value->inputs[0], index, guard)},
                  .via = storage_type(value->inputs[0]->dtype()),
                  .as = storage_type(value->dtype())});
    case Op::pad:
    case Op::concat: return compute_pieces(value, index, guard);
    case Op::gather: return compute_gather(value, index, guard);
    case Op::check: {
      const NodeId holds = element(value->inputs[0], index, guard);
      // Failing is selecting the second of one element.
      bind_position(value, apply(Fn::select, {holds, size_node(0), size_node(1)}), 1);
      return holds;
    }
    case Op::reduce: {
      const NodeId operand = element(value->inputs[0], nest_.enter(value, index).value());
      return add({.kind = Kind::reduce,
                  .type = kernel_.nodes[operand].type,
                  .args = {operand},
                  .fn = value->attributes.fn()});
    }
    default:
      fail(ErrorKind::internal, "{} at node {} cannot be part of a kernel", value->op, quote(value->origin));
  }
}

NodeId Emitter::compute_map(Value value, const Index& index, NodeId guard) {
  std::vector<NodeId> args;
  for (Value input : value->inputs) args.push_back(element(input, index, guard));
  if (std::any_of(args.begin(), args.end(),
                  [&](NodeId arg) { return kernel_.nodes[arg].type == DType::f64; })) {
    for (NodeId& arg : args) arg = is_float(kernel_.nodes[arg].type) ? convert(arg, DType::f64) : arg;
  }
  return apply(value->attributes.fn(), std::move(args));
}

NodeId Emitter::compute_sizes(Value value, const Index& index) {
  const Dims& sizes = value->attributes.dims("values");
  const Expr position = dot(index, dense_strides(value->dims()));
  if (position.is_constant())
    return size_node(sizes[std::clamp<std::int64_t>(position.value(), 0, std::ssize(sizes) - 1)]);
  NodeId node = size_node(sizes.back());
  for (std::int64_t i = std::ssize(sizes) - 2; i >= 0; --i) {
    const NodeId is_here =
        add({.kind = Kind::in_range, .type = DType::boolean, .expr = position - i, .limit = 1});
    node = apply(Fn::select, {is_here, size_node(sizes[i]), node});
  }
  return node;
}

bool Emitter::request_split(Value concat, const Index& index) {
  const std::int64_t axis = concat->attributes.integer("axis");
  const Expr variable = index[axis];
  if (!variable.has_index() ||
      std::find(splittable_.begin(), splittable_.end(), variable) == splittable_.end() ||
      variable.extent() != concat->dim(axis)) {
    return false;
  }
  split_ = Split{variable};
  for (Value piece : concat->inputs) split_->sizes.push_back(piece->dim(axis));
  return true;
}

NodeId Emitter::compute_pieces(Value value, const Index& index, NodeId guard) {
  const DType type = node_type(value->dtype());
  const std::vector<Piece> pieces = pieces_at(value, index);
  if (split_ || (pieces.size() > kMostSelectedPieces && request_split(value, index))) return zero(type);

  NodeId result = kNone;
  for (const Piece& piece : pieces) {
    if (piece.unsure_axes.empty()) return element(piece.operand, piece.index, guard);
  }
  if (value->is(Op::pad))
    result = convert(element(value->inputs[1], Index(value->inputs[1]->rank(), 0)), type);
  for (const Piece& piece : pieces) {
    NodeId inside = guard;
    for (const std::int64_t axis : piece.unsure_axes) {
      const NodeId test = add({.kind = Kind::in_range,
                               .type = DType::boolean,
                               .expr = piece.index[axis],
                               .limit = piece.operand->dim(axis)});
      inside = inside == kNone ? test : apply(Fn::bit_and, {inside, test});
    }
    const NodeId node = convert(element(piece.operand, piece.index, inside), type);
    const bool chooses =
        result != kNone && !(is_zero(kernel_.nodes[result]) && is_load_if(kernel_.nodes[node], inside));
    result = chooses ? apply(Fn::select, {inside, node, result}) : node;
  }
  return result == kNone ? zero(type) : result;
}

NodeId Emitter::compute_gather(Value value, const Index& index, NodeId guard) {
  Expr limit = value->inputs[0]->dim(value->attributes.integer("axis"));
  NodeId position = element(value->inputs[1], gather_indices_index(value, index), guard);
  if (guard != kNone) {
    // A point that is skipped must not be reported as a bad index, not even into an empty table.
    position = apply(Fn::select, {guard, position, zero(kernel_.nodes[position].type)});
    limit = max(limit, 1);
  }
  return element(value->inputs[0], gather_data_index(value, index, bind_position(value, position, limit)),
                 guard);
}

Expr Emitter::bind_position(Value indexer, NodeId position, Expr limit) {
  const Node& source = kernel_.nodes[position];
  if (source.kind == Kind::constant || source.kind == Kind::index) {
    const Expr known = source.kind == Kind::constant ? Expr(source.integer) : source.expr;
    if (provably_le(0, known) && provably_lt(known, limit)) return known;
  }
  for (const Node& node : kernel_.nodes) {
    if (node.kind == Kind::bind_index && node.args[0] == position && node.limit == limit)
      return limit == 1 ? 0 : node.expr;
  }
  // An extent of 1 would make the variable a constant, and the index must be checked all the same.
  const Expr variable = Expr::index(kFirstPositionNumber + positions_++, limit == 1 ? 2 : limit);
  const auto [status, flag] = buffers_.fault_flag(indexer, limit);
  add({.kind = Kind::bind_index,
       .type = DType::i64,
       .args = {position},
       .expr = variable,
       .limit = limit,
       .buffer = status,
       .integer = flag});
  return limit == 1 ? 0 : variable;
}

void Emitter::store(const View& view, const Index& index, NodeId node, std::optional<Fn> combine) {
  // The store rounds by itself.
  const Node& last = kernel_.nodes[node];
  if (last.kind == Kind::convert && last.via == view.type && kernel_.nodes[last.args[0]].type == last.type)
    node = last.args[0];
  kernel_.stores.push_back(
      {view.buffer, offset_at(view, index), convert(node, node_type(view.type)), combine});
}

Kernel Emitter::finish() {
  constexpr std::size_t kMostNameParts = 5;
  remove_unused_nodes(kernel_);
  name_parts_.resize(std::min(name_parts_.size(), kMostNameParts));
  kernel_.name = name_parts_.empty() ? "copy" : join(name_parts_, "_");
  return std::move(kernel_);
}

}  // namespace gk::kir
