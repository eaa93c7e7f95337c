#include "ref/interpreter.h"

#include <algorithm>
#include <numeric>

#include "base/error.h"
#include "ref/control_flow.h"
#include "ref/elements.h"
#include "ref/operators.h"

namespace gk::ref {
namespace {

using ir::Op;
using Tensors = std::vector<Tensor>;

Tensor iota(const Call& call) {
  const Ints shape = call.shape();
  Ints values(element_count(shape));
  std::iota(values.begin(), values.end(), 0);
  return Tensor::of_ints(DType::i64, shape, values);
}

Tensor dim_value(const Call& call) {
  return Tensor::of_ints(call.instruction.dtype(), call.shape(),
                         call.sizes(call.attributes().dims("values")));
}

Tensor bitcast(const Call& call) {
  Tensor result = call.allocate();
  std::copy_n(call.inputs[0].data(), result.bytes(), result.data());
  return result;
}

Tensor read_size(const Call& call) {
  call.define(call.inputs[0].get_int(0));
  return converted(call.inputs[0], call.instruction.dtype());
}

Tensor check(const Call& call) {
  if (call.inputs[0].get_int(0) == 0) call.reject(call.attributes().text("message"));
  return call.inputs[0];
}

/// One run of one module.
class Frame {
 public:
  Frame(const ir::Module& module, Bindings sizes)
      : module_(module),
        sizes_(std::move(sizes)),
        results_(module.id_limit()),
        uses_left_(module.id_limit()) {
    for (const ir::Requirement& requirement : module.requirements()) unchecked_.push_back(&requirement);
  }

  Tensors run(std::span<const Tensor> inputs, const Observer& observer) {
    bind_parameters(inputs);
    const ir::Values order = module_.sorted();
    for (const ir::Value value : order) {
      for (const ir::Value input : value->inputs) ++uses_left_[input->id];
    }
    for (const ir::Value value : order) {
      if (!value->is(Op::param)) results_[value->id] = compute(*value);
      if (observer && !has_bodies(*value)) observer(*value, results_[value->id][0]);
      if (value->attributes.has("defines")) check_requirements();
      for (const ir::Value input : value->inputs) {
        if (--uses_left_[input->id] == 0 && input->output_uses == 0) results_[input->id].clear();
      }
    }
    Tensors outputs;
    for (const ir::Output& output : module_.outputs()) outputs.push_back(results_[output.value->id][0]);
    return outputs;
  }

 private:
  static bool has_bodies(const ir::Instruction& instruction) { return !instruction.modules.empty(); }

  void bind_parameters(std::span<const Tensor> inputs) {
    const ir::Values& parameters = module_.parameters();
    if (inputs.size() != parameters.size()) {
      fail(ErrorKind::invalid_input, "the model has {} inputs, but {} were given", parameters.size(),
           inputs.size());
    }
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      ir::bind_parameter(*parameters[i], inputs[i].type(), inputs[i].shape(), sizes_);
      results_[parameters[i]->id] = {inputs[i]};
    }
    check_requirements();
  }

  /// Checks those whose symbols all have values by now.
  void check_requirements() {
    std::erase_if(unchecked_, [&](const ir::Requirement* requirement) {
      std::vector<Expr> symbols;
      collect_variables(requirement->left, symbols);
      collect_variables(requirement->right, symbols);
      const auto is_bound = [&](Expr symbol) { return sizes_.find(symbol).has_value(); };
      if (!std::all_of(symbols.begin(), symbols.end(), is_bound)) return false;
      requirement->check(sizes_);
      return true;
    });
  }

  Tensors compute(const ir::Instruction& instruction) {
    if (instruction.is(Op::get)) {
      return {results_[instruction.inputs[0]->id][instruction.attributes.integer("index")]};
    }
    Tensors inputs;
    for (const ir::Value input : instruction.inputs) inputs.push_back(results_[input->id][0]);
    if (!has_bodies(instruction)) return {evaluate(instruction, inputs, sizes_)};
    return run_control_flow(instruction, inputs, sizes_,
                            [&](std::size_t body, std::span<const Tensor> arguments, const Bindings& sizes) {
                              return Frame(*instruction.modules[body], sizes).run(arguments, {});
                            });
  }

  const ir::Module& module_;
  Bindings sizes_;
  std::vector<Tensors> results_;  ///< By id: one tensor, or a tuple.
  std::vector<int> uses_left_;
  std::vector<const ir::Requirement*> unchecked_;
};

}  // namespace

void Call::define(std::int64_t value) const {
  const Expr symbol = attributes().dims("defines").at(0);
  const Range range = symbol.range();
  if (value < range.low || value > range.high) {
    reject(
        format("a size computed from data must be from {} to {}, but is {}", range.low, range.high, value));
  }
  sizes.set(symbol, value);
}

void Call::reject(const std::string& problem) const {
  if (instruction.origin.empty()) throw_error(ErrorKind::invalid_input, problem);
  fail(ErrorKind::invalid_input, "node {}: {}", quote(instruction.origin), problem);
}

Tensor evaluate(const ir::Instruction& instruction, std::span<const Tensor> inputs, Bindings& sizes) {
  const Call call{instruction, inputs, sizes};
  switch (instruction.op) {
    case Op::constant: return instruction.literal;
    case Op::iota: return iota(call);
    case Op::dim_value: return dim_value(call);
    case Op::random: return random(call);
    case Op::map: return map(call);
    case Op::convert: return converted(inputs[0], instruction.dtype());
    case Op::bitcast: return bitcast(call);
    case Op::reshape:
    case Op::transpose:
    case Op::broadcast:
    case Op::slice:
    case Op::window: return converted(view(call), instruction.dtype());
    case Op::pad: return pad(call);
    case Op::concat: return concat(call);
    case Op::gather: return gather(call);
    case Op::scatter: return scatter(call);
    case Op::reduce: return reduce(call);
    case Op::scan: return scan(call);
    case Op::topk: return topk(call);
    case Op::matmul: return matmul(call);
    case Op::conv:
    case Op::conv_transpose: return convolution(call);
    case Op::nonzero: return nonzero(call);
    case Op::nms: return nms(call);
    case Op::read_size: return read_size(call);
    case Op::buffer:
    case Op::custom: return custom(call);
    case Op::check: return check(call);
    case Op::softmax: return softmax(call);
    case Op::norm: return norm(call);
    case Op::attention: return attention(call);
    case Op::param:
    case Op::branch:
    case Op::loop:
    case Op::get: break;
  }
  fail(ErrorKind::internal, "{} cannot be evaluated outside its module", instruction.op);
}

std::vector<Tensor> run(const ir::Module& module, std::span<const Tensor> inputs, Bindings sizes,
                        const Observer& observer) {
  Tensors outputs = Frame(module, std::move(sizes)).run(inputs, observer);
  // An output may share its bytes with an input or a weight, and the caller is free to write to it.
  for (Tensor& output : outputs) output = output.clone();
  return outputs;
}

}  // namespace gk::ref
