#include "targets/gpu/codegen/node_printer.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/error.h"
#include "targets/gpu/codegen/saturation.h"

namespace gk::gpu {
namespace {

using kir::Fn;
using kir::NodeId;
using Kind = kir::Node::Kind;

std::string literal(const kir::Node& node) {
  if (!is_float(node.type)) {
    return format("static_cast<{}>({:#x}ULL)", value_type(node.type),
                  static_cast<std::uint64_t>(node.integer));
  }
  if (node.type == DType::f64) {
    if (std::isfinite(node.real)) return format("{:#.17g}", node.real);
    return format("bit_cast<f64>({:#x}ULL)", std::bit_cast<std::uint64_t>(node.real));
  }
  const auto value = static_cast<float>(node.real);
  if (std::isfinite(value)) return format("{:.8e}F", value);
  return format("bit_cast<f32>({:#x}U)", std::bit_cast<std::uint32_t>(value));
}

/// Whether the device has it only for floats.
bool needs_float(Fn fn) { return fn >= Fn::sqrt && fn <= Fn::gelu_tanh && fn != Fn::relu; }

std::string guarded(const std::vector<std::string>& guards, const std::string& code, std::string_view type) {
  return guards.empty() ? code : format("{} ? {} : {}{{}}", join(guards, " && "), code, type);
}

}  // namespace

std::vector<NodeId> binders_of(const kir::Kernel& kernel, Expr expr) {
  std::vector<NodeId> binders;
  if (!expr.has_index()) return binders;
  for (NodeId id = 0; id < kernel.nodes.size(); ++id) {
    const kir::Node& node = kernel.nodes[id];
    if (node.kind == Kind::bind_index && !node.expr.is_constant() && expr.contains(node.expr))
      binders.push_back(id);
  }
  return binders;
}

std::vector<std::vector<NodeId>> prerequisites_of(const kir::Kernel& kernel) {
  std::vector<std::vector<NodeId>> prerequisites;
  for (const kir::Node& node : kernel.nodes) {
    auto& needed = prerequisites.emplace_back(node.args);
    if (node.kind == Kind::bind_index) continue;
    for (const NodeId binder : binders_of(kernel, node.expr)) needed.push_back(binder);
  }
  return prerequisites;
}

NodePrinter::NodePrinter(const kir::Plan& plan, const kir::Kernel& kernel, Lanes lanes, bool reduces_lanes,
                         bool hoists, Writer& writer, Arguments& arguments)
    : plan_(plan),
      kernel_(kernel),
      lanes_(std::move(lanes)),
      reduces_lanes_(reduces_lanes),
      writer_(writer),
      arguments_(arguments),
      indices_(writer, arguments, lanes_, hoists),
      prerequisites_(prerequisites_of(kernel)) {
  prepare_expressions();
}

void NodePrinter::prepare_expressions() {
  for (const kir::Node& node : kernel_.nodes) {
    Expr expr = lanes_.apply(node.expr);
    if (node.kind == Kind::in_range) {
      // An aligned run of lanes is inside or outside an aligned range as a whole.
      const auto start = lanes_.start_of_run(expr);
      if (start && lanes_.alignment_of(*start) == lanes_.width &&
          lanes_.alignment_of(node.limit) == lanes_.width) {
        expr = *start;
      }
    }
    bool varies = std::any_of(node.args.begin(), node.args.end(), [&](NodeId arg) { return varies_[arg]; });
    if (node.kind == Kind::reduce) {
      varies = !reduces_lanes_;
    } else if (node.kind == Kind::bind_index) {
      if (varies && !expr.is_constant()) lanes_.varying.push_back(expr);
    } else {
      varies = varies || node.kind == Kind::anchor || lanes_.varies(expr);
    }
    exprs_.push_back(expr);
    varies_.push_back(varies);
  }
}

std::vector<NodeId> NodePrinter::missing(std::span<const NodeId> roots) const {
  std::vector<NodeId> found;
  std::vector<bool> seen(kernel_.nodes.size());
  std::vector<NodeId> pending(roots.begin(), roots.end());
  while (!pending.empty()) {
    const NodeId id = pending.back();
    pending.pop_back();
    if (seen[id] || scope_.values.contains(id)) continue;
    seen[id] = true;
    found.push_back(id);
    if (!scope_.supplied.contains(id))
      pending.insert(pending.end(), prerequisites_[id].begin(), prerequisites_[id].end());
  }
  std::sort(found.begin(), found.end());
  return found;
}

std::vector<NodeId> NodePrinter::inputs_of(const kir::Store& store) const {
  std::vector<NodeId> inputs = binders_of(kernel_, store.offset);
  inputs.push_back(store.value);
  if (store.guard != kir::kNone) inputs.push_back(store.guard);
  return inputs;
}

std::string NodePrinter::value(NodeId id) {
  if (!scope_.values.contains(id)) {
    for (const NodeId needed : missing({&id, 1})) emit(needed);
  }
  return scope_.values.at(id);
}

void NodePrinter::emit(NodeId id) {
  const kir::Node& node = kernel_.nodes[id];
  if (node.kind == Kind::bind_index) {
    const std::string index = indices_.declare("UIndex", binding(id), varies(id));
    if (!node.expr.is_constant()) indices_.names()[node.expr] = index;
    set_value(id, index);
  } else {
    set_value(id, indices_.declare(value_type(node.type), operation(id), varies(id)));
  }
}

std::string NodePrinter::operation(NodeId id) {
  const kir::Node& node = kernel_.nodes[id];
  switch (node.kind) {
    case Kind::constant: return literal(node);
    case Kind::index:
      return node.expr.has_index() ? indices_.print_signed(exprs_[id]) : arguments_.integer(node.expr);
    case Kind::in_range: {
      const std::string position = indices_.print_signed(exprs_[id]);
      return format("{0} >= 0 && {0} < {1}", position, indices_.print_signed(node.limit));
    }
    case Kind::load: {
      const auto supplied = scope_.supplied.find(id);
      const std::string raw = supplied != scope_.supplied.end()
                                  ? supplied->second
                                  : indices_.declare(raw_type(id), read(id), false);
      supply(id, raw);
      return format("widen({}{})", raw, varies(id) ? "[l]" : "");
    }
    case Kind::apply: return application(node);
    case Kind::convert:
      if (const NodeId from = node.args[0];
          node.via == DType::f32 && varies(from) && scope_.supplied.contains(from) &&
          (kernel_.nodes[from].type == DType::i8 || kernel_.nodes[from].type == DType::u8)) {
        return format("lane_to_f32({}, l)", scope_.supplied.at(from));
      }
      return format("convert<{}>(widen(convert<{}>({})))", value_type(node.type), value_type(node.via),
                    value(node.args[0]));
    case Kind::bitcast:
      if (node.via == DType::f8e4m3fn) return format("e4m3_code({})", value(node.args[0]));
      if (node.as == DType::f8e4m3fn) return format("widen(e4m3{{{}}})", value(node.args[0]));
      return format("widen(bit_cast<{}>(narrow<{}>({})))", stored_type(node.as), stored_type(node.via),
                    value(node.args[0]));
    case Kind::anchor: return format("anchor[{}][l]", node.integer);
    default: assertion_failed("a node that can be printed here", __FILE_NAME__, __LINE__);
  }
}

std::string NodePrinter::application(const kir::Node& node) {
  std::vector<std::string> operands;
  for (const NodeId arg : node.args) operands.push_back(value(arg));
  if (!is_float(node.type)) {
    if (node.fn == Fn::floor || node.fn == Fn::ceil || node.fn == Fn::round) return operands[0];
    if (needs_float(node.fn))
      return format("convert<{}>(fn::{}(f64({})))", value_type(node.type), node.fn, operands[0]);
  }
  return format("fn::{}({})", node.fn, join(operands));
}

std::string NodePrinter::binding(NodeId id) {
  const kir::Node& node = kernel_.nodes[id];
  std::string flag = "nullptr, false";
  if (node.buffer != kir::kNone) {
    // The flag's position is an argument so that layers share one source.
    flag = format("{} + {}, {}", arguments_.pointer(node.buffer), arguments_.integer(node.integer),
                  varies(id) && lanes_.ragged ? "l < count" : "true");
  }
  return format("UIndex(checked_index({}, {}, {}))", value(node.args[0]), indices_.print_signed(node.limit),
                flag);
}

/// An index into nothing is replaced by 0, which is no more in range.
std::vector<std::string> NodePrinter::bounds_guards(Expr offset) {
  std::vector<std::string> guards;
  for (const NodeId binder : binders_of(kernel_, offset)) {
    const Expr limit = kernel_.nodes[binder].limit;
    if (!provably_le(1, limit)) guards.push_back(format("{} > 0", indices_.print_signed(limit)));
  }
  return guards;
}

std::optional<Expr> NodePrinter::start_of_run(NodeId load) const {
  const kir::Node& node = kernel_.nodes[load];
  return node.args.empty() || !varies(node.args[0]) ? lanes_.start_of_run(exprs_[load]) : std::nullopt;
}

std::string NodePrinter::raw_type(NodeId load) const {
  const std::string_view element = stored_type(plan_.buffers[kernel_.nodes[load].buffer].type);
  if (!varies(load)) return std::string(element);
  return format("{}<{}, kWidth>", start_of_run(load) ? "Packed" : "Vec", element);
}

std::string NodePrinter::read(NodeId load) {
  const kir::Node& node = kernel_.nodes[load];
  const kir::Buffer& buffer = plan_.buffers[node.buffer];
  for (const NodeId needed : prerequisites_[load]) value(needed);
  const std::string pointer = arguments_.pointer(node.buffer);
  std::vector<std::string> guards = bounds_guards(node.expr);
  if (buffer.elements == 0) guards.emplace_back("false");
  if (!node.args.empty()) guards.push_back(value(node.args[0]));

  if (const auto start = start_of_run(load)) {
    const std::string code =
        format("load_first<kWidth, {}, {}>({} + {}, {})", lanes_.alignment_of(*start), buffer.is_constant(),
               pointer, indices_.print_offset(*start), lanes_.ragged ? "count" : "kWidth");
    return guarded(guards, code, raw_type(load));
  }
  const std::string element =
      format("load_one<{}>({} + {})", buffer.is_constant(), pointer, indices_.print_offset(exprs_[load]));
  if (!varies(load)) return guarded(guards, element, stored_type(buffer.type));
  if (lanes_.ragged) guards.emplace_back("l < count");
  const std::string name = indices_.fresh_name("gathered");
  writer_.line("{} {};", raw_type(load), name);
  writer_.line("GK_LANES {}[l] = {};", name, guarded(guards, element, stored_type(buffer.type)));
  return name;
}

std::string NodePrinter::stored_vector(const kir::Store& store) {
  const auto saturation = as_saturation(kernel_, store.value);
  const NodeId id = saturation ? saturation->operand : store.value;
  std::string lanes = value(id);
  if (!varies(id) || kernel_.nodes[id].kind == Kind::reduce) {
    lanes = indices_.declare(value_type(kernel_.nodes[id].type), lanes, true);
  }
  return format("{}{}>({})", saturation ? format("saturate_all<{}, ", saturation->type) : "narrow_all<",
                stored_type(plan_.buffers[store.buffer].type), lanes.substr(0, lanes.find('[')));
}

std::string NodePrinter::merge(const kir::Store& store, const std::string& address) {
  const DType type = plan_.buffers[store.buffer].type;
  if (store.combine == Fn::add && (type == DType::f32 || type == DType::f64 || type == DType::i32)) {
    return format("atomic_add({}, {});", address, value(store.value));
  }
  return format("merge_into({}, {}, {});", address, value(store.value), merge_of(*store.combine));
}

void NodePrinter::write(const kir::Store& store, bool in_lanes) {
  for (const NodeId needed : inputs_of(store)) value(needed);
  const kir::Buffer& buffer = plan_.buffers[store.buffer];
  if (buffer.elements == 0) return;
  const std::string pointer = arguments_.pointer(store.buffer);
  const Expr offset = lanes_.apply(store.offset);
  std::vector<std::string> guards = bounds_guards(store.offset);
  if (store.guard != kir::kNone) guards.push_back(value(store.guard));
  const bool by_lane = store.combine || (store.guard != kir::kNone && varies(store.guard));
  std::string statement;
  const auto start = in_lanes && !by_lane ? lanes_.start_of_run(offset) : std::nullopt;
  if (start) {
    const std::string vector = stored_vector(store);
    statement =
        format("{}<{}>({} + {}, {}{});", lanes_.ragged ? "store_first" : "store", lanes_.alignment_of(*start),
               pointer, indices_.print_offset(*start), vector, lanes_.ragged ? ", count" : "");
  } else {
    const std::string position = indices_.print_offset(offset);
    statement = store.combine ? merge(store, format("{} + {}", pointer, position))
                              : format("{}[{}] = narrow<{}>({});", pointer, position,
                                       stored_type(buffer.type), value(store.value));
    if (in_lanes && lanes_.ragged) guards.emplace_back("l < count");
  }
  if (!guards.empty()) statement = format("if ({}) {}", join(guards, " && "), statement);
  writer_.add(in_lanes && !start ? "GK_LANES " + statement : statement);
}

void NodePrinter::block(std::string_view head, const std::function<void()>& body) {
  const Scope outer = scope_;
  const IndexPrinter::Names outer_names = indices_.names();
  writer_.open(head);
  body();
  writer_.close();
  scope_ = outer;
  indices_.names() = outer_names;
}

}  // namespace gk::gpu
