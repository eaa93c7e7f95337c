// Importers for operators that apply one function or op builder to their one input.
#pragma once

#include "import/onnx/node.h"

namespace gk::onnx {

template <Fn fn>
Value unary(Node& node) {
  return node.builder().map(fn, {node.input(0)});
}

template <Value (*build)(Builder&, Value)>
Value unary(Node& node) {
  return build(node.builder(), node.input(0));
}

}  // namespace gk::onnx
