// Symbolic sizes in a saved file. A constant stands as itself, and any other size as [its row in a table].
#pragma once

#include <unordered_map>
#include <vector>

#include "saved/item.h"
#include "sym/expr.h"

namespace gk::saved {

class SizeWriter {
 public:
  Item operator()(Expr size);
  Item operator()(const Dims& dims);
  Item table() const { return rows_; }

 private:
  Item row_of(Expr size);

  Item::List rows_;
  std::unordered_map<Expr, std::int64_t> positions_;
};

class SizeReader {
 public:
  explicit SizeReader(const Item& table);
  Expr size(const Item& item) const;
  Dims dims(const Item& list) const;

 private:
  Expr read_compound(const Item& row);
  std::int64_t weight_of(Expr size);

  Dims rows_;
  std::unordered_map<Expr, std::int64_t> weights_;
};

}  // namespace gk::saved
