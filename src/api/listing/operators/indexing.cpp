// Operators that read, write or choose by index.
#include "ops/builders/indexing.h"

#include "api/listing/call.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/selection.h"
#include "ops/builders/shape.h"
#include "ops/builders/slicing.h"
#include "ops/fold.h"

namespace gk::api {
namespace {

/// In MIGraphX, these are the ends of the operators' names.
std::optional<Fn> combination(const Call& c) {
  for (const Fn fn : {Fn::add, Fn::mul, Fn::min, Fn::max}) {
    if (c.node.name().ends_with(to_string(fn))) return fn;
  }
  return {};
}

Expr size_in(const Call& c, const char* attribute) {
  const Dims sizes = c.sizes(attribute);
  expect(sizes.size() == 1, "{} must be one size", attribute);
  return sizes[0];
}

Value scatter(Call& c) {
  Builder& b = c.b;
  const std::int64_t axis = c.axis();
  if (!c.flag("skip_out_of_bounds")) return ops::scatter_elements(b, c[0], c[1], c[2], axis, combination(c));
  // What is out of range goes to a spare row.
  const Expr size = c[0]->dim(axis);
  const Value wrapped = ops::wrap_negative(b, c[1], size);
  const Value spare = b.size_value(size);
  const Value indices = b.select(ops::is_negative(b, wrapped), spare, b.map(Fn::min, {wrapped, spare}));
  Dims after(c[0]->rank(), 0);
  after[axis] = 1;
  const Value padded = b.pad(c[0], Dims(after.size(), 0), after);
  return b.slice(ops::scatter_elements(b, padded, indices, c[2], axis, combination(c)), axis, 0, size);
}

Value scatter_nd(Call& c) { return ops::scatter_nd(c.b, c[0], c[1], c[2], combination(c)); }

Value onehot(Call& c) {
  expect(c.has("depth") == (c.count() == 2), "it needs the depth as an attribute or as the second operand");
  const Expr depth =
      c.has("depth") ? size_in(c, "depth") : ops::read_sizes(c.b, c.b.convert(c.scalar(1), DType::i64))[0];
  const Value values = c.b.reshape(c[c.count() - 1], {2});
  return ops::one_hot(c.b, ops::wrap_negative(c.b, c[0], depth), depth,
                      ops::normalize_axis(c.integer("axis"), c[0]->rank() + 1),
                      ops::select_index(c.b, values, 0, 1), ops::select_index(c.b, values, 0, 0));
}

/// A second operand gives the indices that the elements go by.
Results topk(Call& c) {
  const ops::TopK top = ops::top_k(c.b, c[0], c.axis(), size_in(c, "k"), c.flag("largest"));
  if (c.count() == 1) return {{top.values, top.indices}, true};
  return {{top.values, c.b.convert(ops::gather_elements(c.b, c[1], top.indices, c.axis()), DType::i64)},
          true};
}

Results unique(Call& c) {
  const ops::Unique found = c.has("axis") ? ops::unique(c.b, c[0], c.axis(), c.flag("sorted"))
                                          : ops::unique(c.b, ops::ravel(c.b, c[0]), 0, c.flag("sorted"));
  return {{found.values, found.first_positions, found.inverse, found.counts}, true};
}

Value nonmaxsuppression(Call& c) {
  Builder& b = c.b;
  const Value boxes = c.flag("center_point_box") ? ops::corners_of_centered_boxes(b, c[0]) : c[0];
  return ops::non_max_suppression(b, boxes, c[1], c.optional(2) != nullptr ? c.scalar(2) : b.integer(0),
                                  c.optional(3) != nullptr ? c.scalar(3) : b.scalar(DType::f32, 0),
                                  c.optional(4) != nullptr ? c.scalar(4) : b.scalar(DType::f32, 0));
}

/// From running totals of weights [batch, classes] and uniform draws [batch, samples].
Value multinomial(Call& c) {
  Builder& b = c.b;
  expect(c[0]->rank() == 2 && c[1]->rank() > 0, "it needs a matrix of running totals, and draws");
  const Value totals = b.unsqueeze(c[0], 1);
  const Value draws = b.reshape(c[1], {c[0]->dim(0), c[1]->dim(-1), 1});
  const Value passed =
      b.map(Fn::less_equal, {totals, b.mul(draws, b.slice(totals, 2, totals->dim(2) - 1, 1))});
  return b.squeeze(b.reduce(Fn::add, b.convert(passed, c.type("dtype")), {2}), 2);
}

Value scan_slice(Call& c) {
  Value index = c.b.convert(c.b.reshape(c[1], {1}), DType::i64);
  if (c.flag("direction")) index = c.b.sub(c.b.size_value(c[0]->dim(c.axis()) - 1), index);
  return c.b.gather(c[0], index, c.axis());
}

/// A prompt is written at the start of the cache, and a single token at its sequence's length.
Value concat_past_present(Call& c) {
  Builder& b = c.b;
  const Value present = c[0];
  const Value past = c[2];
  expect(present->rank() == 4 && past->rank() == 4 && present->dim(2).is_constant(),
         "it needs [batch, heads, length, width] with a fixed length");
  const Expr length = present->dim(2);
  if (length != 1) return b.concat({present, b.slice(past, 2, length, past->dim(2) - length)}, 2);
  const Value places = b.reshape(b.convert(c[1], DType::i64), {past->dim(0), 1, 1, 1});
  return b.select(b.map(Fn::equal, {ops::positions(b, past->dims(), 2), places}), present, past);
}

}  // namespace

std::vector<Definition> indexing_operators() {
  constexpr const char* kScatter = "{axis: 0, skip_out_of_bounds: false}";
  return {
      {"concat_past_present", 3, 3, concat_past_present, "{kv_num_heads: 0}"},
      {"gather", 2, 2, [](Call& c) { return c.b.gather(c[0], c[1], c.axis()); }, "{axis: 0}"},
      {"gathernd", 2, 2, [](Call& c) { return ops::gather_nd(c.b, c[0], c[1], c.integer("batch_dims")); },
       "{batch_dims: 0}"},
      {"multinomial", 2, 2, multinomial, "{dtype: 10}"},
      {"nonmaxsuppression", 2, 5, nonmaxsuppression, "{center_point_box: false, use_dyn_output: false}"},
      {"nonzero", 1, 1, [](Call& c) { return ops::nonzero(c.b, c[0]); }},
      {"onehot", 2, 3, onehot, "{axis: -1, depth: null}"},
      {"scan_slice", 2, 2, scan_slice, "{axis: 0, direction: 0}"},
      {"scatter_add", 3, 3, scatter, kScatter},
      {"scatter_max", 3, 3, scatter, kScatter},
      {"scatter_min", 3, 3, scatter, kScatter},
      {"scatter_mul", 3, 3, scatter, kScatter},
      {"scatter_none", 3, 3, scatter, kScatter},
      {"scatternd_add", 3, 3, scatter_nd},
      {"scatternd_max", 3, 3, scatter_nd},
      {"scatternd_min", 3, 3, scatter_nd},
      {"scatternd_mul", 3, 3, scatter_nd},
      {"scatternd_none", 3, 3, scatter_nd},
      {"topk", 1, 2, topk, "{k: 1, axis: 0, largest: true}"},
      {"unique", 1, 1, unique, "{axis: null, sorted: true}"},
  };
}

}  // namespace gk::api
