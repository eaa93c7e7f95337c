#include "api/listing/setting.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "api/element_types.h"
#include "base/error.h"

namespace gk::api {
namespace {

using Json = nlohmann::ordered_json;
using Kind = Setting::Kind;

constexpr int kMaxDepth = 16;
/// The key of an object that takes such a number through the JSON parser.
constexpr const char* kNotFinite = "@not finite";

[[noreturn]] void expected(const char* what, const Setting& found) {
  fail(ErrorKind::invalid_input, "expected {}{}, but got {}", what,
       found.key.empty() ? "" : " for " + quote(found.key), to_json(found));
}

bool is_in_word(char c) {
  return std::isalnum(static_cast<unsigned char>(c)) != 0 ||
         std::string_view("_+-.").find(c) != std::string_view::npos;
}

std::string with_words_quoted(std::string_view text) {
  std::string result;
  for (std::size_t start = 0, end = 0; start < text.size(); start = end) {
    end = start + 1;
    if (text[start] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
    } else if (is_in_word(text[start])) {
      while (end < text.size() && is_in_word(text[end])) ++end;
    }
    const std::string token(text.substr(start, end - start));
    if (token == "Infinity" || token == "-Infinity" || token == "NaN") {
      result += format(R"({{"{}": "{}"}})", kNotFinite, token);
      continue;
    }
    result += is_in_word(token[0]) && !Json::accept(token) ? '"' + token + '"' : token;
  }
  return result;
}

Setting from_json(const Json& json, int depth) {
  if (depth > kMaxDepth) fail(ErrorKind::invalid_input, "the attributes are nested too deeply");
  if (json.contains(kNotFinite)) return Setting::of(from_json(json[kNotFinite], depth + 1).as_real());
  if (json.is_string()) return Setting::of(json.get<std::string>());
  if (json.is_number_float()) return Setting::of(json.get<double>());
  if (json.is_number_unsigned()) {
    constexpr std::uint64_t kLargest = std::numeric_limits<std::int64_t>::max();
    return Setting::of(static_cast<std::int64_t>(std::min(json.get<std::uint64_t>(), kLargest)));
  }
  if (json.is_number()) return Setting::of(json.get<std::int64_t>());
  Setting result;
  if (json.is_boolean()) {
    result.kind = Kind::flag;
    result.integer = json.get<bool>() ? 1 : 0;
  } else if (json.is_structured()) {
    result.kind = json.is_array() ? Kind::list : Kind::object;
    for (auto item = json.begin(); item != json.end(); ++item) {
      result.items.push_back(from_json(*item, depth + 1));
      if (json.is_object()) result.items.back().key = item.key();
    }
  }
  return result;
}

std::string dump(const Json& json) { return json.dump(-1, ' ', true, Json::error_handler_t::replace); }

}  // namespace

Setting::Setting() = default;
Setting::Setting(const Setting& other) = default;
Setting& Setting::operator=(const Setting& other) = default;
Setting::~Setting() = default;

Setting Setting::of(Kind kind) {
  Setting result;
  result.kind = kind;
  return result;
}

Setting Setting::of(std::int64_t value) {
  Setting result = of(Kind::integer);
  result.integer = value;
  return result;
}

Setting Setting::of(double value) {
  Setting result = of(Kind::real);
  result.real = value;
  return result;
}

Setting Setting::of(std::string_view value) {
  Setting result = of(Kind::text);
  result.text = value;
  return result;
}

Setting Setting::of(const Ints& values) {
  Setting result = of(Kind::list);
  for (const std::int64_t value : values) result.items.push_back(of(value));
  return result;
}

const Setting* Setting::find(std::string_view name) const {
  const auto found = std::ranges::find(items, name, &Setting::key);
  return found == items.end() ? nullptr : &*found;
}

Setting& Setting::set(std::string_view name, const Setting& value) {
  const auto found = std::ranges::find(items, name, &Setting::key);
  Setting& member = found == items.end() ? items.emplace_back() : *found;
  member = value;
  member.key = name;
  return *this;
}

const Setting& Setting::at(std::string_view name) const {
  const Setting* member = find(name);
  if (member == nullptr || member->kind == Kind::null)
    fail(ErrorKind::invalid_input, "the attribute {} is missing", quote(name));
  return *member;
}

std::int64_t Setting::as_integer() const {
  if (kind == Kind::real && std::trunc(real) == real && std::abs(real) < 0x1p63)
    return static_cast<std::int64_t>(real);
  if (kind != Kind::integer && kind != Kind::flag) expected("an integer", *this);
  return integer;
}

double Setting::as_real() const {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (kind == Kind::real) return real;
  if (kind == Kind::integer) return static_cast<double>(integer);
  if (text == "inf" || text == "Infinity") return kInfinity;
  if (text == "-inf" || text == "-Infinity") return -kInfinity;
  if (text == "nan" || text == "NaN") return std::numeric_limits<double>::quiet_NaN();
  expected("a number", *this);
}

const std::string& Setting::as_text() const {
  if (kind != Kind::text) expected("text", *this);
  return text;
}

std::vector<Setting> Setting::as_list() const {
  std::vector<Setting> list = kind == Kind::list ? items : std::vector<Setting>{*this};
  for (Setting& item : list) item.key = key;
  return list;
}

Ints Setting::as_ints() const {
  Ints values;
  for (const Setting& item : as_list()) values.push_back(item.as_integer());
  return values;
}

DType Setting::as_type() const { return kind == Kind::text ? type_named(text) : type_numbered(as_integer()); }

Setting parse_setting(std::string_view text) {
  const Json json = Json::parse(with_words_quoted(text), nullptr, false);
  if (json.is_discarded())
    fail(ErrorKind::invalid_input, "expected attributes such as {{axes: [0, 1]}}, but got {}", quote(text));
  return from_json(json, 0);
}

std::string to_json(const Setting& setting) {
  switch (setting.kind) {
    case Kind::null: return "null";
    case Kind::flag: return setting.integer != 0 ? "true" : "false";
    case Kind::integer: return std::to_string(setting.integer);
    case Kind::text: return dump(setting.text);
    case Kind::real:
      if (std::isinf(setting.real)) return setting.real > 0 ? "Infinity" : "-Infinity";
      return std::isnan(setting.real) ? "NaN" : dump(setting.real);
    default: break;
  }
  const bool is_list = setting.kind == Kind::list;
  std::vector<std::string> parts;
  for (const Setting& item : setting.items)
    parts.push_back((is_list ? "" : dump(item.key) + ": ") + to_json(item));
  return is_list ? "[" + join(parts) + "]" : "{" + join(parts) + "}";
}

}  // namespace gk::api
