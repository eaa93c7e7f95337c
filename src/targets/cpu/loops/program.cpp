#include "targets/cpu/loops/program.h"

#include <algorithm>
#include <atomic>
#include <cstring>

#include "targets/cpu/loops/tile.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

using kir::kNone;
using Kind = Operation::Kind;

constexpr std::uint64_t kZero = 0;

Tile scalar_tile(const std::uint64_t& bits) { return {const_cast<std::uint64_t*>(&bits), 0, 0}; }

/// The first lane from `lane` on whose truth is not `truth`.
Index end_of_run(const float* mask, Index lane, Index lanes, float truth) {
  constexpr Index kStride = 16;
  if (lane < lanes && mask[lane] == truth) {
    while (lane + kStride < lanes && std::memcmp(mask + lane, mask + lane + 1, kStride * sizeof(float)) == 0)
      lane += kStride;
  }
  while (lane < lanes && mask[lane] == truth) ++lane;
  return lane;
}

/// The state of one thread while it computes one tile.
struct Machine {
  const VectorOps& vectors;
  Buffers buffers;
  const Index* position;
  Tile anchor;
  Tile* registers;
  std::byte* workspace;
  Index tile_rows;
  Index tile_lanes;
  Index rows = 1;  ///< Of the current operation.
  Index lanes = 1;

  void run(const Phase& phase) {
    for (const Operation& operation : phase.operations) {
      rows = (operation.spans & Operation::kRows) != 0 ? tile_rows : 1;
      lanes = (operation.spans & Operation::kLanes) != 0 ? tile_lanes : 1;
      registers[operation.id] = execute(operation);
    }
  }

  Tile execute(const Operation& operation) const {
    switch (operation.kind) {
      case Kind::constant: return scalar_tile(operation.bits);
      case Kind::anchor: return anchor;
      case Kind::index: return index(operation);
      case Kind::map: return map(operation, operation.buffer == kNone ? slot(operation) : memory(operation));
      case Kind::accumulate: return map(operation, registers[operation.args[0]]);
      case Kind::fold: return fold(operation);
      case Kind::fill: return fill(operation);
      case Kind::bind: return bind(operation);
      case Kind::load: return load(operation);
      case Kind::store: store(operation); break;
      case Kind::merge: merge(operation); break;
    }
    return {};
  }

  Tile slot(const Operation& operation) const {
    const bool has_lanes = (operation.varies & Operation::kLanes) != 0;
    const Index row_stride = (operation.varies & Operation::kRows) == 0 ? 0 : has_lanes ? lanes : 1;
    return {workspace + operation.slot, row_stride, has_lanes ? 1 : 0};
  }

  Index linear_offset(const Operation& operation) const {
    Index offset = operation.offset;
    for (const auto& [axis, stride] : operation.strides) offset += position[axis] * stride;
    return offset;
  }

  Tile memory(const Operation& operation) const {
    return {buffers[operation.buffer] + linear_offset(operation) * operation.size, operation.row_stride,
            operation.lane_stride};
  }

  Tile argument_or_zero(const Operation& operation, int place) const {
    return operation.args[place] == kNone ? scalar_tile(kZero) : registers[operation.args[place]];
  }

  Tile index(const Operation& operation) const {
    const Tile out = slot(operation);
    const Index first = linear_offset(operation);
    const Index step = operation.lane_stride;
    for (Index row = 0; row < rows; ++row) {
      Index* const values = out.row<Index>(row);
      const Index start = first + row * operation.row_stride;
      for (Index lane = 0, end = lanes; lane < end; ++lane) values[lane] = start + lane * step;
    }
    return out;
  }

  Tile map(const Operation& operation, const Tile& out) const {
    Tile in[3];
    std::size_t count = 0;
    for (; count < 3 && operation.args[count] != kNone; ++count) in[count] = registers[operation.args[count]];
    apply(operation.fn, out, {in, count}, rows, lanes);
    return out;
  }

  Tile fold(const Operation& operation) const {
    const Tile out = slot(operation);
    operation.fn(out, &registers[operation.args[0]], rows, lanes);
    return out;
  }

  Tile fill(const Operation& operation) const {
    const Tile out = slot(operation);
    copy_tile(vectors, operation.size, {out.data}, scalar_tile(operation.bits), 1, rows * lanes);
    return out;
  }

  Tile bind(const Operation& operation) const {
    const Tile out = slot(operation);
    const Tile in = registers[operation.args[0]];
    const auto limit = static_cast<Index>(operation.bits);
    bool valid = true;
    for (Index row = 0; row < rows; ++row) {
      for (Index lane = 0; lane < lanes; ++lane) {
        Index value = in.row<Index>(row)[lane * in.lane_stride];
        if (value < 0) value += limit;
        const bool inside = value >= 0 && value < limit;
        out.row<Index>(row)[lane] = inside ? value : 0;
        valid = valid && inside;
      }
    }
    if (!valid && operation.buffer != kNone) {
      std::atomic_ref(reinterpret_cast<std::int32_t*>(buffers[operation.buffer])[operation.offset]).store(1);
    }
    return out;
  }

  /// The part of a buffer's tile from `row` on, moved by that row's irregular offset.
  Tile from_row(const Operation& operation, const Tile& whole, Index row) const {
    Tile part = advance(whole, operation.size, row, 0);
    part.data =
        static_cast<std::byte*>(part.data) + *argument_or_zero(operation, 1).row<Index>(row) * operation.size;
    return part;
  }

  /// A load's mask, as a single value if it is the same throughout, as it is away from the edges of padding.
  Tile mask_of(const Operation& operation) const {
    static constexpr float kTrue = 1;
    if (operation.args[0] == kNone) return {const_cast<float*>(&kTrue), 0, 0};
    const Tile mask = registers[operation.args[0]];
    const Index width = mask.lane_stride == 0 ? 1 : lanes;
    for (Index row = 0; row < (mask.row_stride == 0 ? 1 : rows); ++row) {
      if (end_of_run(mask.row<float>(row), 0, width, *mask.row<float>(0)) < width) return mask;
    }
    return {mask.data, 0, 0};
  }

  Tile load(const Operation& operation) const {
    const Tile whole = memory(operation);
    const Tile mask = mask_of(operation);
    const bool rows_alike =
        rows == 1 || (mask.row_stride == 0 && argument_or_zero(operation, 1).row_stride == 0);
    if (rows_alike && mask.lane_stride == 0) {
      if (*mask.row<float>(0) == 0) return scalar_tile(operation.bits);
      const bool readable_in_place =
          operation.args[2] == kNone && (whole.lane_stride == 0 || whole.lane_stride == 1);
      if (readable_in_place) return from_row(operation, whole, 0);
    }
    const Tile out = slot(operation);
    for (Index row = 0, band = 0; row < rows; row += band) {
      band = rows_alike ? rows : 1;
      if (mask.lane_stride == 0 && mask.row_stride == 1 && operation.args[1] == kNone) {
        band = end_of_run(mask.row<float>(0), row, rows, *mask.row<float>(row)) - row;
      }
      load_band(operation, advance(out, operation.size, row, 0), from_row(operation, whole, row),
                advance(mask, sizeof(float), row, 0), row, band);
    }
    return out;
  }

  /// Loads rows that share a mask, a run of like lanes at a time.
  void load_band(const Operation& operation, const Tile& out, const Tile& source, const Tile& mask, Index row,
                 Index band) const {
    const Index size = operation.size;
    const float* const allowed = mask.row<float>(0);
    for (Index lane = 0, end = 0; lane < lanes; lane = end) {
      end = mask.lane_stride == 0 ? lanes : end_of_run(allowed, lane, lanes, allowed[lane]);
      const Tile to = advance(out, size, 0, lane);
      if (allowed[lane] == 0) {
        copy_tile(vectors, size, to, scalar_tile(operation.bits), band, end - lane);
      } else if (operation.args[2] == kNone) {
        copy_tile(vectors, size, to, advance(source, size, 0, lane), band, end - lane);
      } else {
        const Tile offsets = advance(registers[operation.args[2]], sizeof(Index), row, lane);
        gather_tile(size, to, advance(source, size, 0, lane), offsets, band, end - lane);
      }
    }
  }

  void store(const Operation& operation) const {
    const Tile whole = memory(operation);
    const Index band = argument_or_zero(operation, 1).row_stride == 0 ? rows : 1;
    for (Index row = 0; row < rows; row += band) {
      const Tile to = from_row(operation, whole, row);
      const Tile from = advance(registers[operation.args[0]], operation.size, row, 0);
      if (operation.args[2] == kNone) {
        copy_tile(vectors, operation.size, to, from, band, lanes);
      } else {
        const Tile offsets = advance(registers[operation.args[2]], sizeof(Index), row, 0);
        scatter_tile(operation.size, to, from, offsets, band, lanes);
      }
    }
  }

  /// Neighbouring lanes cannot collide, so they merge together.
  void merge(const Operation& operation) const {
    constexpr Index kRun = 128;
    const Tile whole = memory(operation);
    const Tile offsets = argument_or_zero(operation, 2);
    const Index run = operation.args[2] == kNone && whole.lane_stride == 1 ? kRun : 1;
    const auto value_size = static_cast<Index>(operation.bits);
    std::uint64_t wide[kRun];
    for (Index row = 0; row < rows; ++row) {
      const Tile start = from_row(operation, whole, row);
      for (Index lane = 0; lane < lanes; lane += run) {
        const Index count = std::min(run, lanes - lane);
        const Index offset = lane * whole.lane_stride + offsets.row<Index>(row)[lane * offsets.lane_stride];
        const Tile target{static_cast<std::byte*>(start.data) + offset * operation.size};
        const Tile in[] = {{wide}, advance(registers[operation.args[0]], value_size, row, lane)};
        operation.widen(in[0], &target, 1, count);
        operation.fn(in[0], in, 1, count);
        operation.narrow(target, in, 1, count);
      }
    }
  }
};

}  // namespace

Program::Program(const Site& site, const IndexSpace& space, const Tiling& tiling)
    : vectors_(vector_ops(site.instructions)), tiling_(tiling) {
  bool single_block = true;
  for (int axis = static_cast<int>(space.axes().size()) - 1; axis >= 0; --axis) {
    const auto [extent, reduced] = space.axes()[axis];
    if (!reduced || extent == 1) continue;
    swept_.emplace_back(axis, extent);
    single_block = single_block && extent <= tiling.step(axis);
  }
  std::vector<Operation> operations = translate(site, space, tiling);
  register_count_ = operations.size();
  phases_ = schedule(std::move(operations), tiling, single_block, workspace_bytes_);
}

void Program::run(Buffers buffers, Index* position, Index rows, Index lanes, const Tile& anchor) const {
  thread_local Workspace workspace;
  auto* const memory = workspace.get<std::byte>(workspace_bytes_ + register_count_ * sizeof(Tile));
  Machine machine{vectors_, buffers, position, anchor, reinterpret_cast<Tile*>(memory + workspace_bytes_),
                  memory,   rows,    lanes};
  const auto next_block = [&] {
    for (const auto& [axis, extent] : swept_) {
      position[axis] += tiling_.step(axis);
      if (position[axis] < extent) return true;
      position[axis] = 0;
    }
    return false;
  };
  for (const Phase& phase : phases_) {
    do {
      for (const auto& [axis, extent] : swept_) {
        if (axis == tiling_.row_axis) machine.tile_rows = std::min(tiling_.rows, extent - position[axis]);
        if (axis == tiling_.lane_axis) machine.tile_lanes = std::min(tiling_.lanes, extent - position[axis]);
      }
      machine.run(phase);
    } while (phase.is_sweep && next_block());
  }
}

std::size_t Program::operation_count() const {
  std::size_t count = 0;
  for (const Phase& phase : phases_) count += phase.operations.size();
  return count;
}

}  // namespace gk::cpu
