#include "api/same_graph.h"

#include <algorithm>
#include <cstring>

namespace gk::api {
namespace {

class Comparison {
 public:
  bool same(const ir::Module& first, const ir::Module& second) {
    std::vector<ir::Value> twins(second.id_limit());
    const auto are_twins = [&](ir::Value a, ir::Value b) { return twins[b->id] == a; };
    const auto pair = [&](ir::Value a, ir::Value b) {
      twins[b->id] = a;
      return std::ranges::equal(a->inputs, b->inputs, are_twins) && same(*a, *b);
    };
    return std::ranges::equal(in_order(first), in_order(second), pair) &&
           std::ranges::equal(first.outputs(), second.outputs(), are_twins, &ir::Output::value,
                              &ir::Output::value);
  }

 private:
  /// The inputs of a program go by name, and those of a body by position.
  ir::Values in_order(const ir::Module& module) const {
    ir::Values values = module.sorted();
    const auto name = [](ir::Value parameter) { return parameter->attributes.text("name"); };
    if (!in_body_) std::ranges::sort(std::span(values).first(module.parameters().size()), {}, name);
    return values;
  }

  /// Two symbols that are both new are taken for each other.
  bool same(Expr a, Expr b) {
    const bool are_new = a.kind() == Expr::Kind::symbol && b.kind() == Expr::Kind::symbol &&
                         std::ranges::none_of(renamed_, [&](const auto& known) {
                           return known.first == b || known.second == a;
                         });
    if (are_new) renamed_.emplace_back(b, a);
    return a == substitute(b, renamed_);
  }

  bool same(const Dims& a, const Dims& b) {
    return std::ranges::equal(a, b, [&](Expr x, Expr y) { return same(x, y); });
  }

  bool same(const ir::Attributes::Entry& a, const ir::Attributes& others) {
    const auto b = std::ranges::find(others.entries(), a.name, &ir::Attributes::Entry::name);
    if (b == others.entries().end() || a.value.index() != b->value.index()) return false;
    if (const auto* size = std::get_if<Expr>(&a.value)) return same(*size, std::get<Expr>(b->value));
    if (const auto* sizes = std::get_if<Dims>(&a.value)) return same(*sizes, std::get<Dims>(b->value));
    return a.value == b->value;
  }

  bool same(const ir::Instruction& a, const ir::Instruction& b) {
    return a.op == b.op && a.dtype() == b.dtype() &&
           a.attributes.entries().size() == b.attributes.entries().size() &&
           std::ranges::equal(a.modules, b.modules,
                              [&](const auto& x, const auto& y) { return same_body(*x, *y); }) &&
           std::ranges::all_of(a.attributes.entries(),
                               [&](const auto& entry) {
                                 return (in_body_ && a.is(ir::Op::param)) || same(entry, b.attributes);
                               }) &&
           same(a.dims(), b.dims()) &&
           (!a.is(ir::Op::constant) || a.literal.size() == 0 ||
            std::memcmp(a.literal.data(), b.literal.data(), a.literal.bytes()) == 0);
  }

  bool same_body(const ir::Module& a, const ir::Module& b) {
    const bool outer = std::exchange(in_body_, true);
    const bool result = same(a, b);
    in_body_ = outer;
    return result;
  }

  Substitution renamed_;  ///< From the second module's symbols to the first's.
  bool in_body_ = false;
};

}  // namespace

bool same_graph(const ir::Module& first, const ir::Module& second) {
  return Comparison().same(first, second);
}

}  // namespace gk::api
