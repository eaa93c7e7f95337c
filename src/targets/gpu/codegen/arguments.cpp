#include "targets/gpu/codegen/arguments.h"

#include <algorithm>
#include <cmath>

namespace gk::gpu {
namespace {

/// Below 2^31 by enough that threads past the end of an axis stay in range too.
constexpr double kLargestNarrowIndex = 2.0e9;

template <class T>
std::size_t position_of(std::vector<T>& items, const T& item) {
  const auto position = static_cast<std::size_t>(std::find(items.begin(), items.end(), item) - items.begin());
  if (position == items.size()) items.push_back(item);
  return position;
}

/// A bound on the absolute value, over all values of the indices.
double magnitude(Expr expr, const Bindings& sizes) {
  if (!expr.has_index()) return std::abs(static_cast<double>(sizes(expr)));
  if (expr.kind() == Expr::Kind::index) return magnitude(expr.extent(), sizes);
  const auto operands = expr.operands();
  double result = magnitude(operands[0], sizes);
  for (const Expr operand : operands.subspan(1)) {
    const double next = magnitude(operand, sizes);
    switch (expr.kind()) {
      case Expr::Kind::sum: result += next; break;
      case Expr::Kind::product: result *= next; break;
      case Expr::Kind::div:
        result = operand.has_index() ? result : std::ceil(result / std::max(next, 1.0));
        break;
      default: result = std::max(result, next);
    }
  }
  return result;
}

}  // namespace

std::string Arguments::pointer(kir::BufferId buffer) {
  must_fit(plan_->buffers[buffer].elements);
  return format("args.b{}", position_of(buffers_, buffer));
}

std::string Arguments::integer(Expr value) { return format("args.n{}", position_of(integers_, value)); }

std::string Arguments::divisor(Expr value) { return format("args.d{}", position_of(divisors_, value)); }

void Arguments::must_fit(Expr expr) { position_of(limited_, expr); }

void Arguments::declare(Writer& writer) const {
  writer.open("struct Args");
  for (std::size_t i = 0; i < buffers_.size(); ++i) {
    writer.line("{}* b{};", stored_type(plan_->buffers[buffers_[i]].type), i);
  }
  for (std::size_t i = 0; i < integers_.size(); ++i) writer.line("i64 n{};", i);
  for (std::size_t i = 0; i < divisors_.size(); ++i) writer.line("Divisor d{};", i);
  if (buffers_.empty()) writer.add("i64 padding;");
  writer.close("};");
}

void Arguments::append(Launch& launch, const runtime::Frame& frame) const {
  for (const kir::BufferId buffer : buffers_) launch.append(frame.buffers[buffer]);
  for (const Expr value : integers_) launch.append(frame.sizes(value));
  for (const Expr divisor : divisors_) {
    const std::int64_t value = frame.sizes(divisor);
    launch.wide = launch.wide || value < 0;  // Only wide division knows signs.
    launch.append(make_divisor(value));
  }
  if (buffers_.empty()) launch.append(std::int64_t{0});
  for (const Expr expr : limited_) {
    launch.wide = launch.wide || magnitude(expr, frame.sizes) > kLargestNarrowIndex;
  }
}

}  // namespace gk::gpu
