// Matrix products and convolutions in one form: for each batch, a[m, k] times the transpose of b[n * parts,
// k].
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "targets/gpu/step.h"

namespace gk::gpu::matmul {

/// Strides are in elements, and 0 for an axis of size 1.
struct Operand {
  kir::View view;
  bool depth_is_contiguous = true;  ///< If not, rows are.
  Expr stride;                      ///< Of the other of those two axes; of images for a convolution's input.
  std::array<Expr, 2> batch_strides;
};

/// One spatial axis of a convolution.
struct SpatialAxis {
  Expr extent;
  Expr element_stride;
  Expr out;
  Expr taps;
  std::int64_t stride = 1;
  std::int64_t dilation = 1;
  Expr before;
  Expr after;
};

struct Problem {
  DType type = DType::f32;
  Expr outer = 1;
  Expr inner = 1;  ///< Of a convolution, its groups.
  Expr m;
  Expr n;  ///< Of one part and one group.
  Expr k;
  int parts = 1;
  Operand a;
  Operand b;

  /// Innermost first. There are none if the rows of `a` are plain, as in a 1 by 1 convolution.
  std::vector<SpatialAxis> axes;
  Expr images;
  Expr channels;  ///< Of one group. Without axes it is k.

  bool has_window() const { return !axes.empty(); }
};

Problem make_problem(const kir::Kernel& kernel);

/// The largest power of two, up to `limit`, that is known to divide all `values`.
int common_alignment(const Dims& values, int limit);
/// Likewise for the start of every row (or column, or pixel) of an operand.
int line_alignment(const Problem& problem, const Operand& operand, int limit);

/// Kernels count in 32 bits. Throws if `value` is too large for that.
int to_int(std::int64_t value);

/// The text of a Source whose Params are `own`, the epilogue's and any prologue's, and whose body is
/// `statement`.
std::string kernel_text(const std::string& epilogue, const std::string& own, const std::string& statement,
                        const std::string& prologue = {});
/// Of the first operand, in device code.
const char* type_name(const Problem& problem);

}  // namespace gk::gpu::matmul
