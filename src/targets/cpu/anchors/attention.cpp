// Attention by blocks of keys with an online softmax, so that scores never leave the cache.
#include <algorithm>
#include <limits>

#include "base/format.h"
#include "targets/cpu/anchors/anchors.h"
#include "targets/cpu/loops/tile.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

/// Queries that share one packing of the keys.
constexpr Index kMostQueries = 384;
constexpr Index kFewestQueries = 24;
/// Queries whose scores exist at once.
constexpr Index kScoreRows = 12;
/// Up to this many queries, keys and values are read where they lie.
constexpr Index kFewQueries = 6;

class AttentionStep final : public Step {
 public:
  AttentionStep(const Site& site, const kir::Attention& attention)
      : vectors_(vector_ops(site.instructions)),
        matrices_(matrix_ops(site.instructions)),
        q_(attention.q, site.sizes),
        k_(attention.k, site.sizes),
        v_(attention.v, site.sizes),
        out_(attention.out, site.sizes),
        scale_(static_cast<float>(attention.scale)),
        causal_(attention.causal),
        zero_masked_(attention.zero_masked),
        widen_(find_convert(vectors_, q_.type, DType::f32)),
        narrow_(find_convert(vectors_, DType::f32, q_.type)),
        multiply_(vectors_.map(ir::Fn::mul)),
        queries_(q_.dims[2]),
        keys_(k_.dims[2]),
        depth_(q_.dims[3]),
        width_(v_.dims[3]),
        padded_width_(round_up(width_, matrices_.panel_width)) {
    if (attention.bias) {
      bias_.emplace(*attention.bias, site.sizes);
      widen_bias_ = find_convert(vectors_, bias_->type, DType::f32);
    }
    if (queries_ == 1 && k_.dims[0] * k_.dims[1] >= thread_count()) join_heads();
    const Index heads = std::max<Index>(q_.dims[0] * q_.dims[1], 1);
    const Index for_threads = std::min(divide_up(4 * thread_count(), heads), queries_ / kFewestQueries);
    query_blocks_ = std::max({divide_up(queries_, kMostQueries), for_threads, Index{1}});
    block_queries_ = round_up(divide_up(queries_, query_blocks_), matrices_.tile_rows);
    const Index fitting = std::clamp<Index>(32 * 1024 / std::max<Index>(depth_ + width_, 1), 64, 256);
    const Index keys = std::max<Index>(keys_, 1);
    block_keys_ = round_up(divide_up(keys, divide_up(keys, fitting)), 64);
  }

  std::string describe() const override { return format("attention {}x{}", block_queries_, block_keys_); }

  void run(Buffers buffers, std::byte* /*scratch*/) const override {
    if (queries_ == 0 || width_ == 0) return;
    parallel(q_.dims[0] * q_.dims[1] * query_blocks_, [&](Index index) {
      const Index head = index / query_blocks_;
      const Index first = index % query_blocks_ * block_queries_;
      if (first < queries_) Task(*this, buffers, head / q_.dims[1], head % q_.dims[1], first).run();
    });
  }

 private:
  /// Makes the single queries of the heads that share keys the rows of one head, so that keys are read once.
  void join_heads() {
    queries_ = q_.dims[1] / k_.dims[1];
    causal_ = false;
    for (Array* array : {&q_, &out_, bias_ ? &*bias_ : nullptr}) {
      if (array == nullptr) continue;
      array->dims[1] = k_.dims[1];
      array->dims[2] = queries_;
      array->strides[2] = std::exchange(array->strides[1], array->strides[1] * queries_);
    }
  }

  /// One block of queries of one head.
  class Task {
   public:
    Task(const AttentionStep& step, Buffers buffers, Index batch, Index head, Index first_query)
        : s_(step),
          buffers_(buffers),
          batch_(batch),
          head_(head),
          key_head_(head / (step.q_.dims[1] / step.k_.dims[1])),
          first_query_(first_query),
          rows_(std::min(step.block_queries_, step.queries_ - first_query)) {
      thread_local Workspace workspace;
      const Index keys = s_.block_keys_;
      const Index rows = s_.block_queries_;
      const std::pair<float**, Index> parts[] = {{&queries_, rows * s_.depth_},
                                                 {&wide_keys_, s_.matrices_.panel_width * s_.depth_},
                                                 {&keys_, keys * s_.depth_},
                                                 {&values_, keys * s_.padded_width_},
                                                 {&scores_, kScoreRows * keys},
                                                 {&bias_, keys},
                                                 {&sums_, rows * s_.padded_width_},
                                                 {&peaks_, rows},
                                                 {&totals_, rows}};
      Index total = 0;
      for (const auto& part : parts) total += round_up(part.second, 16);
      float* next = workspace.get<float>(total);
      for (const auto& [pointer, count] : parts) *pointer = std::exchange(next, next + round_up(count, 16));
    }

    void run() {
      const Tile q = rows_of(s_.q_, head_, first_query_);
      s_.widen_({queries_, s_.depth_}, &q, rows_, s_.depth_);
      std::fill_n(sums_, rows_ * s_.padded_width_, 0.0F);
      std::fill_n(peaks_, rows_, -std::numeric_limits<float>::infinity());
      std::fill_n(totals_, rows_, 0.0F);
      const Index visible = keys_seen_by(rows_ - 1);
      for (Index key = 0; key < visible; key += s_.block_keys_) {
        const Index count = std::min(s_.block_keys_, visible - key);
        Product scoring = fetch_keys(key, count);
        Product mixing = fetch_values(key, count);
        for (Index row = 0; row < rows_; row += kScoreRows) {
          attend(scoring, mixing, row, std::min(kScoreRows, rows_ - row), key, count);
        }
      }
      finish();
    }

   private:
    Tile rows_of(const Array& array, Index head, Index row) const {
      const Ints& strides = array.strides;
      return {array.at(buffers_, batch_ * strides[0] + head * strides[1] + row * strides[2]), strides[2]};
    }

    Index keys_seen_by(Index row) const {
      return s_.causal_ ? std::max<Index>(first_query_ + row + 1 + s_.keys_ - s_.queries_, 0) : s_.keys_;
    }

    bool reads_in_place() const { return rows_ <= kFewQueries; }

    Product fetch_keys(Index first, Index count) const {
      const Index width = s_.matrices_.panel_width;
      if (reads_in_place()) {
        return {
            .b = rows_of(s_.k_, key_head_, first).data, .b_type = s_.k_.type, .b_stride = s_.k_.strides[2]};
      }
      for (Index key = 0; key < count; key += width) {
        const Index columns = std::min(width, count - key);
        Tile source = rows_of(s_.k_, key_head_, first + key);
        if (s_.k_.type != DType::f32) {
          s_.widen_({wide_keys_, s_.depth_}, &source, columns, s_.depth_);
          source = {wide_keys_, s_.depth_};
        }
        float* const panel = keys_ + key * s_.depth_;
        if (columns < width) std::fill_n(panel, width * s_.depth_, 0.0F);
        copy_tile(s_.vectors_, sizeof(float), {panel, width}, {source.data, 1, source.row_stride}, s_.depth_,
                  columns);
      }
      return {.b = keys_, .b_stride = width, .panel_stride = width * s_.depth_};
    }

    Product fetch_values(Index first, Index count) const {
      const Index width = s_.matrices_.panel_width;
      const Tile source = rows_of(s_.v_, key_head_, first);
      if (reads_in_place() && s_.width_ % s_.matrices_.lanes == 0) {
        return {.b = source.data, .b_type = s_.v_.type, .b_stride = source.row_stride, .panel_stride = width};
      }
      for (Index column = 0; column < s_.width_; column += width) {
        const Tile part = advance(source, static_cast<Index>(size_of(s_.v_.type)), 0, column);
        float* const panel = values_ + column * count;
        if (s_.width_ - column < width) std::fill_n(panel, width * count, 0.0F);
        s_.widen_({panel, width}, &part, count, std::min(width, s_.width_ - column));
      }
      return {.b = values_, .b_stride = width, .panel_stride = width * count};
    }

    const float* fetch_bias(Index row, Index key, Index count) const {
      if (!s_.bias_) return nullptr;
      Tile source = rows_of(*s_.bias_, head_, first_query_ + row);
      source.lane_stride = s_.bias_->strides[3] == 0 ? 0 : 1;
      source = advance(source, static_cast<Index>(size_of(s_.bias_->type)), 0, key);
      if (s_.bias_->type == DType::f32 && source.lane_stride == 1) return source.row<float>(0);
      s_.widen_bias_({bias_}, &source, 1, count);
      return bias_;
    }

    void attend(Product& scoring, Product& mixing, Index first_row, Index rows, Index key, Index count) {
      const Index columns = std::min(count, keys_seen_by(first_row + rows - 1) - key);
      if (columns <= 0) return;
      const Segment depth{0, s_.depth_};
      scoring.rows = rows;
      scoring.columns = columns;
      scoring.a = queries_ + first_row * s_.depth_;
      scoring.a_stride = s_.depth_;
      scoring.segments = {&depth, 1};
      scoring.c = scores_;
      scoring.c_stride = s_.block_keys_;
      (reads_in_place() ? s_.matrices_.dot : s_.matrices_.multiply)(scoring);

      for (Index row = 0; row < rows; ++row)
        weigh(scores_ + row * s_.block_keys_, first_row + row, key, columns);

      const Segment seen{0, columns};
      mixing.rows = rows;
      mixing.columns = s_.width_;
      mixing.a = scores_;
      mixing.a_stride = s_.block_keys_;
      mixing.segments = {&seen, 1};
      mixing.addend = mixing.c = sums_ + first_row * s_.padded_width_;
      mixing.addend_stride = mixing.c_stride = s_.padded_width_;
      s_.matrices_.multiply(mixing);
    }

    /// Turns one query's scores into weights, and rescales its sums to match.
    void weigh(float* scores, Index row, Index key, Index columns) {
      const Index seen = std::clamp<Index>(keys_seen_by(row) - key, 0, columns);
      const float factor =
          s_.vectors_.soften(scores, seen, s_.scale_, fetch_bias(row, key, seen), peaks_[row], totals_[row]);
      std::fill(scores + seen, scores + columns, 0.0F);
      if (key > 0 && factor != 1) scale_sums(row, 1, &factor);
    }

    void scale_sums(Index first_row, Index rows, const float* factors) const {
      const Tile in[] = {{sums_ + first_row * s_.padded_width_, s_.padded_width_},
                         {const_cast<float*>(factors), 1, 0}};
      s_.multiply_(in[0], in, rows, s_.width_);
    }

    void finish() {
      // A row with every key masked has sums and a total of 0.
      const bool masked_is_zero = s_.zero_masked_ || s_.keys_ == 0;
      for (Index row = 0; row < rows_; ++row)
        totals_[row] = totals_[row] == 0 && masked_is_zero ? 0 : 1 / totals_[row];
      scale_sums(0, rows_, totals_);
      const Tile sums{sums_, s_.padded_width_};
      s_.narrow_(rows_of(s_.out_, head_, first_query_), &sums, rows_, s_.width_);
    }

    const AttentionStep& s_;
    Buffers buffers_;
    Index batch_;
    Index head_;
    Index key_head_;
    Index first_query_;
    Index rows_;
    float* queries_ = nullptr;
    float* wide_keys_ = nullptr;
    float* keys_ = nullptr;
    float* values_ = nullptr;
    float* scores_ = nullptr;
    float* bias_ = nullptr;
    float* sums_ = nullptr;
    float* peaks_ = nullptr;
    float* totals_ = nullptr;
  };

  const VectorOps& vectors_;
  const MatrixOps& matrices_;
  Array q_;
  Array k_;
  Array v_;
  Array out_;
  std::optional<Array> bias_;
  float scale_;
  bool causal_;
  bool zero_masked_;
  TileFn widen_;
  TileFn narrow_;
  TileFn multiply_;
  TileFn widen_bias_ = nullptr;
  Index queries_;
  Index keys_;
  Index depth_;
  Index width_;
  Index padded_width_;
  Index query_blocks_ = 1;
  Index block_queries_ = 1;
  Index block_keys_ = 1;
};

}  // namespace

std::unique_ptr<Step> plan_attention(const Site& site, const kir::Attention& attention) {
  return std::make_unique<AttentionStep>(site, attention);
}

}  // namespace gk::cpu
