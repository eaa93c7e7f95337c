// The identity of fresh symbols, for what must be the same in another process.
#pragma once

#include "sym/expr.h"

namespace gk::sym {

/// The number that Expr::fresh gave a symbol, which orders it among others; 0 for any other symbol.
std::int64_t serial_of(Expr symbol);

/// The symbol with this name and serial number. Later fresh symbols get larger numbers.
Expr restore_symbol(std::string_view name, std::int64_t serial, Range range, std::int64_t hint);

/// A symbol that comes after all others, and is the same wherever it is made with these arguments.
Expr late_symbol(std::string_view prefix, std::int64_t number, std::int64_t hint);

}  // namespace gk::sym
