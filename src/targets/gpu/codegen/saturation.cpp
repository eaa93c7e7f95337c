#include "targets/gpu/codegen/saturation.h"

namespace gk::gpu {
namespace {

using kir::Fn;
using kir::NodeId;
using Kind = kir::Node::Kind;

bool applies(const kir::Node& node, Fn fn) { return node.kind == Kind::apply && node.fn == fn; }

/// The other operand, if the node is `fn` of a constant.
std::optional<NodeId> bounded_by(const kir::Kernel& kernel, NodeId id, Fn fn, double bound) {
  const kir::Node& node = kernel.nodes[id];
  if (!applies(node, fn)) return std::nullopt;
  for (const int side : {0, 1}) {
    const kir::Node& operand = kernel.nodes[node.args[side]];
    if (operand.kind == Kind::constant && operand.real == bound) return node.args[1 - side];
  }
  return std::nullopt;
}

/// The operand of a clamp to [low, high].
std::optional<NodeId> clamped(const kir::Kernel& kernel, NodeId id, double low, double high) {
  if (const auto inner = bounded_by(kernel, id, Fn::min, high))
    return bounded_by(kernel, *inner, Fn::max, low);
  if (const auto inner = bounded_by(kernel, id, Fn::max, low))
    return bounded_by(kernel, *inner, Fn::min, high);
  return std::nullopt;
}

}  // namespace

std::optional<Saturation> as_saturation(const kir::Kernel& kernel, NodeId id) {
  const kir::Node& node = kernel.nodes[id];
  if (node.kind == Kind::bitcast && node.via == DType::f8e4m3fn) {
    const auto operand = clamped(kernel, node.args[0], -max_value(node.via), max_value(node.via));
    return operand ? std::optional(Saturation{*operand, "e4m3"}) : std::nullopt;
  }
  if (node.kind != Kind::convert || (node.via != DType::i8 && node.via != DType::u8) ||
      kernel.nodes[node.args[0]].type != DType::f32) {
    return std::nullopt;
  }
  const double high = max_value(node.via);
  const kir::Node& rounded =
      kernel.nodes[clamped(kernel, node.args[0], high - 255, high).value_or(node.args[0])];
  if (!applies(rounded, Fn::round)) return std::nullopt;
  return Saturation{rounded.args[0], node.via == DType::i8 ? "i8" : "u8"};
}

}  // namespace gk::gpu
