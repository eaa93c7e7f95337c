#pragma once

#include <optional>
#include <span>
#include <vector>

#include "targets/gpu/contest.h"
#include "targets/gpu/ordering.h"

namespace gk::gpu {

/// One kernel of a plan, and the parts of a frame that it depends on.
class CompiledKernel {
 public:
  CompiledKernel(Program& program, Context& context, std::size_t position);

  /// The largest constant buffer of an anchor, if any.
  std::optional<kir::BufferId> weights() const;
  void set_next_weights(std::optional<kir::BufferId> buffer) { next_weights_ = buffer; }

  /// Whether it is recorded alike for both frames.
  bool is_same_in(const runtime::Frame& a, const runtime::Frame& b) const;
  std::size_t scratch_bytes(const Bindings& sizes) const;
  std::string describe(const Bindings& sizes) const;
  void tune(const runtime::Frame& frame, Counters& counters) const;
  /// Empty if there is nothing to store.
  Sequence record(const runtime::Frame& frame, Counters& counters) const;
  Footprint footprint(const runtime::Frame& frame) const;

 private:
  std::span<const std::byte> range_of(kir::BufferId id, const runtime::Frame& frame) const;

  Program& program_;
  const kir::Plan& plan_;
  std::size_t position_;
  Contest contest_;
  std::vector<kir::BufferId> reads_;
  std::vector<kir::BufferId> writes_;
  std::vector<Expr> symbols_;
  std::optional<kir::BufferId> next_weights_;
  /// The last answer of scratch_bytes, by the values of the symbols: most stay the same from token to token.
  mutable std::optional<std::pair<Ints, std::size_t>> known_scratch_;
};

}  // namespace gk::gpu
