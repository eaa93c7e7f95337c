// Group norm in two passes over memory. Moments come from blocks in the cache, each about its own mean, so a
// large mean costs no precision.
#include <algorithm>
#include <cmath>

#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/anchors/epilogue.h"
#include "targets/cpu/loops/tile.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

using ir::Fn;

constexpr Index kBlockElements = 16 * 1024;

struct Moments {
  double count = 0;
  double mean = 0;
  double squares = 0;  ///< The sum of squared distances from the mean.

  void merge(const Moments& other) {
    const double total = count + other.count;
    const double shift = other.mean - mean;
    squares += other.squares + shift * shift * count * other.count / total;
    mean += shift * other.count / total;
    count = total;
  }
};

class GroupNormStep final : public Step {
 public:
  GroupNormStep(const Site& site, const kir::GroupNorm& norm)
      : vectors_(vector_ops(site.instructions)),
        x_(norm.x, site.sizes),
        groups_(norm.groups),
        epsilon_(norm.epsilon),
        images_(x_.dims[0]),
        pixels_(x_.dims[1]),
        channels_(x_.dims[2]),
        block_pixels_(std::max<Index>(kBlockElements / channels_, 8)),
        blocks_(divide_up(pixels_, block_pixels_)),
        epilogue_(site, channels_) {}

  std::string describe() const override { return "group norm"; }

  std::size_t scratch_bytes() const override {
    return images_ * (blocks_ * groups_ * sizeof(Moments) + 2 * channels_ * sizeof(float));
  }

  void run(Buffers buffers, std::byte* scratch) const override {
    auto* const moments = reinterpret_cast<Moments*>(scratch);
    auto* const terms = reinterpret_cast<float*>(moments + images_ * blocks_ * groups_);
    parallel(images_ * blocks_,
             [&](Index index) { measure(fetch(buffers, index), moments + index * groups_); });
    parallel(images_, [&](Index image) {
      summarise(moments + image * blocks_ * groups_, terms + image * 2 * channels_);
    });
    parallel(images_ * blocks_, [&](Index index) {
      const Block block = fetch(buffers, index);
      float* const means = terms + block.position[0] * 2 * channels_;
      map(Fn::sub, block.spare, block.values, {means}, block.rows);
      map(Fn::mul, block.spare, block.spare, {means + channels_}, block.rows);
      epilogue_.run(buffers, block.position, block.spare, block.rows, channels_);
    });
  }

 private:
  struct Block {
    Position position;
    Index rows;
    Tile values;  ///< In fp32. It may be `spare`.
    Tile spare;
    float* sums;  ///< Room for two rows.
  };

  Block fetch(Buffers buffers, Index index) const {
    thread_local Workspace workspace;
    float* const memory = workspace.get<float>((block_pixels_ + 2) * channels_);
    const Index image = index / blocks_;
    const Index pixel = index % blocks_ * block_pixels_;
    Block block{.position = {image, pixel},
                .rows = std::min(block_pixels_, pixels_ - pixel),
                .values = {x_.at(buffers, image * x_.strides[0] + pixel * x_.strides[1]), x_.strides[1]},
                .spare = {memory, channels_},
                .sums = memory + block_pixels_ * channels_};
    if (x_.type != DType::f32) {
      find_convert(vectors_, x_.type, DType::f32)(block.spare, &block.values, block.rows, channels_);
      block.values = block.spare;
    }
    return block;
  }

  void map(Fn fn, const Tile& out, const Tile& left, const Tile& right, Index rows) const {
    Tile in[] = {left, right};
    apply(vectors_.map(fn), out, in, rows, channels_);
  }

  void sum_rows(const Tile& values, Index rows, float* sums) const {
    std::fill_n(sums, channels_, 0.0F);
    map(Fn::add, {sums}, {sums}, values, rows);
  }

  void measure(const Block& block, Moments* groups) const {
    float* const means = block.sums;
    float* const squares = block.sums + channels_;
    auto count = static_cast<float>(block.rows);
    sum_rows(block.values, block.rows, means);
    map(Fn::div, {means}, {means}, {&count, 0, 0}, 1);
    map(Fn::sub, block.spare, block.values, {means}, block.rows);
    map(Fn::mul, block.spare, block.spare, block.spare, block.rows);
    sum_rows(block.spare, block.rows, squares);

    const Index members = channels_ / groups_;
    for (Index group = 0; group < groups_; ++group) {
      const Index first = group * members;
      Moments sum{.count = static_cast<double>(block.rows * members)};
      for (Index channel = first; channel < first + members; ++channel) sum.mean += means[channel];
      sum.mean /= static_cast<double>(members);
      for (Index channel = first; channel < first + members; ++channel) {
        sum.squares += squares[channel] + count * (means[channel] - sum.mean) * (means[channel] - sum.mean);
      }
      groups[group] = sum;
    }
  }

  /// Writes one image's mean for each channel, then its factor for each.
  void summarise(const Moments* moments, float* terms) const {
    const Index members = channels_ / groups_;
    for (Index group = 0; group < groups_; ++group) {
      Moments all = moments[group];
      for (Index block = 1; block < blocks_; ++block) all.merge(moments[block * groups_ + group]);
      const double factor = 1 / std::sqrt(all.squares / all.count + epsilon_);
      std::fill_n(terms + group * members, members, static_cast<float>(all.mean));
      std::fill_n(terms + channels_ + group * members, members, static_cast<float>(factor));
    }
  }

  const VectorOps& vectors_;
  Array x_;
  Index groups_;
  double epsilon_;
  Index images_;
  Index pixels_;
  Index channels_;
  Index block_pixels_;
  Index blocks_;
  Epilogue epilogue_;
};

}  // namespace

std::unique_ptr<Step> plan_group_norm(const Site& site, const kir::GroupNorm& norm) {
  return std::make_unique<GroupNormStep>(site, norm);
}

}  // namespace gk::cpu
