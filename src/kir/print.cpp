// The text form of plans.
#include "base/format.h"
#include "kir/plan.h"

namespace gk::kir {
namespace {

using Kind = Node::Kind;

std::string buffer_name(const Plan& plan, BufferId id) {
  constexpr const char* kRoles[] = {"input", "output", "literal", "weight", "temp", "status"};
  if (id >= std::ssize(plan.buffers)) return "scratch";
  const Buffer& buffer = plan.buffers[id];
  return format("{}{}", kRoles[static_cast<int>(buffer.role)],
                buffer.role <= Buffer::Role::output ? buffer.index : id);
}

class Printer {
 public:
  explicit Printer(const Plan& plan) : plan_(plan) {}

  std::string operator()(const Loops& /*loops*/) const { return {}; }

  std::string operator()(const Matmul& matmul) const {
    const std::string operands = line("a", matmul.a) + line("b", matmul.b);
    const std::optional<Int4>& int4 = matmul.int4;
    if (!int4) return format("  matmul[parts={}]\n", matmul.parts) + operands;
    return format("  matmul[parts={},int4_group={}]\n", matmul.parts, int4->group) + operands +
           line("scales", int4->scales) + (int4->zeros ? line("zeros", *int4->zeros) : "");
  }

  std::string operator()(const Conv& conv) const {
    return format("  conv[strides={{{}}},dilations={{{}}},before={},after={},groups={}] -> {}\n",
                  join(conv.strides), join(conv.dilations), conv.before, conv.after, conv.groups, conv.out) +
           line("x", conv.x) + line("w", conv.w);
  }

  std::string operator()(const Attention& a) const {
    const std::string more = (a.softcap > 0 ? format(",softcap={}", a.softcap) : "") +
                             (a.behind ? format(",behind={}", *a.behind) : "") +
                             (a.ahead ? format(",ahead={}", *a.ahead) : "");
    return format("  attention[scale={},causal={},zero_masked={}{}]\n", a.scale, a.causal, a.zero_masked,
                  more) +
           line("q", a.q) + line("k", a.k) + line("v", a.v) + (a.bias ? line("bias", *a.bias) : "") +
           (a.key_bias ? line("key_bias", *a.key_bias) : "") + line("out", a.out);
  }

  std::string operator()(const GroupNorm& norm) const {
    return format("  group_norm[groups={},epsilon={}]\n", norm.groups, norm.epsilon) + line("x", norm.x) +
           moments_text(norm.moments);
  }

  std::string moments_text(const std::optional<Moments>& moments) const {
    if (!moments) return {};
    return format("    moments[columns={}] = {}\n", moments->columns, buffer_name(plan_, moments->buffer));
  }

  std::string operator()(const Sweep& sweep) const {
    std::string text = format("  {}[", sweep.op);
    if (sweep.op == ir::Op::scan) text += format("fn={},", sweep.fn);
    if (sweep.op == ir::Op::topk) text += format("largest={},", sweep.largest);
    text += format("axis={}]\n", sweep.axis) + line("x", sweep.x);
    for (const View& bound : sweep.bounds) text += line("bound", bound);
    return text + line("out", sweep.out);
  }

  std::string node_text(const Node& node) const {
    std::vector<std::string> names;
    for (const NodeId arg : node.args) names.push_back(format("%{}", arg));
    const std::string args = join(names);
    switch (node.kind) {
      case Kind::constant: return is_float(node.type) ? format("{}", node.real) : format("{}", node.integer);
      case Kind::index: return to_string(node.expr);
      case Kind::in_range: return format("0 <= {} < {}", node.expr, node.limit);
      case Kind::load:
        return format("{}[{}]{}", buffer_name(plan_, node.buffer), node.expr,
                      args.empty() ? "" : " if " + args);
      case Kind::apply: return format("{}({})", node.fn, args);
      case Kind::convert: return format("convert[{}]({})", node.via, args);
      case Kind::bitcast: return format("bitcast[{} as {}]({})", node.via, node.as, args);
      case Kind::bind_index: return format("bind {} < {} to {}", node.expr, node.limit, args);
      case Kind::reduce: return format("reduce[{}]({})", node.fn, args);
      default: return format("anchor[{}]", node.integer);
    }
  }

 private:
  std::string line(const char* role, const View& view) const {
    return format("    {} = {}{}, {}, {}, {}\n", role, buffer_name(plan_, view.buffer),
                  view.offset == 0 ? "" : format("+{}", view.offset), view.type, view.dims, view.strides);
  }

  const Plan& plan_;
};

std::string axes_text(const char* word, const std::vector<Axis>& axes) {
  std::vector<std::string> parts;
  for (const Axis& axis : axes)
    parts.push_back(axis.extent == 1 ? "1" : format("{} < {}", axis.variable, axis.extent));
  return parts.empty() ? "" : format(" {} {}", word, join(parts));
}

}  // namespace

std::string to_string(const Plan& plan, const Kernel& kernel) {
  const Printer printer(plan);
  std::string text =
      kernel.name + axes_text("for", kernel.axes) + axes_text("reducing", kernel.reduce_axes) + "\n";
  for (const Kernel& rows : kernel.prologue) {
    text += "  prologue ";
    for (const char letter : to_string(plan, rows))
      text += text.back() == '\n' ? format("  {}", letter) : std::string{letter};
  }
  text += std::visit(printer, kernel.anchor) + printer.moments_text(kernel.moments);
  for (std::size_t id = 0; id < kernel.nodes.size(); ++id) {
    text += format("  %{} = {} -> {}\n", id, printer.node_text(kernel.nodes[id]), kernel.nodes[id].type);
  }
  for (const Store& store : kernel.stores) {
    text += format("  {}[{}] {}= %{}{}\n", buffer_name(plan, store.buffer), store.offset,
                   store.combine ? to_string(*store.combine) : "", store.value,
                   store.guard == kNone ? "" : format(" if %{}", store.guard));
  }
  return text;
}

std::string to_string(const Plan& plan) {
  std::string text;
  for (std::size_t i = 0; i < plan.kernels.size(); ++i) {
    text += i < plan.setup_count ? format("setup {}: ", i) : format("kernel {}: ", i - plan.setup_count);
    text += to_string(plan, plan.kernels[i]);
  }
  return text;
}

}  // namespace gk::kir
