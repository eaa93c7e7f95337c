#include "quantize/rewrite.h"

#include <algorithm>
#include <tuple>

#include "passes/pipeline.h"
#include "passes/weights.h"
#include "quantize/activations.h"
#include "quantize/int4.h"
#include "quantize/rounding.h"

namespace gk::quantize {
namespace {

/// Whether a convolution's input is carried round it by a residual sum, and is read by nothing but layers
/// otherwise. Such a stream stays narrow. A transformer's does not: it holds outliers, and norms read it.
bool is_stream(Value x, const Values& products) {
  const auto is_sum = [&](Value user) { return is_residual_sum(user, x); };
  const auto fits = [&](Value user) { return is_sum(user) || std::ranges::count(products, user) > 0; };
  return products[0]->is(Op::conv) && !x->is(Op::param) && x->output_uses == 0 &&
         std::ranges::any_of(x->users, is_sum) && std::ranges::all_of(x->users, fits);
}

bool is_read_only_by(Value x, const Values& products) {
  return x->output_uses == 0 && std::ranges::all_of(x->users, [&](Value user) {
           return user->is(Op::convert) ? is_read_only_by(user, products)
                                        : std::ranges::count(products, user) > 0;
         });
}

Values products_of(const std::vector<Layer>& layers, const std::vector<std::size_t>& positions) {
  Values products;
  for (const std::size_t position : positions) products.push_back(layers[position].product);
  return products;
}

/// Replaces the layer and its bias, and returns the new result.
Value replace_layer(Builder& b, const Layer& layer, Value stored, const Recipe& recipe) {
  Value result = layer.product;
  Value bias = nullptr;
  if (result->used_once() && result->users[0]->is(Fn::add)) {
    const auto step = passes::Weights(b.module()).per_channel(result->users[0], layer.channel_axis());
    if (step) {
      bias = step->vector;
      result = result->users[0];
    }
  }
  b.set_origin(layer.product->origin);
  const Value narrow =
      b.reshape(narrow_product(b, layer, stored, recipe, bias, result->dtype()), result->dims());
  b.module().replace(result, narrow);
  return narrow;
}

void replace_by_int4(ir::Module& module, const Layer& layer, const Options& options) {
  Builder builder(module, layer.product->origin);
  module.replace(layer.product, int4_product(builder, layer.product, options.group_size));
}

}  // namespace

Rewriter::Rewriter(const ir::Module& module, const Options& options, const Calibration& calibration)
    : module_(module),
      options_(options),
      surveyed_(module.clone()),
      layers_(find_layers(surveyed_, options)) {
  if (options.precision == Precision::int4) return;
  const auto readers = readers_by_source(layers_);
  sources_.resize(readers.size());
  for (std::size_t source = 0; source < readers.size(); ++source) {
    const std::vector<std::size_t>& own = readers[source];
    if (own.empty()) continue;
    const Usage usage{
        std::ranges::any_of(own, [&](std::size_t i) { return layers_[i].is_padded(); }),
        options.precision == Precision::int8 && is_stream(layers_[own[0]].input(), products_of(layers_, own)),
        options.precision == Precision::fp8 && shows_attention(layers_[own[0]].input())};
    sources_[source] = choose_encoding(calibration.sources[source], options.precision, usage);
    if (sources_[source]) continue;
    for (const std::size_t i : own) layers_[i].obstacle = "its input was 0 throughout the calibration";
  }
  // fp8 is too coarse for values that are only added.
  for (const Statistics& statistics : calibration.shortcuts) {
    shortcuts_.push_back(options.precision == Precision::int8
                             ? choose_encoding(statistics, options.precision, {.residual = true})
                             : std::nullopt);
  }
}

Selection Rewriter::candidates() const {
  Selection selection;
  for (const Layer& layer : layers_) selection.push_back(layer.obstacle.empty());
  return selection;
}

bool Rewriter::refine() {
  if (options_.precision == Precision::int8) codes_ = round_together(module_, options_, sources_);
  return !codes_.empty();
}

Recipe Rewriter::recipe(std::size_t layer) const {
  return {sources_[layers_[layer].source].value(), options_.bounds_pairs,
          codes_.empty() ? Tensor() : codes_[layer]};
}

void Rewriter::narrow_source(ir::Module& module, const std::vector<Layer>& layers,
                             const std::vector<std::size_t>& readers, const Selection& shortcuts) const {
  const Layer& first = layers[readers[0]];
  const Encoding& encoding = sources_[first.source].value();
  const Values products = products_of(layers, readers);
  const Value x = first.input();
  const bool stream = !is_float(encoding.type) && encoding.zero.empty() && is_stream(x, products);
  Builder builder(module, x->origin);
  const Value stored =
      encode(builder, x, first.channel_axis(), encoding, stream || is_read_only_by(x, products));

  for (const Value user : stream ? x->users : Values{}) {
    if (!user->is(Fn::add)) continue;
    const std::size_t side = user->inputs[0] == x ? 0 : 1;
    module.set_input(user, side, decode(builder, stored, 1, encoding));
    user->attributes.set({"type", user->dtype()});
  }
  for (const std::size_t i : readers) {
    const Value result = replace_layer(builder, layers[i], stored, recipe(i));
    if (!shortcuts[i] || !result->used_once()) continue;
    const Value sum = result->users[0];
    const Value waiting = encode(builder, result, 1, shortcuts_[i].value(), true);
    module.set_input(sum, sum->inputs[0] == result ? 0 : 1,
                     decode(builder, waiting, 1, shortcuts_[i].value()));
    sum->attributes.set({"type", sum->dtype()});
    module.remove_if_dead(result);
  }
}

ir::Module Rewriter::narrowed(const Selection& selection) const {
  ir::Module module = module_.clone();
  const std::vector<Layer> layers = find_layers(module, options_);
  for (std::vector<std::size_t>& readers : readers_by_source(layers)) {
    std::erase_if(readers, [&](std::size_t i) { return !selection[i]; });
    if (options_.precision == Precision::int4) {
      for (const std::size_t i : readers) replace_by_int4(module, layers[i], options_);
    } else if (!readers.empty()) {
      Selection shortcuts;
      for (const auto& encoding : shortcuts_) shortcuts.push_back(encoding.has_value());
      narrow_source(module, layers, readers, shortcuts);
    }
  }
  module.remove_dead_code();
  passes::optimize(module);
  return module;
}

ir::Module Rewriter::switchable() const {
  ir::Module module = module_.clone();
  const std::vector<Layer> layers = find_layers(module, options_);
  Builder builder(module);
  const Value switches = builder.param("narrow layers", {DType::boolean, {std::ssize(layers)}});
  const auto is_narrow = [&](std::size_t i) {
    return builder.slice(switches, 0, static_cast<std::int64_t>(i), 1);
  };
  // A layer also answers for the stream or shortcut that is narrow because it is.
  const auto round_term = [&](Value term, const Encoding& encoding, std::size_t i) {
    const Values users = term->users;
    const Value rounded = decode(builder, encode(builder, term, 1, encoding, false), 1, encoding);
    const Value chosen = builder.select(is_narrow(i), builder.convert(rounded, term->dtype()), term);
    for (const Value sum : users) {
      if (is_residual_sum(sum, term)) module.set_input(sum, sum->inputs[0] == term ? 0 : 1, chosen);
    }
  };
  std::vector<std::tuple<Value, const Encoding*, std::size_t>> terms;
  for (std::size_t i = 0; options_.precision == Precision::int8 && i < layers.size(); ++i) {
    if (!layers_[i].obstacle.empty()) continue;
    const Encoding& encoding = sources_[layers[i].source].value();
    if (encoding.zero.empty() && is_stream(layers[i].input(), {layers[i].product}))
      terms.emplace_back(layers[i].input(), &encoding, i);
    if (const auto& shortcut = shortcuts_[i])
      terms.emplace_back(find_shortcut(layers[i].product), &*shortcut, i);
  }
  for (const auto& [term, encoding, i] : terms) round_term(term, *encoding, i);

  for (std::size_t i = 0; i < layers.size(); ++i) {
    if (!layers_[i].obstacle.empty()) continue;
    const Layer& layer = layers[i];
    const Value product = layer.product;
    builder.set_origin(product->origin);
    Value narrow = nullptr;
    if (options_.precision == Precision::int4) {
      narrow = int4_product(builder, product, options_.group_size);
    } else {
      const Encoding& encoding = sources_[layer.source].value();
      const Value stored = encode(builder, layer.input(), layer.channel_axis(), encoding, false);
      narrow = narrow_product(builder, layer, stored, recipe(i), nullptr, product->dtype());
    }
    const Value wide = builder.remake(*product, product->inputs);
    module.replace(product, builder.select(is_narrow(i), builder.reshape(narrow, wide->dims()), wide));
  }
  return module;
}

std::vector<LayerReport> narrow_bodies(ir::Module& module, const Options& options) {
  std::vector<LayerReport> reports;
  for (const Value value : module.sorted()) {
    for (const auto& body : value->modules) {
      std::ranges::move(narrow_bodies(*body, options), std::back_inserter(reports));
      for (Layer& layer : find_layers(*body, options)) {
        if (options.precision != Precision::int4)
          layer.obstacle = "calibration cannot see into a branch or loop";
        reports.push_back(describe_layer(layer, options.precision));
        if (layer.obstacle.empty()) replace_by_int4(*body, layer, options);
      }
    }
  }
  return reports;
}

LayerReport describe_layer(const Layer& layer, Precision precision) {
  const DType type = layer.product->inputs[0]->dtype();
  std::string_view name = to_string(precision);
  if (!layer.obstacle.empty()) name = type == DType::bf16 ? "bf16" : is_half(type) ? "fp16" : "fp32";
  return {layer.product->origin,
          std::string(to_string(layer.product->op)),
          std::string(name),
          {},
          layer.obstacle};
}

}  // namespace gk::quantize
