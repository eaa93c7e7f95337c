#include "targets/cpu/loops/tile.h"

#include <algorithm>
#include <cstring>

namespace gk::cpu {
namespace {

/// Calls `action` with an unsigned integer of `size` bytes.
template <class Action>
void with_word(Index size, const Action& action) {
  switch (size) {
    case 1: return action(std::uint8_t{});
    case 2: return action(std::uint16_t{});
    case 4: return action(std::uint32_t{});
    default: return action(std::uint64_t{});
  }
}

bool is_flat(const Tile& tile, Index lanes) {
  if (tile.row_stride == 0) return tile.lane_stride == 0 || lanes == 1;
  return tile.row_stride == lanes && (tile.lane_stride == 1 || lanes == 1);
}

template <class T>
void copy_row(T* to, Index to_stride, const T* from, Index from_stride, Index lanes) {
  if (to_stride == 1 && from_stride == 1) {
    std::memcpy(to, from, lanes * sizeof(T));
  } else if (to_stride == 1 && from_stride == 0 && *from == 0) {
    std::memset(to, 0, lanes * sizeof(T));
  } else {
#pragma GCC unroll 4
    for (Index lane = 0; lane < lanes; ++lane) to[lane * to_stride] = from[lane * from_stride];
  }
}

Tile transposed(const Tile& tile) { return {tile.data, tile.lane_stride, tile.row_stride}; }

}  // namespace

void apply(TileFn fn, Tile out, std::span<Tile> in, Index rows, Index lanes) {
  if (rows > 1 && out.row_stride == lanes &&
      std::all_of(in.begin(), in.end(), [&](const Tile& tile) { return is_flat(tile, lanes); })) {
    for (Tile& tile : in) tile.lane_stride = tile.row_stride == 0 ? 0 : 1;
    lanes *= rows;
    rows = 1;
  }
  fn(out, in.data(), rows, lanes);
}

void copy_tile(const VectorOps& vectors, Index size, const Tile& to, const Tile& from, Index rows,
               Index lanes) {
  if (lanes == 1 && rows > 1) return copy_tile(vectors, size, transposed(to), transposed(from), 1, rows);
  if (size == 4 && to.lane_stride == 1 && (from.lane_stride == 0 || from.lane_stride == 1)) {
    return vectors.copy(to, &from, rows, lanes);
  }
  if (size == 4 && rows >= 4 && lanes >= 4) {
    if (to.lane_stride == 1 && from.row_stride == 1 && from.lane_stride > 1) {
      return vectors.transpose(to, &from, rows, lanes);
    }
    if (to.row_stride == 1 && from.lane_stride == 1 && to.lane_stride >= rows) {
      const Tile source = transposed(from);
      return vectors.transpose(transposed(to), &source, lanes, rows);
    }
  }
  with_word(size, [&]<class T>(T) {
    for (Index row = 0; row < rows; ++row) {
      copy_row(to.row<T>(row), to.lane_stride, from.row<T>(row), from.lane_stride, lanes);
    }
  });
}

void gather_tile(Index size, const Tile& to, const Tile& from, const Tile& offsets, Index rows, Index lanes) {
  with_word(size, [=]<class T>(T) {
    for (Index row = 0; row < rows; ++row) {
      T* const out = to.row<T>(row);
      const T* const in = from.row<T>(row);
      const Index* const offset = offsets.row<Index>(row);
      for (Index lane = 0; lane < lanes; ++lane) {
        out[lane] = in[lane * from.lane_stride + offset[lane * offsets.lane_stride]];
      }
    }
  });
}

void scatter_tile(Index size, const Tile& to, const Tile& from, const Tile& offsets, Index rows,
                  Index lanes) {
  with_word(size, [=]<class T>(T) {
    for (Index row = 0; row < rows; ++row) {
      T* const out = to.row<T>(row);
      const T* const in = from.row<T>(row);
      const Index* const offset = offsets.row<Index>(row);
      for (Index lane = 0; lane < lanes; ++lane) {
        out[lane * to.lane_stride + offset[lane * offsets.lane_stride]] = in[lane * from.lane_stride];
      }
    }
  });
}

}  // namespace gk::cpu
