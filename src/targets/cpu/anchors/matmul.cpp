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

Gemm::Int4 int4_groups(const Site& site, const kir::Int4& int4, Index panel_width) {
  const auto panels = [&](const kir::View& view) {
    return Operand::weights(site, view,
                            as_panels(distinct(Array(view, site.sizes)), 1, panel_width, DType::f32));
  };
  return {int4.group, panels(int4.scales), int4.zeros ? std::optional(panels(*int4.zeros)) : std::nullopt};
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
  const bool varies = !is_fixed(site.plan, matmul.b) && is_float(b.type);
  const bool thin = varies && rows <= 2;
  const bool by_dots = (thin || (varies && columns <= 2)) && b.is_dense(kRowAxis) && depth >= matrices.lanes;
  const bool in_place = by_dots || (thin && b.is_dense(kColumnAxis) && columns % matrices.lanes == 0);

  const Packing packing =
      matmul.int4 ? Packing{DType::f32, b.type} : choose_packing(site, a.type, matmul.b, depth);
  Gemm gemm{.a = is_readable_as(a, packing.a) && a.is_dense(kColumnAxis)
                     ? Operand(a)
                     : Operand(site.instructions, {a, packing.a}),
            .b = in_place ? Operand(b)
                          : Operand::weights(site, matmul.b,
                                             interleaved(as_panels(b, 1, matrices.panel_width, packing.b))),
            .method = by_dots ? Gemm::Method::dot : Gemm::Method::panels};
  gemm.batch = {site.sizes(site.kernel.axes[0].extent), site.sizes(site.kernel.axes[1].extent)};
  gemm.a_batch_strides = batch_strides(gemm.a, a);
  gemm.b_batch_strides = batch_strides(gemm.b, b);
  gemm.row_dims = {rows};
  gemm.row_strides = {gemm.a.strides()[kRowAxis]};
  gemm.segments = {{0, depth}};
  gemm.columns = columns;
  gemm.b_stride = in_place ? b.strides[by_dots ? kColumnAxis : kRowAxis] : matrices.panel_width;
  gemm.panel_stride = in_place ? matrices.panel_width : b.dims[kRowAxis] * matrices.panel_width;
  if (matmul.int4) {
    gemm.int4 = int4_groups(site, *matmul.int4, matrices.panel_width);
    gemm.b_stride /= 2;
  }
  return plan_gemm(site, std::move(gemm));
}

}  // namespace gk::cpu
