#include "import/aten/complex.h"

#include <algorithm>
#include <set>

#include "ops/builders/elementwise.h"
#include "ops/builders/shape.h"
#include "ops/builders/signal.h"
#include "ops/builders/slicing.h"

namespace gk::aten {
namespace {

using Kind = Term::Kind;

bool is_complex(const Scope& scope, const Term& term) {
  return term.kind == Kind::complex || scope.imaginary(term) != nullptr ||
         std::ranges::any_of(term.items, [&](const Term& item) { return is_complex(scope, item); });
}

Term real_part(const Term& term) { return term.kind == Kind::complex ? term.items.at(0) : term; }

Term imaginary_part(Node& n, Term term) {
  if (term.kind == Kind::complex) return term.items.at(1);
  if (Value part = n.scope.imaginary(term)) return n.scope.hold(part);
  if (term.kind == Kind::tensor) return n.scope.hold(n.b.full(n.scope.value(n.b, term)->dims(), n.type(), 0));
  if (term.kind != Kind::list) return {.kind = Kind::integer};
  for (Term& item : term.items) item = imaginary_part(n, item);
  return term;
}

/// An argument in the type of the result's parts.
Parts operand(Node& n, std::string_view name = "self") {
  const auto part = [&](const Term& term) { return n.b.convert(n.scope.value(n.b, term), n.type()); };
  return {part(real_part(n.argument(name))), part(imaginary_part(n, n.argument(name)))};
}

/// The real operator, on the real part of each of the arguments `names`, or on the imaginary part of those
/// that are in `imaginary`.
Values on_parts(Node& n, const Operator& op, const std::set<std::string_view>& names,
                const std::set<std::string_view>& imaginary) {
  Call call = n.call;
  for (auto& [name, term] : call.arguments) {
    if (names.contains(name)) term = imaginary.contains(name) ? imaginary_part(n, term) : real_part(term);
  }
  Node node{call, n.scope, n.b};
  return op(node);
}

/// These move, choose or add elements, and so treat the two parts alike.
bool is_linear(const std::string& op) {
  static const std::string names =
      " _reshape_alias _to_copy _unsafe_index.Tensor _unsafe_view add.Scalar add.Tensor alias cat clone"
      " constant_pad_nd copy cumsum detach diagonal embedding empty.memory_format empty_like empty_permuted"
      " empty_strided expand fill.Scalar fill.Tensor flip full full_like gather index.Tensor index_put"
      " index_select lift_fresh_copy masked_fill.Scalar masked_fill.Tensor mean mean.dim neg"
      " new_empty new_full new_zeros permute prims.convert_element_type repeat roll scalar_tensor"
      " scatter.src scatter_add select.int select_scatter slice.Tensor slice_scatter split.Tensor"
      " split_with_sizes squeeze squeeze.dim squeeze.dims sub.Scalar sub.Tensor sum sum.dim_IntList t"
      " transpose.int tril triu unbind.int unfold unsqueeze view where.self zeros zeros_like ";
  return names.find(' ' + op + ' ') != std::string::npos;
}

std::vector<Parts> linear(Node& n, const Operator& op) {
  static const std::set<std::string_view> elements{"a",   "fill_value", "other", "s",      "self",
                                                   "src", "tensors",    "value", "values", "weight"};
  if (n.type() == DType::boolean) fail(ErrorKind::unsupported, "it takes the truth of complex numbers");
  const Values real = on_parts(n, op, elements, {});
  if (!n.result().is_complex) return {{real.at(0)}};
  const Values imaginary = on_parts(n, op, elements, elements);
  std::vector<Parts> results;
  for (std::size_t i = 0; i < real.size(); ++i) results.push_back({real[i], imaginary.at(i)});
  return results;
}

Parts product(Node& n, const Operator& op) {
  const std::string_view other = n.has("other") ? "other" : "mat2";
  const auto term = [&](const std::set<std::string_view>& imaginary) {
    return on_parts(n, op, {"self", other}, imaginary).at(0);
  };
  if (!is_complex(n.scope, n.argument(other))) return {term({}), term({"self"})};
  if (!is_complex(n.scope, n.argument("self"))) return {term({}), term({other})};
  return {n.b.sub(term({}), term({"self", other})), n.b.add(term({"self"}), term({other}))};
}

/// A number over its larger part, so that its squares neither overflow nor vanish.
struct Scaled {
  Scaled(Builder& b, Parts z)
      : scale(b.map(Fn::max, {b.map(Fn::abs, {z.real}), b.map(Fn::abs, {z.imaginary})})),
        unit{b.div(z.real, scale), b.div(z.imaginary, scale)},
        square(b.add(b.mul(unit.real, unit.real), b.mul(unit.imaginary, unit.imaginary))) {}

  Value scale;
  Parts unit;
  Value square;  ///< Of the unit's magnitude.
};

Parts magnitude(Node& n) {
  Builder& b = n.b;
  const Scaled z(b, operand(n));
  // Only 0 and infinity are their own doubles, and they have no unit.
  Value is_extreme = b.map(Fn::equal, {z.scale, b.add(z.scale, z.scale)});
  return {b.select(is_extreme, z.scale, b.mul(z.scale, b.map(Fn::sqrt, {z.square})))};
}

Parts quotient(Node& n) {
  Builder& b = n.b;
  const Parts x = operand(n);
  const Parts y = operand(n, "other");
  if (!is_complex(n.scope, n.argument("other"))) return {b.div(x.real, y.real), b.div(x.imaginary, y.real)};
  const Scaled z(b, y);
  Value real = b.add(b.mul(x.real, z.unit.real), b.mul(x.imaginary, z.unit.imaginary));
  Value imaginary = b.sub(b.mul(x.imaginary, z.unit.real), b.mul(x.real, z.unit.imaginary));
  Value divisor = b.mul(z.square, z.scale);
  return {b.div(real, divisor), b.div(imaginary, divisor)};
}

Parts polar(Builder& b, Value length, Value angle) {
  return {b.mul(length, b.map(Fn::cos, {angle})), b.mul(length, b.map(Fn::sin, {angle}))};
}

Parts exponential(Node& n) {
  const Parts z = operand(n);
  return polar(n.b, n.b.map(Fn::exp, {z.real}), z.imaginary);
}

Parts conjugate(Node& n) {
  const Parts z = operand(n);
  return {z.real, n.b.map(Fn::neg, {z.imaginary})};
}

Parts from_reals(Node& n) {
  Value real = n.tensor("real");
  Value imaginary = n.tensor("imag");
  return {n.b.broadcast(real, n.dims()), n.b.broadcast(imaginary, n.dims())};
}

/// Over the axes "dim". In a one-sided spectrum, the last of them is the halved one.
Parts fourier_transform(Node& n) {
  Builder& b = n.b;
  const bool gives_reals = n.has("last_dim_size");
  const bool inverse = gives_reals || (n.has("forward") && !n.flag("forward"));
  Value x = is_complex(n.scope, n.argument("self")) ? interleave(b, operand(n)) : b.unsqueeze(n.tensor(), -1);
  Ints axes = ops::normalize_axes(n.ints("dim"), x->rank() - 1);
  const std::int64_t halved = axes.empty() || !(gives_reals || n.flag("onesided")) ? -1 : axes.back();
  if (!gives_reals) std::ranges::reverse(axes);
  Expr count = 1;
  for (const std::int64_t axis : axes) {
    const Expr length = gives_reals && axis == halved ? n.size("last_dim_size") : x->dim(axis);
    x = ops::move_axis(b, ops::dft(b, ops::move_axis(b, x, axis, -2), length, inverse, axis == halved), -2,
                       axis);
    count = count * length;
  }
  // PyTorch divides by 1, the root of the count or the count. An inverse has done the last already.
  const double power = (inverse ? 1 : 0) - n.real("normalization") / 2;
  if (power != 0) {
    Value factor = ops::map_scalar(b, Fn::pow, b.convert(b.size_value(count), DType::f64), power);
    x = b.mul(x, b.convert(factor, compute_type(x->dtype())));
  }
  return gives_reals ? Parts{b.squeeze(x, -1)} : deinterleave(b, x);
}

}  // namespace

bool is_complex(const Node& node) {
  return std::ranges::any_of(node.call.arguments,
                             [&](const auto& entry) { return is_complex(node.scope, entry.second); }) ||
         std::ranges::any_of(node.call.results,
                             [](const auto& result) { return result && result->is_complex; });
}

std::string_view complex_operator_names() {
  return "_conj _conj_physical _fft_c2c _fft_c2r _fft_r2c complex polar view_as_complex view_as_real";
}

std::vector<Parts> import_complex(Node& node, const Operator* real_form) {
  static const std::map<std::string_view, Parts (*)(Node&)> rules{
      {"_conj", conjugate},
      {"_conj_physical", conjugate},
      {"_fft_c2c", fourier_transform},
      {"_fft_c2r", fourier_transform},
      {"_fft_r2c", fourier_transform},
      {"abs", magnitude},
      {"complex", from_reals},
      {"div.Scalar", quotient},
      {"div.Tensor", quotient},
      {"exp", exponential},
      {"polar", [](Node& n) { return polar(n.b, n.tensor("abs"), n.tensor("angle")); }},
      {"view_as_complex", [](Node& n) { return deinterleave(n.b, n.tensor()); }},
      {"view_as_real", [](Node& n) { return Parts{interleave(n.b, operand(n))}; }},
  };
  static const std::set<std::string_view> products{"bmm", "matmul", "mm", "mul.Scalar", "mul.Tensor"};
  const std::string& op = node.call.op;
  if (const auto rule = rules.find(op); rule != rules.end()) return {rule->second(node)};
  if (real_form != nullptr && products.contains(op)) return {product(node, *real_form)};
  if (real_form != nullptr && is_linear(op)) return linear(node, *real_form);
  fail(ErrorKind::unsupported, "graphkiln has it only for real numbers");
}

Value interleave(Builder& b, Parts z) { return ops::stack(b, {z.real, z.imaginary}, -1); }

Parts deinterleave(Builder& b, Value pairs) {
  return {ops::select_index(b, pairs, -1, 0), ops::select_index(b, pairs, -1, 1)};
}

}  // namespace gk::aten
