"""Graphs of ATen operators, described for the importer in src/import/aten."""

from __future__ import annotations

import functools
import json
import operator
from collections.abc import Iterable, Sequence
from ctypes import c_bool, c_void_p
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .. import _native
from .._errors import UnsupportedError
from .._native import Handle
from .._program import program
from .._shape import TYPES_BY_NAME
from .sizes import SYMBOLIC, Sizes, Term, hint

aten = torch.ops.aten

_NUMBERS = (*SYMBOLIC, int, float)
_SIZE_QUERIES = ("sym_size", "sym_numel", "sym_stride", "sym_storage_offset")
_CONTROL_FLOW = (torch.ops.higher_order.cond, torch.ops.higher_order.while_loop)
# What these say of a graph is already in its shapes.
_NOTES = ("sym_constrain_range", "sym_constrain_range_for_size", "_assert_tensor_metadata")
# graphkiln's forms of these are for exported programs, which run without PyTorch's faster kernels.
_FASTER_IN_PYTORCH = """
    _fft_c2c _fft_c2r _fft_r2c _grouped_mm _unique2 kthvalue linalg_solve_triangular median median.dim
    torchvision.nms transformers.grouped_mm_fallback
""".split()  # noqa: SIM905


def operator_name(op: object) -> str:
    if not isinstance(op, OpOverload):
        return str(getattr(op, "__name__", op))
    return str(op).removeprefix("aten.").removesuffix(".default")


@functools.cache
def lowered_operators() -> frozenset[str]:
    return frozenset(json.loads(_native.ask_text("private_aten_operators")))


def value_of(node: Node) -> Any:
    return node.meta.get("val")


def _is_tensor(value: object) -> bool:
    return isinstance(value, Node) and isinstance(value_of(value), torch.Tensor)


def is_part(node: Node) -> bool:
    """Whether it picks one of an operator's results."""
    return node.target is operator.getitem


def is_size_query(node: Node) -> bool:
    return operator_name(node.target).partition(".")[0] in _SIZE_QUERIES


def is_arithmetic(node: Node) -> bool:
    """Whether it only computes with sizes, so that the expression of its value says all."""
    if node.op != "call_function" or is_part(node) or not isinstance(value_of(node), _NUMBERS):
        return False
    return not isinstance(node.target, torch._ops.OperatorBase) or is_size_query(node)


def _reads_offset(node: Node) -> bool:
    return is_arithmetic(node) and (
        node.target is aten.sym_storage_offset.default or any(map(_reads_offset, node.all_input_nodes))
    )


def _wants_two_boxes(node: Node) -> bool:
    if (
        node.target is not operator.ge
        or node.args[1] != 2
        or not is_size_query(size := node.all_input_nodes[0])
    ):
        return False
    return operator_name(size.all_input_nodes[0].target) == "torchvision.nms"


def _is_note(node: Node) -> bool:
    """Two of PyTorch's assertions are only about its tracing: that a view begins within its storage, and
    that a suppression keeps at least two boxes."""
    if node.target is aten._assert_scalar.default:
        return any(_reads_offset(x) or _wants_two_boxes(x) for x in node.all_input_nodes)
    return operator_name(node.target) in _NOTES


def operator_calls(nodes: Iterable[Node]) -> list[Node]:
    return [
        node
        for node in nodes
        if node.op == "call_function" and not (is_part(node) or is_arithmetic(node) or _is_note(node))
    ]


def depends_on_data(node: Node) -> bool:
    """Whether its result is a number, or has a size, that only a run can tell."""
    return node.target is aten._local_scalar_dense.default or bool(node.meta.get("unbacked_bindings"))


def memory_order(tensor: torch.Tensor) -> list[int]:
    """The axes from the outermost in memory to the innermost."""
    axes = list(range(tensor.dim()))
    strides = {axis: hint(tensor.stride(axis)) for axis in axes if hint(tensor.shape[axis]) > 1}
    if 0 not in strides.values():
        for place, axis in zip(strides, sorted(strides, key=lambda axis: -strides[axis]), strict=True):
            axes[place] = axis
    return axes


def host_address(tensor: torch.Tensor) -> int:
    """Unlike `data_ptr`, this does not count as a write."""
    return int(torch._C._data_address(tensor) + tensor.storage_offset() * tensor.element_size())  # type: ignore[attr-defined]


def explain(reasons: dict[Node, str]) -> str:
    """One clause for each operator and reason."""
    groups: dict[tuple[str, str], list[Node]] = {}
    for node, reason in reasons.items():
        groups.setdefault((operator_name(node.target), reason), []).append(node)
    return "; ".join(
        f"{op} at node {nodes[0].name!r}{f' and {len(nodes) - 1} more' if nodes[1:] else ''} ({reason})"
        for (op, reason), nodes in groups.items()
    )


class Description:
    """A tensor that a call reads and no call gives becomes an input."""

    def __init__(self, *, guarded: bool) -> None:
        """`guarded` is for torch.compile, where PyTorch checks the sizes and can run operators itself."""
        self._guarded = guarded
        self.sizes = Sizes(guarded=guarded)
        self.inputs: dict[Node, list[int]] = {}
        """With the order of their axes in memory."""
        self._numbers: dict[Node, int] = {}
        self._parts: dict[str, list[Any]] = {"inputs": [], "calls": [], "outputs": []}

    def add_input(self, node: Node, order: list[int]) -> None:
        self._parts["inputs"].append({"name": node.name, "order": order, **self._declare(node)})
        self.inputs[node] = order

    def add_integer_input(self, node: Node) -> None:
        number = self._numbers[node] = len(self._numbers)
        declared = {"number": number, "type": TYPES_BY_NAME["int64"], "dims": []}
        self._parts["inputs"].append({"name": node.name, "order": [], **declared})
        self.inputs[node] = []
        call = {"name": node.name, "op": "_local_scalar_dense", "arguments": {"self": {"tensor": number}}}
        self._parts["calls"].append(call | {"results": [], "defines": self.sizes.define(value_of(node))})

    def add_size_input(self, dims: list[Term]) -> None:
        """A first parameter with no elements, whose shape gives symbols their values."""
        declared = {"number": -1, "type": TYPES_BY_NAME["uint8"], "dims": [0, *dims]}
        self._parts["inputs"].insert(0, {"name": "sizes", "order": list(range(len(dims) + 1)), **declared})

    def add_assumption(self, condition: Any, wording: str) -> None:
        """A run fails unless its sizes meet the SymPy condition."""
        arguments = {"self": self.sizes.condition(condition), "wording": wording}
        call = {"name": "inputs", "op": "graphkiln.assume", "arguments": arguments}
        self._parts["calls"].append(call | {"results": [], "defines": ""})

    def add_call(self, node: Node) -> None:
        """Raises UnsupportedError if it cannot be described. The importer may still refuse it."""
        self._parts["calls"].append(self._call(node))

    def add_output(self, name: str, value: object, order: list[int]) -> None:
        self._parts["outputs"].append({"name": name, "value": self._term(value), "order": order})

    def add_calls(self, nodes: Sequence[Node]) -> dict[Node, str]:
        """Gives those that cannot be lowered, each with the reason."""
        reasons = {}
        for node in nodes:
            try:
                self.add_call(node)
            except UnsupportedError as error:
                reasons[node.name] = str(error)
        reasons |= json.loads(_native.ask_text("private_aten_unsupported", self.to_json()))
        return {node: reasons[node.name] for node in nodes if node.name in reasons}

    def to_json(self) -> bytes:
        return json.dumps({"symbols": self.sizes.declarations, **self._parts}).encode()

    def _call(self, node: Node) -> dict[str, Any]:
        op, value = node.target, value_of(node)
        if operator_name(op) not in lowered_operators():
            raise UnsupportedError("graphkiln has no such operator")
        if self._guarded and operator_name(op) in _FASTER_IN_PYTORCH:
            raise UnsupportedError("PyTorch has a faster kernel for it")
        if isinstance(op, OpOverload):
            call: dict[str, Any] = {"arguments": self._arguments(node, op)}
        elif op in _CONTROL_FLOW and not self._guarded:
            call = self._control_flow(node)
        else:
            raise UnsupportedError("graphkiln has no such operator")

        results: list[Node | None] = [node] if isinstance(value, torch.Tensor) else []
        if isinstance(value, tuple | list):
            parts = {user.args[1]: user for user in node.users}
            results = [parts.get(place) for place in range(len(value))]
        if not all(map(_is_tensor, filter(None, results))):
            raise UnsupportedError("it gives a number among its results")
        if depends_on_data(node):
            for size in (size for result in results if result for size in value_of(result).shape):
                self.sizes.define(size)
        declared = [self._declaration(result) if result else None for result in results]
        defined = self.sizes.define(value)
        for result, declaration in zip(results, declared, strict=True):
            if result and declaration:
                declaration["number"] = self._numbers[result] = len(self._numbers)
        return call | {"name": node.name, "op": operator_name(op), "results": declared, "defines": defined}

    def _arguments(self, node: Node, op: OpOverload) -> dict[str, Term]:
        arguments = {}
        for place, parameter in enumerate(op._schema.arguments):
            given = node.args[place : place + 1] or [node.kwargs.get(parameter.name, parameter.default_value)]
            arguments[parameter.name] = self._term(given[0])
        if op is aten.as_strided.default:
            arguments["order"] = _order_of_storage(value_of(node.all_input_nodes[0]))
        return arguments

    def _control_flow(self, node: Node) -> dict[str, Any]:
        """Sizes among the captured values are left out, since a body has the same symbols for them."""
        given: Any = node.args
        if node.target is torch.ops.higher_order.cond:
            functions, arguments = given[1:3], {"condition": given[0]}
        elif all(map(_is_tensor, given[2])):
            functions, arguments = given[:2], {"carried": given[2]}
        else:
            raise UnsupportedError("it carries a number that is not a tensor")
        arguments["captured"] = list(filter(_is_tensor, given[3]))
        return {
            "arguments": {name: self._term(value) for name, value in arguments.items()},
            "bodies": [self._body(getattr(node.graph.owning_module, x.target).graph) for x in functions],
        }

    def _body(self, graph: torch.fx.Graph) -> dict[str, Any]:
        if any(map(_is_tensor, graph.find_nodes(op="get_attr"))):
            raise UnsupportedError("a function of it holds a tensor of its own")
        tensors = filter(_is_tensor, graph.find_nodes(op="placeholder"))
        parameters = [self._declare(node)["number"] for node in tensors]
        calls = []
        for node in operator_calls(graph.nodes):
            try:
                calls.append(self._call(node))
            except UnsupportedError as error:
                raise UnsupportedError(f"it calls {explain({node: str(error)})}") from None
        results = self._term(tree_leaves(graph.output_node().args))
        return {"parameters": parameters, "calls": calls, "results": results}

    def _declaration(self, node: Node) -> dict[str, Any]:
        tensor = value_of(node)
        kind = TYPES_BY_NAME.get(str(tensor.dtype.to_real()).removeprefix("torch."))
        if kind is None or tensor.layout != torch.strided or tensor.is_nested:
            raise UnsupportedError(f"graphkiln has no tensors of {tensor.layout if kind else tensor.dtype}")
        dims = [self.sizes.term(size) for size in tensor.shape]
        return {"type": kind, "dims": dims, "complex": tensor.is_complex()}

    def _declare(self, node: Node) -> dict[str, Any]:
        declaration = self._declaration(node)
        return {"number": self._numbers.setdefault(node, len(self._numbers)), **declaration}

    def _term(self, value: object) -> Term:
        if isinstance(value, Node):
            if not isinstance(value_of(value), torch.Tensor):
                return self._term(value_of(value))
            if value not in self._numbers:
                if value_of(value).is_neg():
                    raise UnsupportedError("it reads a view whose memory holds the opposite sign")
                self.add_input(value, memory_order(value_of(value)))
            return {"tensor": self._numbers[value]}
        if isinstance(value, tuple | list):
            return [self._term(item) for item in value]
        if isinstance(value, _NUMBERS):
            return self.sizes.term(value)
        if isinstance(value, complex):
            return {"complex": self._term([value.real, value.imag])}
        if isinstance(value, torch.dtype | torch.device | torch.layout | torch.memory_format):
            return None  # The declaration of the result has what matters of these.
        if value is None or isinstance(value, str):
            return value
        raise UnsupportedError(f"graphkiln takes no {type(value).__name__} for an argument")


def _order_of_storage(tensor: torch.Tensor) -> list[int]:
    covers_storage = hint(tensor.untyped_storage().nbytes()) == hint(tensor.numel()) * tensor.element_size()
    if not covers_storage or any(hint(stride) == 0 for stride in tensor.stride()):
        raise UnsupportedError("it reads the memory beneath a view")
    return memory_order(tensor)


def parse(description: bytes, weights: Sequence[torch.Tensor | None], *, copies: bool) -> program:
    """`weights` has, for each input, None or a dense tensor on the host, in the described order."""
    addresses = (c_void_p * len(weights))(*(None if x is None else host_address(x) for x in weights))
    return program(Handle("program", "private_aten_parse", description, addresses, c_bool(copies)))
