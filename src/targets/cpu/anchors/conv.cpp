// A convolution is a matrix product whose rows are read straight from the padded image, a tap at a time.
#include <algorithm>

#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/anchors/gemm.h"

namespace gk::cpu {
namespace {

/// The image as [n, space..., c], with as much padding as the windows reach.
Operand padded_image(const Site& site, const kir::Conv& conv, const Array& w, DType type,
                     bool reads_past_end) {
  const Array x = channels_last(Array(conv.x, site.sizes));
  Relayout layout{x, type};
  for (std::size_t side = 0; side < conv.out.size(); ++side) {
    const std::size_t axis = side + 1;
    const Index before = site.sizes(conv.before[side]);
    const Index reach =
        (site.sizes(conv.out[side]) - 1) * conv.strides[side] + (w.dims[axis] - 1) * conv.dilations[side] + 1;
    layout.source.offset -= before * x.strides[axis];
    layout.source.dims[axis] = reach;
    if (before > 0 || reach - before > x.dims[axis]) {
      layout.guards.push_back({.minor = static_cast<Index>(axis), .offset = -before, .limit = x.dims[axis]});
    }
  }
  if (layout.guards.empty() && is_readable_as(layout.source, type) && !reads_past_end)
    return Operand(layout.source);
  return {site.instructions, std::move(layout)};
}

/// Where each tap lies from the first, in row-major order. Taps that touch are joined if `joins`.
std::vector<Segment> tap_segments(const kir::Conv& conv, const Array& w, const Ints& image_strides,
                                  bool joins) {
  std::vector<Segment> segments = {{0, w.dims.back()}};
  for (std::size_t side = conv.out.size(); side-- > 0;) {
    const Index taps = w.dims[side + 1];
    const Index step = image_strides[side + 1] * conv.dilations[side];
    if (joins && segments.size() == 1 && step == segments[0].length) {
      segments[0].length *= taps;
      continue;
    }
    const std::vector<Segment> inner = std::exchange(segments, {});
    for (Index tap = 0; tap < taps; ++tap) {
      for (const Segment& segment : inner) segments.push_back({segment.offset + tap * step, segment.length});
    }
  }
  return segments;
}

}  // namespace

std::unique_ptr<Step> plan_conv(const Site& site, const kir::Conv& conv) {
  const MatrixOps& matrices = matrix_ops(site.instructions);
  const Array w = channels_last(Array(conv.w, site.sizes));
  const Index channels = w.dims.back();
  const bool depthwise = conv.groups > 1 && channels == 1 && w.dims[0] == conv.groups;
  const Index groups = depthwise ? 1 : conv.groups;
  const Index columns = w.dims[0] / groups;
  const Packing packing = depthwise ? Packing{} : choose_packing(site, conv.x.type, conv.w, channels);
  const Relayout panels =
      interleaved(as_panels(grouped_weights(w, groups), w.dims.size() - 1, matrices.panel_width, packing.b));

  Gemm gemm{.a = padded_image(site, conv, w, packing.a, depthwise && columns % matrices.lanes != 0),
            .b = Operand::weights(site, conv.w, panels),
            .method = depthwise ? Gemm::Method::depthwise : Gemm::Method::panels,
            .is_conv = true,
            .batch = {1, groups},
            .a_batch_strides = {0, channels},
            .columns = columns,
            .b_stride = matrices.panel_width};
  const Ints image_strides = gemm.a.strides();
  const Ints panel_strides = gemm.b.strides();
  gemm.b_batch_strides = {0, panel_strides[0]};
  gemm.panel_stride = panel_strides[1];
  gemm.segments = tap_segments(conv, w, image_strides, !depthwise);
  gemm.row_dims = {site.sizes(conv.x.dims[0])};
  gemm.row_strides = {image_strides[0]};
  for (std::size_t side = 0; side < conv.out.size(); ++side) {
    gemm.row_dims.push_back(site.sizes(conv.out[side]));
    gemm.row_strides.push_back(image_strides[side + 1] * conv.strides[side]);
  }
  return plan_gemm(site, std::move(gemm));
}

}  // namespace gk::cpu
