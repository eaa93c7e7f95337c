#include "targets/cpu/anchors/padding.h"

#include <algorithm>

#include "targets/cpu/loops/tile.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

class PaddingStep final : public Step {
 public:
  PaddingStep(const Relayout& layout, InstructionSet instructions)
      : source_(layout.source),
        widen_(vector_ops(instructions).convert(source_.type, layout.type)),
        size_(static_cast<Index>(size_of(layout.type))),
        pixel_axis_(source_.dims.size() - 2) {
    source_.buffer = 0;
    for (const Index extent : source_.dims) filled_.push_back({0, extent});
    for (const Relayout::Guard& guard : layout.guards) {
      const Index extent = source_.dims[guard.minor];
      filled_[guard.minor] = {std::clamp<Index>(-guard.offset, 0, extent),
                              std::clamp<Index>(guard.limit - guard.offset, 0, extent)};
    }
  }

  std::string describe() const override { return "padding"; }

  void run(Buffers buffers, std::byte* /*scratch*/) const override {
    constexpr Index kTaskElements = 8 * 1024;
    const Index length = source_.dims[pixel_axis_] * source_.dims.back();
    const Index lines = element_count(source_.dims) / length;
    const Index together = divide_up(kTaskElements, length);
    parallel(divide_up(lines, together), [&](Index task) {
      for (Index line = task * together; line < std::min(lines, (task + 1) * together); ++line) {
        copy_line(buffers, line, buffers[1] + line * length * size_);
      }
    });
  }

 private:
  struct Interval {
    Index first;
    Index end;
  };

  void copy_line(Buffers buffers, Index line, std::byte* out) const {
    const Index channels = source_.dims.back();
    Interval pixels = filled_[pixel_axis_];
    Index offset = pixels.first * source_.strides[pixel_axis_];
    for (std::size_t axis = pixel_axis_; axis-- > 0; line /= source_.dims[axis]) {
      const Index place = line % source_.dims[axis];
      if (place < filled_[axis].first || place >= filled_[axis].end) pixels = {0, 0};
      offset += place * source_.strides[axis];
    }
    const Index pixel_bytes = channels * size_;
    std::fill_n(out, pixels.first * pixel_bytes, std::byte{});
    Tile from{source_.at(buffers, offset), source_.strides[pixel_axis_]};
    apply(widen_, {out + pixels.first * pixel_bytes, channels}, {&from, 1}, pixels.end - pixels.first,
          channels);
    std::fill(out + pixels.end * pixel_bytes, out + source_.dims[pixel_axis_] * pixel_bytes, std::byte{});
  }

  Array source_;
  TileFn widen_;
  Index size_;  ///< Of an element of the copy.
  std::size_t pixel_axis_;
  std::vector<Interval> filled_;  ///< By axis: where there is data.
};

}  // namespace

std::unique_ptr<Step> plan_padding(const Relayout& layout, InstructionSet instructions) {
  const auto last = static_cast<Index>(layout.source.dims.size()) - 1;
  const auto pads_space = [&](const Relayout::Guard& guard) {
    return guard.scale == 0 && guard.minor < last;
  };
  const bool fits = vector_ops(instructions).convert(layout.source.type, layout.type) != nullptr &&
                    layout.source.is_dense(last) && !layout.guards.empty() &&
                    std::all_of(layout.guards.begin(), layout.guards.end(), pads_space);
  return fits ? std::make_unique<PaddingStep>(layout, instructions) : nullptr;
}

}  // namespace gk::cpu
