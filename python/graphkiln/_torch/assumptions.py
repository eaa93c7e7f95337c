"""What torch.export assumed of the inputs' sizes. It keeps that beside the graph, as lines of Python."""

from __future__ import annotations

import ast
import operator
import re
from collections.abc import Callable, Iterator
from typing import Any

import sympy
import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind
from torch.utils._pytree import keystr, tree_leaves_with_path, tree_unflatten
from torch.utils._sympy import functions

from .._errors import UnsupportedError
from .describe import value_of
from .sizes import expression


def _divide(a: Any, b: Any) -> Any:
    return (functions.IntTrueDiv if a.is_integer and b.is_integer else functions.FloatTrueDiv)(a, b)


def _power(a: Any, b: Any) -> Any:
    return a**b if b.is_Integer else functions.FloatPow(a, b)


_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.USub: operator.neg,
    ast.Div: _divide,
    ast.Pow: _power,
    ast.FloorDiv: functions.FloorDiv,
    ast.Mod: functions.PythonMod,
    ast.Eq: sympy.Eq,
    ast.NotEq: sympy.Ne,
    ast.Lt: sympy.Lt,
    ast.LtE: sympy.Le,
    ast.Gt: sympy.Gt,
    ast.GtE: sympy.Ge,
    ast.And: sympy.And,
    ast.Or: sympy.Or,
    ast.Not: sympy.Not,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "abs": lambda x: functions.Max(x, -x),
    "max": functions.Max,
    "min": functions.Min,
    "round": functions.RoundToInt,
    "math.ceil": functions.CeilToInt,
    "math.floor": functions.FloorToInt,
    "math.trunc": functions.TruncToInt,
    "math.sqrt": functions.OpaqueUnaryFn_sqrt,
    "torch._sym_sqrt": functions.OpaqueUnaryFn_sqrt,
    "torch.sym_float": functions.ToFloat,
}
# A program has its own layouts, so what PyTorch assumed of them does not bind it.
_ON_LAYOUT = re.compile(r"\.stride\(\)|\.storage_offset\(\)|IsNonOverlappingAndDenseIndicator")


def _user_inputs(exported: ExportedProgram) -> dict[str, Any]:
    """By each spelling that a line may have for them."""
    placeholders = zip(
        exported.graph.find_nodes(op="placeholder"), exported.graph_signature.input_specs, strict=True
    )
    values = [value_of(node) for node, spec in placeholders if spec.kind == InputKind.USER_INPUT]
    signature = exported.module_call_graph[0].signature
    assert signature is not None
    positional, named = tree_unflatten(values, signature.in_spec)
    arguments = dict(zip(signature.forward_arg_names or (), positional, strict=False)) | named
    spellings = tree_leaves_with_path({"flat_args": values}) + tree_leaves_with_path(arguments)
    return {f"L{keystr(path)}": value for path, value in spellings}


def _input(source: str, inputs: dict[str, Any]) -> Any:
    """The signature names each of `*args` as args_0, and each of `**kwargs` by its key."""
    one_of_many = re.sub(r"^L\['(\w+)'\]\[(\d+)\]", r"L['\1_\2']", source)
    by_key = re.sub(r"^L\['\w+'\]", "L", source)
    return next((inputs[name] for name in (source, one_of_many, by_key) if name in inputs), None)


def _read(node: ast.expr, inputs: dict[str, Any]) -> Any:
    def apply(function: Callable[..., Any], *operands: ast.expr) -> Any:
        return function(*(_read(operand, inputs) for operand in operands))

    match node:
        case ast.Constant(int() | float() as number):
            return sympy.sympify(number)
        case ast.UnaryOp(op, a) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], a)
        case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
            return apply(_OPERATORS[type(op)], a, b)
        case ast.BoolOp(op, operands):
            return apply(_OPERATORS[type(op)], *operands)
        case ast.Call(name, operands) if ast.unparse(name) in _FUNCTIONS:
            return apply(_FUNCTIONS[ast.unparse(name)], *operands)
        case ast.Subscript(ast.Call(ast.Attribute(source, "size")), ast.Constant(int() as axis)):
            if isinstance(tensor := _input(ast.unparse(source), inputs), torch.Tensor):
                return expression(tensor.shape[axis])
    if isinstance(number := _input(ast.unparse(node), inputs), torch.SymInt | int):
        return expression(number)
    raise UnsupportedError(
        f"the export assumes something of {ast.unparse(node)}, which graphkiln cannot check: export it with "
        "that size fixed"
    )


def assumptions(exported: ExportedProgram) -> Iterator[tuple[Any, str]]:
    """Each condition on the symbols, with its wording for a message."""
    lines = [line for line in dict.fromkeys(exported._guards_code) if not _ON_LAYOUT.search(line)]
    inputs = _user_inputs(exported) if lines else {}
    for line in lines:
        tree = ast.parse(line, mode="eval").body
        yield _read(tree, inputs), re.sub(r"L\['(\w+)'\]", r"\1", ast.unparse(tree))
