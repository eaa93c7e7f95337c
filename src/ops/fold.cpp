#include "ops/fold.h"

#include <algorithm>
#include <cstring>
#include <unordered_map>

#include "base/error.h"
#include "ops/symbolic_elements.h"
#include "ref/interpreter.h"

namespace gk::ops {
namespace {

constexpr std::int64_t max_folded_elements = 1024;

/// Whether the result follows from the operands and attributes alone.
bool is_pure(const ir::Instruction& instruction) {
  return !instruction.is(Op::param) && !instruction.is(Op::random) &&
         (instruction.op < Op::nonzero || instruction.op > Op::check);
}

Value beneath_views(Value value) {
  while (ir::is_view(value->op)) value = value->inputs[0];
  return value;
}

/// Elementwise work on, or a view of, tensors that each repeat one constant gives another such tensor.
Value fold_splat(Builder& builder, const ir::Instruction& instruction) {
  const bool is_elementwise = instruction.op >= Op::map && instruction.op <= Op::bitcast;
  if (!is_elementwise && !ir::is_view(instruction.op)) return nullptr;
  std::vector<Tensor> scalars;
  for (const Value input : instruction.inputs) {
    const Value source = beneath_views(input);
    if (!source->is(Op::constant) || source->literal.size() != 1 || source->dtype() != input->dtype()) {
      return nullptr;
    }
    scalars.push_back(source->literal.reshaped({}));
  }
  const ir::Instruction on_scalars{.op = is_elementwise ? instruction.op : Op::convert,
                                   .attributes = instruction.attributes,
                                   .type = {instruction.dtype(), {}}};
  Bindings none;
  const Tensor scalar = ref::evaluate(on_scalars, scalars, none);
  const Value one = builder.constant(scalar.reshaped(Ints(instruction.dims().size(), 1)));
  return builder.broadcast(one, instruction.dims());
}

/// Whether it is a small constant, perhaps behind views that are all small and have no symbols.
bool is_small_constant(Value value) {
  for (; small_count(*value, max_folded_elements); value = value->inputs[0]) {
    if (!ir::is_view(value->op) || !ir::symbols_of(*value).empty()) return value->is(Op::constant);
  }
  return false;
}

/// Quantized weights stay narrow, however few they are, so that their product can be recognised.
bool widens_codes(const ir::Instruction& instruction) {
  if (!instruction.is(Op::convert) || !is_float(instruction.dtype())) return false;
  const DType from = instruction.inputs[0]->dtype();
  return size_of(from) == 1 && from != DType::boolean &&
         std::ranges::count_if(instruction.dims(), [](Expr size) { return size != 1; }) > 1;
}

Value fold_constants(Builder& builder, const ir::Instruction& instruction, std::int64_t count) {
  if (widens_codes(instruction)) return nullptr;
  std::int64_t stored = 0;
  bool has_view = false;
  for (const Value input : instruction.inputs) {
    if (!is_small_constant(input)) return nullptr;
    stored += beneath_views(input)->literal.size();
    has_view = has_view || !input->is(Op::constant);
  }
  // A broadcast or iota is cheaper to compute than to read, and later passes can see its pattern.
  if ((has_view || instruction.inputs.empty()) && count > stored) return nullptr;
  if (!ir::symbols_of(instruction).empty()) return nullptr;
  std::vector<Tensor> inputs;
  for (const Value input : instruction.inputs) inputs.push_back(known_tensor(input).value_or(Tensor()));
  try {
    Bindings none;
    return builder.constant(ref::evaluate(instruction, inputs, none));
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_input) throw;
    return nullptr;  // A bad index may be in a branch that is never taken.
  }
}

Value fold_symbolic(Builder& builder, const ir::Instruction& instruction, const Ints& shape) {
  const std::optional<Dims> values = symbolic_elements(instruction);
  if (!values) return nullptr;
  if (const auto numbers = to_constants(*values)) {
    return builder.constant(Tensor::of_ints(instruction.dtype(), shape, *numbers));
  }
  return builder.make(Op::dim_value, {},
                      {{"values", *values}, {"shape", shape}, {"type", instruction.dtype()}});
}

/// One element of a tensor, by its row-major position.
struct ElementOf {
  Value tensor;
  std::int64_t index;
};

/// Follows an element back through the operators that exporters assemble shapes with.
ElementOf trace(ElementOf element) {
  const Value value = element.tensor;
  if (value->is(Op::reshape) && to_constants(value->inputs[0]->dims())) {
    return trace({value->inputs[0], element.index});
  }
  if (!value->is(Op::concat) || value->rank() != 1) return element;
  std::int64_t index = element.index;
  for (const Value part : value->inputs) {
    const auto length = part->dim(0).constant();
    if (!length) break;
    if (index < *length) return trace({part, index});
    index -= *length;
  }
  return element;
}

/// The symbol of an earlier read of the element, so that shapes made from the same data are known to agree.
std::optional<Expr> earlier_read(ElementOf element, Range range) {
  for (const Value user : element.tensor->users) {
    std::optional<Expr> symbol;
    if (user->is(Op::read_size)) {
      symbol = user->attributes.dims("defines")[0];
    } else if (user->is(Op::reshape)) {
      symbol = earlier_read({user, element.index}, range);
    } else if (user->is(Op::slice) && user->dims() == Dims{1} &&
               user->attributes.dims("starts") == Dims{element.index}) {
      symbol = earlier_read({user, 0}, range);
    }
    if (symbol && symbol->range().low >= range.low && symbol->range().high <= range.high) return symbol;
  }
  return {};
}

Expr read_element(Builder& builder, ElementOf element, Range range) {
  if (const auto known = known_sizes(element.tensor)) return (*known)[element.index];
  if (const auto earlier = earlier_read(element, range)) return *earlier;
  const Value flat = builder.reshape(element.tensor, {element.tensor->elements()});
  const Value scalar = builder.reshape(builder.slice(flat, 0, element.index, 1), {});
  const Expr symbol = Expr::fresh("size", range);
  builder.make(Op::read_size, {scalar}, {{"defines", Dims{symbol}}});
  return symbol;
}

/// Everything that `value` is computed from, operands first; nothing if an input or symbol is among it.
std::optional<Values> constant_cone(Value value, std::unordered_map<Value, int>& uses) {
  Values order;
  std::vector<std::pair<Value, std::size_t>> path{{value, 0}};
  while (!path.empty()) {
    const Value current = path.back().first;
    const std::size_t next = path.back().second++;
    if (next == 0 && (!is_pure(*current) || !ir::symbols_of(*current).empty())) return {};
    if (next == current->inputs.size()) {
      order.push_back(current);
      path.pop_back();
    } else if (uses[current->inputs[next]]++ == 0) {
      path.emplace_back(current->inputs[next], 0);
    }
  }
  return order;
}

}  // namespace

Value fold(Builder& builder, const ir::Instruction& instruction) {
  if (!is_pure(instruction) || instruction.is(Op::constant) || instruction.is(Op::dim_value)) return nullptr;
  const auto count = small_count(instruction, max_folded_elements);
  const Ints shape = count ? to_constants(instruction.dims()).value_or(Ints()) : Ints();
  if (count == 0) return builder.constant(Tensor(instruction.dtype(), shape));
  if (instruction.is(Op::broadcast)) return nullptr;
  if (count) {
    if (const Value folded = fold_constants(builder, instruction, *count)) return folded;
  }
  if (const Value folded = fold_splat(builder, instruction)) return folded;
  return count ? fold_symbolic(builder, instruction, shape) : nullptr;
}

std::optional<Dims> known_sizes(Value value) {
  if (is_float(value->dtype())) return {};
  if (value->is(Op::dim_value)) return value->attributes.dims("values");
  if (value->is(Op::constant) && value->literal.size() <= max_folded_elements) {
    return to_dims(value->literal.to_ints());
  }
  return symbolic_elements(*value);
}

Dims read_sizes(Builder& builder, Value value, Range range) {
  if (is_float(value->dtype())) {
    fail(ErrorKind::invalid_model, "sizes must be integers, but are {}", value->dtype());
  }
  if (const auto known = known_sizes(value)) return *known;
  if (const auto tensor = known_tensor(value)) return to_dims(tensor->to_ints());
  const auto count = small_count(*value, max_folded_elements);
  if (!count) {
    fail(
        ErrorKind::unsupported,
        "a list of sizes must have a fixed length of at most {}, but has the shape {}. Pin the dimensions of "
        "the input that it comes from.",
        max_folded_elements, value->dims());
  }
  Dims sizes;
  for (std::int64_t i = 0; i < *count; ++i) sizes.push_back(read_element(builder, trace({value, i}), range));
  return sizes;
}

std::optional<Tensor> known_tensor(Value value) {
  if (value->is(Op::constant)) return value->literal;
  std::unordered_map<Value, int> uses;
  const std::optional<Values> order = constant_cone(value, uses);
  if (!order) return {};
  std::unordered_map<Value, Tensor> results;
  Bindings none;
  for (const Value step : *order) {
    std::vector<Tensor> inputs;
    for (const Value input : step->inputs) {
      inputs.push_back(results.at(input));
      if (--uses[input] == 0) results.erase(input);
    }
    results[step] = ref::evaluate(*step, inputs, none);
  }
  return results.at(value);
}

std::optional<double> known_scalar(Value value) {
  const Value source = beneath_views(value);
  if (!source->is(Op::constant) || source->literal.size() == 0) return {};
  const Tensor& literal = source->literal;
  const std::size_t size = size_of(literal.type());
  // All elements are alike exactly when the bytes equal themselves shifted by one element.
  if (std::memcmp(literal.data(), literal.data() + size, literal.bytes() - size) != 0) return {};
  return literal.get(0);
}

}  // namespace gk::ops
