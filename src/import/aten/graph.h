// A functional graph of PyTorch's operators, as python/graphkiln/_torch/describe.py gives it.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "sym/expr.h"

namespace gk::aten {

/// An argument of an operator, or a part of one.
struct Term {
  enum class Kind : std::uint8_t {
    none,
    boolean,
    integer,
    real,
    complex,  ///< `items` are its two parts.
    text,
    list,
    tensor,  ///< `integer` is its number.
    symbol,  ///< `text` is its name.
    size,    ///< The function `text` of `items`, all integers.
    scalar,  ///< The function `text` of `items`, where reals or truth values take part.
  };

  Kind kind = Kind::none;
  std::int64_t integer = 0;
  double real = 0;
  std::string text;
  std::vector<Term> items;

  bool operator==(const Term&) const = default;
};

/// A tensor with the type and shape that PyTorch worked out for it.
struct Declaration {
  std::int64_t number = 0;
  DType type = DType::f32;
  std::vector<Term> dims;
  bool is_complex = false;  ///< Then `type` is that of its parts.
};

struct Input {
  std::string name;
  Declaration tensor;
  Ints order;                    ///< Its axes as they lie in memory, outermost first.
  std::optional<Tensor> weight;  ///< In that order. An input without one is a parameter.
};

struct Call;

/// A function that a branch or loop calls. It sees the graph's symbols, but none of its tensors.
struct Body {
  Ints parameters;  ///< The numbers that it has for its operands.
  std::vector<Call> calls;
  std::vector<Term> results;
};

struct Call {
  std::string name;
  std::string op;                                      ///< As "add.Tensor", "relu" or "prims.iota".
  std::map<std::string, Term, std::less<>> arguments;  ///< All of its schema's, by name.
  std::vector<std::optional<Declaration>> results;     ///< Nothing for one that is never read.
  std::string defines;                                 ///< The symbol that stands for a scalar result.
  std::vector<Body> bodies;
};

struct Output {
  std::string name;
  Term value;
  Ints order;
};

struct Symbol {
  Range range;
  std::int64_t hint = 1;
  bool is_from_data = false;  ///< A call defines it, and not an input's shape.
};

struct Graph {
  std::map<std::string, Symbol> symbols;
  std::vector<Input> inputs;
  std::vector<Call> calls;
  std::vector<Output> outputs;
};

}  // namespace gk::aten
