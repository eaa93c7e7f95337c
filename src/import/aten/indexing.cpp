// Reading and writing by index.
#include "ops/builders/indexing.h"

#include <algorithm>

#include "import/aten/node.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/reduction.h"
#include "ops/builders/selection.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::aten {
namespace {

bool is_mask(Value index) { return index->dtype() == DType::boolean || index->dtype() == DType::u8; }

/// NumPy's advanced indexing, as a gather or scatter of rows once the indexed axes are in front.
class Subscript {
 public:
  Subscript(Builder& b, const Values& entries, std::int64_t rank) : b_(b) {
    std::int64_t axis = 0;
    for (Value entry : entries) {
      if (entry == nullptr) {
        ++axis;
      } else if (!is_mask(entry)) {
        add(axis++, entry);
      } else {
        Value coordinates = ops::nonzero(b, entry);
        for (std::int64_t i = 0; i < entry->rank(); ++i) add(axis++, ops::select_index(b, coordinates, 0, i));
      }
    }
    if (order_.empty()) fail(ErrorKind::unsupported, "it indexes no axis");
    const bool are_adjacent = order_.back() - order_.front() + 1 == std::ssize(order_);
    leading_ = are_adjacent ? order_.front() : 0;
    for (axis = 0; axis < rank; ++axis) {
      if (std::count(order_.begin(), order_.end(), axis) == 0) order_.push_back(axis);
    }
  }

  Value read(Value x) const {
    if (indices_.size() == 1) return b_.gather(x, indices_[0], order_[0]);
    Value rows = ops::gather_nd(b_, b_.transpose(x, order_), tuples());
    return b_.transpose(rows, result_order(rows->rank()));
  }

  Value write(Value x, Value values, std::optional<Fn> combine) const {
    Value table = b_.transpose(x, order_);
    const Dims rows = ops::joined(dims_, ops::dim_range(table->dims(), std::ssize(indices_), x->rank()));
    const Ints order = result_order(std::ssize(rows));
    Dims dims;
    for (const std::int64_t axis : order) dims.push_back(rows[axis]);
    while (values->rank() > std::ssize(dims)) values = b_.squeeze(values, 0);
    Value updates = b_.transpose(b_.broadcast(values, dims), inverse(order));
    return b_.transpose(ops::scatter_nd(b_, table, tuples(), updates, combine), inverse(order_));
  }

 private:
  static Ints inverse(const Ints& permutation) {
    Ints back(permutation.size());
    for (std::int64_t i = 0; i < std::ssize(permutation); ++i) back[permutation[i]] = i;
    return back;
  }

  void add(std::int64_t axis, Value index) {
    order_.push_back(axis);
    indices_.push_back(b_.convert(index, DType::i64));
    dims_ = b_.broadcast_dims(dims_, index->dims());
  }

  Value tuples() const {
    Values spread;
    for (Value index : indices_) spread.push_back(b_.broadcast(index, dims_));
    return ops::stack(b_, spread, -1);
  }

  /// From the indices' axes followed by a row's, to the axes of PyTorch's result.
  Ints result_order(std::int64_t rank) const {
    Ints order = ops::axis_range(0, rank);
    const auto rows = order.begin() + std::ssize(dims_);
    std::rotate(order.begin(), rows, rows + leading_);
    return order;
  }

  Builder& b_;
  Values indices_;
  Dims dims_;                 ///< What they broadcast to.
  Ints order_;                ///< The indexed axes, then the others.
  std::int64_t leading_ = 0;  ///< How many axes of the result come before those of the indices.
};

Value index(Node& n) {
  Value x = n.tensor();
  return Subscript(n.b, n.tensors("indices"), x->rank()).read(x);
}

Value index_put(Node& n) {
  Builder& b = n.b;
  Value x = n.tensor();
  Value values = b.convert(n.tensor("values"), n.type());
  const Values entries = n.tensors("indices");
  const Fn add = n.type() == DType::boolean ? Fn::max : Fn::add;
  const auto leading = std::count(entries.begin(), entries.end(), nullptr);
  Value mask = entries.back();
  // One value under one mask needs no count of the chosen elements.
  if (leading + 1 == std::ssize(entries) && mask != nullptr && is_mask(mask) && values->elements() == 1) {
    mask = b.reshape(mask, ops::joined(mask->dims(), Dims(x->rank() - leading - mask->rank(), 1)));
    values = b.reshape(values, {});
    return b.select(b.convert(mask, DType::boolean), n.flag("accumulate") ? b.map(add, {x, values}) : values,
                    x);
  }
  return Subscript(b, entries, x->rank())
      .write(x, values, n.flag("accumulate") ? std::optional(add) : std::nullopt);
}

/// The part of `src` (or `value`) that the indices cover.
Value scattered_values(Node& n, Value indices) {
  if (!n.has("src")) return n.b.broadcast(n.b.convert(n.tensor("value"), n.type()), indices->dims());
  Value source = n.with_axes("src");
  for (std::int64_t axis = 0; axis < source->rank(); ++axis)
    source = n.b.slice(source, axis, 0, indices->dim(axis));
  return source;
}

Value scatter(Node& n, std::string_view reduction) {
  Builder& b = n.b;
  Value x = n.with_axes();
  Value indices = n.with_axes("index");
  if (indices->elements() == 0) return x;
  const auto merge = [&](Value into, Value updates, std::optional<Fn> combine) {
    return ops::scatter_elements(b, into, indices, b.broadcast(updates, indices->dims()), n.axis(x), combine);
  };
  Value values = scattered_values(n, indices);
  if (reduction.empty()) return merge(x, values, std::nullopt);

  static const std::map<std::string_view, Fn> functions{
      {"add", Fn::add},  {"sum", Fn::add},  {"mean", Fn::add},    {"prod", Fn::mul},
      {"amax", Fn::max}, {"amin", Fn::min}, {"multiply", Fn::mul}};
  const Fn fn = functions.at(reduction);
  if (n.type() == DType::boolean || (reduction == "mean" && !is_float(n.type())))
    fail(ErrorKind::unsupported, "it cannot take the {} of {}", reduction, n.type());
  const bool includes_self = !n.has("include_self") || n.flag("include_self");
  Value start = x;
  if (!includes_self) {
    Value neutral = fn == Fn::max   ? ops::lowest(b, n.type())
                    : fn == Fn::min ? ops::highest(b, n.type())
                                    : b.scalar(n.type(), fn == Fn::mul ? 1 : 0);
    start = merge(x, neutral, std::nullopt);
  }
  Value merged = merge(start, values, fn);
  if (reduction != "mean") return merged;
  Value counts =
      merge(b.full(x->dims(), DType::f32, includes_self ? 1 : 0), b.scalar(DType::f32, 1), Fn::add);
  return b.div(merged, ops::map_scalar(b, Fn::max, counts, 1));
}

Value masked_scatter(Node& n) {
  Builder& b = n.b;
  Value mask = b.broadcast(n.tensor("mask"), n.dims());
  Value source = ops::ravel(b, n.tensor("source"));
  Value taken = ops::cumulative(b, Fn::add, ops::ravel(b, b.convert(mask, DType::i64)), 0);
  // Position 0 is for the elements before the first that is chosen.
  Value values = b.gather(b.pad(source, {1}, {0}), b.reshape(taken, n.dims()), 0);
  return b.select(mask, values, n.tensor());
}

Value embedding_bag(Node& n) {
  Builder& b = n.b;
  enum Mode : std::uint8_t { sum, mean, maximum };
  const std::int64_t mode = n.integer("mode");
  Value indices = n.tensor("indices");
  Value offsets = n.tensor("offsets");
  const Expr count = indices->dim(0);
  const Expr bags = n.dims().at(0);
  Value starts = ops::scatter_flat(b, b.full({count + 1}, DType::i64, 0), offsets,
                                   b.full(offsets->dims(), DType::i64, 1), Fn::add);
  Value bag = b.sub(b.slice(ops::cumulative(b, Fn::add, starts, 0), 0, 0, count), b.integer(1));
  // Padding goes to one more bag, which is dropped.
  Value is_padding = b.map(Fn::equal, {indices, n.operand("padding_idx", indices->dtype())});
  bag = b.unsqueeze(b.select(is_padding, b.size_value(bags), bag), 1);

  Value rows = ops::widen(b, b.gather(n.tensor("weight"), indices, 0));
  if (n.has("per_sample_weights")) rows = b.mul(rows, b.unsqueeze(n.tensor("per_sample_weights"), 1));
  const auto merged = [&](Value values, Fn fn) {
    Value neutral = fn == Fn::max ? ops::lowest(b, values->dtype()) : b.scalar(values->dtype(), 0);
    return b.slice(ops::scatter_nd(b, b.broadcast(neutral, {bags + 1, values->dim(1)}), bag, values, fn), 0,
                   0, bags);
  };
  Value result = merged(rows, mode == maximum ? Fn::max : Fn::add);
  if (mode == sum) return result;
  Value sizes = merged(b.full({count, 1}, rows->dtype(), 1), Fn::add);
  return b.select(ops::map_scalar(b, Fn::equal, sizes, 0), sizes,
                  mode == mean ? b.div(result, sizes) : result);
}

Values ranked(Node& n, Value x, Expr k, bool largest) {
  const ops::TopK top = ops::top_k(n.b, x, n.axis(x), k, largest);
  return {top.values, top.indices};
}

Values sort(Node& n) {
  Value x = n.with_axes();
  return ranked(n, x, x->dim(n.axis(x)), n.flag("descending"));
}

Values kth_value(Node& n) {
  Value x = n.with_axes();
  Values smallest = ranked(n, x, n.size("k"), false);
  for (Value& part : smallest) part = n.b.slice(part, n.axis(x), n.size("k") - 1, 1);
  return smallest;
}

/// The lower of two middle elements; or a NaN, which is sorted last.
Values median(Node& n) {
  Builder& b = n.b;
  Value x = n.has("dim") ? n.with_axes() : ops::ravel(b, n.tensor());
  const std::int64_t axis = n.has("dim") ? n.axis(x) : 0;
  const Expr size = x->dim(axis);
  const ops::TopK sorted = ops::top_k(b, x, axis, size, false);
  const auto middle = [&](Value part) {
    Value chosen = b.slice(part, axis, floor_div(size - 1, 2), 1);
    if (!is_float(x->dtype())) return chosen;
    Value has_nan = b.map(Fn::is_nan, {b.slice(sorted.values, axis, size - 1, 1)});
    return b.select(has_nan, b.slice(part, axis, size - 1, 1), chosen);
  };
  return {middle(sorted.values), middle(sorted.indices)};
}

/// Counts the boundaries below each value.
Value search_sorted(Node& n) {
  Builder& b = n.b;
  if (n.has("sorter")) fail(ErrorKind::unsupported, "it has a sorter");
  Value boundaries = n.tensor(n.has("boundaries") ? "boundaries" : "sorted_sequence");
  Value x = b.unsqueeze(n.tensor(), -1);
  if (boundaries->rank() > 1) boundaries = b.unsqueeze(boundaries, -2);
  if (x->dtype() != boundaries->dtype()) {
    x = b.convert(x, DType::f64);
    boundaries = b.convert(boundaries, DType::f64);
  }
  const bool right = n.flag("right") || (n.has("side") && n.text("side") == "right");
  Value is_below = ops::logical_not(b, b.map(right ? Fn::less : Fn::less_equal, {x, boundaries}));
  return b.reduce(Fn::add, b.convert(is_below, n.type()), {-1});
}

/// Each position i, repeats[i] times.
Value repeat_interleave(Node& n) {
  Builder& b = n.b;
  Value repeats = n.operand("repeats", DType::i64);
  Value ends = ops::cumulative(b, Fn::add, repeats, 0);
  const Expr total = n.has("output_size") ? n.size("output_size")
                                          : ops::read_sizes(b, b.reduce(Fn::add, repeats, {0})).at(0);
  Value marks = ops::scatter_flat(b, b.full({total + 1}, DType::i64, 0), ends,
                                  b.full(ends->dims(), DType::i64, 1), Fn::add);
  return b.slice(ops::cumulative(b, Fn::add, marks, 0), 0, 0, total);
}

}  // namespace

Operators indexing_operators() {
  return {
      {"embedding", [](Node& n) { return n.b.gather(n.tensor("weight"), n.tensor("indices"), 0); }},
      {"_embedding_bag _embedding_bag_forward_only", embedding_bag},
      {"index_select",
       [](Node& n) { return n.b.gather(n.with_axes(), n.with_axes("index"), n.integer("dim")); }},
      {"gather",
       [](Node& n) {
         return ops::gather_elements(n.b, n.with_axes(), n.with_axes("index"), n.integer("dim"));
       }},
      {"index.Tensor _unsafe_index.Tensor", index},
      {"index_put _unsafe_index_put", index_put},
      {"scatter.src scatter.value", [](Node& n) { return scatter(n, ""); }},
      {"scatter_add", [](Node& n) { return scatter(n, "add"); }},
      {"scatter.reduce scatter.value_reduce scatter_reduce.two",
       [](Node& n) { return scatter(n, n.text("reduce")); }},
      {"masked_scatter", masked_scatter},
      {"topk", [](Node& n) { return ranked(n, n.with_axes(), n.size("k"), n.flag("largest")); }},
      {"sort sort.stable", sort},
      {"kthvalue", kth_value},
      {"median median.dim", median},
      {"searchsorted.Tensor searchsorted.Scalar bucketize.Tensor bucketize.Scalar", search_sorted},
      {"repeat_interleave.Tensor", repeat_interleave},
  };
}

}  // namespace gk::aten
