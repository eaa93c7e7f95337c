#include <algorithm>

#include "ops/narrow.h"
#include "passes/rules.h"
#include "passes/weights.h"

namespace gk::passes {
namespace {

/// Kernels want rows to start at multiples of this many elements, so other widths are merged apart.
constexpr std::int64_t kAlignment = 8;
/// Keeps a merged weight within reach of 32-bit offsets.
constexpr std::int64_t kMaxWeightElements = std::int64_t{1} << 30;

struct Projection {
  Value product = nullptr;
  Value bias = nullptr;    ///< Null if it has none.
  Value result = nullptr;  ///< With the bias.

  Value weight() const { return product->inputs[1]; }
  std::int64_t width() const { return weight()->dim(1).value(); }
  std::int64_t elements() const { return weight()->elements().value(); }
};

struct Family {
  std::vector<Projection> members;
  std::int64_t elements = 0;

  bool accepts(const Projection& other) const {
    const Projection& first = members.front();
    return first.weight()->dtype() == other.weight()->dtype() &&
           first.product->dtype() == other.product->dtype() &&
           first.result->dtype() == other.result->dtype() &&
           first.weight()->dim(0) == other.weight()->dim(0) &&
           (first.width() % kAlignment == 0) == (other.width() % kAlignment == 0) &&
           elements + other.elements() <= kMaxWeightElements;
  }
};

std::optional<Projection> as_projection(Value value, Weights& weights) {
  if (!value->is(Op::matmul) || !is_float(value->dtype()) || weights.contains(value)) return std::nullopt;
  if (ops::is_narrow_product(*value)) return std::nullopt;
  if (value->inputs[1]->rank() != 2 || !weights.contains(value->inputs[1])) return std::nullopt;
  if (value->used_once() && value->users[0]->is(Fn::add)) {
    const auto bias = weights.per_channel(value->users[0], -1);
    if (bias && bias->operand == value) return Projection{value, bias->vector, value->users[0]};
  }
  return Projection{value, nullptr, value};
}

/// The families of each input, with members in running order.
std::vector<std::vector<Family>> find_families(const ir::Module& module) {
  Weights weights(module);
  std::vector<std::vector<Family>> by_input(module.id_limit());
  for (const Value value : module.sorted()) {
    const auto projection = as_projection(value, weights);
    if (!projection) continue;
    std::vector<Family>& families = by_input[value->inputs[0]->id];
    auto family =
        std::ranges::find_if(families, [&](const Family& known) { return known.accepts(*projection); });
    if (family == families.end()) family = families.emplace(families.end());
    family->members.push_back(*projection);
    family->elements += projection->elements();
  }
  return by_input;
}

Value merged_bias(Builder& builder, const std::vector<Projection>& members) {
  if (std::ranges::none_of(members, &Projection::bias)) return nullptr;
  const DType type = compute_type(members.front().result->dtype());
  Values parts;
  for (const Projection& member : members) {
    const Value bias = member.bias == nullptr ? builder.scalar(type, 0) : builder.convert(member.bias, type);
    parts.push_back(builder.broadcast(builder.reshape(bias, {bias->elements()}), {member.width()}));
  }
  return builder.concat(parts, 0);
}

void merge(ir::Module& module, const std::vector<Projection>& members) {
  const Projection& first = members.front();
  Builder builder(module, first.product->origin);
  Values weights;
  for (const Projection& member : members) weights.push_back(member.weight());
  Value merged = builder.remake(*first.product, {first.product->inputs[0], builder.concat(weights, 1)});
  if (const Value bias = merged_bias(builder, members)) {
    ir::Attributes attributes{{"fn", Fn::add}};
    if (first.result->dtype() != merged->dtype()) attributes.set({"type", first.result->dtype()});
    merged = builder.make(Op::map, {merged, builder.broadcast(bias, merged->dims())}, attributes);
  }

  std::int64_t start = 0;
  for (const Projection& member : members) {
    builder.set_origin(member.result->origin);
    const Value columns = builder.slice(merged, -1, start, member.width());
    start += member.width();
    module.replace(member.result, builder.reshape(columns, member.result->dims()));
  }
}

}  // namespace

bool merge_projections(ir::Module& module) {
  bool merged = false;
  for (const std::vector<Family>& families : find_families(module)) {
    for (const Family& family : families) {
      if (family.members.size() < 2) continue;
      merge(module, family.members);
      merged = true;
    }
  }
  return merged;
}

}  // namespace gk::passes
