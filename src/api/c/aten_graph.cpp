// Reading the description of a PyTorch graph.
#include <charconv>
#include <nlohmann/json.hpp>

#include "api/c/aten.h"
#include "api/c/program_handle.h"
#include "import/aten/import.h"

using namespace gk;
using namespace gk::api;

namespace {

using aten::Term;
using Kind = Term::Kind;
using Json = nlohmann::json;

std::vector<Term> to_terms(const Json& list);

/// A real comes as text, since JSON has no infinity.
Term to_term(const Json& json) {
  if (json.is_null()) return {};
  if (json.is_boolean()) return {.kind = Kind::boolean, .integer = json.get<bool>() ? 1 : 0};
  if (json.is_number()) return {.kind = Kind::integer, .integer = json};
  if (json.is_string()) return {.kind = Kind::text, .text = json};
  if (json.is_array()) return {.kind = Kind::list, .items = to_terms(json)};
  if (json.contains("tensor")) return {.kind = Kind::tensor, .integer = json.at("tensor")};
  if (json.contains("symbol")) return {.kind = Kind::symbol, .text = json.at("symbol")};
  if (json.contains("size"))
    return {.kind = Kind::size, .text = json.at("size"), .items = to_terms(json.at("of"))};
  if (json.contains("scalar"))
    return {.kind = Kind::scalar, .text = json.at("scalar"), .items = to_terms(json.at("of"))};
  if (json.contains("complex")) return {.kind = Kind::complex, .items = to_terms(json.at("complex"))};
  const std::string text = json.at("real");
  Term term{.kind = Kind::real};
  std::from_chars(text.data(), text.data() + text.size(), term.real);
  return term;
}

std::vector<Term> to_terms(const Json& list) {
  std::vector<Term> terms;
  for (const Json& item : list) terms.push_back(to_term(item));
  return terms;
}

aten::Declaration to_declaration(const Json& json) {
  return {json.at("number"), to_dtype(static_cast<graphkiln_shape_datatype_t>(json.at("type").get<int>())),
          to_terms(json.at("dims")), json.value("complex", false)};
}

aten::Call to_call(const Json& json) {
  aten::Call call{.name = json.at("name"), .op = json.at("op"), .defines = json.at("defines")};
  for (const auto& [name, value] : json.at("arguments").items()) call.arguments[name] = to_term(value);
  for (const Json& result : json.at("results"))
    call.results.push_back(result.is_null() ? std::nullopt : std::optional(to_declaration(result)));
  for (const Json& given : json.value("bodies", Json::array())) {
    aten::Body& body = call.bodies.emplace_back();
    body.parameters = given.at("parameters").get<Ints>();
    for (const Json& inner : given.at("calls")) body.calls.push_back(to_call(inner));
    body.results = to_terms(given.at("results"));
  }
  return call;
}

aten::Graph to_graph(const char* text) {
  const Json json = Json::parse(to_text(text));
  aten::Graph graph;
  for (const auto& [name, symbol] : json.at("symbols").items())
    graph.symbols[name] = {
        {symbol.at("low"), symbol.at("high")}, symbol.at("hint"), symbol.value("from_data", false)};
  for (const Json& input : json.at("inputs"))
    graph.inputs.push_back({input.at("name"), to_declaration(input), input.at("order").get<Ints>()});
  for (const Json& call : json.at("calls")) graph.calls.push_back(to_call(call));
  for (const Json& output : json.at("outputs"))
    graph.outputs.push_back({output.at("name"), to_term(output.at("value")), output.at("order").get<Ints>()});
  return graph;
}

Tensor borrow_weight(const aten::Input& input, const void* bytes) {
  Ints shape;
  for (const std::int64_t axis : input.order) shape.push_back(input.tensor.dims.at(axis).integer);
  if (input.tensor.is_complex) shape.push_back(2);
  return {input.tensor.type, shape, bytes};
}

}  // namespace

graphkiln_status graphkiln_private_aten_operators(graphkiln_text_t* out) {
  return create(out, [] { return graphkiln_text{Json(aten::operator_names()).dump()}; });
}

graphkiln_status graphkiln_private_aten_unsupported(graphkiln_text_t* out, const char* graph) {
  return create(out, [&] { return graphkiln_text{Json(aten::find_unsupported(to_graph(graph))).dump()}; });
}

graphkiln_status graphkiln_private_aten_parse(graphkiln_program_t* out, const char* graph,
                                              const void* const* weights, bool copies) {
  return create(out, [&] {
    aten::Graph described = to_graph(graph);
    const std::span<const void* const> addresses = to_span(weights, described.inputs.size());
    for (std::size_t i = 0; i < addresses.size(); ++i) {
      if (addresses[i] == nullptr) continue;
      const Tensor weight = borrow_weight(described.inputs[i], addresses[i]);
      described.inputs[i].weight = copies ? weight.clone() : weight;
    }
    return graphkiln_program{Program(aten::import_graph(described))};
  });
}
