// The host's side of decode.cuh.
#include <algorithm>
#include <bit>

#include "targets/gpu/attention/problem.h"
#include "targets/gpu/codegen/writer.h"

namespace gk::gpu::attention {
namespace {

/// A block takes half a multiprocessor, so it can start, and ask for its keys, beside the product before it.
constexpr int kBlocksPerMultiprocessor = 2;
constexpr int kLaneColumns = 8;
constexpr int kMostLanes = 32;
constexpr int kMostRows = 4;

int lanes_for(const kir::Attention& attention) {
  const auto pieces =
      static_cast<unsigned>(std::max(key_width(attention), value_width(attention)) / kLaneColumns);
  return static_cast<int>(std::bit_ceil(pieces));
}

/// A block takes together the heads that share their keys, which are then read once.
int rows_for(const kir::Attention& attention) {
  const std::int64_t heads_per_group = floor_div(attention.q.dims[1], attention.k.dims[1]).hint();
  return static_cast<int>(std::clamp<std::int64_t>(heads_per_group, 1, kMostRows));
}

/// All but those before the first query's window.
int keys_in_sight(const Problem& problem) { return problem.keys + std::min(problem.last_to_see_start, 0); }

class DecodeStep final : public Step {
 public:
  DecodeStep(Context& context, const kir::Kernel& kernel)
      : attention_(std::get<kir::Attention>(kernel.anchor)),
        most_blocks_(kBlocksPerMultiprocessor * context.architecture().multiprocessors),
        lanes_(lanes_for(attention_)),
        rows_(rows_for(attention_)) {
    const std::string instance =
        format("DecodeAttention<{}, {}, {}, {}, {}, {}, {}>", stored_type(attention_.q.type),
               result_type(attention_), scoring(attention_), threads(), lanes_, rows_, depth());
    function_ = context.add({.name = kernel.name + "_decode",
                             .includes = {"targets/gpu/attention/decode.cuh"},
                             .text = source_text("DecodeArgs", instance, teams() * partial_bytes()),
                             .max_threads = threads(),
                             .min_blocks = kBlocksPerMultiprocessor,
                             .cost = 30 + 10 * rows_});
  }

  std::size_t scratch_bytes(const Bindings& sizes, int /*choice*/) const override {
    // The same for any number of keys, so that a growing cache never moves it.
    return sets_of(sizes_of(attention_, sizes)) < most_blocks_ ? most_blocks_ * partial_bytes() : 0;
  }

  std::string describe(const Bindings& sizes, int /*choice*/) const override {
    return format("decoding, split {}", splits_of(sizes_of(attention_, sizes)));
  }

  void record(Recorder& recorder, int /*choice*/) const override {
    device::attention::DecodeArgs args{.problem = problem_of(attention_, recorder)};
    const std::int64_t sets = sets_of(args.problem);
    const std::int64_t splits = splits_of(args.problem);
    args.splits = make_divisor(splits);
    args.row_sets = make_divisor(row_sets_of(args.problem));
    args.key_heads = make_divisor(args.problem.heads / args.problem.heads_per_group);
    args.queries = make_divisor(args.problem.queries);
    args.first_key = args.problem.keys - keys_in_sight(args.problem);
    args.keys_per_split = static_cast<int>(divide_up(keys_in_sight(args.problem), splits));
    if (sets < most_blocks_) {
      args.partials = reinterpret_cast<float*>(recorder.scratch());
      args.counters = recorder.counters(sets);
    }
    Launch launch{.function = function_,
                  .grid = {sets * splits},
                  .block = {threads()},
                  .shared_bytes = teams() * partial_bytes()};
    launch.append(args);
    recorder.launch(std::move(launch));
  }

 private:
  /// These two are as large as registers allow.
  int threads() const { return rows_ == 1 ? 512 : 256; }
  int depth() const { return is_half(attention_.q.type) ? 4 : 2; }
  std::int64_t teams() const { return threads() / lanes_; }
  /// Of a block's rows over some of the keys.
  std::int64_t partial_bytes() const {
    return rows_ * (kLaneColumns * lanes_ + 4) * std::int64_t{sizeof(float)};
  }

  std::int64_t row_sets_of(const Problem& problem) const {
    return divide_up(std::int64_t{problem.queries} * problem.heads_per_group, rows_);
  }
  std::int64_t sets_of(const Problem& problem) const {
    return row_sets_of(problem) * (problem.heads / problem.heads_per_group) * problem.batches;
  }

  /// As many as fill the device, while each has a full round of keys. A few rounds cost less than a merge.
  std::int64_t splits_of(const Problem& problem) const {
    constexpr std::int64_t kRoundsWorthASplit = 3;
    const std::int64_t rounds = divide_up(keys_in_sight(problem), teams() * depth());
    const std::int64_t room = most_blocks_ / std::max<std::int64_t>(sets_of(problem), 1);
    return std::max<std::int64_t>(std::min(room, rounds > kRoundsWorthASplit ? rounds : 1), 1);
  }

  const kir::Attention& attention_;
  int most_blocks_;
  int lanes_;
  int rows_;
  FunctionId function_ = 0;
};

}  // namespace

std::unique_ptr<Step> make_decode_step(Context& context, const kir::Kernel& kernel) {
  const auto& attention = std::get<kir::Attention>(kernel.anchor);
  if (!has_aligned_rows(attention, kLaneColumns) || lanes_for(attention) > kMostLanes) return nullptr;
  return std::make_unique<DecodeStep>(context, kernel);
}

}  // namespace gk::gpu::attention
