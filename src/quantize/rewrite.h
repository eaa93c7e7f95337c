// Makes the quantized copies of a module.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "quantize/product.h"

namespace gk::quantize {

/// A choice among the layers of a module, by position.
using Selection = std::vector<bool>;

class Rewriter {
 public:
  /// It keeps references to the optimized module and the options.
  Rewriter(const ir::Module& module, const Options& options, const Calibration& calibration);

  const ir::Module& module() const { return module_; }
  /// Of the module, with obstacles for those that calibration told nothing about.
  const std::vector<Layer>& layers() const { return layers_; }
  /// Those without an obstacle.
  Selection candidates() const;

  /// Rounds int8 weights with more care from now on. False if it cannot.
  bool refine();

  /// With the selected layers narrow, and the tensors between them too.
  ir::Module narrowed(const Selection& selection) const;
  /// With every candidate in both forms, and a last parameter: a bool for each layer, which picks the narrow
  /// one. So one compile serves every selection.
  ir::Module switchable() const;

 private:
  Recipe recipe(std::size_t layer) const;
  void narrow_source(ir::Module& module, const std::vector<Layer>& layers,
                     const std::vector<std::size_t>& readers, const Selection& shortcuts) const;

  const ir::Module& module_;
  const Options& options_;
  ir::Module surveyed_;  ///< Owns the products of `layers_`.
  std::vector<Layer> layers_;
  std::vector<std::optional<Encoding>> sources_;
  std::vector<std::optional<Encoding>> shortcuts_;
  std::vector<Tensor> codes_;  ///< By layer, once refined.
};

/// Gives 4-bit weights to the layers inside branches and loops, and lists them.
std::vector<LayerReport> narrow_bodies(ir::Module& module, const Options& options);

LayerReport describe_layer(const Layer& layer, Precision precision);

}  // namespace gk::quantize
