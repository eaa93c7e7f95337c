#include "sizes.h"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace gk::driver {
namespace {

using nlohmann::json;

/// A fixed size, or an open one with a typical value.
struct Dimension {
  std::int64_t size = 0;
  bool is_open = false;
};

std::int64_t parse_size(const std::string& word, const char* flag) {
  const std::int64_t size = parse_integer(word).value_or(-1);
  if (size < 0)
    fail(ErrorKind::invalid_input, "{} expects a size of 0 or more, but got {}", flag, quote(word));
  return size;
}

/// MIGraphX leaves the keys unquoted.
json parse_loose_json(std::string text) {
  std::erase_if(text, [](char c) { return c == '"' || c == '\''; });
  const auto is_letter = [&](std::size_t i) {
    return i < text.size() && std::isalpha(static_cast<unsigned char>(text[i])) != 0;
  };
  std::string strict;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (is_letter(i) && !is_letter(i - 1)) strict += '"';
    strict += text[i];
    if (is_letter(i) && !is_letter(i + 1)) strict += '"';
  }
  return json::parse(strict, nullptr, false);
}

std::optional<std::int64_t> to_size(const json& value) {
  if (!value.is_number_unsigned() || value.get<std::int64_t>() < 0) return std::nullopt;
  return value.get<std::int64_t>();
}

std::optional<Dimension> to_dimension(const json& value) {
  if (const auto size = to_size(value)) return Dimension{*size};
  if (!value.is_object() || value.size() != 2 + value.count("optimals")) return std::nullopt;
  const auto low = to_size(value.value("min", json()));
  const auto high = to_size(value.value("max", json()));
  const json optimals = value.value("optimals", json::array());
  if (!low || !high || *low > *high || !optimals.is_array()) return std::nullopt;
  const auto typical = optimals.empty() ? high : to_size(optimals.back());
  if (!typical || *typical < *low || *typical > *high) return std::nullopt;
  return Dimension{*typical, *low != *high};
}

/// The shell may have split the text at its spaces.
std::vector<Dimension> parse_dimensions(const Words& words, const char* flag) {
  const std::string text = join(words, " ");
  const json parsed = parse_loose_json(text);
  std::vector<Dimension> dimensions;
  for (const json& value : parsed.is_array() ? parsed : json::array({parsed})) {
    const std::optional<Dimension> dimension = to_dimension(value);
    if (!dimension) {
      fail(ErrorKind::invalid_input,
           "{} expects one size or {{min:A, max:B, optimals:[...]}} for each dimension, but got {}", flag,
           quote(text));
    }
    dimensions.push_back(*dimension);
  }
  return dimensions;
}

Dimension parse_dimension(const Words& words, const char* flag) {
  const std::vector<Dimension> dimensions = parse_dimensions(words, flag);
  if (dimensions.size() != 1)
    fail(ErrorKind::invalid_input, "{} expects one size, but got {}", flag, dimensions.size());
  return dimensions[0];
}

}  // namespace

std::optional<std::int64_t> parse_integer(const std::string& word) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(word.data(), word.data() + word.size(), value);
  return error == std::errc() && end == word.data() + word.size() ? std::optional(value) : std::nullopt;
}

std::map<std::string, Words> parse_named(const Words& words, const char* flag) {
  std::map<std::string, Words> named;
  Words* values = nullptr;
  for (const std::string& word : words) {
    if (word.starts_with('@')) {
      values = &(named[word.substr(1)] = {});
    } else if (values == nullptr) {
      fail(ErrorKind::invalid_input, "{} expects @NAME first, but got {}", flag, quote(word));
    } else {
      values->push_back(word);
    }
  }
  return named;
}

void apply_size_flags(const SizeFlags& flags, Options& options) {
  onnx::ImportOptions& import = options.import;
  for (const auto& [name, words] : parse_named(flags.input_dims, "--input-dim")) {
    Ints& sizes = options.input_shapes[name];
    for (const std::string& word : words) sizes.push_back(parse_size(word, "--input-dim"));
  }
  import.input_dims = options.input_shapes;

  // Beside a range, --batch and --input-dim only choose the sizes to run at.
  const auto typical = [&](Dimension dimension) {
    options.has_ranges |= dimension.is_open;
    return dimension.is_open && options.batch > 0 ? options.batch : dimension.size;
  };
  for (const auto& [name, words] : parse_named(flags.dim_params, "--dim-param")) {
    const Dimension dimension = parse_dimension(words, "--dim-param");
    options.has_ranges |= dimension.is_open;
    (dimension.is_open ? import.dim_hints : import.dim_params)[name] = dimension.size;
  }
  for (const auto& [name, words] : parse_named(flags.dyn_input_dims, "--dyn-input-dim")) {
    Ints& pins = import.input_dims[name] = {};
    Ints& hints = import.input_hints[name];
    for (const Dimension dimension : parse_dimensions(words, "--dyn-input-dim")) {
      options.has_ranges |= dimension.is_open;
      hints.push_back(pins.empty() ? typical(dimension) : dimension.size);
      pins.push_back(dimension.is_open ? onnx::kOpenDim : dimension.size);
    }
    if (options.input_shapes.contains(name)) hints = options.input_shapes.at(name);
  }
  if (!flags.default_dyn_dim.empty()) {
    const Dimension dimension = parse_dimension({flags.default_dyn_dim}, "--default-dyn-dim");
    (dimension.is_open ? import.default_hint : import.default_dim) = typical(dimension);
  }
  if (!options.has_ranges) import.batch = options.batch;
}

}  // namespace gk::driver
