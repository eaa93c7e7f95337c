#include "targets/cpu/anchors/gemm.h"

#include <algorithm>

#include "base/format.h"
#include "targets/cpu/anchors/epilogue.h"
#include "targets/cpu/anchors/partition.h"
#include "targets/cpu/anchors/quads.h"
#include "targets/cpu/loops/tile.h"
#include "targets/cpu/simd/int4_ops.h"
#include "targets/cpu/threads.h"

namespace gk::cpu {
namespace {

using Method = Gemm::Method;

/// A block of b, the next one and the rows of a that pass them must share the second-level cache.
constexpr Index kBlockDepth = 1152;
constexpr Index kBlockElements = 24 * 1024;
constexpr Index kBlockRows = 192;
constexpr Index kFewestRows = 24;
/// Up to this many rows, b is streamed past them as it is. For more, half precision is widened a block at a
/// time.
constexpr Index kFewRows = 9;
/// Up to this many rows, each unpacks 4-bit weights for itself.
constexpr Index kFewInt4Rows = 3;
/// Multiplications that are worth handing to another thread.
constexpr double kTaskWork = 60'000;

/// A stretch of the summed axis.
struct DepthBlock {
  Index first = 0;
  Index depth = 0;
  std::vector<Segment> segments;
};

/// Cuts the summed axis into blocks of like depth, between segments where they are short.
std::vector<DepthBlock> split_depth(const std::vector<Segment>& segments, Index most) {
  const Index length = segments.empty() ? 0 : segments.front().length;
  std::vector<DepthBlock> blocks(1);
  if (length == 0) return blocks;
  const Index piece = round_up(divide_up(length, divide_up(length, most)), 16);
  const auto count = static_cast<Index>(segments.size());
  const Index together = divide_up(count, divide_up(count, std::max<Index>(most / length, 1)));
  for (const Segment& segment : segments) {
    for (Index start = 0; start < length; start += piece) {
      if (static_cast<Index>(blocks.back().segments.size()) == together) {
        blocks.push_back({.first = blocks.back().first + blocks.back().depth});
      }
      blocks.back().segments.push_back({segment.offset + start, std::min(piece, length - start)});
      blocks.back().depth += blocks.back().segments.back().length;
    }
  }
  return blocks;
}

/// Counts in the pairs or fours of integers that take the place of floats.
Gemm in_words(Gemm gemm) {
  const Index together = packed_together(gemm.b.type());
  for (Gemm::Batch* strides : {&gemm.a_batch_strides, &gemm.b_batch_strides}) {
    for (Index& stride : *strides) stride /= together;
  }
  for (Index& stride : gemm.row_strides) stride /= together;
  for (Segment& segment : gemm.segments) segment = {segment.offset / together, segment.length / together};
  gemm.panel_stride /= together;
  return gemm;
}

class GemmStep final : public Step {
 public:
  GemmStep(const Site& site, Gemm gemm)
      : gemm_(in_words(std::move(gemm))),
        matrices_(matrix_ops(site.instructions)),
        int4_ops_(int4_ops(site.instructions)),
        rows_{element_count(gemm_.row_dims), matrices_.tile_rows},
        columns_{gemm_.columns, matrices_.panel_width},
        b_size_(static_cast<Index>(size_of(gemm_.b.type())) * packed_together(gemm_.b.type())) {
    if (gemm_.b.type() == DType::i8) quads_.emplace(site, gemm_);
    const bool streams =
        gemm_.method != Method::panels || rows_.extent <= (gemm_.int4 ? kFewInt4Rows : kFewRows);
    if (!streams && is_half(gemm_.b.type())) {
      widen_ = find_convert(vector_ops(site.instructions), gemm_.b.type(), DType::f32);
    }
    depth_blocks_ = split_depth(gemm_.segments, streams || quads_ ? Index{1} << 40 : kBlockDepth);
    if (gemm_.int4) operands_.push_back(&gemm_.int4->scales);
    if (gemm_.int4 && gemm_.int4->zeros) operands_.push_back(&*gemm_.int4->zeros);
    partition();
    if (gemm_.method != Method::dot && !quads_ && !(gemm_.int4 && streams) &&
        gemm_.columns % matrices_.lanes == 0) {
      fused_ = FusedEpilogue::match(site, matrices_.lanes);
    }
    if (!fused_ && !(quads_ && quads_->is_fused())) epilogue_.emplace(site, columns_.largest());
  }

  std::string describe() const override {
    static constexpr const char* kNames[] = {"gemm", "depthwise", "dot"};
    const char* const bits = gemm_.int4 ? "int4 " : packed_together(gemm_.b.type()) > 1 ? "int8 " : "";
    return format("{}{} {}x{}x{}", bits, kNames[static_cast<int>(gemm_.method)], rows_.largest(),
                  columns_.largest(), depth_blocks_.front().depth);
  }

  std::size_t scratch_bytes() const override {
    std::size_t bytes = 0;
    for (const Operand* operand : operands_) bytes += operand->scratch_bytes();
    return bytes;
  }

  void prepare(Buffers buffers, WeightCache& weights) override {
    for (Operand* operand : operands_) operand->prepare(buffers, weights);
    if (quads_) quads_->prepare(gemm_.b, buffers, weights);
  }

  void run(Buffers buffers, std::byte* scratch) const override {
    std::array<const std::byte*, 4> data{};
    for (std::size_t i = 0; i < operands_.size(); scratch += operands_[i++]->scratch_bytes())
      data[i] = operands_[i]->fetch(buffers, scratch);
    const auto floats = [&](std::size_t i) { return reinterpret_cast<const float*>(data[i]); };
    const Sources sources{floats(0), data[1], floats(2), floats(3)};
    const Index blocks = block_count();
    parallel(tasks_, [&](Index task) {
      for (Index index = blocks * task / tasks_, end = blocks * (task + 1) / tasks_; index < end; ++index) {
        compute(buffers, locate(index), sources,
                index + 1 < blocks ? sources.b + locate(index + 1).b_offset : nullptr);
      }
    });
  }

 private:
  struct Sources {
    const float* a;
    const std::byte* b;
    const float* scales;
    const float* zeros;
  };

  struct Block {
    Position position;
    Index first_row;
    Index rows;
    Index columns;
    Index a_offset;  ///< In elements, to the batch entry.
    Index b_offset;  ///< In bytes, to the first panel.
  };

  Index block_count() const { return gemm_.batch[0] * gemm_.batch[1] * rows_.count * columns_.count; }

  void partition() {
    const Index depth = depth_blocks_.back().first + depth_blocks_.back().depth;
    const Index block_depth = std::max<Index>(depth_blocks_.front().depth, 64);
    // A depthwise window is used again by the next pixels only if it is narrow enough to stay in the nearest
    // cache.
    const Index width = gemm_.method == Method::depthwise ? 64 : kBlockElements / block_depth;
    const Index panels = std::max<Index>(width / columns_.unit, 1);
    rows_.count = divide_up(rows_.extent, kBlockRows);
    columns_.count = divide_up(columns_.units(), panels);

    const double work =
        static_cast<double>(gemm_.batch[0] * gemm_.batch[1] * std::max(rows_.extent, rows_.unit)) *
        static_cast<double>(columns_.extent) * static_cast<double>(depth + 4);
    const Index threads = thread_count();
    // A thread that keeps the same rows from one layer to the next finds its input in its own cache.
    const bool owns_rows = gemm_.batch == Gemm::Batch{1, 1} && rows_.extent >= 2 * kFewestRows * threads;
    if (owns_rows) rows_.count = round_up(rows_.count, threads);
    const auto worthwhile = static_cast<Index>(std::clamp(work / kTaskWork, 1.0, 1e6));
    const Index wanted = threads == 1 ? 1 : std::min(worthwhile, 4 * threads);
    // A count that the threads cannot share evenly leaves some idle at the end.
    while (block_count() < wanted ||
           (wanted > threads && block_count() < 8 * threads && block_count() % threads != 0)) {
      const bool has_rows = rows_.extent / (rows_.count + 1) >= kFewestRows;
      const bool has_columns = columns_.count < columns_.units();
      if (has_rows && (!has_columns || rows_.largest() > 2 * columns_.largest())) {
        ++rows_.count;
      } else if (has_columns) {
        ++columns_.count;
      } else {
        break;
      }
    }
    tasks_ = std::min(block_count(), worthwhile);
    // Otherwise each thread should read only its own part of the larger operand.
    const auto taps = static_cast<Index>(std::max<std::size_t>(gemm_.segments.size(), 1));
    rows_outermost_ = owns_rows || gemm_.method == Method::depthwise || rows_.extent / taps > columns_.extent;
  }

  Block locate(Index index) const {
    const Index entry = index / (rows_.count * columns_.count);
    const Index within = index % (rows_.count * columns_.count);
    const Index row_block = rows_outermost_ ? within / columns_.count : within % rows_.count;
    const Index column_block = rows_outermost_ ? within % columns_.count : within / rows_.count;
    const Index outer = entry / gemm_.batch[1];
    const Index inner = entry % gemm_.batch[1];
    const Index row = rows_.start(row_block);
    const Index column = columns_.start(column_block);
    const Index a_column = gemm_.method == Method::depthwise ? column : 0;
    const Index b_column =
        gemm_.method == Method::dot ? column * gemm_.b_stride : column / columns_.unit * gemm_.panel_stride;
    return {.position = gemm_.is_conv ? Position{row, inner * gemm_.columns + column}
                                      : Position{outer, inner, row, column},
            .first_row = row,
            .rows = rows_.size(row_block),
            .columns = columns_.size(column_block),
            .a_offset = outer * gemm_.a_batch_strides[0] + inner * gemm_.a_batch_strides[1] + a_column,
            .b_offset =
                (outer * gemm_.b_batch_strides[0] + inner * gemm_.b_batch_strides[1] + b_column) * b_size_};
  }

  void find_row_offsets(const Block& block, Index* offsets) const {
    const Index length = gemm_.row_dims.back();
    for (Index row = 0; row < block.rows;) {
      Index offset = 0;
      Index rest = block.first_row + row;
      const Index end = std::min(block.rows, row + length - rest % length);
      for (std::size_t axis = gemm_.row_dims.size(); axis-- > 0; rest /= gemm_.row_dims[axis]) {
        offset += rest % gemm_.row_dims[axis] * gemm_.row_strides[axis];
      }
      for (; row < end; ++row, offset += gemm_.row_strides.back()) offsets[row] = offset;
    }
  }

  void compute(Buffers buffers, const Block& block, const Sources& sources, const std::byte* next_b) const {
    thread_local Workspace results;
    Index offsets[kBlockRows + kFewestRows];
    find_row_offsets(block, offsets);
    Product whole{.rows = block.rows,
                  .columns = block.columns,
                  .a = sources.a + block.a_offset,
                  .row_offsets = offsets};
    if (fused_) {
      fused_->attach(buffers, block.position, whole);
    } else {
      whole.c_stride = round_up(block.columns, gemm_.int4 ? columns_.unit : matrices_.lanes);
      whole.c = results.get<float>(rows_.largest() * columns_.largest());
    }
    const Quads quads = quads_ ? quads_->attach(buffers, block.position, block.b_offset, whole) : Quads();
    whole.quads = &quads;
    for (const DepthBlock& stretch : depth_blocks_) {
      Product part = whole;
      part.segments = stretch.segments;
      const std::byte* const start = sources.b + block.b_offset + stretch.first * gemm_.b_stride * b_size_;
      if (&stretch != &depth_blocks_.front()) {
        part.bias = nullptr;
        part.addend = part.c;
        part.addend_stride = part.c_stride;
      }
      const bool last = &stretch == &depth_blocks_.back();
      part.relu = whole.relu && last;
      part.next_b = last ? next_b : start + stretch.depth * gemm_.b_stride * b_size_;
      if (gemm_.int4) {
        multiply_int4(part, block, sources, stretch);
      } else {
        multiply(part, start, stretch.depth);
      }
    }
    if (epilogue_)
      epilogue_->run(buffers, block.position, {whole.c, whole.c_stride}, block.rows, block.columns);
  }

  void multiply(Product& product, const std::byte* b, Index depth) const {
    product.b = b;
    product.b_type = gemm_.b.type();
    product.b_stride = gemm_.b_stride;
    product.panel_stride = gemm_.panel_stride;
    if (gemm_.method == Method::dot) return matrices_.dot(product);
    if (gemm_.method == Method::depthwise) return matrices_.depthwise(product);
    if (widen_ != nullptr) {
      thread_local Workspace wide;
      const Index panels = divide_up(product.columns, columns_.unit);
      const Tile narrow{const_cast<std::byte*>(b), gemm_.panel_stride};
      product.panel_stride = depth * columns_.unit;
      float* const memory = wide.get<float>(panels * product.panel_stride);
      widen_({memory, product.panel_stride}, &narrow, panels, product.panel_stride);
      product.b = memory;
      product.b_type = DType::f32;
      product.next_b = nullptr;
    }
    matrices_.multiply(product);
  }

  void multiply_int4(Product& product, const Block& block, const Sources& sources,
                     const DepthBlock& stretch) const {
    thread_local Workspace wide;
    const Index width = columns_.unit;
    const Index group = gemm_.int4->group;
    const Index panels = divide_up(block.columns, width);
    const bool by_rows = rows_.extent <= kFewInt4Rows;
    float* const expanded = by_rows ? nullptr : wide.get<float>(panels * stretch.depth * width);
    for (Index index = 0; index < panels; ++index) {
      const Index offset = block.b_offset + index * gemm_.panel_stride;
      const Index group_offset = offset * 2 / group;
      const Int4Panel panel{reinterpret_cast<const std::uint8_t*>(sources.b) + offset,
                            sources.scales + group_offset,
                            sources.zeros != nullptr ? sources.zeros + group_offset : nullptr,
                            group,
                            stretch.first,
                            stretch.depth};
      if (!by_rows) int4_ops_.expand(panel, expanded + index * stretch.depth * width);
      for (Index row = 0; by_rows && row < block.rows; ++row)
        int4_ops_.multiply_row(panel, product.a + product.row_offsets[row],
                               product.c + row * product.c_stride + index * width);
    }
    if (by_rows) return;
    product.b = expanded;
    product.b_stride = width;
    product.panel_stride = stretch.depth * width;
    product.next_b = nullptr;
    matrices_.multiply(product);
  }

  Gemm gemm_;
  std::vector<Operand*> operands_{&gemm_.a, &gemm_.b};  ///< In the order of Sources.
  const MatrixOps& matrices_;
  const Int4Ops& int4_ops_;
  Partition rows_;
  Partition columns_;
  Index b_size_;
  std::vector<DepthBlock> depth_blocks_;
  Index tasks_ = 1;
  bool rows_outermost_ = false;
  TileFn widen_ = nullptr;
  std::optional<QuadPlan> quads_;
  std::optional<FusedEpilogue> fused_;
  std::optional<Epilogue> epilogue_;
};

}  // namespace

std::unique_ptr<Step> plan_gemm(const Site& site, Gemm gemm) {
  return std::make_unique<GemmStep>(site, std::move(gemm));
}

}  // namespace gk::cpu
