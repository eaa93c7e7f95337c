#include "saved/sizes.h"

#include <algorithm>
#include <array>

#include "sym/numbered.h"

namespace gk::saved {
namespace {

using Kind = Expr::Kind;

struct Compound {
  Kind kind;
  const char* name;
  Expr (*combine)(Expr, Expr);
};

constexpr std::array<Compound, 6> kCompounds = {{
    {Kind::sum, "sum", [](Expr a, Expr b) { return a + b; }},
    {Kind::product, "product", [](Expr a, Expr b) { return a * b; }},
    {Kind::div, "floor_div", floor_div},
    {Kind::min, "min", min},
    {Kind::max, "max", max},
    {Kind::stretch, "stretch", stretch},
}};

Expr read_symbol(const Item& row) {
  constexpr std::int64_t kLargestSerial = std::int64_t{1} << 48;
  const Range range{row["low"].integer(), row["high"].integer()};
  const std::int64_t serial = row["serial"].integer();
  if (range.low > range.high || serial < 0 || serial > kLargestSerial)
    reject("the size {} has an impossible range or number", quote(row["symbol"].text()));
  return sym::restore_symbol(row["symbol"].text(), serial, range, row["hint"].integer());
}

}  // namespace

Item SizeWriter::row_of(Expr size) {
  if (size.kind() == Kind::symbol) {
    return Item::Map{{"symbol", size.name()},
                     {"serial", sym::serial_of(size)},
                     {"low", size.range().low},
                     {"high", size.range().high},
                     {"hint", size.hint()}};
  }
  const auto* compound = std::ranges::find(kCompounds, size.kind(), &Compound::kind);
  GK_ASSERT(compound != kCompounds.end());
  return Item::Map{{"op", std::string(compound->name)},
                   {"operands", (*this)(Dims(size.operands().begin(), size.operands().end()))}};
}

Item SizeWriter::operator()(Expr size) {
  if (size.is_constant()) return size.value();
  if (!positions_.contains(size)) {
    Item row = row_of(size);
    positions_.emplace(size, rows_.size());
    rows_.push_back(std::move(row));
  }
  return Item::List(1, positions_.at(size));
}

Item SizeWriter::operator()(const Dims& dims) {
  return list_of(dims, [&](Expr size) { return (*this)(size); });
}

SizeReader::SizeReader(const Item& table) {
  for (const Item& row : table.list())
    rows_.push_back(row.find("symbol") != nullptr ? read_symbol(row) : read_compound(row));
}

/// Plain algebra rebuilds it, so a file never depends on the canonical form of the release that wrote it.
Expr SizeReader::read_compound(const Item& row) {
  // Rows can share operands, so a short table could stand for a formula that no walk would ever finish.
  constexpr std::int64_t kHeaviest = 1 << 20;
  constexpr std::size_t kMostOperands = 4096;
  const std::string& name = row["op"].text();
  const auto* compound = std::ranges::find(kCompounds, name, &Compound::name);
  const Dims operands = dims(row["operands"]);
  if (compound == kCompounds.end()) reject("a size uses the unknown operation {}", quote(name));
  if (operands.empty() || operands.size() > kMostOperands) reject("a size has {} operands", operands.size());
  Expr result = operands[0];
  for (std::size_t i = 0; i < operands.size(); ++i) {
    if (compound->kind == Kind::product && operands[i].kind() == Kind::sum) reject("a size multiplies a sum");
    if (i > 0) result = compound->combine(result, operands[i]);
    if (weight_of(result) > kHeaviest) reject("a size has over {} parts", kHeaviest);
  }
  return result;
}

std::int64_t SizeReader::weight_of(Expr size) {
  if (const auto known = weights_.find(size); known != weights_.end()) return known->second;
  std::int64_t weight = 1;
  for (const Expr operand : size.operands()) weight += weight_of(operand);
  return weights_[size] = weight;
}

Expr SizeReader::size(const Item& item) const {
  if (std::holds_alternative<std::int64_t>(item.value())) return item.integer();
  return rows_[item.list().at(0).index(rows_.size())];
}

Dims SizeReader::dims(const Item& list) const {
  Dims dims;
  for (const Item& item : list.list()) dims.push_back(size(item));
  return dims;
}

}  // namespace gk::saved
