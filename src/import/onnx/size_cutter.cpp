#include "import/onnx/size_cutter.h"

#include <algorithm>

namespace gk::onnx {
namespace {

constexpr int max_terms = 400;

/// Counts the expression as a tree, and stops when the budget is spent.
bool fits(Expr expr, int& budget) {
  if (--budget < 0) return false;
  const std::span<const Expr> operands = expr.operands();
  return std::all_of(operands.begin(), operands.end(), [&](Expr part) { return fits(part, budget); });
}

bool is_simple(Expr size) {
  int budget = max_terms;
  return fits(size, budget);
}

bool are_simple(const Dims& sizes) { return std::all_of(sizes.begin(), sizes.end(), is_simple); }

}  // namespace

ir::Value SizeCutter::simplified(ops::Builder& b, ir::Value value) {
  if (value->is(ir::Op::dim_value) && !are_simple(value->attributes.dims("values"))) {
    ir::Attributes attributes = value->attributes;
    attributes.set({"values", cut(b, attributes.dims("values"))});
    return b.make(ir::Op::dim_value, {}, attributes);
  }
  return are_simple(value->dims()) ? value : b.reshape(value, cut(b, value->dims()));
}

Dims SizeCutter::cut(ops::Builder& b, Dims sizes) {
  for (Expr& size : sizes) {
    if (is_simple(size)) continue;
    const auto [known, is_new] = symbols_.try_emplace(size);
    if (is_new) {
      known->second = Expr::fresh("size", size.range(), size.hint());
      b.make(ir::Op::read_size, {b.size_value(size)}, {{"defines", Dims{known->second}}});
    }
    size = known->second;
  }
  return sizes;
}

}  // namespace gk::onnx
