#include "saved/encoding.h"

#include <charconv>
#include <nlohmann/json.hpp>

namespace gk::saved {
namespace {

using Json = nlohmann::ordered_json;

/// Both encodings demand UTF-8, and a model's names need not be that.
std::string escape(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (byte >= 0x80 || c == '%') {
      escaped += format("%{:02X}", byte);
    } else {
      escaped += c;
    }
  }
  return escaped;
}

std::string unescape(std::string escaped) {
  if (escaped.find('%') == std::string::npos) return escaped;
  std::string text;
  for (std::size_t i = 0; i < escaped.size(); ++i) {
    auto byte = static_cast<unsigned char>(escaped[i]);
    if (byte == '%') {
      const char* digits = escaped.data() + i + 1;
      if (escaped.size() - i < 3 || std::from_chars(digits, digits + 2, byte, 16).ptr != digits + 2)
        reject("the text {} has a broken escape", quote(escaped.substr(0, 80)));
      i += 2;
    }
    text += static_cast<char>(byte);
  }
  return text;
}

Json to_json(const Item& item) {
  if (const auto* integer = std::get_if<std::int64_t>(&item.value())) return *integer;
  if (const auto* text = std::get_if<std::string>(&item.value())) return escape(*text);
  if (const auto* list = std::get_if<Item::List>(&item.value())) {
    Json array = Json::array();
    for (const Item& element : *list) array.push_back(to_json(element));
    return array;
  }
  Json::object_t fields;
  fields.reserve(item.map().size());
  for (const auto& [name, field] : item.map()) fields.emplace_back(escape(name), to_json(field));
  return fields;
}

/// Builds the tree as the parser goes, which bounds the depth of the parser's own recursion.
class TreeBuilder final : public Json::json_sax_t {
 public:
  Item take() { return std::move(root_); }

  bool number_integer(std::int64_t value) override { return put(value); }
  bool number_unsigned(std::uint64_t value) override {
    if (value > INT64_MAX) reject("the integer {} is too large", value);
    return put(static_cast<std::int64_t>(value));
  }
  bool string(std::string& value) override { return put(unescape(std::move(value))); }
  bool key(std::string& name) override {
    open_.back().add(unescape(std::move(name)), {});
    return true;
  }
  bool start_object(std::size_t /*count*/) override { return open(Item::Map()); }
  bool start_array(std::size_t /*count*/) override { return open(Item::List()); }
  bool end_object() override { return end_array(); }
  bool end_array() override {
    Item done = std::move(open_.back());
    open_.pop_back();
    return put(std::move(done));
  }

  bool null() override { reject("it holds a null"); }
  bool boolean(bool /*value*/) override { reject("it holds a boolean"); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { reject("it holds a float"); }
  bool binary(Json::binary_t& /*value*/) override { reject("it holds bytes outside its data"); }
  bool parse_error(std::size_t position, const std::string& /*token*/,
                   const Json::exception& /*error*/) override {
    reject("its content cannot be parsed at byte {}", position);
  }

 private:
  bool open(Item item) {
    constexpr std::size_t kDeepest = 512;
    if (open_.size() == kDeepest) reject("it is nested over {} levels deep", kDeepest);
    open_.push_back(std::move(item));
    return true;
  }

  bool put(Item item) {
    if (open_.empty()) {
      root_ = std::move(item);
    } else if (auto* list = std::get_if<Item::List>(&open_.back().value())) {
      list->push_back(std::move(item));
    } else {
      std::get<Item::Map>(open_.back().value()).back().second = std::move(item);
    }
    return true;
  }

  std::vector<Item> open_;
  Item root_;
};

}  // namespace

Encoding encoding_named(const std::string& name) {
  if (name != "msgpack" && name != "json")
    fail(ErrorKind::invalid_input, "there is no file format {}: choose msgpack or json", quote(name));
  return name == "json" ? Encoding::json : Encoding::msgpack;
}

std::string encode(const Item& item, Encoding encoding) {
  if (encoding == Encoding::json) return to_json(item).dump();
  std::string bytes;
  Json::to_msgpack(to_json(item), bytes);
  return bytes;
}

Item decode(std::string_view bytes, Encoding encoding) {
  TreeBuilder builder;
  Json::sax_parse(bytes.data(), bytes.data() + bytes.size(), &builder,
                  encoding == Encoding::json ? Json::input_format_t::json : Json::input_format_t::msgpack);
  return builder.take();
}

}  // namespace gk::saved
