// Grouped products and triangular systems.
#include "import/aten/node.h"
#include "ops/builders/elementwise.h"
#include "ops/builders/indexing.h"
#include "ops/builders/reduction.h"
#include "ops/builders/shape.h"

namespace gk::aten {
namespace {

/// For each of `count` positions, which of the stretches that stop at `ends` holds it; or else the last.
Value stretch_of_each(Builder& b, Expr count, Value ends) {
  Value is_past = b.map(Fn::less_equal, {ends, b.unsqueeze(b.iota(count), 1)});
  Value stretches = b.squeeze(b.reduce(Fn::add, b.convert(is_past, DType::i64), {1}), 1);
  return b.map(Fn::min, {stretches, b.size_value(ends->dim(0) - 1)});
}

/// Multiplies each run of rows by its own matrix. The runs are cut into tiles as long as the mean run. There
/// are at most two of those for each run, wherever the runs end, so no size depends on data.
Value grouped_product(Builder& b, Value x, Value weights, Value offsets) {
  const Expr rows = x->dim(0);
  const Expr groups = weights->dim(0);
  const Expr height = max(ceil_div(rows, groups), 1);
  const Expr tiles = min(rows, 2 * groups);
  Value ends = b.convert(offsets, DType::i64);
  Value starts = b.slice(b.pad(ends, {1}, {0}), 0, 0, groups);
  Value counts = b.div(b.add(b.sub(ends, starts), b.size_value(height - 1)), b.size_value(height));
  Value tile_ends = ops::cumulative(b, Fn::add, counts, 0);
  // How far each run's rows move when the runs are padded to whole tiles.
  Value shifts = b.sub(b.mul(b.sub(tile_ends, counts), b.size_value(height)), starts);

  Value owners = stretch_of_each(b, tiles, tile_ends);
  Value sources =
      b.sub(b.reshape(b.iota(tiles * height), {tiles, height}), b.unsqueeze(b.gather(shifts, owners, 0), 1));
  Value tiled = b.gather(x, b.map(Fn::min, {sources, b.size_value(rows - 1)}), 0);
  Value products = ops::flatten(b, b.matmul(tiled, b.gather(weights, owners, 0)), 2);

  Value places = b.add(b.iota(rows), b.gather(shifts, stretch_of_each(b, rows, ends), 0));
  Value is_in_run = b.map(Fn::less, {b.iota(rows), b.slice(ends, 0, groups - 1, 1)});
  return b.select(b.unsqueeze(is_in_run, 1), b.gather(products, b.select(is_in_run, places, b.integer(0)), 0),
                  b.scalar(products->dtype(), 0));
}

Value grouped_mm(Node& n) {
  Value x = n.tensor(n.has("self") ? "self" : "input");
  Value weights = n.tensor(n.has("mat2") ? "mat2" : "weight");
  if (n.has("bias")) fail(ErrorKind::unsupported, "it has a bias");
  if (!n.has("offs")) return n.b.matmul(x, weights);
  if (x->rank() != 2 || weights->rank() != 3) fail(ErrorKind::unsupported, "its groups are not runs of rows");
  return grouped_product(n.b, x, weights, n.tensor("offs"));
}

/// Inverts diagonal blocks of twice the size in each step: where X inverts the halves and C is the corner
/// between them, X - X C X inverts the whole.
Value triangular_inverse(Builder& b, Value a, bool upper, bool has_unit_diagonal) {
  const std::optional<std::int64_t> size = a->dim(-1).constant();
  if (!size) fail(ErrorKind::unsupported, "the size of its matrix must be a constant");
  const auto block = [&](std::int64_t axis, std::int64_t width) {
    return b.div(ops::positions(b, {*size, *size}, axis), b.integer(width));
  };
  const auto on_diagonal = [&](std::int64_t width) {
    return b.map(Fn::equal, {block(0, width), block(1, width)});
  };
  Value zero = b.scalar_like(a, 0);
  Value inverse =
      b.select(on_diagonal(1), has_unit_diagonal ? b.scalar_like(a, 1) : ops::reciprocal(b, a), zero);
  for (std::int64_t width = 1; width < *size; width *= 2) {
    Value is_inside = b.map(Fn::less, {block(upper ? 0 : 1, width), block(upper ? 1 : 0, width)});
    Value corners = b.select(b.map(Fn::bit_and, {is_inside, on_diagonal(2 * width)}), a, zero);
    inverse = b.sub(inverse, b.matmul(inverse, b.matmul(corners, inverse)));
  }
  return inverse;
}

Value solve_triangular(Node& n) {
  Value inverse = triangular_inverse(n.b, n.tensor(), n.flag("upper"), n.flag("unitriangular"));
  Value solution = n.flag("left") ? n.b.matmul(inverse, n.tensor("B")) : n.b.matmul(n.tensor("B"), inverse);
  return n.b.broadcast(solution, n.dims());
}

}  // namespace

Operators matrix_operators() {
  return {
      {"_grouped_mm transformers.grouped_mm_fallback", grouped_mm},
      {"linalg_solve_triangular", solve_triangular},
  };
}

}  // namespace gk::aten
