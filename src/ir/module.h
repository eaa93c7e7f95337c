// The graph: instructions that refer to their operands. It keeps no order; `sorted` derives one.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/tensor.h"
#include "ir/attributes.h"
#include "ir/op.h"
#include "sym/expr.h"

namespace gk::ir {

struct Type {
  DType dtype = DType::f32;
  Dims dims;
  bool operator==(const Type&) const = default;
};

std::string to_string(const Type& type);  ///< As "float_type, {batch, 3}".

class Module;
struct Instruction;
using Value = Instruction*;
using Values = std::vector<Value>;

/// One operation and its one result. Make it with ops::Builder; change its operands only through its Module.
struct Instruction {
  Op op = Op::constant;
  Values inputs;
  Attributes attributes;
  Type type;
  std::vector<Type> tuple;  ///< The results of a branch or loop, each read by a `get`.
  std::vector<std::shared_ptr<Module>>
      modules;         ///< Their bodies, which see outer symbols but no outer values.
  Tensor literal;      ///< Of a constant.
  std::string origin;  ///< The model's own node (or weight) that this came from.

  Values users;         ///< One entry for each use as an operand.
  int output_uses = 0;  ///< How often the module returns it.
  int id = 0;           ///< Unique in the module and below Module::id_limit(): use it to index side tables.

  DType dtype() const { return type.dtype; }
  const Dims& dims() const { return type.dims; }
  Expr dim(std::int64_t axis) const;  ///< A negative axis counts from the end.
  std::int64_t rank() const { return static_cast<std::int64_t>(type.dims.size()); }
  Expr elements() const { return product(type.dims); }
  bool is(Op other) const { return op == other; }
  bool is(Fn fn) const { return op == Op::map && attributes.fn() == fn; }
  bool used_once() const { return users.size() == 1 && output_uses == 0; }
};

/// A relation between sizes that could not be proven, and is checked when they are known.
struct Requirement {
  enum class Kind : std::uint8_t { equal, at_most, equal_or_one };
  Kind kind = Kind::equal;
  Expr left;
  Expr right;
  std::string origin;
  std::string what;  ///< As "the inner dimensions of a matrix product".

  bool holds(const Bindings& sizes) const;
  /// Throws invalid_input, naming the node and the sizes, unless it holds.
  void check(const Bindings& sizes) const;
};

struct Output {
  std::string name;
  Value value = nullptr;
};

class Module {
 public:
  Module();
  Module(Module&& other) noexcept;
  Module& operator=(Module&& other) noexcept;
  ~Module();

  /// A deep copy without dead code. Literals share their bytes.
  Module clone() const;

  /// Adds an instruction as it is, with no check. Parameters are listed in the order of adding.
  Value add(Instruction instruction);
  void add_output(std::string name, Value value);
  void set_output(std::size_t index, Value value);
  void set_input(Value user, std::size_t index, Value value);
  /// Redirects every use of `from`, but those by `to` itself, then removes what that leaves dead.
  void replace(Value from, Value to);
  /// Removes `value` if nothing needs it, and likewise its operands. A removed instruction stays allocated,
  /// without operands, until remove_dead_code.
  void remove_if_dead(Value value);
  bool is_removed(Value value) const;
  /// Frees every instruction that no output or check needs, but parameters.
  void remove_dead_code();

  /// Parameters, then all live instructions, each after its operands and after the definers of its symbols.
  Values sorted() const;
  const Values& parameters() const;
  const std::vector<Output>& outputs() const;
  int id_limit() const;
  /// The instructions, not removed, that were added since id_limit() was `limit`, oldest first.
  Values added_since(int limit) const;

  void require(Requirement requirement);  ///< Ignores repeats.
  const std::vector<Requirement>& requirements() const;
  void truncate_requirements(std::size_t count);
  /// The instruction whose `defines` attribute lists `symbol`; null for a symbol of an input or outer module.
  Value definer(Expr symbol) const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

/// The symbols in an instruction's types and attributes, and the outer symbols that its bodies use.
std::vector<Expr> symbols_of(const Instruction& instruction);

/// Gives each symbol among `declared` that has no value the matching size in `actual`. Returns false if the
/// rank or any size disagrees with what is declared, bound, or in the symbol's range.
bool bind_dims(const Dims& declared, const Ints& actual, Bindings& sizes);

/// Binds the symbols of a parameter to an input's shape, or throws invalid_input.
void bind_parameter(const Instruction& parameter, DType type, const Ints& shape, Bindings& sizes);

}  // namespace gk::ir
