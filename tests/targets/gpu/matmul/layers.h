#pragma once

#include "gpu_suite/graph.h"

namespace gk::gpu::matmul {

using gpu_suite::Fn;
using gpu_suite::Graph;
using gpu_suite::kM;
using gpu_suite::kN;
using gpu_suite::Op;
using gpu_suite::Value;

inline constexpr DType f16 = DType::f16;
inline constexpr DType f32 = DType::f32;

/// Each setting holds for all spatial axes.
struct Window {
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  std::int64_t before = 0;
  std::int64_t after = 0;
  std::int64_t groups = 1;
};

inline Value conv(Graph& g, Value x, const Ints& weights, const Window& window = {}) {
  const std::size_t rank = weights.size() - 2;
  return g.make(Op::conv, {x, g.weights(x->dtype(), weights)},
                {{"strides", Ints(rank, window.stride)},
                 {"dilations", Ints(rank, window.dilation)},
                 {"before", Dims(rank, window.before)},
                 {"after", Dims(rank, window.after)},
                 {"groups", window.groups}});
}

inline Value linear(Graph& g, Value x, std::int64_t width) {
  return g.add(g.matmul(x, g.weights(x->dtype(), {x->dim(-1).value(), width})),
               g.weights(x->dtype(), {width}));
}

}  // namespace gk::gpu::matmul
