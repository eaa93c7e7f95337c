#include "targets/cpu/anchors/requantization.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>

namespace gk::cpu {
namespace {

using ir::Fn;
using Kind = PostOpKind;
using NodeKind = kir::Node::Kind;

constexpr float kLargest = std::numeric_limits<float>::max();

bool is_byte(DType type) { return type == DType::u8 || type == DType::i8; }
Columns range_of(DType byte) { return byte == DType::u8 ? Columns{0, 255} : Columns{-128, 127}; }

template <class Operation>
Columns combined(const Columns& a, const Columns& b, Operation operation) {
  Columns result(std::max(a.size(), b.size()));
  for (std::size_t i = 0; i < result.size(); ++i) result[i] = operation(a[i % a.size()], b[i % b.size()]);
  return result;
}

// In these, an empty operand is a term that is not there.
Columns plus(const Columns& a, const Columns& b) {
  if (a.empty() || b.empty()) return a.empty() ? b : a;
  return combined(a, b, std::plus());
}
Columns times(const Columns& a, const Columns& b) {
  return a.empty() ? a : combined(a, b, std::multiplies());
}
Columns over(const Columns& a, const Columns& b) { return a.empty() ? a : combined(a, b, std::divides()); }

/// running * (the result of the chain so far) + weight * tensor + constant.
struct Form {
  Columns running;
  Columns weight;
  Columns constant;
  const Array* tensor = nullptr;
  int stage = 0;          ///< Of the chain, to which `running` refers.
  bool is_whole = false;  ///< Whether it is known to be an integer.

  bool is_constant() const { return running.empty() && tensor == nullptr; }
  bool is_scalar() const { return is_constant() && constant.size() == 1; }
};

/// Gathers linear arithmetic into one Form, and turns that into steps when something else is applied to it.
class Chainer {
 public:
  std::optional<Form> apply(Fn fn, const Form& a, const Form& b) {
    if (is_stale(a) || is_stale(b)) return std::nullopt;
    if (is_commutative(fn) && a.is_constant() && !b.is_constant()) return apply(fn, b, a);
    switch (fn) {
      case Fn::add: return sum(a, b);
      case Fn::sub: return sum(a, scaled(b, {-1}, times));
      case Fn::mul: return b.is_constant() ? std::optional(scaled(a, b.constant, times)) : std::nullopt;
      case Fn::div: return b.is_constant() ? std::optional(scaled(a, b.constant, over)) : std::nullopt;
      case Fn::relu: return then(a, {Kind::clip, {0, kLargest}}, a.is_whole);
      case Fn::max:
        return b.is_scalar() ? then(a, {Kind::clip, {b.constant[0], kLargest}}, false) : std::nullopt;
      case Fn::min:
        return b.is_scalar() ? then(a, {Kind::clip, {-kLargest, b.constant[0]}}, false) : std::nullopt;
      case Fn::round: return then(a, {Kind::round}, true);
      default: return std::nullopt;
    }
  }

  std::optional<Form> saturate(const Form& x, DType byte) {
    return x.is_whole ? then(x, {Kind::clip, range_of(byte)}, true) : std::nullopt;
  }

  std::optional<Chain> finish(const Form& result, DType type) {
    if (!emit(result) || (!is_byte(type) && clips_floats_)) return std::nullopt;
    const auto is_implied = [&](const PostOp& step) {
      return step.kind == Kind::round || (step.kind == Kind::clip && step.values[0] <= range_of(type)[0] &&
                                          step.values[1] >= range_of(type)[1]);
    };
    while (is_byte(type) && !chain_.steps.empty() && is_implied(chain_.steps.back())) chain_.steps.pop_back();
    return chain_;
  }

 private:
  bool is_stale(const Form& x) const { return !x.running.empty() && x.stage != stage_; }

  std::optional<Form> sum(const Form& a, const Form& b) const {
    if (a.tensor != nullptr && b.tensor != nullptr) return std::nullopt;
    const bool is_whole = a.is_whole && b.is_scalar() && b.constant[0] == std::round(b.constant[0]);
    return Form{plus(a.running, b.running),
                plus(a.weight, b.weight),
                plus(a.constant, b.constant),
                a.tensor != nullptr ? a.tensor : b.tensor,
                stage_,
                is_whole};
  }

  static Form scaled(const Form& x, const Columns& by, Columns (*scale)(const Columns&, const Columns&)) {
    return {scale(x.running, by), scale(x.weight, by), scale(x.constant, by), x.tensor, x.stage};
  }

  std::optional<Form> then(const Form& x, PostOp step, bool is_whole) {
    if (!emit(x)) return std::nullopt;
    clips_floats_ |= step.kind == Kind::clip && adds_floats_;
    chain_.steps.push_back(std::move(step));
    return Form{.running = {1}, .stage = ++stage_, .is_whole = is_whole};
  }

  void multiply(const Columns& factor) {
    if (factor != Columns{1}) chain_.steps.push_back({Kind::multiply, factor});
  }

  /// A tensor can only be added as it is, so its weight is divided out first and multiplied in afterwards.
  bool emit(Form x) {
    if (x.running.empty() || is_stale(x)) return false;
    constexpr float kLeastWeight = 1e-20F;
    Columns weight = x.tensor != nullptr ? x.weight : Columns{1};
    for (float& value : weight) value = std::abs(value) < kLeastWeight ? kLeastWeight : value;
    if (stage_ == 0) {
      chain_.scale = over(x.running, weight);
      chain_.bias = plus(over(std::exchange(x.constant, {}), weight), {0});
    } else {
      multiply(over(x.running, weight));
    }
    if (x.tensor != nullptr) {
      chain_.steps.push_back({Kind::add_tensor, {}, *x.tensor});
      adds_floats_ |= !is_byte(x.tensor->type);
      multiply(weight);
    }
    if (!x.constant.empty()) chain_.steps.push_back({Kind::add, x.constant});
    return true;
  }

  Chain chain_;
  int stage_ = 0;
  bool adds_floats_ = false;
  bool clips_floats_ = false;  ///< They may be NaN, which a clip does not pass on.
};

Form loaded(const Array& array, Buffers buffers) {
  if (array.dims.size() > 1) return {.weight = {1}, .tensor = &array};
  // Two unlike values stand for those that are not known yet.
  if (buffers.empty()) return {.constant = {2, 3}};
  Columns values(std::max<Index>(array.dims[0], 2));
  for (Index i = 0; i < std::ssize(values); ++i)
    values[i] =
        static_cast<float>(load_double(array.type, array.at(buffers, i % array.dims[0] * array.strides[0])));
  return {.constant = values};
}

/// Whether it is row-major over the kernel's axes, and of a type that oneDNN has everywhere.
bool is_whole_tensor(const Array& array) {
  const Ints dense = dense_strides(array.dims);
  for (std::size_t axis = 0; axis < dense.size(); ++axis) {
    if (array.dims[axis] > 1 && array.strides[axis] != dense[axis]) return false;
  }
  return is_byte(array.type) || array.type == DType::f32;
}

std::optional<Array> find_array(const Site& site, kir::BufferId buffer, Expr offset) {
  const std::optional<kir::View> view = kir::as_view(site.plan, site.kernel, buffer, offset);
  if (!view) return std::nullopt;
  Array array(*view, site.sizes);
  bool varies_by_row = false;
  for (std::size_t axis = 0; axis + 1 < array.dims.size(); ++axis)
    varies_by_row |= array.dims[axis] > 1 && array.strides[axis] != 0;
  if (varies_by_row || !site.plan.buffers[buffer].is_constant())
    return is_whole_tensor(array) ? std::optional(array) : std::nullopt;
  array.dims = {array.dims.back()};
  array.strides = {array.strides.back()};
  return is_coded(array.type) ? std::nullopt : std::optional(array);
}

}  // namespace

std::optional<Requantization> Requantization::match(const Site& site) {
  const kir::Kernel& kernel = site.kernel;
  if (kernel.stores.size() != 1) return std::nullopt;
  const std::optional<Array> out = find_array(site, kernel.stores[0].buffer, kernel.stores[0].offset);
  if (!out || out->dims.size() == 1) return std::nullopt;
  Requantization found;
  found.nodes_ = kernel.nodes;
  found.result_ = kernel.stores[0].value;
  found.out_ = *out;
  for (const kir::Node& node : kernel.nodes) {
    const std::optional<Array> array =
        node.kind == NodeKind::load ? find_array(site, node.buffer, node.expr) : Array();
    if (!array || (node.kind == NodeKind::load && !node.args.empty())) return std::nullopt;
    found.loads_.push_back(*array);
  }
  return found.evaluate({}) ? std::optional(found) : std::nullopt;
}

std::optional<Chain> Requantization::evaluate(Buffers buffers) const {
  Chainer chainer;
  std::vector<Form> forms;
  for (const kir::Node& node : nodes_) {
    std::optional<Form> form;
    if (node.kind == NodeKind::anchor) {
      form = Form{.running = {1}};
    } else if (node.kind == NodeKind::constant && node.type == DType::f32) {
      form = Form{.constant = {static_cast<float>(node.real)}};
    } else if (node.kind == NodeKind::load) {
      form = loaded(loads_[forms.size()], buffers);
    } else if (node.kind == NodeKind::apply && node.type == DType::f32) {
      form = chainer.apply(node.fn, forms[node.args[0]], forms[node.args.back()]);
    } else if (node.kind == NodeKind::convert && node.via == DType::f32) {
      form = forms[node.args[0]];
    } else if (node.kind == NodeKind::convert && is_byte(node.via) &&
               nodes_[node.args[0]].type == DType::f32) {
      form = chainer.saturate(forms[node.args[0]], node.via);
    }
    if (!form) return std::nullopt;
    forms.push_back(std::move(*form));
  }
  return chainer.finish(forms[result_], out_.type);
}

}  // namespace gk::cpu
