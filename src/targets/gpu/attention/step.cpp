// Which attention kernel runs.
#include <algorithm>
#include <utility>

#include "targets/gpu/attention/problem.h"
#include "targets/gpu/templates.h"

namespace gk::gpu::attention {
namespace {

/// Beyond this, a tile of queries on tensor cores wins even though it is mostly empty.
constexpr std::int64_t kMostDecodedQueries = 4;

/// Runs the decoding kernel when there are few queries, and the general one otherwise.
class EitherStep final : public Step {
 public:
  EitherStep(Expr queries, std::unique_ptr<Step> decode, std::unique_ptr<Step> general)
      : queries_(queries), decode_(std::move(decode)), general_(std::move(general)) {}

  int choices(const Bindings& sizes) const override { return has_few_queries(sizes) ? 2 : 1; }
  std::size_t scratch_bytes(const Bindings& sizes, int choice) const override {
    return chosen(sizes, choice).scratch_bytes(sizes, 0);
  }
  std::string describe(const Bindings& sizes, int choice) const override {
    return chosen(sizes, choice).describe(sizes, 0);
  }
  void record(Recorder& recorder, int choice) const override {
    chosen(recorder.frame().sizes, choice).record(recorder, 0);
  }

 private:
  bool has_few_queries(const Bindings& sizes) const { return sizes(queries_) <= kMostDecodedQueries; }
  const Step& chosen(const Bindings& sizes, int choice) const {
    return choice == 0 && has_few_queries(sizes) ? *decode_ : *general_;
  }

  Expr queries_;
  std::unique_ptr<Step> decode_;
  std::unique_ptr<Step> general_;
};

std::unique_ptr<Step> make_general_step(Context& context, const kir::Kernel& kernel) {
  if (auto step = make_hopper_step(context, kernel)) return step;
  return make_tiled_step(context, kernel);
}

}  // namespace

bool has_anchor(const ir::Instruction& instruction, const Architecture& /*architecture*/) {
  const auto is_fixed_width = [](Expr width) { return width.constant().value_or(0) > 0; };
  const auto is_single_or_half = [](ir::Value value) { return compute_type(value->dtype()) == DType::f32; };
  const ir::Values& inputs = instruction.inputs;
  return std::all_of(inputs.begin(), inputs.end(), is_single_or_half) && is_fixed_width(inputs[0]->dim(3)) &&
         is_fixed_width(inputs[2]->dim(3));
}

std::unique_ptr<Step> make_step(Context& context, const kir::Kernel& kernel) {
  const auto& attention = std::get<kir::Attention>(kernel.anchor);
  const Expr queries = attention.q.dims[2];
  // With as many keys as queries, few queries leave nothing to split.
  const bool may_decode = queries.range().low <= kMostDecodedQueries && queries != attention.k.dims[2];
  auto decode = may_decode ? make_decode_step(context, kernel) : nullptr;
  if (!decode) return make_general_step(context, kernel);
  if (queries.range().high <= kMostDecodedQueries) return decode;
  return std::make_unique<EitherStep>(queries, std::move(decode), make_general_step(context, kernel));
}

}  // namespace gk::gpu::attention
