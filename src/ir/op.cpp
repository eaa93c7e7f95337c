#include "ir/op.h"

#include <array>

namespace gk::ir {

std::string_view to_string(Op op) {
  static constexpr std::array kNames = {
      "param",   "constant", "iota",      "dim_value", "random", "map",       "convert",
      "bitcast", "reshape",  "transpose", "broadcast", "slice",  "pad",       "concat",
      "window",  "gather",   "scatter",   "reduce",    "scan",   "topk",      "matmul",
      "conv",    "nonzero",  "nms",       "read_size", "branch", "loop",      "get",
      "buffer",  "custom",   "check",     "softmax",   "norm",   "attention", "conv_transpose"};
  static_assert(kNames.size() == static_cast<std::size_t>(Op::conv_transpose) + 1);
  return kNames[static_cast<std::size_t>(op)];
}

std::string_view to_string(Fn fn) {
  static constexpr std::array kNames = {
      "neg",     "abs",        "sign",        "floor",     "ceil",   "round",      "sqrt",    "rsqrt",
      "exp",     "log",        "sin",         "cos",       "tan",    "asin",       "acos",    "atan",
      "sinh",    "cosh",       "tanh",        "asinh",     "acosh",  "atanh",      "erf",     "sigmoid",
      "relu",    "silu",       "gelu",        "gelu_tanh", "is_nan", "bit_not",    "add",     "sub",
      "mul",     "div",        "rem",         "pow",       "min",    "max",        "bit_and", "bit_or",
      "bit_xor", "shift_left", "shift_right", "equal",     "less",   "less_equal", "select"};
  static_assert(kNames.size() == static_cast<std::size_t>(Fn::select) + 1);
  return kNames[static_cast<std::size_t>(fn)];
}

}  // namespace gk::ir
