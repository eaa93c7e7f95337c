// How an operator of a listing becomes instructions of the IR.
#pragma once

#include <unordered_map>

#include "api/listing/listing.h"
#include "base/error.h"
#include "ops/builder.h"

namespace gk::api {

using ir::Fn;
using ir::Op;
using ir::Value;
using ir::Values;
using ops::Builder;

/// Unless they are a tuple, values after the first are only for operators that know of them.
struct Results {
  Values values;
  bool is_tuple = false;
};

/// Lowers nodes into one module.
class Scope {
 public:
  Scope(ir::Module& module, Symbols& symbols) : module_(module), symbols_(symbols) {}

  /// Lets a node's stand-ins take its place.
  void stand_in(const Node& node);
  const Results& results_of(const Node& node) const;
  /// Its operands must have results. Errors name it.
  Results lower(const Node& node);
  /// Lowers a block on values for its parameters, and gives its outputs, with tuples spread.
  Values lower(const Block& block, const std::unordered_map<std::string, Value>& arguments);

  /// The operands through which the bodies of `owner` receive the outer values that they use.
  Values captures(const Node& owner) const;
  /// Lowers one of them. The module's parameters are `own`, then the captures.
  Values lower_body(const Node& owner, const Block& block,
                    const std::vector<std::pair<std::string, ir::Type>>& own, ir::Module& body) const;

  Symbols& symbols() const { return symbols_; }
  /// A size from a node's type or attributes, in this module's symbols.
  Expr translate(Expr size) const { return renamed_.empty() ? size : substitute(size, renamed_); }

 private:
  ir::Module& module_;
  Symbols& symbols_;
  std::unordered_map<const Node*, Results> results_;
  /// Sizes that depend on data get new symbols in each lowering.
  Substitution renamed_;
};

/// What an operator's rule sees.
struct Call {
  Builder& b;
  Scope& scope;
  const Node& node;
  std::vector<Results> operands;

  std::size_t count() const { return operands.size(); }
  Value operator[](std::size_t index) const;
  /// Null if it is absent or `undefined`.
  Value optional(std::size_t index) const;
  /// An operand of one element, without axes.
  Value scalar(std::size_t index) const { return b.reshape((*this)[index], {}); }
  Values all() const;

  bool has(std::string_view name) const;
  const Setting& setting(std::string_view name) const { return node.operation.attributes.at(name); }
  std::int64_t integer(std::string_view name) const { return setting(name).as_integer(); }
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name) const { return setting(name).as_real(); }
  Ints ints(std::string_view name) const { return setting(name).as_ints(); }
  DType type(std::string_view name) const { return setting(name).as_type(); }
  Dims sizes(std::string_view name) const;
  ir::Type shape(const Setting& shape) const;
  /// The attribute "axis" of the first operand, counted from the front.
  std::int64_t axis() const { return ops::normalize_axis(integer("axis"), (*this)[0]->rank()); }
  /// The position among `choices` of an attribute that is given by name or by that position.
  std::size_t choice(std::string_view name, std::initializer_list<std::string_view> choices) const;
};

/// A function of a Call that gives a Value or Results.
class Rule {
 public:
  template <class Function>
  Rule(Function function) {  // NOLINT(google-explicit-constructor): tables list plain functions.
    if constexpr (std::is_same_v<decltype(function(std::declval<Call&>())), Value>) {
      one_ = function;
    } else {
      many_ = function;
    }
  }
  Results operator()(Call& call) const { return one_ != nullptr ? Results{{one_(call)}} : many_(call); }

 private:
  Value (*one_)(Call&) = nullptr;
  Results (*many_)(Call&) = nullptr;
};

inline constexpr std::size_t kAnyCount = SIZE_MAX;

struct Definition {
  const char* name;
  std::size_t least_operands;
  std::size_t most_operands;
  Rule rule;
  const char* defaults = "{}";  ///< Every attribute. Null allows any.
  std::size_t bodies = 0;
};

/// Throws invalid_input if there is none.
const Definition& definition_of(const Operation& operation);

std::vector<Definition> elementwise_operators();
std::vector<Definition> layout_operators();
std::vector<Definition> indexing_operators();
std::vector<Definition> layer_operators();
std::vector<Definition> control_operators();
std::vector<Definition> macro_definitions();
const Definition& custom_definition();
/// Null unless the name is kOwnPrefix and then that of an operator or function of the IR.
const Definition* own_definition(std::string_view name);

/// An operator without bodies, on values.
Value apply(Builder& b, Scope& scope, const Operation& operation, const Values& operands);

template <class... Args>
void expect(bool condition, FormatString<Args...> pattern, const Args&... arguments) {
  if (!condition) fail(ErrorKind::invalid_input, pattern, arguments...);
}

}  // namespace gk::api
