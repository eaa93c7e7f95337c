// Operators that work along axes. Each moves those axes last and treats what they span as a row.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "ref/elements.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

using ir::Fn;
template <class Number>
using Row = std::vector<Number>;

constexpr double infinity = std::numeric_limits<double>::infinity();

/// Makes a tensor, whose shape differs from that of `x` only on `axes`, by calling `change` on each row.
template <class Number>
Tensor change_rows(const Tensor& x, const Ints& axes, DType type, const Ints& shape,
                   const std::function<void(Row<Number>&)>& change) {
  Ints order(shape.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::int64_t axis) { return std::count(axes.begin(), axes.end(), axis) > 0; });
  const std::size_t lead = order.size();
  order.insert(order.end(), axes.begin(), axes.end());
  Ints moved_shape;
  Ints inverse(order.size());
  for (const std::int64_t axis : order) {
    inverse[axis] = std::ssize(moved_shape);
    moved_shape.push_back(shape[axis]);
  }

  const Tensor source = permuted(x, order);
  Tensor result(type, moved_shape);
  const std::int64_t length = span_size(source.shape(), lead, order.size());
  const std::int64_t new_length = span_size(moved_shape, lead, order.size());
  for_ranges(span_size(moved_shape, 0, lead), 8 * length, [&](std::int64_t first, std::int64_t last) {
    Row<Number> row;
    for (std::int64_t i = first; i < last; ++i) {
      row.resize(length);
      load(source, i * length, length, row.data());
      change(row);
      store(result, i * new_length, new_length, row.data());
    }
  });
  return permuted(result, inverse);
}

template <class Number>
Tensor change_rows(const Call& call, const Ints& axes, const std::function<void(Row<Number>&)>& change) {
  return change_rows(call.inputs[0], axes, call.instruction.dtype(), call.shape(), change);
}

/// The reduction of nothing.
template <class Number>
Number identity(Fn fn, DType type) {
  if (fn == Fn::add) return 0;
  if (fn == Fn::mul) return 1;
  if (type == DType::boolean) return fn == Fn::min ? 1 : 0;
  Tensor limit(is_float(type) ? DType::f64 : type, {});
  limit.set(0, fn == Fn::min ? infinity : -infinity);
  return load<Number>(limit, 0, 1)[0];
}

template <class Number>
Tensor reduce_as(const Call& call) {
  const Fn fn = call.attributes().fn();
  const DType type = call.inputs[0].type();
  const auto start = identity<Number>(fn, type);
  return change_rows<Number>(call, call.attributes().ints("axes"), [&](Row<Number>& row) {
    Number total = start;
    for (const Number value : row) total = apply(fn, type, total, value);
    row.assign(1, total);
  });
}

template <class Number>
Tensor scan_as(const Call& call) {
  const Fn fn = call.attributes().fn();
  const DType type = call.inputs[0].type();
  return change_rows<Number>(call, {call.attributes().integer("axis")}, [&](Row<Number>& row) {
    for (std::size_t i = 1; i < row.size(); ++i) row[i] = apply(fn, type, row[i - 1], row[i]);
  });
}

template <class Number>
Tensor topk_as(const Call& call) {
  const DType type = call.inputs[0].type();
  const std::int64_t axis = call.attributes().integer("axis");
  const std::int64_t k = call.shape()[axis];
  const bool largest = call.attributes().flag("largest");
  // NaN sorts above everything.
  const auto below = [type](Number a, Number b) {
    return apply(Fn::less, type, a, b) != 0 || (std::isnan(b) && !std::isnan(a));
  };
  return change_rows<Number>(call, {axis}, [&](Row<Number>& row) {
    Ints order(row.size());
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + k, order.end(), [&](std::int64_t i, std::int64_t j) {
      if (below(row[i], row[j])) return !largest;
      return below(row[j], row[i]) ? largest : i < j;
    });
    row.assign(order.begin(), order.end());
  });
}

double maximum(const Row<double>& row) {
  double highest = -infinity;
  for (const double value : row) highest = apply(Fn::max, DType::f64, highest, value);
  return highest;
}

void softmax_row(Row<double>& row) {
  const double highest = maximum(row);
  double total = 0;
  for (double& value : row) total += value = std::exp(value - highest);
  for (double& value : row) value /= total;
}

void normalize_row(Row<double>& row, double epsilon, bool center) {
  const auto count = static_cast<double>(row.size());
  const double mean = center ? std::accumulate(row.begin(), row.end(), 0.0) / count : 0;
  for (double& value : row) value -= mean;
  const double variance = std::inner_product(row.begin(), row.end(), row.begin(), 0.0) / count;
  const double deviation = std::sqrt(variance + epsilon);
  for (double& value : row) value /= deviation;
}

/// Computes one head of one batch item; `head` counts through both.
void attend(const Call& call, std::int64_t head, Tensor& result) {
  const Ints& shape = call.inputs[0].shape();
  const std::int64_t queries = shape[2];
  const std::int64_t depth = shape[3];
  const std::int64_t keys = call.inputs[1].shape()[2];
  const std::int64_t width = result.shape()[3];
  const std::int64_t key_head = head / (shape[1] / call.inputs[1].shape()[1]);
  const double scale = call.attributes().real("scale");
  const double softcap = call.attributes().has("softcap") ? call.attributes().real("softcap") : 0;
  const auto reach = [&](const char* side) {
    return call.attributes().has(side) ? call.attributes().integer(side) : queries + keys;
  };
  const std::int64_t behind = reach("behind");
  const std::int64_t ahead = call.attributes().flag("causal") ? 0 : reach("ahead");
  const bool zero_masked = call.attributes().flag("zero_masked");
  const auto k = load<double>(call.inputs[1], key_head * keys * depth, keys * depth);
  const auto v = load<double>(call.inputs[2], key_head * keys * width, keys * width);

  for (std::int64_t i = 0; i < queries; ++i) {
    const std::int64_t row = head * queries + i;
    const auto q = load<double>(call.inputs[0], row * depth, depth);
    Row<double> scores(keys);
    for (std::size_t term = 3; term < call.inputs.size() && keys > 0; ++term) {
      const auto bias = load<double>(call.inputs[term], row * keys % call.inputs[term].size(), keys);
      for (std::int64_t j = 0; j < keys; ++j) scores[j] += bias[j];
    }
    for (std::int64_t j = 0; j < keys; ++j) {
      const double score = scale * std::inner_product(q.begin(), q.end(), k.begin() + j * depth, 0.0);
      scores[j] += softcap > 0 ? softcap * std::tanh(score / softcap) : score;
      const std::int64_t distance = j - (i + keys - queries);
      if (distance > ahead || distance < -behind) scores[j] = -infinity;
    }
    Row<double> mixed(width);
    if (!zero_masked || maximum(scores) != -infinity) {
      softmax_row(scores);
      for (std::int64_t j = 0; j < keys; ++j) {
        for (std::int64_t e = 0; e < width; ++e) mixed[e] += scores[j] * v[j * width + e];
      }
    }
    store(result, row * width, width, mixed.data());
  }
}

}  // namespace

Tensor reduce(const Call& call) {
  return is_float(call.inputs[0].type()) ? reduce_as<double>(call) : reduce_as<std::int64_t>(call);
}

Tensor scan(const Call& call) {
  return is_float(call.inputs[0].type()) ? scan_as<double>(call) : scan_as<std::int64_t>(call);
}

Tensor topk(const Call& call) {
  return is_float(call.inputs[0].type()) ? topk_as<double>(call) : topk_as<std::int64_t>(call);
}

Tensor softmax(const Call& call) {
  return change_rows<double>(call, {call.attributes().integer("axis")}, softmax_row);
}

Tensor norm(const Call& call) {
  const ir::Attributes& attributes = call.attributes();
  const double epsilon = attributes.real("epsilon");
  const bool center = attributes.flag("center");
  const auto normalize = [&](Row<double>& row) { normalize_row(row, epsilon, center); };
  if (!attributes.has("groups")) return change_rows<double>(call, attributes.ints("axes"), normalize);
  const Ints& shape = call.inputs[0].shape();
  const std::int64_t groups = attributes.integer("groups");
  const Ints grouped{shape[0] * groups, span_size(shape, 1, shape.size()) / groups};
  return change_rows<double>(call.inputs[0].reshaped(grouped), {1}, call.instruction.dtype(), grouped,
                             normalize)
      .reshaped(shape);
}

Tensor attention(const Call& call) {
  Tensor result = call.allocate();
  const std::int64_t cost = span_size(result.shape(), 2, 4) * call.inputs[1].shape()[2];
  for_ranges(span_size(result.shape(), 0, 2), cost, [&](std::int64_t first, std::int64_t last) {
    for (std::int64_t head = first; head < last; ++head) attend(call, head, result);
  });
  return result;
}

}  // namespace gk::ref
