#include "api/listing/symbols.h"

#include <algorithm>
#include <cctype>
#include <charconv>

#include "base/error.h"

namespace gk::api {
namespace {

using Kind = Setting::Kind;
using Names = std::map<std::string, Expr, std::less<>>;

struct Function {
  std::string_view name;
  Expr::Kind kind;
  Expr (*apply)(Expr, Expr);
};

constexpr Function kFunctions[] = {{"floor_div", Expr::Kind::div, floor_div},
                                   {"min", Expr::Kind::min, min},
                                   {"max", Expr::Kind::max, max},
                                   {"stretch", Expr::Kind::stretch, stretch}};

bool is_digit(char c) { return std::isdigit(static_cast<unsigned char>(c)) != 0; }
bool is_in_name(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_' || c == '#'; }

/// Any other name stands in backquotes, with those within it doubled.
std::string spell(const std::string& name) {
  if (!name.empty() && !is_digit(name[0]) && std::ranges::all_of(name, is_in_name)) return name;
  std::string quoted = "`";
  for (const char c : name) quoted.append(c == '`' ? 2 : 1, c);
  return quoted + "`";
}

class Parser {
 public:
  Parser(std::string_view text, const Names& names) : rest_(text), names_(names) {}

  std::optional<Expr> run() {
    const Expr size = sum();
    skip_spaces();
    return is_valid_ && rest_.empty() ? std::optional(size) : std::nullopt;
  }

 private:
  static constexpr int kMaxDepth = 200;

  void skip_spaces() {
    while (rest_.starts_with(' ')) rest_.remove_prefix(1);
  }

  bool take(char c) {
    skip_spaces();
    if (!is_valid_ || !rest_.starts_with(c)) return false;
    rest_.remove_prefix(1);
    return true;
  }

  Expr reject() {
    is_valid_ = false;
    return 1;
  }

  Expr sum() {
    if (++depth_ > kMaxDepth) return reject();
    Expr total = term();
    for (bool adds = false; (adds = take('+')) || take('-');) total = adds ? total + term() : total - term();
    --depth_;
    return total;
  }

  Expr sum_before(char end) {
    const Expr size = sum();
    return take(end) ? size : reject();
  }

  Expr term() {
    Expr result = take('-') ? -factor() : factor();
    while (take('*')) result = result * factor();
    return result;
  }

  std::string word() {
    std::string text;
    if (!take('`')) {
      for (; !rest_.empty() && is_in_name(rest_[0]); rest_.remove_prefix(1)) text += rest_[0];
      return text;
    }
    for (; !rest_.empty(); rest_.remove_prefix(1)) {
      if (rest_[0] == '`') {
        rest_.remove_prefix(1);
        if (!rest_.starts_with('`')) return text;
      }
      text += rest_[0];
    }
    reject();
    return text;
  }

  Expr factor() {
    if (take('(')) return sum_before(')');
    if (!rest_.empty() && is_digit(rest_[0])) {
      std::int64_t value = 0;
      const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
      rest_.remove_prefix(end - rest_.data());
      return error == std::errc() ? Expr(value) : reject();
    }
    const std::string name = word();
    if (!take('(')) return names_.contains(name) ? names_.at(name) : reject();
    const auto* function = std::ranges::find(kFunctions, name, &Function::name);
    const Expr first = sum_before(',');
    const Expr second = sum_before(')');
    return is_valid_ && function != std::end(kFunctions) ? function->apply(first, second) : reject();
  }

  std::string_view rest_;
  const Names& names_;
  bool is_valid_ = true;
  int depth_ = 0;
};

}  // namespace

void Symbols::learn(Expr size) {
  std::vector<Expr> symbols;
  collect_variables(size, symbols);
  for (const Expr symbol : symbols) {
    if (names_.contains(symbol)) continue;
    std::string name = symbol.name();
    while (by_name_.contains(name)) name += '_';
    by_name_.emplace(name, symbol);
    names_.emplace(symbol, name);
    order_.push_back(symbol);
  }
}

std::string Symbols::formula_of(Expr size) const {
  if (size.is_constant()) return std::to_string(size.value());
  if (size.kind() == Expr::Kind::symbol) return spell(names_.at(size));
  std::vector<std::string> parts;
  for (const Expr operand : size.operands()) parts.push_back(formula_of(operand));
  if (size.kind() == Expr::Kind::sum) return join(parts, " + ");
  if (size.kind() == Expr::Kind::product) return join(parts, " * ");
  return format("{}({})", std::ranges::find(kFunctions, size.kind(), &Function::kind)->name, join(parts));
}

std::string Symbols::text_of(Expr size) const {
  return size.kind() == Expr::Kind::symbol ? names_.at(size) : formula_of(size);
}

Setting Symbols::setting_of(Expr size) const {
  return size.is_constant() ? Setting::of(size.value()) : Setting::of(text_of(size));
}

Setting Symbols::setting_of(const Dims& sizes) const {
  Setting list = Setting::of(Kind::list);
  for (const Expr size : sizes) list.items.push_back(setting_of(size));
  return list;
}

Setting Symbols::declaration_of(Expr size) const {
  Setting result = Setting::of(Kind::object);
  result.set("min", Setting::of(size.range().low)).set("max", Setting::of(size.range().high));
  if (size.is_constant()) return result;
  return result.set("optimals", Setting::of(Ints{size.hint()})).set("name", Setting::of(text_of(size)));
}

Setting Symbols::shape_of(const ir::Type& type) const {
  Setting shape = Setting::of(Kind::object).set("type", Setting::of(to_string(type.dtype)));
  if (to_constants(type.dims)) return shape.set("lens", setting_of(type.dims));
  Setting dimensions = Setting::of(Kind::list);
  for (const Expr size : type.dims) dimensions.items.push_back(declaration_of(size));
  return shape.set("dyn_dims", dimensions);
}

std::optional<Expr> Symbols::parse(std::string_view text) const {
  if (const auto known = by_name_.find(text); known != by_name_.end()) return known->second;
  return Parser(text, by_name_).run();
}

Expr Symbols::read(const Setting& size, const std::string& new_name) {
  if (size.kind == Kind::text) {
    if (const std::optional<Expr> parsed = parse(size.text)) return *parsed;
    fail(ErrorKind::invalid_input, "{} is neither a dynamic dimension of this program nor a formula of those",
         quote(size.text));
  }
  if (size.kind != Kind::object) return size.as_integer();

  const Setting* given_name = size.find("name");
  const bool is_named = given_name != nullptr && !given_name->as_text().empty();
  if (const std::optional<Expr> known = is_named ? parse(given_name->text) : std::nullopt) return *known;
  Range range{size.at("min").as_integer(), size.at("max").as_integer()};
  if (range.low == range.high) return range.low;
  if (range.low >= 0) range.high = std::min(range.high, Range().high);
  if (range.low > range.high)
    fail(ErrorKind::invalid_input, "a dimension cannot range from {} to {}", range.low, range.high);
  if (!is_named && new_name.empty()) {
    for (const Expr symbol : order_) {
      if (symbol.range().low == range.low && symbol.range().high == range.high) return symbol;
    }
    fail(ErrorKind::invalid_input, "no parameter has a dimension from {} to {}", range.low, range.high);
  }
  const Ints optimals = size.find("optimals") != nullptr ? size.at("optimals").as_ints() : Ints();
  const std::int64_t largest = range.high < Range().high ? range.high : 1;
  const std::int64_t hint = optimals.empty() ? largest : std::ranges::max(optimals);
  const Expr symbol = Expr::symbol(is_named ? given_name->text : new_name, range, hint);
  learn(symbol);
  return symbol;
}

ir::Type Symbols::read_shape(const Setting& shape, const std::string& new_names) {
  ir::Type type{shape.find("type") != nullptr ? shape.at("type").as_type() : DType::f32, {}};
  for (const Setting& size : shape.at(shape.find("dyn_dims") != nullptr ? "dyn_dims" : "lens").as_list()) {
    type.dims.push_back(read(size, new_names.empty() ? "" : format("{}_{}", new_names, type.dims.size())));
    if (provably_lt(type.dims.back(), 0))
      fail(ErrorKind::invalid_input, "a shape cannot have the size {}", type.dims.back());
  }
  return type;
}

}  // namespace gk::api
