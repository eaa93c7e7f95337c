// Seeded random graphs, rich in the views, broadcasts and positions that the rules act on.
#include <algorithm>
#include <array>
#include <cmath>
#include <random>

#include "base/error.h"
#include "ir/print.h"
#include "passes/graph_test.h"
#include "passes/pipeline.h"
#include "ref/interpreter.h"

namespace gk::passes {
namespace {

constexpr int kGraphs = 300;
constexpr int kSteps = 16;
constexpr std::int64_t kMaxRank = 4;

class RandomGraph {
 public:
  explicit RandomGraph(unsigned seed) : engine_(seed) {
    for (const Dims& dims : {Dims{rows_, 4, 6}, Dims{other_rows_, 1, 6}, Dims{4, columns_}}) {
      values_.push_back(b_.param(format("x{}", values_.size()), {DType::f32, dims}));
    }
    for (int step = 0; step < kSteps; ++step) grow();
    for (const Value value : values_) {
      if (value->users.empty() || below(8) == 0) module_.add_output(format("y{}", value->id), value);
    }
  }

  const ir::Module& module() const { return module_; }

  /// Sizes of 0 and 1 are common, and the two row counts need not be equal.
  std::vector<Tensor> inputs() {
    Bindings sizes;
    const std::int64_t rows = below(4);
    sizes.set(rows_, below(4) == 0 ? 1 : rows);
    sizes.set(other_rows_, below(4) == 0 ? 1 : rows);
    sizes.set(columns_, below(7));
    std::vector<Tensor> tensors;
    for (const Value parameter : module_.parameters()) tensors.push_back(noise(sizes(parameter->dims())));
    return tensors;
  }

 private:
  std::int64_t below(std::int64_t limit) { return static_cast<std::int64_t>(engine_() % limit); }
  Value any() { return below(3) == 0 ? values_[below(std::ssize(values_))] : values_.back(); }
  Expr any_size() { return Dims{1, 2, 3, rows_, columns_}[below(5)]; }

  Tensor noise(const Ints& shape) {
    Tensor tensor(DType::f32, shape);
    for (std::int64_t i = 0; i < tensor.size(); ++i) tensor.set(i, static_cast<double>(below(33) - 16) / 8);
    return tensor;
  }

  void grow() {
    const std::size_t requirements = module_.requirements().size();
    try {
      const Value x = any();
      const Value result = below(2) == 0 ? view(x, below(x->rank())) : compute(x, below(x->rank()));
      if (result->rank() > 0 && result->rank() <= kMaxRank) values_.push_back(result);
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::invalid_model) throw;
      module_.truncate_requirements(requirements);  // The shapes that were drawn do not fit.
    }
  }

  Value view(Value x, std::int64_t axis) {
    Dims dims = x->dims();
    const Expr size = dims[axis];
    switch (below(8)) {
      case 0: return b_.swap_axes(x, axis, below(x->rank()));
      case 1: return b_.unsqueeze(x, axis);
      case 2: dims.insert(dims.begin() + axis, any_size()); return b_.broadcast(b_.unsqueeze(x, axis), dims);
      case 3:
        if (axis == 0) return x;
        dims[axis - 1] = dims[axis - 1] * size;
        dims.erase(dims.begin() + axis);
        return b_.reshape(x, dims);
      case 4:
        dims[axis] = floor_div(size, 2);
        dims.insert(dims.begin() + axis + below(2), 2);
        return b_.reshape(x, dims);
      case 5: return b_.slice(x, axis, below(2), floor_div(size, 2), 1 + below(2));
      case 6: return b_.slice(x, axis, size - 1, size, -1);
      default: return b_.concat({x, below(2) == 0 ? x : any()}, axis);
    }
  }

  Value positions() {
    const Value scaled = b_.mul(b_.iota(any_size()), b_.integer(below(3)));
    const Value line = b_.add(scaled, b_.integer(below(4) - 2));
    return below(3) == 0 ? b_.add(b_.unsqueeze(b_.iota(any_size()), 1), line) : line;
  }

  Value compute(Value x, std::int64_t axis) {
    const Fn fn = std::array{Fn::add, Fn::sub, Fn::mul, Fn::max}[below(4)];
    const auto weight = [&](const Ints& shape) { return b_.constant(noise(shape)); };
    switch (below(9)) {
      case 0: return b_.map(fn, {x, any()});
      case 1: return b_.map(fn, {x, b_.scalar(DType::f32, static_cast<double>(below(5)) / 2)});
      case 2: return b_.map(fn, {x, weight({x->dim(-1).constant().value_or(1)})});
      case 3: return b_.map(Fn::tanh, {x});
      case 4: return b_.gather(x, positions(), axis);
      case 5: return b_.select(b_.map(Fn::less, {b_.iota(x->dim(-1)), positions()}), x, any());
      case 6: return b_.matmul(x, weight({x->dim(-1).constant().value_or(3), 2 + below(3)}));
      case 7: return b_.reduce(Fn::add, x, {axis});
      default: return attention(x);
    }
  }

  Value attention(Value x) {
    Value scores = b_.matmul(x, b_.swap_axes(x, -1, -2));
    if (below(2) == 0) scores = b_.add(scores, any());
    if (below(2) == 0) scores = b_.mul(scores, b_.scalar(DType::f32, 0.25));
    return b_.matmul(b_.softmax(scores, -1), x);
  }

  std::mt19937 engine_;
  Expr rows_ = Expr::symbol("rows");
  Expr other_rows_ = Expr::symbol("other_rows");
  Expr columns_ = Expr::symbol("columns");
  ir::Module module_;
  ops::Builder b_{module_};
  Values values_;
};

/// An index out of range makes a run illegal even where the result is empty, so that nothing reads it.
std::optional<std::vector<Tensor>> run_if_legal(const ir::Module& module, const std::vector<Tensor>& inputs) {
  std::vector<Tensor> results(module.id_limit());
  for (std::size_t i = 0; i < inputs.size(); ++i) results[module.parameters()[i]->id] = inputs[i];
  const auto result_of = [&](Value value) {
    return value->is(Op::constant) ? value->literal : results[value->id];
  };
  const auto check_indices = [&](const ir::Instruction& instruction, const Tensor& result) {
    results[instruction.id] = result;
    if (!instruction.is(Op::gather)) return;
    const std::int64_t size =
        result_of(instruction.inputs[0]).shape()[instruction.attributes.integer("axis")];
    for (const std::int64_t index : result_of(instruction.inputs[1]).to_ints()) {
      if (index < -size || index >= size) fail(ErrorKind::invalid_input, "an index is out of range");
    }
  };
  try {
    return ref::run(module, inputs, {}, check_indices);
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::invalid_input) throw;
    return std::nullopt;
  }
}

bool agree(const Tensor& got, const Tensor& want) {
  return got.shape() == want.shape() &&
         std::ranges::equal(got.to_doubles(), want.to_doubles(),
                            [](double x, double y) { return std::abs(x - y) <= 1e-3 * (1 + std::abs(y)); });
}

TEST(RandomGraphs, KeepTheirResults) {
  int compared = 0;
  for (unsigned seed = 0; seed < kGraphs; ++seed) {
    RandomGraph graph(seed);
    ir::Module optimized = graph.module().clone();
    SCOPED_TRACE(format("seed {}\n{}", seed, graph.module()));
    optimize(optimized);
    for (int trial = 0; trial < 4; ++trial) {
      const std::vector<Tensor> inputs = graph.inputs();
      const auto wanted = run_if_legal(graph.module(), inputs);
      if (!wanted) continue;
      const auto got = run_if_legal(optimized, inputs);
      EXPECT_TRUE(got && std::ranges::equal(*got, *wanted, agree)) << format(
          "with x0 {{{}}} and x2 {{{}}}\n{}", join(inputs[0].shape()), join(inputs[2].shape()), optimized);
      ++compared;
    }
  }
  EXPECT_GT(compared, kGraphs / 2);
}

}  // namespace
}  // namespace gk::passes
