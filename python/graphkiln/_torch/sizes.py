"""PyTorch's symbolic numbers, as the terms of src/import/aten/graph.h."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import sympy
import torch
from torch.utils._sympy.printers import PythonPrinter

from .._errors import UnsupportedError

Term = Any
SYMBOLIC = (torch.SymInt, torch.SymFloat, torch.SymBool)
LARGEST_SIZE = 2**31 - 1
_USUAL_SIZE = 16  # The hint for a size that depends on data.

# By the name of the SymPy class.
_ON_INTEGERS = {"Add": "add", "Mul": "mul", "Min": "min", "Max": "max", "Mod": "mod", "PythonMod": "mod"}
_ON_INTEGERS |= {"FloorDiv": "floor_div", "CleanDiv": "floor_div"}
_ON_SCALARS = {"Add": "add", "Mul": "mul", "Min": "min", "Max": "max", "ToFloat": "to_real"}
_ON_SCALARS |= {"Equality": "equal", "StrictLessThan": "less", "LessThan": "less_equal"}
_ON_SCALARS |= {"And": "and", "Or": "or", "Not": "not", "OpaqueUnaryFn_sqrt": "sqrt"}
_ON_REALS = {"IntTrueDiv": "div", "FloatTrueDiv": "div", "FloatPow": "pow", "Pow": "pow"}
_ROUNDINGS = {"FloorToInt": "floor", "CeilToInt": "ceil", "RoundToInt": "round", "TruncToInt": None}


def expression(number: Any) -> Any:
    return number.node.expr if isinstance(number, SYMBOLIC) else sympy.sympify(number)


def hint(number: Any) -> int:
    """A typical value, found without adding a guard."""
    if not isinstance(number, torch.SymInt):
        return int(number)
    environment, value = number.node.shape_env, number.node.expr
    return int(value.xreplace({symbol: _hint_of(environment, symbol) for symbol in value.free_symbols}))


def _hint_of(environment: Any, symbol: Any) -> Any:
    return environment.backed_var_to_val.get(symbol, sympy.Integer(_USUAL_SIZE))


def evaluator(value: object, symbols: Sequence[Any]) -> Callable[..., Any]:
    """A function of the symbols that gives an expression, or nested lists of them."""
    names = {symbol: sympy.Symbol(f"s{i}", **symbol.assumptions0) for i, symbol in enumerate(symbols)}

    def source(part: Any) -> str:
        if isinstance(part, list):
            return f"[{', '.join(map(source, part))}]"
        return "None" if part is None else str(PythonPrinter().doprint(part.xreplace(names)))

    parameters = ", ".join(map(str, names.values()))
    scope = {"math": math, "torch": torch, "__name__": __name__}
    function: Callable[..., Any] = eval(f"lambda {parameters}: {source(value)}", scope)
    function.__name__ = "evaluate"  # An FX graph cannot call a lambda.
    return function


def _size(function: str, *operands: Term) -> Term:
    return {"size": function, "of": operands}


def _scalar(function: str, *operands: Term) -> Term:
    return {"scalar": function, "of": operands}


def _exact(real: Any) -> tuple[Any, int] | None:
    """An integer expression and a power of two to divide it by, where fp64 computes `real` exactly."""
    if type(real).__name__ == "ToFloat":
        return real.args[0], 1
    if real.is_integer:
        return real, 1
    if real.is_Float:
        fraction = Fraction(float(real))
        return (
            (sympy.Integer(fraction.numerator), fraction.denominator)
            if fraction.denominator <= 1024
            else None
        )
    parts = [part for part in map(_exact, real.args) if part] if real.is_Mul or real.is_Add else []
    if not parts or len(parts) < len(real.args):
        return None
    divisor = math.prod(below for _, below in parts)
    return real.func(
        *(above if real.is_Mul else above * (divisor // below) for above, below in parts)
    ), divisor


def _quotient(real: Any) -> tuple[Any, Any] | None:
    """Two integer expressions whose quotient rounds to a whole number as `real` does."""
    if type(real).__name__ not in ("IntTrueDiv", "FloatTrueDiv"):
        return _exact(real)
    above, below = map(_exact, real.args)
    return (above[0] * below[1], below[0] * above[1]) if above and below else None


class Sizes:
    """Translates numbers, and declares the symbols that it meets."""

    def __init__(self, *, guarded: bool) -> None:
        """If `guarded`, PyTorch keeps each symbol in its range. Otherwise sizes may also be 0 or 1."""
        self._guarded = guarded
        self._environment: Any = None
        self._terms: dict[Any, Term] = {}
        self.declarations: dict[str, dict[str, int]] = {}
        self.symbols: list[Any] = []
        """Those met, in order."""

    def term(self, number: object) -> Term:
        if isinstance(number, SYMBOLIC):
            self._environment = number.node.shape_env
            return self._translate(number.node.expr)
        if isinstance(number, float) or (isinstance(number, int) and not -(2**63) <= number < 2**63):
            return {"real": repr(float(number))}
        return number

    def condition(self, condition: Any) -> Term:
        """A SymPy condition on symbols that have been met."""
        return self._translate(self._environment.replace(condition) if self._environment else condition)

    def name_dimension(self, size: torch.SymInt, name: str) -> None:
        """Makes a symbol of an input's size such as 2 * n + 1, if n has none yet."""
        new = [symbol for symbol in size.node.expr.free_symbols if symbol not in self._terms]
        if not new or size.node.expr.is_Symbol:
            return
        line = size.node.expr.as_poly(new[0])
        if len(new) > 1 or line is None or line.degree() != 1:
            raise UnsupportedError(f"the size {size} of {name!r} does not tell the value of {new[0]}")
        factor, offset = line.all_coeffs()
        self.declarations[name] = {"low": 0, "high": LARGEST_SIZE, "hint": hint(size)}
        self._terms[size.node.expr] = whole = {"symbol": name}
        self._terms[new[0]] = _size("floor_div", _size("add", whole, self._translate(-offset)), int(factor))

    def parts_of(self, symbol: Any) -> list[tuple[Term, Any]]:
        """Symbols that are never negative and make up this one, each with its value."""
        term = self._terms[symbol]
        if "symbol" in term:
            return [(term, symbol)]
        parts = {"symbol": f"{symbol}+"}, {"symbol": f"{symbol}-"}
        return [(parts[0], (abs(symbol) + symbol) // 2), (parts[1], (abs(symbol) - symbol) // 2)]

    def declare(self, symbol: Any, *, from_data: bool) -> Term:
        if symbol in self._terms:
            return self._terms[symbol]
        low, high, typical = -LARGEST_SIZE, LARGEST_SIZE, 1
        if symbol.is_integer:
            known = self._environment.var_to_range[symbol]
            low, high = int(max(known.lower, low)), int(min(known.upper, high))
            typical = int(_hint_of(self._environment, symbol))
        if not self._guarded and 0 < low <= 2:
            low = 0
        if low >= 0 or from_data:
            self.declarations[symbol.name] = {"low": low, "high": high, "hint": min(max(typical, low), high)}
            self.declarations[symbol.name]["from_data"] = from_data
            term: Term = {"symbol": symbol.name}
        else:
            for sign, part in (("+", typical), ("-", -typical)):
                self.declarations[symbol.name + sign] = {"low": 0, "high": LARGEST_SIZE, "hint": max(part, 0)}
            term = _size("add", {"symbol": f"{symbol}+"}, _size("mul", -1, {"symbol": f"{symbol}-"}))
        self._terms[symbol] = term
        if not from_data:
            self.symbols.append(symbol)
        return term

    def define(self, number: Any) -> str:
        """Declares the symbol of a number that comes from data, and gives its name; or "" if none is new."""
        if not isinstance(number, SYMBOLIC):
            return ""
        self._environment = number.node.shape_env
        new = [symbol for symbol in number.node.expr.free_symbols if symbol not in self._terms]
        return str(self.declare(new[0], from_data=True)["symbol"]) if len(new) == 1 else ""

    def _translate(self, value: Any) -> Term:
        if value not in self._terms:
            self._terms[value] = (
                self.declare(value, from_data=False) if value.is_Symbol else self._build(value)
            )
        return self._terms[value]

    def _build(self, value: Any) -> Term:
        kind = type(value).__name__
        if value.is_Integer:
            return self.term(int(value))
        if value.is_Number:
            return self.term(float(value))
        if value in (sympy.true, sympy.false):
            return bool(value)
        if kind in _ROUNDINGS:
            return self._rounded(kind, value.args[0])
        if kind in ("StrictGreaterThan", "GreaterThan"):
            return self._translate(value.reversed)
        if kind == "Piecewise" and value.args[-1].cond == sympy.true:
            result = self._translate(value.args[-1].expr)
            for choice, condition in reversed(value.args[:-1]):
                result = _scalar("select", self._translate(condition), self._translate(choice), result)
            return result
        operands = [self._translate(operand) for operand in value.args]
        are_integers = all(getattr(operand, "is_integer", False) for operand in value.args)
        if kind == "Identity":
            return operands[0]
        if kind == "Unequality":
            return _scalar("not", _scalar("equal", *operands))
        if kind in ("Pow", "PowByNatural") and are_integers and value.args[1] in range(1, 9):
            return _size("mul", *operands[:1] * int(value.args[1]))
        if kind in _ON_INTEGERS and are_integers:
            return _size(_ON_INTEGERS[kind], *operands)
        if kind in _ON_REALS:
            return _scalar(_ON_REALS[kind], *(_scalar("to_real", operand) for operand in operands))
        if kind in _ON_SCALARS:
            return _scalar(_ON_SCALARS[kind], *operands)
        raise UnsupportedError(f"graphkiln cannot compute {value}")

    def _rounded(self, kind: str, real: Any) -> Term:
        quotient = _quotient(real)
        if quotient and kind == "CeilToInt":
            return _size(
                "mul", -1, _size("floor_div", self._translate(-quotient[0]), self._whole(quotient[1]))
            )
        if quotient and (kind == "FloorToInt" or (kind == "TruncToInt" and self._is_positive(*quotient))):
            return _size("floor_div", self._translate(quotient[0]), self._whole(quotient[1]))
        term, rounding = self._translate(real), _ROUNDINGS[kind]
        return _scalar("to_integer", _scalar(rounding, term) if rounding else term)

    def _whole(self, value: Any) -> Term:
        return self._translate(sympy.sympify(value))

    def _is_positive(self, *values: Any) -> bool:
        return all(self._environment.bound_sympy(sympy.sympify(value)).lower >= 0 for value in values)
