// Attention on Hopper's warpgroup matrix instructions.
//
// Blocks are persistent. One warpgroup feeds shared memory through the tensor memory accelerator; each of the
// others takes 64 queries through all keys. These take turns at the tensor cores, so that the exponentials of
// one run beside the products of another.
#pragma once

#include "targets/gpu/attention/ring.cuh"
#include "targets/gpu/attention/softmax.cuh"
#include "targets/gpu/attention/wgmma.cuh"

namespace gk::gpu::device::attention {

/// `kValueWidth` columns of the result are computed at a time; wider values take several slices. With
/// `kStagesBias`, the bias comes through shared memory beside the keys; otherwise each lane reads its own.
template <class T, class Out, class Scores, bool kStagesBias, int kKeyWidth, int kValueWidth, int kGroups,
          int kTileKeys, int kStages, int kQueryStages>
class HopperAttention {
 public:
  static GK_DEVICE constexpr int shared_bytes() { return sizeof(Shared); }

  static GK_DEVICE void run(const HopperArgs& args) {
    Shared& shared = *reinterpret_cast<Shared*>(shared_memory());
    const int warp = uniform_warp();
    if (threadIdx.x == 0) {
      prefetch_tensor_map(args.q);
      prefetch_tensor_map(args.k);
      prefetch_tensor_map(args.v);
      if constexpr (kStagesBias) prefetch_tensor_map(args.bias);
      shared.q_ring.init(1, kWarps);
      shared.k_ring.init(Scores::kHasKeyBias ? 2 : 1, kWarps);
      shared.v_ring.init(1, kWarps);
    }
    publish_mbarriers(false);
    release_dependents();

    if (warp >= kWarps) {
      if constexpr (kGroups > 1) shrink_registers<kGroups == 2 ? 40 : 32>();
      wait_for_inputs();
      if (warp == kWarps && elect_lane()) load_operands(args, shared);
      if constexpr (Scores::kHasKeyBias) {
        if (warp == kWarps + 1) load_key_bias(args, shared);
      }
    } else {
      if constexpr (kGroups > 1) grow_registers<kGroups == 2 ? 232 : 160>();
      wait_for_inputs();
      Consumer(args, shared, warp).run();
    }
  }

 private:
  using Bias = typename Scores::Bias;
  static constexpr int kWarps = 4 * kGroups;
  /// Operands lie in shared memory as panels of 64 columns, whose rows are one swizzled line of 128 bytes.
  static constexpr int kKeyPanels = (kKeyWidth + 63) / 64;
  static constexpr int kValuePanels = (kValueWidth + 63) / 64;
  static constexpr int kQueryPanelBytes = 64 * 128;
  static constexpr int kKeyPanelBytes = kTileKeys * 128;
  static constexpr int kBiasColumns = 128 / sizeof(Bias);  ///< Of a panel.
  static constexpr int kBiasPanels = kStagesBias ? kTileKeys / kBiasColumns : 1;

  struct Shared {
    u8 q[kQueryStages][kGroups][kKeyPanels][kQueryPanelBytes];
    u8 k[kStages][kKeyPanels][kKeyPanelBytes];
    u8 v[kStages][kValuePanels][kKeyPanelBytes];
    uint4 outgoing[kWarps][16][8];
    uint4 bias[kStagesBias ? kStages * kGroups : 1][kBiasPanels][kStagesBias ? 64 : 1][8];
    f32 key_bias[kStages][kTileKeys];
    int bias_matters[kStages];  ///< False for a tile of zeros, as most of a padding mask is.
    Ring<kQueryStages> q_ring;
    Ring<kStages> k_ring;  ///< Also guards the biases.
    Ring<kStages> v_ring;
  };

  struct Pass {
    int batch;
    int head;
    int first_column;
    int first_query;
    int groups;
    int first_key;
    int tiles;
  };

  /// Calls `visit` with each pass of this block. Large passes come first. Neighbouring blocks work on one
  /// head, to share its keys in the cache. But a causal problem goes from its last queries, which see most,
  /// to its first, and is dealt out back and forth.
  template <class Visit>
  static GK_DEVICE void for_each_pass(const HopperArgs& args, Visit visit) {
    const Problem& problem = args.problem;
    const Schedule& schedule = args.schedule;
    const int blocks = static_cast<int>(gridDim.x);
    int turn = static_cast<int>(blockIdx.x);
#pragma unroll 1
    for (int round = 0; round + turn < schedule.count; round += blocks) {
      const bool large = round + turn < schedule.large_count;
      const auto [major, minor] = large ? split(round + turn, schedule.large_divisor)
                                        : split(round + turn - schedule.large_count, schedule.small_divisor);
      const auto [head_index, slice] = split(problem.causal ? minor : major, schedule.slices);
      const auto [batch, head] = split(head_index, schedule.heads);
      const int size = large ? schedule.size : schedule.size - 1;
      const int end =
          (large ? schedule.large_end : schedule.small_end) - (problem.causal ? major : minor) * size;
      const int groups = lesser(size, end);
      const int first_query = kTileQueries * (end - groups);
      const int first_key = first_tile_key<Scores>(problem, first_query);
      const int keys = visible_keys(problem, kTileQueries * end - 1) - first_key;
      visit(Pass{batch, head, slice * kValueWidth, first_query, groups, first_key,
                 (keys + kTileKeys - 1) / kTileKeys});
      if (problem.causal) turn = blocks - 1 - turn;
    }
  }

  static GK_DEVICE void load_operands(const HopperArgs& args, Shared& shared) {
    RingPosition<kQueryStages> q_at;
    RingPosition<kStages> at;
    for_each_pass(args, [&](const Pass& pass) {
      if (pass.tiles == 0) return;
      shared.q_ring.wait_emptied(q_at);
      const u32 q_filled = shared.q_ring.filled_barrier(q_at);
      mbarrier_arrive_expecting(q_filled, pass.groups * kKeyPanels * kQueryPanelBytes);
#pragma unroll 1
      for (int group = 0; group < pass.groups; ++group) {
        load_panels(shared.q[q_at.slot][group], args.q, q_filled, 0, pass.first_query + 64 * group, pass.head,
                    pass.batch);
      }
      q_at.advance();

      const int key_head = divide(pass.head, args.schedule.heads_per_group);
      const int bias_bytes = kStagesBias ? pass.groups * kBiasPanels * kQueryPanelBytes : 0;
      const int end = pass.first_key + pass.tiles * kTileKeys;
#pragma unroll 1
      for (int key = pass.first_key; key < end; key += kTileKeys, at.advance()) {
        shared.k_ring.wait_emptied(at);
        mbarrier_arrive_expecting(shared.k_ring.filled_barrier(at), kKeyPanels * kKeyPanelBytes + bias_bytes);
        load_panels(shared.k[at.slot], args.k, shared.k_ring.filled_barrier(at), 0, key, key_head,
                    pass.batch);
        if constexpr (kStagesBias) load_bias(args, shared, pass, at, key);
        shared.v_ring.wait_emptied(at);
        mbarrier_arrive_expecting(shared.v_ring.filled_barrier(at), kValuePanels * kKeyPanelBytes);
        load_panels(shared.v[at.slot], args.v, shared.v_ring.filled_barrier(at), pass.first_column, key,
                    key_head, pass.batch);
      }
    });
  }

  template <int kPanels, int kBytes>
  static GK_DEVICE void load_panels(u8 (&panels)[kPanels][kBytes], const TensorMap& map, u32 filled,
                                    int column, int row, int head, int batch) {
#pragma unroll
    for (int panel = 0; panel < kPanels; ++panel) {
      copy_box(shared_address(panels[panel]), map, filled, {column + 64 * panel, row, head, batch});
    }
  }

  static GK_DEVICE void load_bias(const HopperArgs& args, Shared& shared, const Pass& pass,
                                  RingPosition<kStages> at, int key) {
    const int batch = split(pass.batch, args.problem.bias_batches).remainder;
#pragma unroll 1
    for (int group = 0; group < pass.groups; ++group) {
#pragma unroll
      for (int panel = 0; panel < kBiasPanels; ++panel) {
        copy_box(shared_address(shared.bias[at.slot * kGroups + group][panel]), args.bias,
                 shared.k_ring.filled_barrier(at),
                 {key + kBiasColumns * panel, pass.first_query + 64 * group, pass.head, batch});
      }
    }
  }

  static GK_DEVICE void load_key_bias(const HopperArgs& args, Shared& shared) {
    RingPosition<kStages> at;
    for_each_pass(args, [&](const Pass& pass) {
      const auto* bias = row_of<typename Scores::KeyBias>(args.problem.key_bias, pass.batch, pass.head, 0);
#pragma unroll 1
      for (int tile = 0; tile < pass.tiles; ++tile, at.advance()) {
        f32 values[kTileKeys / 32];
#pragma unroll
        for (int i = 0; i < kTileKeys / 32; ++i) {
          const int key = pass.first_key + tile * kTileKeys + 32 * i + lane_index();
          values[i] = widen(bias[lesser(key, args.problem.keys - 1)]);
        }
        shared.k_ring.wait_emptied(at);
        bool matters = false;
#pragma unroll
        for (int i = 0; i < kTileKeys / 32; ++i) {
          shared.key_bias[at.slot][32 * i + lane_index()] = values[i];
          matters |= values[i] != 0.0F;
        }
        matters = any_in_warp(matters);
        __syncwarp();
        if (lane_index() == 0) {
          shared.bias_matters[at.slot] = matters;
          mbarrier_arrive(shared.k_ring.filled_barrier(at));
        }
      }
    });
  }

  /// One warp of a computing warpgroup.
  class Consumer {
   public:
    GK_DEVICE Consumer(const HopperArgs& args, Shared& shared, int warp)
        : args_(args), problem_(args.problem), shared_(shared), warp_(warp), group_(warp / 4) {}

    GK_DEVICE void run() {
      if (group_ == kGroups - 1) pass_turn();
      for_each_pass(args_, [&](const Pass& pass) {
        if (group_ < pass.groups) {
          attend(pass);
        } else if (pass.tiles > 0) {
          sit_out(pass);
        }
      });
      if (group_ == 0) await_turn();
    }

   private:
    GK_DEVICE void await_turn() {
      if constexpr (kGroups > 1) sync_threads(1 + group_, 256);
    }
    GK_DEVICE void pass_turn() {
      if constexpr (kGroups > 1) signal_threads(group_ == kGroups - 1 ? 1 : 2 + group_, 256);
    }

    GK_DEVICE void attend(const Pass& pass) {
      const int first_query = pass.first_query + 16 * warp_;
      f32 result[kValueWidth / 2] = {};
      RunningSoftmax softmax;
      if (pass.tiles > 0) {
        f32 scores[kTileKeys / 2];
        u32 weights[kTileKeys / 4];
        read_bias(pass, first_query, pass.first_key);
        shared_.q_ring.wait_filled(q_at_);
        shared_.k_ring.wait_filled(k_at_);
        await_turn();
        wgmma_fence();
        multiply_keys(scores);
        wgmma_commit();
        pass_turn();
        wgmma_wait<0>();
        pin_registers(scores);
#pragma unroll 1
        for (int tile = 0;; ++tile) {
          const bool last = tile == pass.tiles - 1;
          if (last) shared_.q_ring.release(q_at_);
          const f32 factor = apply_bias(scores);
          shared_.k_ring.release(k_at_);
          const int key = pass.first_key + tile * kTileKeys;
          if (!last) read_bias(pass, first_query, key + kTileKeys);
          hide_keys<Scores>(scores, problem_, first_query, key);
          softmax.step(scores, factor, result,
                       [&](int i, f32 first, f32 second) { weights[i] = pack<T>(first, second); });
          shared_.v_ring.wait_filled(v_at_);
          if (last) break;
          shared_.k_ring.wait_filled(k_at_);
          await_turn();
          pin_registers(result);
          wgmma_fence();
          multiply_values(result, weights);
          multiply_keys(scores);
          wgmma_commit();
          pass_turn();
          wgmma_wait<0>();
          pin_registers(scores);
          pin_registers(result);
          shared_.v_ring.release(v_at_);
        }
        await_turn();
        pin_registers(result);
        wgmma_fence();
        multiply_values(result, weights);
        wgmma_commit();
        pass_turn();
        wgmma_wait<0>();
        pin_registers(result);
        shared_.v_ring.release(v_at_);
      }
      store(result, softmax, pass, first_query);
    }

    /// Keeps the rings and the turns going through a pass that has no queries for this warpgroup.
    GK_DEVICE void sit_out(const Pass& pass) {
      shared_.q_ring.wait_filled(q_at_);
      shared_.q_ring.release(q_at_);
#pragma unroll 1
      for (int tile = 0; tile < pass.tiles; ++tile) {
        await_turn();
        pass_turn();
        shared_.k_ring.wait_filled(k_at_);
        shared_.k_ring.release(k_at_);
        shared_.v_ring.wait_filled(v_at_);
        shared_.v_ring.release(v_at_);
      }
      await_turn();
      pass_turn();
    }

    GK_DEVICE void multiply_keys(f32 (&scores)[kTileKeys / 2]) {
      const u64 q = swizzled_rows(shared_address(shared_.q[q_at_.slot][group_]));
      const u64 k = swizzled_rows(shared_address(shared_.k[k_at_.slot]));
#pragma unroll
      for (int i = 0; i < (kKeyWidth + 15) / 16; ++i) {
        wgmma<T>(scores, advance_descriptor(q, i / 4 * kQueryPanelBytes + i % 4 * 32),
                 advance_descriptor(k, i / 4 * kKeyPanelBytes + i % 4 * 32), i > 0);
      }
    }

    GK_DEVICE void multiply_values(f32 (&result)[kValueWidth / 2], const u32 (&weights)[kTileKeys / 4]) {
      const u64 v = swizzled_panels(shared_address(shared_.v[v_at_.slot]), kKeyPanelBytes);
#pragma unroll
      for (int i = 0; i < kTileKeys / 16; ++i) {
        wgmma_from_registers<T>(result, &weights[4 * i], advance_descriptor(v, i * 16 * 128));
      }
    }

    GK_DEVICE void read_bias(const Pass& pass, int first_query, int first_key) {
      if constexpr (Scores::kHasBias && !kStagesBias)
        bias_.read(problem_, bias_row<Bias>(problem_, pass.batch, pass.head, 0), first_query, first_key);
    }

    /// The copy engine has swizzled the rows: piece p of row r lies at p ^ (r % 8).
    GK_DEVICE void scale_and_add_staged_bias(f32 (&scores)[kTileKeys / 2], f32 scale) const {
      const auto& panels = shared_.bias[k_at_.slot * kGroups + group_];
      const int lane = lane_index();
      const int first_row = 16 * (warp_ % 4);
      if constexpr (kSame<Bias, f32>) {
#pragma unroll
        for (int i = 0; i < kTileKeys / 2; i += 2) {
          const int piece = (2 * (i / 4 % 4) + lane % 4 / 2) ^ (lane / 4);
          const uint4& four = panels[i / 16][first_row + fragment_row(row_number(i))][piece];
          const float2 bias = reinterpret_cast<const float2*>(&four)[lane % 2];
          scores[i] = fmaf(scores[i], scale, bias.x);
          scores[i + 1] = fmaf(scores[i + 1], scale, bias.y);
        }
      } else {
#pragma unroll
        for (int j = 0; j < kTileKeys / 16; ++j) {
          u32 pairs[4];
          load_matrices<false>(pairs,
                               &panels[j / 4][first_row + lane % 16][(2 * (j % 4) + lane / 16) ^ (lane % 8)]);
#pragma unroll
          for (int i = 0; i < 8; ++i) {
            const f32 bias = widen(bit_cast<Packed<Bias, 2>>(pairs[i / 2])[i % 2]);
            scores[8 * j + i] = fmaf(scores[8 * j + i], scale, bias);
          }
        }
      }
      __syncwarp();
    }

    /// Returns what the scores must still be multiplied by.
    GK_DEVICE f32 apply_bias(f32 (&scores)[kTileKeys / 2]) {
      f32 scale = cap_scores<T, Scores>(scores, problem_);
      if constexpr (Scores::kHasBias) {
        if constexpr (kStagesBias) {
          scale_and_add_staged_bias(scores, scale);
        } else {
          bias_.scale_and_add_to(scores, scale);
        }
        scale = 1.0F;
      }
      if constexpr (Scores::kHasKeyBias) {
        if (any_in_warp(shared_.bias_matters[k_at_.slot])) {
#pragma unroll
          for (int i = 0; i < kTileKeys / 2; i += 2) {
            const float2 bias =
                *reinterpret_cast<const float2*>(&shared_.key_bias[k_at_.slot][fragment_column(i / 4)]);
            scores[i] = fmaf(scores[i], scale, bias.x);
            scores[i + 1] = fmaf(scores[i + 1], scale, bias.y);
          }
          __syncwarp();
          return 1.0F;
        }
      }
      return scale;
    }

    /// Goes through shared memory, a panel at a time, so that each row is written as whole lines.
    GK_DEVICE void store(const f32 (&result)[kValueWidth / 2], const RunningSoftmax& softmax,
                         const Pass& pass, int first_query) {
      const f32 normaliser[2] = {softmax.normaliser(problem_, 0), softmax.normaliser(problem_, 1)};
      const int lane = lane_index();
      Out* out = row_of<Out>(problem_.out, pass.batch, pass.head, first_query + lane / 8) +
                 pass.first_column + 8 * (lane % 8);
      const i64 stride = 4 * problem_.out.row;
      const int rows_left = problem_.queries - first_query - lane / 8;
      uint4(&rows)[16][8] = shared_.outgoing[warp_];
#pragma unroll
      for (int panel = 0; panel < kValuePanels; ++panel) {
#pragma unroll
        for (int j = 0; j < 8 && 8 * panel + j < kValueWidth / 8; j += 2) {
          u32 packed[4] = {};
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            const int at = 4 * (8 * panel + j) + 2 * i;
            if (at < kValueWidth / 2)
              packed[i] = pack<T>(result[at] * normaliser[i % 2], result[at + 1] * normaliser[i % 2]);
          }
          store_matrices(&rows[lane % 16][(j + lane / 16) ^ (lane % 8)], packed);
        }
        __syncwarp();
        const int column = 64 * panel + 8 * (lane % 8);
        const bool has_column = column < kValueWidth && pass.first_column + column < problem_.value_width;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const int row = 4 * i + lane / 8;
          const uint4 line = rows[row][(lane ^ row) % 8];
          store_eight(out + i * stride + 64 * panel, line, has_column && 4 * i < rows_left);
        }
        __syncwarp();
      }
    }

    GK_DEVICE void store_eight(Out* out, const uint4& line, bool wanted) const {
      if constexpr (kSame<Out, T>) {
        store_line(out, line, wanted);
      } else {
        const auto halves = bit_cast<Vec<T, 8>>(line);
        f32 values[8];
#pragma unroll
        for (int i = 0; i < 8; ++i) values[i] = widen(halves[i]);
        if (wanted) device::store(out, as_result<Out>(problem_, values));
      }
    }

    const HopperArgs& args_;
    const Problem& problem_;
    Shared& shared_;
    const int warp_;
    const int group_;
    RingPosition<kQueryStages> q_at_;
    RingPosition<kStages> k_at_;
    RingPosition<kStages> v_at_;
    BiasTile<Bias, kTileKeys / 2> bias_;
  };
};

}  // namespace gk::gpu::device::attention
