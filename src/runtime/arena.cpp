#include "runtime/arena.h"

#include <algorithm>
#include <map>
#include <numeric>

namespace gk::runtime {
namespace {

std::size_t padded(std::size_t bytes) {
  constexpr std::size_t kAlignment = 256;
  return (bytes + kAlignment - 1) / kAlignment * kAlignment;
}

class FreeList {
 public:
  /// The smallest hole that fits; failing that, the end of the arena.
  std::size_t take(std::size_t bytes) {
    auto best = holes_.end();
    for (auto hole = holes_.begin(); hole != holes_.end(); ++hole) {
      if (hole->second >= bytes && (best == holes_.end() || hole->second < best->second)) best = hole;
    }
    if (best == holes_.end()) {
      std::size_t offset = end_;
      if (!holes_.empty() && holes_.rbegin()->first + holes_.rbegin()->second == end_) {
        offset = holes_.extract(std::prev(holes_.end())).key();
      }
      end_ = offset + bytes;
      return offset;
    }
    const auto [offset, size] = *best;
    holes_.erase(best);
    if (size > bytes) holes_.emplace(offset + bytes, size - bytes);
    return offset;
  }

  void give_back(std::size_t offset, std::size_t bytes) {
    if (const auto after = holes_.find(offset + bytes); after != holes_.end())
      bytes += holes_.extract(after).mapped();
    const auto hole = holes_.emplace(offset, bytes).first;
    if (hole == holes_.begin()) return;
    if (const auto before = std::prev(hole); before->first + before->second == offset) {
      before->second += bytes;
      holes_.erase(hole);
    }
  }

  std::size_t end() const { return end_; }

 private:
  std::map<std::size_t, std::size_t> holes_;  ///< Sizes by offset.
  std::size_t end_ = 0;
};

}  // namespace

ArenaLayout plan_arena(std::span<const Lifetime> blocks) {
  std::vector<std::size_t> order(blocks.size());
  std::iota(order.begin(), order.end(), 0);
  std::stable_sort(order.begin(), order.end(),
                   [&](std::size_t a, std::size_t b) { return blocks[a].first < blocks[b].first; });

  ArenaLayout layout{std::vector<std::size_t>(blocks.size())};
  FreeList free;
  std::multimap<std::size_t, std::size_t> live;  // Blocks by their last step.
  for (const std::size_t block : order) {
    if (blocks[block].bytes == 0) continue;
    while (!live.empty() && live.begin()->first < blocks[block].first) {
      const std::size_t dead = live.extract(live.begin()).mapped();
      free.give_back(layout.offsets[dead], padded(blocks[dead].bytes));
    }
    layout.offsets[block] = free.take(padded(blocks[block].bytes));
    live.emplace(blocks[block].last, block);
  }
  layout.bytes = free.end();
  return layout;
}

}  // namespace gk::runtime
