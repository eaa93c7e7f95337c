#include "targets/gpu/matmul/problem.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "base/error.h"

namespace gk::gpu::matmul {
namespace {

Expr stride_of(const kir::View& view, std::size_t axis) {
  return view.dims[axis] == 1 ? Expr(0) : view.strides[axis];
}

Operand make_operand(const kir::View& view, std::size_t row_axis, std::size_t depth_axis) {
  const bool contiguous = view.dims[depth_axis] == 1 || view.strides[depth_axis] == 1;
  return {view,
          contiguous,
          stride_of(view, contiguous ? row_axis : depth_axis),
          {stride_of(view, 0), stride_of(view, 1)}};
}

Problem from_matmul(const kir::Matmul& matmul, const kir::Kernel& kernel) {
  Problem problem;
  problem.type = matmul.a.type;
  problem.outer = kernel.axes[0].extent;
  problem.inner = kernel.axes[1].extent;
  problem.m = kernel.axes[2].extent;
  problem.n = kernel.axes[3].extent;
  problem.k = problem.channels = matmul.a.dims[3];
  problem.parts = matmul.parts;
  problem.a = make_operand(matmul.a, 2, 3);
  problem.b = make_operand(matmul.b, 3, 2);
  return problem;
}

/// Only an axis longer than 1 tells it.
Expr pixel_stride(const kir::View& x) {
  for (std::size_t axis = x.dims.size() - 1; axis >= 2; --axis) {
    if (x.dims[axis] != 1) return x.strides[axis];
  }
  return x.dims[0] != 1 ? x.strides[0] : x.dims[1];
}

bool is_pointwise(const SpatialAxis& axis) {
  return axis.taps == 1 && axis.stride == 1 && axis.before == 0 && axis.after == 0;
}

Problem from_conv(const kir::Conv& conv, const kir::Kernel& kernel) {
  Problem problem;
  problem.type = conv.x.type;
  problem.inner = conv.groups;
  problem.m = kernel.axes[0].extent;
  problem.n = floor_div(conv.w.dims[0], conv.groups);
  problem.k = problem.channels = conv.w.dims[1];
  problem.images = conv.x.dims[0];
  Expr stride = pixel_stride(conv.x);
  for (std::size_t i = conv.out.size(); i-- > 0;) {
    problem.axes.push_back({conv.x.dims[i + 2], stride, conv.out[i], conv.w.dims[i + 2], conv.strides[i],
                            conv.dilations[i], conv.before[i], conv.after[i]});
    stride = stride * conv.x.dims[i + 2];
    problem.k = problem.k * conv.w.dims[i + 2];
  }
  const Expr grouped = conv.groups > 1 ? 1 : 0;
  problem.a = {conv.x, true, stride, {0, grouped * problem.channels}};
  problem.b = {conv.w, true, problem.k, {0, grouped * problem.n * problem.k}};
  if (conv.groups == 1 && std::all_of(problem.axes.begin(), problem.axes.end(), is_pointwise)) {
    problem.axes.clear();
    problem.a.stride = pixel_stride(conv.x);
  }
  return problem;
}

}  // namespace

Problem make_problem(const kir::Kernel& kernel) {
  if (const auto* matmul = std::get_if<kir::Matmul>(&kernel.anchor)) return from_matmul(*matmul, kernel);
  return from_conv(std::get<kir::Conv>(kernel.anchor), kernel);
}

int common_alignment(const Dims& values, int limit) {
  std::int64_t alignment = limit;
  for (const Expr value : values) alignment = std::gcd(alignment, value.known_divisor());
  return static_cast<int>(alignment);
}

int line_alignment(const Problem& problem, const Operand& operand, int limit) {
  Dims values = {operand.view.offset, operand.stride, operand.batch_strides[0], operand.batch_strides[1]};
  if (&operand == &problem.a && problem.has_window()) values.push_back(problem.axes[0].element_stride);
  return common_alignment(values, limit);
}

int to_int(std::int64_t value) {
  // The margin is for tiles that reach past an edge.
  constexpr std::int64_t kLimit = std::numeric_limits<int>::max() - 1024;
  if (value > kLimit) {
    fail(ErrorKind::unsupported,
         "a matrix product or convolution has a size of {}, but the GPU's kernels take at most {}; use a "
         "smaller batch",
         value, kLimit);
  }
  return static_cast<int>(value);
}

std::string kernel_text(const std::string& epilogue, const std::string& own, const std::string& statement,
                        const std::string& prologue) {
  return gk::format(
      "{}{}\nstruct Params {{\n  {} own;\n  Epilogue::Args epilogue;\n{}}};\n\n"
      "GK_DEVICE void run(const Params& p) {{\n  {};\n}}\n",
      prologue, epilogue, own, prologue.empty() ? "" : "  Prologue::Args prologue;\n", statement);
}

const char* type_name(const Problem& problem) {
  switch (problem.type) {
    case DType::f16: return "f16";
    case DType::bf16: return "bf16";
    case DType::i8: return "i8";
    case DType::u8: return "u8";
    case DType::f8e4m3fn: return "e4m3";
    default: return "f32";
  }
}

}  // namespace gk::gpu::matmul
