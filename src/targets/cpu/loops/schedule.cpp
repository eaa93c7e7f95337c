// Puts operations into phases, and their results into as few slots as will do.
#include <algorithm>
#include <map>

#include "targets/cpu/loops/program.h"

namespace gk::cpu {
namespace {

using kir::kNone;
using Kind = Operation::Kind;

bool is_swept(const Operation& operation) { return (operation.spans & Operation::kSweep) != 0; }

/// Has a map make its result in the buffer that it is stored to, which saves a copy.
void absorb_stores(std::vector<Operation>& operations) {
  for (Operation& store : operations) {
    if (store.kind != Kind::store || store.args[1] != kNone || store.args[2] != kNone) continue;
    Operation& source = operations[store.args[0]];
    const bool fits = store.lane_stride == 1 && store.spans == source.spans &&
                      (store.row_stride != 0) == ((store.spans & Operation::kRows) != 0);
    if (!fits || source.kind != Kind::map || source.buffer != kNone) continue;
    source.buffer = store.buffer;
    source.offset = store.offset;
    source.strides = store.strides;
    source.row_stride = store.row_stride;
    source.lane_stride = 1;
    store = {.id = store.id};
  }
}

/// Adds to `needed` what those in it need: all of it, or only what changes in a sweep.
void add_arguments(const std::vector<Operation>& operations, std::vector<bool>& needed, bool swept_only,
                   const std::vector<bool>& at_hand) {
  for (std::size_t id = operations.size(); id-- > 0;) {
    if (!needed[id]) continue;
    for (const int argument : operations[id].args) {
      if (argument == kNone || at_hand[argument]) continue;
      if (!swept_only || (operations[argument].varies & Operation::kSweep) != 0) needed[argument] = true;
    }
  }
}

std::vector<Phase> make_phases(const std::vector<Operation>& operations, bool single_block) {
  const std::size_t count = operations.size();
  std::vector<bool> at_hand(count, false);
  std::vector<bool> live(count);
  int last_level = 0;
  for (const Operation& operation : operations) {
    live[operation.id] = operation.has_effect();
    last_level = std::max(last_level, operation.level);
  }
  add_arguments(operations, live, /*swept_only=*/false, at_hand);

  std::vector<Phase> phases;
  for (int level = 0; level <= last_level; ++level) {
    Phase once;
    std::vector<bool> needed(count, false);
    for (const Operation& operation : operations) {
      if (!live[operation.id] || operation.level != level) continue;
      if (!is_swept(operation)) once.operations.push_back(operation);
      needed[operation.id] =
          is_swept(operation) && (operation.has_effect() || operation.kind == Kind::accumulate);
    }
    add_arguments(operations, needed, /*swept_only=*/true, at_hand);
    Phase sweep{.is_sweep = true};
    for (const Operation& operation : operations) {
      if (!needed[operation.id]) continue;
      sweep.operations.push_back(operation);
      at_hand[operation.id] = single_block;
    }
    if (!once.operations.empty()) phases.push_back(std::move(once));
    if (!sweep.operations.empty()) phases.push_back(std::move(sweep));
  }
  return phases;
}

Index slot_bytes(const Operation& operation, const Tiling& tiling) {
  const Kind kind = operation.kind;
  const bool has_slot = kind == Kind::index || kind == Kind::fold || kind == Kind::fill ||
                        kind == Kind::bind || kind == Kind::load ||
                        (kind == Kind::map && operation.buffer == kNone);
  if (!has_slot) return 0;
  const Index rows = (operation.varies & Operation::kRows) != 0 ? tiling.rows : 1;
  const Index lanes = (operation.varies & Operation::kLanes) != 0 ? tiling.lanes : 1;
  return round_up(rows * lanes * operation.size, 64);
}

/// For each place in the program, the operations whose slots are free once it is done.
std::vector<std::vector<const Operation*>> find_last_uses(const std::vector<Phase>& phases,
                                                          std::size_t registers, bool single_block) {
  struct Life {
    const Operation* definition = nullptr;
    const Phase* phase = nullptr;
    std::size_t end = 0;
  };
  std::vector<Life> lives;
  std::vector<std::size_t> current(registers);
  for (const Phase& phase : phases) {
    const std::size_t phase_end = lives.size() + phase.operations.size() - 1;
    for (const Operation& operation : phase.operations) {
      const std::size_t place = lives.size();
      for (const int argument : operation.args) {
        if (argument == kNone) continue;
        Life& life = lives[current[argument]];
        const bool repeats = phase.is_sweep && !single_block && life.phase != &phase;
        life.end = std::max(life.end, repeats ? phase_end : place);
      }
      current[operation.id] = place;
      lives.push_back({&operation, &phase, place});
    }
  }
  std::vector<std::vector<const Operation*>> ending(lives.size());
  for (const Life& life : lives) {
    // An accumulator lives on under the name of its `accumulate`.
    if (life.definition->kind != Kind::fill) ending[life.end].push_back(life.definition);
  }
  return ending;
}

}  // namespace

std::vector<Phase> schedule(std::vector<Operation> operations, const Tiling& tiling, bool single_block,
                            Index& workspace_bytes) {
  absorb_stores(operations);
  std::vector<Phase> phases = make_phases(operations, single_block);
  const auto ending = find_last_uses(phases, operations.size(), single_block);

  std::map<Index, Ints> free_slots;  // By size. The last one freed is the likeliest to be in the cache.
  workspace_bytes = 0;
  std::size_t place = 0;
  for (Phase& phase : phases) {
    for (Operation& operation : phase.operations) {
      const Index bytes = slot_bytes(operation, tiling);
      if (Ints& slots = free_slots[bytes]; slots.empty()) {
        operation.slot = std::exchange(workspace_bytes, workspace_bytes + bytes);
      } else {
        operation.slot = slots.back();
        slots.pop_back();
      }
      for (const Operation* dead : ending[place++])
        free_slots[slot_bytes(*dead, tiling)].push_back(dead->slot);
    }
  }
  return phases;
}

}  // namespace gk::cpu
