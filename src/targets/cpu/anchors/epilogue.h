#pragma once

#include <array>
#include <optional>

#include "targets/cpu/loops/program.h"

namespace gk::cpu {

/// A point of an anchored kernel's axes.
using Position = std::array<Index, 4>;

/// Runs an anchored kernel's nodes on blocks of the anchor's result, which span its last two axes.
class Epilogue {
 public:
  Epilogue(const Site& site, Index widest_block);

  void run(Buffers buffers, Position position, const Tile& block, Index rows, Index lanes) const;

 private:
  Program program_;
};

/// An epilogue that a Product does in its registers.
class FusedEpilogue {
 public:
  /// For products whose columns start at multiples of `lanes`.
  static std::optional<FusedEpilogue> match(const Site& site, Index lanes);

  /// Points c, the bias and the addend at `position`, and sets relu.
  void attach(Buffers buffers, const Position& position, Product& product) const;

 private:
  Array out_;
  std::optional<Array> bias_;
  std::optional<Array> residual_;
  bool relu_ = false;
};

}  // namespace gk::cpu
