#include "import/onnx/inputs.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "import/onnx/node.h"
#include "import/onnx/tensor_loader.h"

namespace gk::onnx {
namespace {

constexpr std::int64_t typical_length = 128;
constexpr std::int64_t typical_image_side = 224;
constexpr std::int64_t typical_latent_side = 64;
constexpr std::int64_t typical_volume_side = 32;

/// Exporters write these where they mean "no name". Taking them for names would tie unrelated sizes together.
bool is_named(const Dimension& dimension) {
  const std::string_view name = dimension.name;
  return dimension.size < 0 && !name.empty() && name != "?" && name != "*" && name != "-1" && name != "None";
}

bool mentions(std::string_view name, std::string_view word) {
  const auto same = [](char a, char b) { return std::tolower(static_cast<unsigned char>(a)) == b; };
  return std::search(name.begin(), name.end(), word.begin(), word.end(), same) != name.end();
}

/// `shape` has the symbol at `axis`.
std::int64_t guess_hint(const std::vector<Dimension>& shape, std::size_t axis) {
  const std::string_view name = shape[axis].name;
  // A mask over a cache and the new tokens must cover both.
  if (mentions(name, "total") || mentions(name, "+")) return 2 * typical_length;
  if (mentions(name, "batch")) return 1;
  if (mentions(name, "seq") || mentions(name, "len") || mentions(name, "past")) return typical_length;
  if (axis == 0) return 1;
  if (shape.size() < 4) return typical_length;

  const auto holds_colours = [](const Dimension& dimension) {
    return dimension.size == 1 || dimension.size == 3;
  };
  if (holds_colours(shape.back())) return shape.size() == 4 ? typical_image_side : typical_volume_side;
  if (axis == 1) return 3;
  if (shape.size() > 4) return typical_volume_side;
  if (shape.back().size >= 0) return typical_length;
  return holds_colours(shape[1]) || shape[1].size < 0 ? typical_image_side : typical_latent_side;
}

/// One parameter. An input that is a sequence has one for each element.
struct Input {
  std::string name;
  DType dtype = DType::f32;
  std::vector<Dimension> shape;
};

std::string to_string(const std::vector<Dimension>& shape) {
  std::vector<std::string> parts;
  for (const Dimension& dimension : shape) {
    const std::string unknown = is_named(dimension) ? quote(dimension.name) : "?";
    parts.push_back(dimension.size >= 0 ? std::to_string(dimension.size) : unknown);
  }
  return format("{{{}}}", join(parts));
}

const Ints* find_sizes(const std::map<std::string, Ints>& table, const std::string& name) {
  const auto found = table.find(name);
  return found == table.end() ? nullptr : &found->second;
}

class Declarer {
 public:
  Declarer(const ImportOptions& options, Symbols symbols, ir::Module& module)
      : options_(options), symbols_(std::move(symbols)), pinned_(options.dim_params), builder_(module) {}

  Items declare(const GraphProto& graph) {
    // All pins and hints are known before the first symbol is made, since inputs share symbols.
    Items items;
    for (const ValueInfo& info : graph.inputs) {
      try {
        items.push_back(list_parameters(std::string(info.name), info.type));
      } catch (const Error& error) {
        fail(error.kind(), "input {}: {}", quote(info.name), error.what());
      }
    }
    check_lengths(graph);
    check_options();
    for (const Input& input : inputs_) {
      if (options_.batch > 0 && !input.shape.empty()) pinned_.emplace(symbol_name(input, 0), options_.batch);
    }
    auto input = inputs_.begin();
    for (Item& item : items) {
      for (Value& tensor : item.tensors) tensor = add_parameter(*input++);
    }
    return items;
  }

 private:
  /// The item, with null in place of each parameter.
  Item list_parameters(const std::string& name, const TypeProto& type) {
    using Kind = TypeProto::Kind;
    if (type.kind == Kind::tensor) {
      list_tensor(name, type);
      return {nullptr};
    }
    const auto length = options_.input_lengths.find(name);
    const bool has_length = length != options_.input_lengths.end();
    if (type.kind == Kind::optional && type.element) {
      return has_length && length->second < 0 ? Item() : list_parameters(name, *type.element);
    }
    if (type.kind == Kind::unknown) invalid("it has no type");
    if (type.kind != Kind::sequence || !type.element || type.element->kind != Kind::tensor) {
      unsupported("only tensors, sequences of tensors and optionals of those are supported");
    }
    std::int64_t count = has_length ? length->second : 0;
    while (!has_length && options_.input_dims.contains(element_name(name, count))) ++count;
    if (!has_length && count == 0) {
      fail(ErrorKind::invalid_input, "it is a sequence: give the dimensions of each element, as those of {}",
           quote(element_name(name, 0)));
    }
    for (std::int64_t i = 0; i < count; ++i) list_tensor(element_name(name, i), *type.element, false);
    return Item::sequence(Values(std::max<std::int64_t>(count, 0)));
  }

  void list_tensor(const std::string& name, const TypeProto& type, bool shares_symbols = true) {
    const Ints* pins = find_sizes(options_.input_dims, name);
    const Ints* hints = given_hints(options_, name, inputs_.size());
    // Hints by position come from data, and wrong data is better reported when it is run.
    if (hints != nullptr && !options_.input_hints.contains(name) && type.shape &&
        hints->size() != type.shape->size()) {
      hints = nullptr;
    }
    const Ints* given = pins != nullptr ? pins : hints;
    if (!type.shape && given == nullptr) {
      fail(ErrorKind::invalid_input,
           "the model gives no shape for it, so its rank is unknown. Give its dimensions with --input-dim or "
           "map_input_dims");
    }
    Input input{name, to_dtype(type.data_type),
                type.shape ? *type.shape : std::vector<Dimension>(given->size())};
    if (!shares_symbols) {
      for (Dimension& dimension : input.shape) dimension.name = {};
    }
    if (given != nullptr && given->size() != input.shape.size()) {
      fail(ErrorKind::invalid_input, "it has rank {}, with shape {}, but {{{}}} was given",
           input.shape.size(), to_string(input.shape), join(*given));
    }
    if (const auto open = options_.open_axes.find(name); open != options_.open_axes.end()) {
      for (const std::int64_t axis : open->second) input.shape.at(axis).size = -1;
    }
    if (pins != nullptr) pin(input, *pins);
    for (std::size_t axis = 0; hints != nullptr && axis < hints->size(); ++axis) {
      symbol(symbol_name(input, axis), std::max<std::int64_t>(hints->at(axis), 1));
    }
    inputs_.push_back(std::move(input));
  }

  /// A pin may replace a size that the model fixes, as for running a model of batch 1 on larger batches.
  void pin(Input& input, const Ints& sizes) {
    for (std::size_t axis = 0; axis < sizes.size(); ++axis) {
      Dimension& dimension = input.shape[axis];
      if (sizes[axis] == kOpenDim) {
        dimension.size = -1;
        continue;
      }
      if (sizes[axis] < 0)
        fail(ErrorKind::invalid_input, "the size {} given for it is negative", sizes[axis]);
      if (is_named(dimension)) pinned_.emplace(dimension.name, sizes[axis]);
      dimension.size = sizes[axis];
    }
  }

  void check_dimension_name(const std::string& name) const {
    std::set<std::string> names;
    for (const Input& input : inputs_) {
      for (const Dimension& dimension : input.shape) {
        if (!dimension.name.empty()) names.insert(quote(dimension.name));
      }
    }
    if (names.contains(quote(name))) return;
    fail(ErrorKind::invalid_input,
         "a size was given for the dimension {}, but no input has it. The named dimensions are: {}",
         quote(name), names.empty() ? "none" : join(names));
  }

  void check_lengths(const GraphProto& graph) const {
    for (const auto& [name, length] : options_.input_lengths) {
      const auto input = std::ranges::find(graph.inputs, name, &ValueInfo::name);
      if (input == graph.inputs.end() || input->type.kind == TypeProto::Kind::tensor) {
        fail(ErrorKind::invalid_input,
             "a length was given for {}, but no input of that name is a sequence or an optional",
             quote(name));
      }
    }
  }

  void check_options() const {
    for (const auto* table : {&options_.input_dims, &options_.input_hints}) {
      for (const auto& entry : *table) {
        const auto is_named_input = [&](const Input& input) { return input.name == entry.first; };
        if (std::any_of(inputs_.begin(), inputs_.end(), is_named_input)) continue;
        std::vector<std::string> names;
        names.reserve(inputs_.size());
        for (const Input& input : inputs_) names.push_back(quote(input.name));
        fail(ErrorKind::invalid_input,
             "dimensions were given for {}, but the model has no such input. Its inputs are: {}",
             quote(entry.first), join(names));
      }
    }
    for (const auto& entry : options_.dim_hints) check_dimension_name(entry.first);
    for (const auto& [name, size] : options_.dim_params) {
      check_dimension_name(name);
      if (size < 0)
        fail(ErrorKind::invalid_input, "the size {} given for dimension {} is negative", size, quote(name));
    }
  }

  static std::string symbol_name(const Input& input, std::size_t axis) {
    const Dimension& dimension = input.shape[axis];
    return is_named(dimension) ? std::string(dimension.name) : format("{}.{}", input.name, axis);
  }

  /// The first hint for a name counts.
  Expr symbol(const std::string& name, std::int64_t hint) {
    return symbols_.emplace(name, Expr::symbol(name, {}, hint)).first->second;
  }

  Expr dimension(const Input& input, std::size_t axis) {
    if (input.shape[axis].size >= 0) return input.shape[axis].size;
    const std::string name = symbol_name(input, axis);
    if (const auto pinned = pinned_.find(name); pinned != pinned_.end()) return pinned->second;
    if (options_.default_dim > 0) return options_.default_dim;
    if (const auto given = options_.dim_hints.find(name); given != options_.dim_hints.end())
      return symbol(name, std::max<std::int64_t>(given->second, 1));
    return symbol(name, options_.default_hint > 0 ? options_.default_hint : guess_hint(input.shape, axis));
  }

  Value add_parameter(const Input& input) {
    Dims dims;
    for (std::size_t axis = 0; axis < input.shape.size(); ++axis) dims.push_back(dimension(input, axis));
    try {
      check_limits(dims);
    } catch (const Error& error) {
      fail(error.kind(), "input {}: {}", quote(input.name), error.what());
    }
    builder_.set_origin(input.name);
    return builder_.param(input.name, {input.dtype, dims});
  }

  const ImportOptions& options_;
  Symbols symbols_;
  std::map<std::string, std::int64_t> pinned_;
  Builder builder_;
  std::vector<Input> inputs_;
};

}  // namespace

std::string element_name(std::string_view sequence, std::int64_t index) {
  return format("{}[{}]", sequence, index);
}

const Ints* given_hints(const ImportOptions& options, const std::string& name, std::size_t position) {
  if (const Ints* hints = find_sizes(options.input_hints, name)) return hints;
  return position < options.positional_hints.size() ? &options.positional_hints[position] : nullptr;
}

Items declare_inputs(const GraphProto& graph, const ImportOptions& options, const Symbols& symbols,
                     ir::Module& module) {
  return Declarer(options, symbols, module).declare(graph);
}

}  // namespace gk::onnx
