#include "targets/cpu/anchors/epilogue.h"

#include <algorithm>

#include "targets/cpu/loops/tile.h"

namespace gk::cpu {
namespace {

Program make_program(const Site& site, Index widest_block) {
  constexpr Index kTileElements = 2048;
  const auto lane_axis = static_cast<int>(site.kernel.axes.size()) - 1;
  const Index lanes = std::min(widest_block, kTileElements);
  return {site, IndexSpace(site), {lane_axis - 1, lane_axis, kTileElements / lanes, lanes}};
}

float* address(const Array& array, Buffers buffers, const Position& position) {
  Index offset = 0;
  for (std::size_t axis = 0; axis < array.strides.size(); ++axis)
    offset += position[axis] * array.strides[axis];
  return reinterpret_cast<float*>(array.at(buffers, offset));
}

Index row_stride(const Array& array) { return array.strides[array.strides.size() - 2]; }

}  // namespace

Epilogue::Epilogue(const Site& site, Index widest_block) : program_(make_program(site, widest_block)) {}

void Epilogue::run(Buffers buffers, Position position, const Tile& block, Index rows, Index lanes) const {
  const Tiling& tiling = program_.tiling();
  const Position first = position;
  for (Index row = 0; row < rows; row += tiling.rows) {
    for (Index lane = 0; lane < lanes; lane += tiling.lanes) {
      position[tiling.row_axis] = first[tiling.row_axis] + row;
      position[tiling.lane_axis] = first[tiling.lane_axis] + lane;
      program_.run(buffers, position.data(), std::min(tiling.rows, rows - row),
                   std::min(tiling.lanes, lanes - lane), advance(block, sizeof(float), row, lane));
    }
  }
}

std::optional<FusedEpilogue> FusedEpilogue::match(const Site& site, Index lanes) {
  if (site.sizes(site.kernel.axes.back().extent) % lanes != 0) return std::nullopt;
  const auto simple = kir::as_simple_epilogue(site.plan, site.kernel);
  if (!simple || (simple->activation && simple->activation != ir::Fn::relu)) return std::nullopt;
  const auto is_single = [](const std::optional<kir::View>& view) {
    return !view || view->type == DType::f32;
  };
  if (!is_single(simple->out) || !is_single(simple->bias) || !is_single(simple->residual))
    return std::nullopt;

  FusedEpilogue fused;
  fused.out_ = Array(simple->out, site.sizes);
  if (simple->bias) fused.bias_ = Array(*simple->bias, site.sizes);
  if (simple->residual) fused.residual_ = Array(*simple->residual, site.sizes);
  fused.relu_ = simple->activation.has_value();
  return fused;
}

void FusedEpilogue::attach(Buffers buffers, const Position& position, Product& product) const {
  product.c = address(out_, buffers, position);
  product.c_stride = row_stride(out_);
  product.bias = bias_ ? address(*bias_, buffers, position) : nullptr;
  product.addend = residual_ ? address(*residual_, buffers, position) : nullptr;
  product.addend_stride = residual_ ? row_stride(*residual_) : 0;
  product.relu = relu_;
}

}  // namespace gk::cpu
