#pragma once

#include <string>

#include "base/format.h"
#include "gpu_suite/suite.h"
#include "ops/builder.h"

namespace gk::gpu_suite {

using ir::Fn;
using ir::Op;
using ir::Value;

/// A module, and the builder that fills it.
struct Graph : ir::Module, ops::Builder {
  Graph() : ops::Builder(static_cast<ir::Module&>(*this)) {}
  using ops::Builder::add;

  Value input(DType type, Dims dims) {
    return param(format("x{}", parameters().size()), {type, std::move(dims)});
  }
  Value weights(DType type, Ints shape) {
    return constant(random_tensor(type, std::move(shape), id_limit()));
  }
  void output(Value value, const std::string& name = {}) {
    add_output(name.empty() ? format("y{}", outputs().size()) : name, value);
  }
};

inline const Expr kN = Expr::symbol("n");
inline const Expr kM = Expr::symbol("m");

}  // namespace gk::gpu_suite
