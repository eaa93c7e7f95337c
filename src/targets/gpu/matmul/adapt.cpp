// Rewrites 16- and 8-bit products and convolutions into shapes that tensor cores take well. What it does to
// constant weights is done once, when the program is loaded.
#include <algorithm>
#include <numeric>

#include "ops/narrow.h"
#include "targets/gpu/launch.h"
#include "targets/gpu/matmul/wgmma_params.cuh"
#include "targets/gpu/templates.h"

namespace gk::gpu::matmul {
namespace {

using ir::Op;
using ir::Value;
using ir::Values;

/// With no more channels than this, most of a block of the summed axis would be empty.
constexpr std::int64_t kFewChannels = 16;

/// The operands' elements in the 16 bytes that copies move at once.
std::int64_t alignment_of(Value product) {
  return 16 / static_cast<std::int64_t>(size_of(product->inputs[0]->dtype()));
}

std::int64_t padding_to(std::int64_t size, std::int64_t multiple) {
  return (multiple - size % multiple) % multiple;
}

Value pad_end(ops::Builder& builder, Value x, std::int64_t axis, std::int64_t amount) {
  const Dims none(x->rank(), 0);
  Dims after = none;
  after[axis] = amount;
  return builder.pad(x, none, after);
}

/// Pads the summed axis, which is `a_axis` of the first operand and `b_axis` of the second.
Value align_depth(ops::Builder& builder, Value product, std::int64_t a_axis, std::int64_t b_axis) {
  const Value a = product->inputs[0];
  const Value b = product->inputs[1];
  const auto depth = b->dim(b_axis).constant();
  if (!depth || *depth % alignment_of(product) == 0) return nullptr;
  const std::int64_t amount = padding_to(*depth, alignment_of(product));
  return builder.remake(*product, {pad_end(builder, a, a_axis, amount), pad_end(builder, b, b_axis, amount)});
}

/// x[n, c, space * strides...] as [n, strides... * c, space...].
Value space_to_depth(ops::Builder& builder, Value x, const Dims& space, const Ints& strides) {
  Dims split = {x->dim(0), x->dim(1)};
  Dims result = split;
  Ints order = {0};
  for (std::size_t i = 0; i < space.size(); ++i) {
    split.insert(split.end(), {space[i], strides[i]});
    order.push_back(static_cast<std::int64_t>(split.size()) - 1);
    result[1] = result[1] * strides[i];
    result.push_back(space[i]);
  }
  order.push_back(1);
  for (std::int64_t axis = 2; axis < std::ssize(split); axis += 2) order.push_back(axis);
  return builder.reshape(builder.transpose(builder.reshape(x, split), order), result);
}

/// A first layer has few channels. Its strides move into the channels, and its padding into the image, which
/// lets the kernel read a whole row of the window as one run.
Value deepen_channels(ops::Builder& builder, Value conv, const Ints& weights) {
  const Ints& strides = conv->attributes.ints("strides");
  const std::int64_t gain =
      std::accumulate(strides.begin(), strides.end(), std::int64_t{1}, std::multiplies());
  Dims before = {0, 0};
  Dims after = {0, padding_to(weights[1], alignment_of(conv) / std::gcd(alignment_of(conv), gain))};
  Dims weights_after = after;
  Dims window;
  Dims space;
  for (std::size_t i = 0; i < strides.size(); ++i) {
    const std::int64_t extra_taps = padding_to(weights[i + 2], strides[i]);
    before.push_back(conv->attributes.dims("before")[i]);
    after.push_back(conv->attributes.dims("after")[i] + extra_taps);
    weights_after.emplace_back(extra_taps);
    window.emplace_back(divide_up(weights[i + 2], strides[i]));
    space.push_back(conv->dims()[i + 2] + window[i] - 1);
  }
  Value x = builder.pad(conv->inputs[0], before, after);
  for (std::int64_t i = 0; i < std::ssize(strides); ++i)
    x = builder.slice(x, i + 2, 0, space[i] * strides[i]);
  const Value w = builder.pad(conv->inputs[1], Dims(weights.size(), 0), weights_after);

  ir::Attributes attributes = conv->attributes;
  attributes.set({"strides", Ints(strides.size(), 1)});
  attributes.set({"before", Dims(strides.size(), 0)});
  attributes.set({"after", Dims(strides.size(), 0)});
  return builder.make(
      Op::conv, {space_to_depth(builder, x, space, strides), space_to_depth(builder, w, window, strides)},
      attributes);
}

/// Merges narrow groups into ones of a whole block, whose weights are zero off the diagonal.
Value widen_groups(ops::Builder& builder, Value conv, const Ints& weights, std::int64_t groups) {
  const std::int64_t channels = weights[1];
  if (channels < 2 || channels >= device::kBlockDepth || device::kBlockDepth % channels != 0) return nullptr;
  const std::int64_t merged = std::min(groups, device::kBlockDepth / channels);
  if (groups % merged != 0) return nullptr;

  const Value w = conv->inputs[1];
  const Expr per_output = product(std::span(w->dims()).subspan(1));
  const Value blocks = builder.reshape(w, {groups / merged, merged, weights[0] / groups, 1, per_output});
  const Value index = builder.iota(merged);
  const Value on_diagonal = builder.map(
      ir::Fn::equal, {builder.reshape(index, {merged, 1, 1, 1}), builder.reshape(index, {merged, 1})});
  Dims dims = w->dims();
  dims[1] = merged * channels;
  const Value wide =
      builder.reshape(builder.select(on_diagonal, blocks, builder.scalar(w->dtype(), 0)), dims);
  ir::Attributes attributes = conv->attributes;
  attributes.set({"groups", groups / merged});
  return builder.make(Op::conv, {conv->inputs[0], wide}, attributes);
}

/// The image of which `x` repeats every pixel twice along each axis, or null.
Value before_doubling(ops::Builder& builder, Value x) {
  if (!x->is(Op::reshape) || !x->inputs[0]->is(Op::broadcast)) return nullptr;
  const Value repeated = x->inputs[0];
  const Value source = repeated->inputs[0];
  const auto inside = [](Value value, std::int64_t axis) {
    return product(std::span(value->dims()).subspan(axis + 1));
  };
  Dims dims = x->dims();
  std::int64_t axis = 2;
  for (std::int64_t i = 0; i < repeated->rank(); ++i) {
    if (repeated->dim(i) == source->dim(i)) continue;
    if (axis == x->rank() || source->dim(i) != 1 || repeated->dim(i) != 2 ||
        inside(repeated, i) != inside(x, axis))
      return nullptr;
    const auto half = exact_div(dims[axis], 2);
    if (!half) return nullptr;
    dims[axis++] = *half;
  }
  return axis == x->rank() ? builder.reshape(source, dims) : nullptr;
}

/// Three taps over a doubled image see only two pixels, with one pair of weights for odd results and another
/// for even ones. So the small image is convolved with all those, in 4/9 of the arithmetic for two axes, and
/// the results are interleaved. Position j of that convolution holds the results 2 * j - 1 and 2 * j.
Value skip_doubling(ops::Builder& builder, Value conv, const Ints& weights) {
  const std::int64_t rank = conv->rank() - 2;
  const ir::Attributes& attributes = conv->attributes;
  if (rank < 2 || ops::is_8bit_product(*conv) || weights[1] < device::kBlockDepth ||
      Ints(weights.begin() + 2, weights.end()) != Ints(rank, 3) ||
      attributes.ints("strides") != Ints(rank, 1) || attributes.ints("dilations") != Ints(rank, 1) ||
      attributes.dims("before") != Dims(rank, 1) || attributes.dims("after") != Dims(rank, 1)) {
    return nullptr;
  }
  const Value x = before_doubling(builder, conv->inputs[0]);
  if (x == nullptr) return nullptr;

  Value w = builder.convert(conv->inputs[1], DType::f32);
  for (std::int64_t axis = conv->rank() - 1; axis >= 2; --axis) {
    const auto tap = [&](int i) { return builder.slice(w, axis, i, 1); };
    const Value odd = builder.concat({builder.add(tap(0), tap(1)), tap(2)}, axis);
    const Value even = builder.concat({tap(0), builder.add(tap(1), tap(2))}, axis);
    w = builder.concat({odd, even}, 0);
  }
  const Value phases = builder.make(Op::conv, {x, builder.convert(w, conv->inputs[1]->dtype())}, attributes);

  Dims split(rank + 2, 2);
  split.front() = conv->dim(0);
  split.back() = conv->dim(1);
  Dims merged = {conv->dim(0), conv->dim(1)};
  Ints order = {0, rank + 1};
  for (std::int64_t i = 0; i < rank; ++i) {
    split.push_back(phases->dim(i + 2));
    merged.push_back(2 * phases->dim(i + 2));
    order.insert(order.end(), {rank + 2 + i, i + 1});
  }
  Value result = builder.reshape(builder.transpose(builder.reshape(phases, split), order), merged);
  for (std::int64_t axis = 2; axis < conv->rank(); ++axis)
    result = builder.slice(result, axis, 1, conv->dim(axis));
  return result;
}

/// A last layer has few results, so reading its windows takes all the time. The taps of a long line become
/// results of their own, each input is read once for them all, and they are shifted and added afterwards.
Value spread_taps(ops::Builder& builder, Value conv, const Ints& weights) {
  constexpr std::int64_t kMostResults = 8;
  constexpr std::int64_t kLeastTaps = 5;
  constexpr std::int64_t kLeastDepth = 1024;
  const std::int64_t last = conv->rank() - 1;
  const std::int64_t results = weights[0];
  const std::int64_t taps = weights[last];
  ir::Attributes attributes = conv->attributes;
  if (ops::is_8bit_product(*conv) || results > kMostResults || taps < kLeastTaps ||
      results * taps > device::kBlockDepth || weights[1] % alignment_of(conv) != 0 ||
      conv->inputs[1]->elements().value() < results * kLeastDepth || attributes.ints("strides").back() != 1) {
    return nullptr;
  }
  Values slices;
  for (std::int64_t tap = 0; tap < taps; ++tap)
    slices.push_back(builder.slice(conv->inputs[1], last, tap, 1));
  const Value w =
      pad_end(builder, builder.concat(slices, 0), 0, padding_to(results * taps, device::kRunColumns));
  attributes.set({"type", DType::f32});
  const Value terms = builder.make(Op::conv, {conv->inputs[0], w}, attributes);

  Value sum = nullptr;
  for (std::int64_t tap = 0; tap < taps; ++tap) {
    const Value term = builder.slice(builder.slice(terms, 1, tap * results, results), last,
                                     tap * attributes.ints("dilations").back(), conv->dim(last));
    sum = sum == nullptr ? term : builder.add(sum, term);
  }
  return builder.convert(sum, conv->dtype());
}

/// Rows of an odd length are stored an element at a time. Unless the sums are long enough to hide that, a
/// wider result is quicker, even if it has to be copied.
Value align_columns(ops::Builder& builder, Value product) {
  constexpr std::int64_t kLeastColumns = 256;
  constexpr std::int64_t kMostDepth = 2048;
  const Value b = product->inputs[1];
  const std::int64_t columns = b->dim(-1).constant().value_or(0);
  if (columns < kLeastColumns || columns % 2 == 0 || !provably_le(b->dim(-2), kMostDepth) ||
      provably_le(product->elements(), columns * kLeastColumns)) {
    return nullptr;
  }
  const std::int64_t last = product->rank() - 1;
  const Value wide = pad_end(builder, b, b->rank() - 1, padding_to(columns, device::kRunGroupColumns));
  return builder.slice(builder.remake(*product, {product->inputs[0], wide}), last, 0, columns);
}

Value adapt_conv(ops::Builder& builder, Value conv) {
  const auto weights = to_constants(conv->inputs[1]->dims());
  if (!weights || conv->inputs[1]->elements() == 0 || conv->rank() > 5) return nullptr;
  const std::int64_t groups = conv->attributes.integer("groups");
  if (groups > 1) return widen_groups(builder, conv, *weights, groups);
  if (const Value smaller = skip_doubling(builder, conv, *weights)) return smaller;
  if (const Value spread = spread_taps(builder, conv, *weights)) return spread;

  const std::int64_t channels = (*weights)[1];
  const Ints ones(weights->size() - 2, 1);
  const bool is_aligned = channels % alignment_of(conv) == 0;
  // An aligned input is not worth a copy, unless the strides are beyond the copy engine.
  const Ints& strides = conv->attributes.ints("strides");
  const bool leaps =
      std::any_of(strides.begin(), strides.end(), [](std::int64_t s) { return s > device::kMostStride; });
  if (((channels <= kFewChannels && !is_aligned) || leaps) && conv->attributes.ints("dilations") == ones) {
    return deepen_channels(builder, conv, *weights);
  }
  return align_depth(builder, conv, 1, 1);
}

}  // namespace

void adapt(ir::Module& module, const Architecture& architecture) {
  if (!architecture.has_mma) return;
  for (const Value value : module.sorted()) {
    if (!value->is(Op::conv) && !value->is(Op::matmul)) continue;
    const bool in_half = is_half(value->inputs[0]->dtype()) && is_half(value->inputs[1]->dtype());
    if (!in_half && !ops::is_8bit_product(*value)) continue;
    ops::Builder builder(module, value->origin);
    Value better = nullptr;
    if (value->is(Op::conv)) {
      better = adapt_conv(builder, value);
    } else if (value->inputs[1]->rank() == 2) {
      better = align_depth(builder, value, value->inputs[0]->rank() - 1, 0);
    } else if (!in_half) {
      better = align_depth(builder, value, value->rank() - 1, value->rank() - 2);
    }
    if (better == nullptr && in_half && value->is(Op::matmul)) better = align_columns(builder, value);
    if (better != nullptr && better->type == value->type) module.replace(value, better);
  }
  module.remove_dead_code();
}

}  // namespace gk::gpu::matmul
