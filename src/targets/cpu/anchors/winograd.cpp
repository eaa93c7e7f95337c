// 3x3 convolutions with a quarter of the multiplications: each 6x6 patch of the image becomes 36 points, each
// point is a matrix product over the channels, and the products give 4x4 results.
#include <algorithm>

#include "base/format.h"
#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/anchors/epilogue.h"
#include "targets/cpu/anchors/operand.h"
#include "targets/cpu/anchors/partition.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

constexpr Index kPatchSide = WinogradOps::kPatchSide;
constexpr Index kPoints = kPatchSide * kPatchSide;
constexpr Index kResultSide = 4;
constexpr Index kBlockPatches = 30;
constexpr Index kBlockColumns = 64;
/// Keeps the points of a patch out of one cache set.
constexpr Index kPointPadding = 16;

Index patch_count(const Array& x, const Ints& out) {
  return x.dims[0] * divide_up(out[0], kResultSide) * divide_up(out[1], kResultSide);
}

class WinogradStep final : public Step {
 public:
  WinogradStep(const Site& site, const kir::Conv& conv, const Array& x, const Array& w)
      : instructions_(site.instructions),
        matrices_(matrix_ops(instructions_)),
        transforms_(winograd_ops(instructions_)),
        x_(x.type == DType::f32 ? Operand(x) : Operand(instructions_, {x})),
        x_dims_(x.dims),
        x_strides_(x_.strides()),
        w_(w),
        out_(site.sizes(conv.out)),
        before_(site.sizes(conv.before)),
        channels_(x.dims[3]),
        zeros_(channels_),
        patches_{patch_count(x, out_)},
        columns_{w.dims[0], matrices_.panel_width},
        fused_(FusedEpilogue::match(site, matrices_.lanes)) {
    if (!fused_) epilogue_.emplace(site, kBlockColumns);
    // Each block of patches reads all the weights, so blocks cannot be small.
    patches_.count = round_up(divide_up(patches_.extent, kBlockPatches), thread_count());
    shared_ = patches_.extent / patches_.count < 2 * matrices_.tile_rows;
    if (shared_) patches_.count = 1;
    span_ = shared_ ? columns_.extent : kBlockColumns;
  }

  std::string describe() const override { return format("winograd {}x{}", patches_.largest(), span_); }
  std::size_t scratch_bytes() const override {
    return x_.scratch_bytes() + (shared_ ? point_count() * sizeof(float) : 0);
  }

  void prepare(Buffers buffers, WeightCache& weights) override {
    if (weights_ != nullptr) return;
    const Index count = channels_ * columns_.unit;
    const Relayout panels = as_panels(grouped_weights(w_, 1), 3, columns_.unit, DType::f32);
    const auto fill = [&](std::byte* memory) {
      const Operand taps(instructions_, panels);
      const auto scratch = allocate_aligned(taps.scratch_bytes());
      const auto* const source = reinterpret_cast<const float*>(taps.fetch(buffers, scratch.get()));
      parallel(columns_.units(), [&](Index panel) {
        transforms_.weights(source + panel * 9 * count,
                            reinterpret_cast<float*>(memory) + panel * kPoints * count, count);
      });
    };
    Ints key = panels.key();
    key.push_back(kPoints);
    const std::size_t bytes = columns_.units() * kPoints * count * sizeof(float);
    weights_ = reinterpret_cast<const float*>(weights.get(w_.buffer, std::move(key), bytes, fill));
  }

  void run(Buffers buffers, std::byte* scratch) const override {
    const auto* const x = reinterpret_cast<const float*>(x_.fetch(buffers, scratch));
    if (shared_) {
      return compute(buffers, x, 0, reinterpret_cast<float*>(scratch + x_.scratch_bytes()));
    }
    parallel(patches_.count, [&](Index block) {
      thread_local Workspace workspace;
      compute(buffers, x, block, workspace.get<float>(point_count()));
    });
  }

 private:
  /// The first result of a patch.
  struct Corner {
    Index image;
    Index row;
    Index column;
  };

  Corner corner(Index patch) const {
    const Index across = divide_up(out_[1], kResultSide);
    const Index down = divide_up(out_[0], kResultSide);
    return {patch / across / down, patch / across % down * kResultSide, patch % across * kResultSide};
  }

  Index input_stride() const { return patches_.largest() * channels_ + kPointPadding; }
  Index output_stride() const { return patches_.largest() * span_ + kPointPadding; }
  Index point_count() const { return kPoints * (input_stride() + output_stride()); }

  template <class Task>
  void for_each(Index count, const Task& task) const {
    if (shared_) return parallel(count, task);
    for (Index index = 0; index < count; ++index) task(index);
  }

  void compute(Buffers buffers, const float* x, Index block, float* inputs) const {
    const Index first_patch = patches_.start(block);
    const Index patches = patches_.size(block);
    float* const outputs = inputs + kPoints * input_stride();
    for_each(patches, [&](Index patch) {
      read_patch(x, corner(first_patch + patch), inputs + patch * channels_, input_stride());
    });
    for (Index first = 0; first < columns_.extent; first += span_) {
      const Index columns = std::min(span_, columns_.extent - first);
      const Index strips = divide_up(columns, kBlockColumns);
      for_each(strips * kPoints, [&](Index task) {
        const Index strip = task / kPoints * kBlockColumns;
        multiply(inputs, outputs + strip, patches, task % kPoints, first + strip);
      });
      for_each(patches * strips, [&](Index task) {
        const Index patch = task / strips;
        const Index strip = task % strips * kBlockColumns;
        write_patch(buffers, corner(first_patch + patch), first + strip,
                    std::min(kBlockColumns, columns - strip), outputs + patch * span_ + strip,
                    output_stride());
      });
    }
  }

  void multiply(const float* inputs, float* outputs, Index patches, Index point, Index column) const {
    const Segment depth{0, channels_};
    const Index point_size = channels_ * columns_.unit;
    const float* const panels = weights_ + column * kPoints * channels_;
    matrices_.multiply({.rows = patches,
                        .columns = std::min(kBlockColumns, columns_.extent - column),
                        .a = inputs + point * input_stride(),
                        .a_stride = channels_,
                        .segments = {&depth, 1},
                        .b = panels + point * point_size,
                        .b_stride = columns_.unit,
                        .panel_stride = kPoints * point_size,
                        .next_b = panels + (point + 1 < kPoints ? (point + 1) * point_size
                                                                : kBlockColumns * kPoints * channels_),
                        .c = outputs + point * output_stride(),
                        .c_stride = span_});
  }

  void read_patch(const float* x, const Corner& at, float* points, Index point_stride) const {
    const float* pixels[kPoints];
    for (Index index = 0; index < kPoints; ++index) {
      const Index row = at.row + index / kPatchSide - before_[0];
      const Index column = at.column + index % kPatchSide - before_[1];
      const bool inside = row >= 0 && row < x_dims_[1] && column >= 0 && column < x_dims_[2];
      pixels[index] = inside ? x + at.image * x_strides_[0] + row * x_strides_[1] + column * x_strides_[2]
                             : zeros_.data();
    }
    transforms_.input(pixels, channels_, points, point_stride);
  }

  void write_patch(Buffers buffers, const Corner& at, Index first_column, Index columns, const float* points,
                   Index point_stride) const {
    const Index height = std::min(kResultSide, out_[0] - at.row);
    const Index pixel = (at.image * out_[0] + at.row) * out_[1] + at.column;
    Product result{.rows = std::min(kResultSide, out_[1] - at.column), .columns = columns};
    if (fused_) {
      fused_->attach(buffers, {pixel, first_column}, result);
      return transforms_.output(points, point_stride, height, out_[1], result);
    }
    alignas(64) float values[kResultSide * kResultSide * kBlockColumns];
    result.c = values;
    result.c_stride = kBlockColumns;
    transforms_.output(points, point_stride, height, kResultSide, result);
    for (Index row = 0; row < height; ++row) {
      epilogue_->run(buffers, {pixel + row * out_[1], first_column},
                     {values + row * kResultSide * kBlockColumns, kBlockColumns}, result.rows, columns);
    }
  }

  InstructionSet instructions_;
  const MatrixOps& matrices_;
  const WinogradOps& transforms_;
  Operand x_;
  Ints x_dims_;
  Ints x_strides_;
  Array w_;
  Ints out_;
  Ints before_;
  Index channels_;
  std::vector<float> zeros_;
  Partition patches_;
  Partition columns_;
  /// Whether all threads work on one block of patches, a stage at a time. Otherwise each has its own blocks.
  bool shared_ = false;
  Index span_ = 0;  ///< How many columns of products exist at once.
  std::optional<FusedEpilogue> fused_;
  std::optional<Epilogue> epilogue_;
  const float* weights_ = nullptr;
};

}  // namespace

std::unique_ptr<Step> plan_winograd(const Site& site, const kir::Conv& conv) {
  const Ints ones = {1, 1};
  if (conv.groups != 1 || conv.strides != ones || conv.dilations != ones || !is_fixed(site.plan, conv.w))
    return nullptr;
  const Array x = channels_last(Array(conv.x, site.sizes));
  const Array w = channels_last(Array(conv.w, site.sizes));
  const Ints out = site.sizes(conv.out);
  const Index lanes = matrix_ops(site.instructions).lanes;
  const Index columns = w.dims[0];
  const Index channels = w.dims[3];
  if (w.dims[1] != 3 || w.dims[2] != 3 || channels % lanes != 0 || columns % lanes != 0) return nullptr;

  // The transforms need enough channels to pay for them. The weights grow fourfold, so they need enough
  // patches to pay for reading them, and very large ones stay as they are.
  const Index patches = patch_count(x, out);
  const bool mostly_filled = patches * kResultSide * kResultSide <= 2 * x.dims[0] * out[0] * out[1];
  const bool pays = channels * columns >= 12 * (channels + columns) && patches >= 12 && mostly_filled &&
                    channels * columns <= 640 * 640;
  return pays ? std::make_unique<WinogradStep>(site, conv, x, w) : nullptr;
}

}  // namespace gk::cpu
