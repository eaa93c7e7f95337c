#include <memory_resource>
#include <string_view>
#include <unordered_map>

#include "base/error.h"
#include "base/hash.h"
#include "ir/rewrite.h"
#include "ops/fold.h"
#include "passes/rules.h"

namespace gk::passes {
namespace {

/// A sweep leaves work for the next only where it made an earlier value unshared, so few are ever needed. The
/// bound keeps the time linear.
constexpr int kMaxSweeps = 8;

/// Larger constants are compared by address, so that weights are never read.
constexpr std::size_t kComparedBytes = 1024;

std::string_view bytes_of(const Tensor& tensor) {
  return {reinterpret_cast<const char*>(tensor.data()), tensor.bytes()};
}

std::uint64_t literal_hash(const Tensor& literal) {
  return literal.bytes() <= kComparedBytes ? std::hash<std::string_view>{}(bytes_of(literal))
                                           : std::hash<const void*>{}(literal.data());
}

bool same_literal(const Tensor& a, const Tensor& b) {
  return a.data() == b.data() || (a.bytes() <= kComparedBytes && bytes_of(a) == bytes_of(b));
}

std::uint64_t hash_of(Value value) {
  std::uint64_t hash = value->is(Op::constant) ? literal_hash(value->literal) : value->attributes.hash();
  const auto mix = [&hash](std::uint64_t part) { hash = mix_hash(hash, part); };
  mix(static_cast<std::uint64_t>(value->op));
  mix(static_cast<std::uint64_t>(value->dtype()));
  for (const Value operand : value->inputs) mix(operand->id);
  for (const Expr dim : value->dims()) mix(dim.hash());
  return hash;
}

bool same_computation(Value a, Value b) {
  return a->op == b->op && a->inputs == b->inputs && a->type == b->type && a->attributes == b->attributes &&
         (!a->is(Op::constant) || same_literal(a->literal, b->literal));
}

/// Whether the instruction is only a function of its operands, so that it may be folded or shared.
bool is_pure(Value value) {
  return !value->is(Op::param) && !value->is(Op::random) && !value->is(Op::check) && value->modules.empty() &&
         !is_custom(value->op) && !value->attributes.has("defines");
}

/// The values seen so far. Should two share a hash, the cost is only that one of them is forgotten.
class CommonValues {
 public:
  explicit CommonValues(const ir::Module& module) : module_(module) {}

  /// An earlier value that computes the same, or null.
  Value find_or_add(Value value) {
    const auto [known, is_new] = by_hash_.try_emplace(hash_of(value), value);
    if (is_new) return nullptr;
    if (!module_.is_removed(known->second) && same_computation(known->second, value)) return known->second;
    known->second = value;
    return nullptr;
  }

 private:
  const ir::Module& module_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::uint64_t, Value> by_hash_{&memory_};
};

Value fold_constant(Builder& builder, Value value) {
  return value->inputs.empty() ? nullptr : ops::fold(builder, *value);
}

Value first_replacement(Builder& builder, Value value, const Rule& extra) {
  for (const auto rule :
       {fold_constant, simplify_view, simplify_algebra, sink_broadcast, simplify_indexing}) {
    if (const Value replacement = rule(builder, value)) return replacement;
  }
  return extra ? extra(builder, value) : nullptr;
}

Value conform(Builder& builder, Value value, const ir::Type& type) {
  if (value->dims() != type.dims) value = builder.reshape(value, type.dims);
  return value->dtype() == type.dtype ? value : builder.convert(value, type.dtype);
}

bool sweep(ir::Module& module, const Rule& extra) {
  CommonValues common(module);
  Builder builder(module);
  return ir::rewrite(module, [&](Value value) -> Value {
    if (!is_pure(value)) return nullptr;
    if (const Value earlier = common.find_or_add(value)) return earlier;
    builder.set_origin(value->origin);
    try {
      const Value replacement = first_replacement(builder, value, extra);
      return replacement == nullptr ? nullptr : conform(builder, replacement, value->type);
    } catch (const Error& error) {
      // A rule can bring sizes together that never fit. That is for the run to report, if it gets there.
      if (error.kind() != ErrorKind::invalid_model) throw;
      return nullptr;
    }
  });
}

}  // namespace

bool simplify(ir::Module& module, const Rule& extra) {
  int sweeps = 0;
  while (sweeps < kMaxSweeps && sweep(module, extra)) ++sweeps;
  return sweeps > 0;
}

}  // namespace gk::passes
