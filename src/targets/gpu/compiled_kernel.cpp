#include "targets/gpu/compiled_kernel.h"

#include <algorithm>

namespace gk::gpu {
CompiledKernel::CompiledKernel(Program& program, Context& context, std::size_t position)
    : program_(program),
      plan_(context.plan()),
      position_(position),
      contest_(program, context, plan_.kernels[position], position < plan_.setup_count),
      reads_(kir::reads(plan_.kernels[position])),
      writes_(kir::writes(plan_.kernels[position])),
      symbols_(kir::symbols_of(plan_, plan_.kernels[position])) {}

std::optional<kir::BufferId> CompiledKernel::weights() const {
  std::optional<kir::BufferId> largest;
  if (std::holds_alternative<kir::Loops>(plan_.kernels[position_].anchor)) return largest;
  const auto size = [&](kir::BufferId id) { return plan_.buffers[id].elements.value(); };
  for (const kir::BufferId id : reads_) {
    if (plan_.buffers[id].is_constant() && (!largest || size(id) > size(*largest))) largest = id;
  }
  return largest;
}

bool CompiledKernel::is_same_in(const runtime::Frame& a, const runtime::Frame& b) const {
  const auto stays = [&](kir::BufferId id) { return a.buffers[id] == b.buffers[id]; };
  return std::all_of(symbols_.begin(), symbols_.end(),
                     [&](Expr symbol) { return a.sizes(symbol) == b.sizes(symbol); }) &&
         std::all_of(reads_.begin(), reads_.end(), stays) &&
         std::all_of(writes_.begin(), writes_.end(), stays) &&
         (a.scratch[position_] == b.scratch[position_] || scratch_bytes(b.sizes) == 0);
}

std::size_t CompiledKernel::scratch_bytes(const Bindings& sizes) const {
  Ints values = sizes(symbols_);
  if (!known_scratch_ || known_scratch_->first != values) {
    known_scratch_ = {std::move(values), contest_.is_empty(sizes) ? 0 : contest_.scratch_bytes(sizes)};
  }
  return known_scratch_->second;
}

std::string CompiledKernel::describe(const Bindings& sizes) const {
  if (contest_.is_empty(sizes)) return "empty";
  const Choice choice = contest_.winner(sizes);
  return choice.step->describe(sizes, choice.number);
}

void CompiledKernel::tune(const runtime::Frame& frame, Counters& counters) const {
  if (!contest_.is_empty(frame.sizes)) contest_.tune({frame, frame.scratch[position_], counters});
}

Sequence CompiledKernel::record(const runtime::Frame& frame, Counters& counters) const {
  if (contest_.is_empty(frame.sizes)) return {};
  Surroundings surroundings{frame, frame.scratch[position_], counters};
  if (next_weights_) surroundings.next_weights = range_of(*next_weights_, frame);
  return record_step(program_, contest_.winner(frame.sizes), surroundings);
}

std::span<const std::byte> CompiledKernel::range_of(kir::BufferId id, const runtime::Frame& frame) const {
  const kir::Buffer& buffer = plan_.buffers[id];
  return {frame.buffers[id], static_cast<std::size_t>(frame.sizes(buffer.elements)) * size_of(buffer.type)};
}

Footprint CompiledKernel::footprint(const runtime::Frame& frame) const {
  Footprint footprint;
  for (const kir::BufferId id : reads_) {
    if (!plan_.buffers[id].is_constant()) footprint.reads.push_back(range_of(id, frame));
  }
  for (const kir::BufferId id : writes_) footprint.writes.push_back(range_of(id, frame));
  footprint.writes.emplace_back(frame.scratch[position_], scratch_bytes(frame.sizes));
  return footprint;
}

}  // namespace gk::gpu
