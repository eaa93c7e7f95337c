// Operators that pick elements: by value, by overlap, or by chance.
#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "ref/elements.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

/// It keeps to fp32, as other runtimes do: a near tie with the threshold decides which boxes survive.
struct Box {
  float top, left, bottom, right;

  /// From two opposite corners.
  static Box at(const Tensor& corners, std::int64_t index) {
    const auto get = [&](int i) { return static_cast<float>(corners.get(index * 4 + i)); };
    return {std::min(get(0), get(2)), std::min(get(1), get(3)), std::max(get(0), get(2)),
            std::max(get(1), get(3))};
  }
  float area() const { return std::max(bottom - top, 0.0F) * std::max(right - left, 0.0F); }
};

float intersection_over_union(const Box& a, const Box& b) {
  const float shared = Box{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                           std::min(a.right, b.right)}
                           .area();
  return shared > 0 ? shared / (a.area() + b.area() - shared) : 0;
}

/// The candidates that no earlier kept one hides.
Ints suppress(const Call& call, const std::vector<Box>& boxes, const Ints& candidates) {
  const std::int64_t limit = call.inputs[2].get_int(0);
  const double most_overlap = call.inputs[3].get(0);
  Ints kept;
  for (const std::int64_t i : candidates) {
    if (std::ssize(kept) >= limit) break;
    const auto hides = [&](std::int64_t j) {
      return intersection_over_union(boxes[i], boxes[j]) > most_overlap;
    };
    if (std::none_of(kept.begin(), kept.end(), hides)) kept.push_back(i);
  }
  return kept;
}

Ints best_first(const std::vector<double>& scores, double least_score) {
  Ints candidates;
  for (std::int64_t i = 0; i < std::ssize(scores); ++i) {
    if (scores[i] > least_score) candidates.push_back(i);
  }
  std::stable_sort(candidates.begin(), candidates.end(),
                   [&](std::int64_t i, std::int64_t j) { return scores[i] > scores[j]; });
  return candidates;
}

std::vector<Box> row_of_boxes(const Tensor& corners, std::int64_t row) {
  std::vector<Box> boxes(corners.shape()[1]);
  for (std::int64_t i = 0; i < std::ssize(boxes); ++i)
    boxes[i] = Box::at(corners, row * std::ssize(boxes) + i);
  return boxes;
}

Tensor mark_kept_boxes(const Call& call) {
  const Ints shape = call.shape();
  Ints marks(shape[0] * shape[1]);
  for (std::int64_t row = 0; row < shape[0]; ++row) {
    Ints candidates(std::clamp<std::int64_t>(call.inputs[1].get_int(row), 0, shape[1]));
    std::iota(candidates.begin(), candidates.end(), 0);
    for (const std::int64_t box : suppress(call, row_of_boxes(call.inputs[0], row), candidates))
      marks[row * shape[1] + box] = 1;
  }
  return Tensor::of_ints(DType::boolean, shape, marks);
}

/// In [0, 1), from 53 bits taken as NumPy takes them, so that a seed gives the numbers that it gives there.
double uniform(std::mt19937& engine) {
  const std::uint64_t high = engine() >> 5;
  const std::uint64_t low = engine() >> 6;
  return std::ldexp(static_cast<double>(high << 26 | low), -53);
}

void draw(std::mt19937& engine, bool normal, Tensor& result) {
  for (std::int64_t i = 0; i < result.size(); ++i) {
    if (normal) {
      const double radius = std::sqrt(-2 * std::log1p(-uniform(engine)));
      result.set(i, radius * std::cos(2 * std::numbers::pi * uniform(engine)));
    } else {
      result.set(i, uniform(engine));
      if (result.get(i) == 1) result.set(i, 0);  // Rounding reached the excluded end.
    }
  }
}

}  // namespace

Tensor nonzero(const Call& call) {
  const Tensor& x = call.inputs[0];
  Ints positions;
  for (std::int64_t i = 0; i < x.size(); ++i) {
    if (x.get(i) != 0) positions.push_back(i);
  }
  call.define(std::ssize(positions));
  return Tensor::of_ints(DType::i64, {std::ssize(positions)}, positions);
}

Tensor nms(const Call& call) {
  if (!call.attributes().has("defines")) return mark_kept_boxes(call);
  const Tensor& scores = call.inputs[1];
  const std::int64_t classes = scores.shape()[1];
  const std::int64_t count = scores.shape()[2];
  Ints rows;
  for (std::int64_t image = 0; image < scores.shape()[0]; ++image) {
    const std::vector<Box> boxes = row_of_boxes(call.inputs[0], image);
    for (std::int64_t label = 0; label < classes; ++label) {
      const auto class_scores = load<double>(scores, (image * classes + label) * count, count);
      for (const std::int64_t box : suppress(call, boxes, best_first(class_scores, call.inputs[4].get(0)))) {
        rows.insert(rows.end(), {image, label, box});
      }
    }
  }
  call.define(std::ssize(rows) / 3);
  return Tensor::of_ints(DType::i64, {std::ssize(rows) / 3, 3}, rows);
}

Tensor random(const Call& call) {
  const ir::Attributes& attributes = call.attributes();
  // No engine outlives the call, so forked processes never share a sequence.
  std::mt19937 engine(attributes.has("seed") ? attributes.integer("seed") : std::random_device()());
  Tensor result = call.allocate();
  draw(engine, attributes.flag("normal"), result);
  return result;
}

}  // namespace gk::ref
