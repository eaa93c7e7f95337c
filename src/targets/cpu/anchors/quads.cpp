#include "targets/cpu/anchors/quads.h"

#include <algorithm>
#include <cstdlib>

namespace gk::cpu {
namespace {

constexpr Index kQuad = 4;

bool saturates(const std::int8_t* pair) { return std::abs(pair[0] + pair[1]) > kLargestPair; }

bool any_saturates(const std::int8_t* weights, Index count) {
  int found = 0;
  for (Index i = 0; i < count; i += 2) found |= static_cast<int>(saturates(weights + i));
  return found != 0;
}

/// Moves one weight of each such pair to `extra`.
void take_out(std::int8_t* weights, Index count, std::int8_t* extra) {
  std::fill_n(extra, count, 0);
  for (Index i = 0; i < count; i += 2) {
    if (saturates(weights + i)) std::swap(weights[i], extra[i]);
  }
}

}  // namespace

QuadPlan::QuadPlan(const Site& site, const Gemm& gemm)
    : lanes_(matrix_ops(site.instructions).lanes),
      panel_vectors_(matrix_ops(site.instructions).panel_width / lanes_),
      requantization_(gemm.columns % lanes_ == 0 ? Requantization::match(site) : std::nullopt) {
  for (const Segment& segment : gemm.segments) {
    for (Index k = 0; k < segment.length; ++k) depth_offsets_.push_back(segment.offset + k);
  }
  panels_ = gemm.b.elements() / (kQuad * gemm.panel_stride);
}

void QuadPlan::prepare(const Operand& b, Buffers buffers, WeightCache& weights) {
  if (extra_starts_ != nullptr) return;
  const Index vectors = panels_ * panel_vectors_;
  const Index depth = std::ssize(depth_offsets_);
  const Index width = kQuad * lanes_;
  const auto at = [&](std::byte* packed, Index vector, Index k) {
    const Index row = vector / panel_vectors_ * depth + k;
    return reinterpret_cast<std::int8_t*>(packed) + (row * panel_vectors_ + vector % panel_vectors_) * width;
  };
  const auto count = [&](std::byte* packed, std::int32_t* starts) {
    starts[0] = 0;
    for (Index vector = 0; vector < vectors; ++vector) {
      starts[vector + 1] = starts[vector];
      for (Index k = 0; k < depth; ++k)
        starts[vector + 1] += any_saturates(at(packed, vector, k), width) ? 1 : 0;
    }
  };
  const auto collect = [&](std::byte* packed, std::int32_t* extra) {
    for (Index vector = 0; vector < vectors; ++vector) {
      for (Index k = 0; k < depth && extra_starts_[vector] != extra_starts_[vector + 1]; ++k) {
        if (!any_saturates(at(packed, vector, k), width)) continue;
        *extra = static_cast<std::int32_t>(k);
        take_out(at(packed, vector, k), width, reinterpret_cast<std::int8_t*>(extra + 1));
        extra += 1 + lanes_;
      }
    }
  };
  extra_starts_ = b.companion(weights, 0, vectors + 1, count);
  extras_ = b.companion(weights, 1, extra_starts_[vectors] * (1 + lanes_) + 1, collect);

  if (!requantization_) return;
  chain_ = requantization_->evaluate(buffers).value_or(Chain());
  const auto spread = [&](Columns& values) {
    values.resize(requantization_->out().dims.back(), float{values.at(0)});
  };
  spread(chain_.scale);
  spread(chain_.bias);
  for (PostOp& step : chain_.steps) {
    if (step.kind <= PostOpKind::add) spread(step.values);
  }
}

Quads QuadPlan::attach(Buffers buffers, const Position& position, Index b_offset, Product& product) const {
  Quads quads{.extra_starts = extra_starts_ + b_offset / (kQuad * lanes_ * std::ssize(depth_offsets_)),
              .extras = extras_,
              .depth_offsets = depth_offsets_.data()};
  if (!requantization_) return quads;

  const Array& out = requantization_->out();
  const std::size_t last = out.dims.size() - 1;
  Index offset = 0;
  for (std::size_t axis = 0; axis <= last; ++axis) offset = offset * out.dims[axis] + position[axis];
  const Index column = position[last];
  thread_local std::vector<Quads::Step> steps;
  steps.clear();
  for (const PostOp& step : chain_.steps) {
    steps.push_back({step.kind, step.values.data() + (step.kind <= PostOpKind::add ? column : 0),
                     step.kind == PostOpKind::add_tensor ? step.tensor.at(buffers, offset) : nullptr,
                     step.tensor.type});
  }
  product.c_stride = out.dims[last];
  quads.out = out.at(buffers, offset);
  quads.out_type = out.type;
  quads.scale = chain_.scale.data() + column;
  quads.bias = chain_.bias.data() + column;
  quads.steps = steps;
  return quads;
}

}  // namespace gk::cpu
