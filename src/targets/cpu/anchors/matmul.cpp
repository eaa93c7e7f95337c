#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/anchors/gemm.h"

namespace gk::cpu {
namespace {

constexpr std::size_t kRowAxis = 2;
constexpr std::size_t kColumnAxis = 3;

/// Without the batch entries that only repeat.
Array distinct(Array array) {
  for (std::size_t axis = 0; axis < kRowAxis; ++axis) {
    if (array.strides[axis] == 0) array.dims[axis] = 1;
  }
  return array;
}

Gemm::Batch batch_strides(const Operand& operand, const Array& array) {
  const Ints strides = operand.strides();
  return {array.dims[0] == 1 ? 0 : strides[0], array.dims[1] == 1 ? 0 : strides[1]};
}

}  // namespace

std::unique_ptr<Step> plan_matmul(const Site& site, const kir::Matmul& matmul) {
  const MatrixOps& matrices = matrix_ops(site.instructions);
  const Array a = distinct(Array(matmul.a, site.sizes));
  const Array b = distinct(Array(matmul.b, site.sizes));
  const Index rows = a.dims[kRowAxis];
  const Index depth = a.dims[kColumnAxis];
  const Index columns = b.dims[kColumnAxis];

  // Packing b in each run pays only if many rows use it, and a panel is wasted on a column or two.
  const bool varies = !is_fixed(site.plan, matmul.b);
  const bool thin = varies && rows <= 2;
  const bool by_dots = (thin || (varies && columns <= 2)) && b.is_dense(kRowAxis) && depth >= matrices.lanes;
  const bool in_place = by_dots || (thin && b.is_dense(kColumnAxis) && columns % matrices.lanes == 0);

  Gemm gemm{
      .a = a.type == DType::f32 && a.is_dense(kColumnAxis) ? Operand(a) : Operand(site.instructions, {a}),
      .b = in_place ? Operand(b)
                    : Operand::weights(site, matmul.b, as_panels(b, 1, matrices.panel_width, b.type)),
      .method = by_dots ? Gemm::Method::dot : Gemm::Method::panels};
  gemm.batch = {site.sizes(site.kernel.axes[0].extent), site.sizes(site.kernel.axes[1].extent)};
  gemm.a_batch_strides = batch_strides(gemm.a, a);
  gemm.b_batch_strides = batch_strides(gemm.b, b);
  gemm.row_dims = {rows};
  gemm.row_strides = {gemm.a.strides()[kRowAxis]};
  gemm.segments = {{0, depth}};
  gemm.columns = columns;
  gemm.b_stride = in_place ? b.strides[by_dots ? kColumnAxis : kRowAxis] : matrices.panel_width;
  gemm.panel_stride = in_place ? matrices.panel_width : depth * matrices.panel_width;
  return plan_gemm(site, std::move(gemm));
}

}  // namespace gk::cpu
