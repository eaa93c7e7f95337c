"""Dividing a graph between graphkiln and PyTorch."""

from __future__ import annotations

import itertools
import operator
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

import torch
from torch import fx
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from .._errors import UnsupportedError
from .describe import (
    Description,
    aten,
    depends_on_data,
    is_arithmetic,
    is_part,
    is_size_query,
    operator_calls,
    operator_name,
    value_of,
)
from .options import Options
from .piece import Piece
from .sizes import SYMBOLIC, evaluator, expression

_RANDOM = ("rand", "rand_like", "randn", "randn_like")


def _tensors_in(nodes: Iterable[Node]) -> list[torch.Tensor]:
    return [x for x in tree_leaves([value_of(node) for node in nodes]) if isinstance(x, torch.Tensor)]


def _producer(node: Node) -> Node:
    return _producer(node.all_input_nodes[0]) if is_part(node) else node


def _is_view(node: Node) -> bool:
    return bool(getattr(_producer(node).target, "is_view", False))


def _free_symbols(node: Node) -> set[Any]:
    numbers = [size for x in _tensors_in([node]) for size in x.shape] + [value_of(node)]
    return {symbol for x in numbers if isinstance(x, SYMBOLIC) for symbol in expression(x).free_symbols}


class Partition:
    """Gives graphkiln as few pieces as the operators that stay in PyTorch allow.

    Views cross no border: each side makes its own from the tensor beneath, so PyTorch sees the strides and
    the aliasing that it expects.
    """

    def __init__(self, module: fx.GraphModule, static: Collection[Node], options: Options) -> None:
        self._module, self._static, self._options = module, static, options
        self._nodes: list[Node] = list(module.graph.nodes)
        self._results = module.graph.output_node().all_input_nodes
        gpus = (x.device for x in _tensors_in(self._nodes) if x.is_cuda)
        self._device = next(gpus, torch.device("cpu"))
        calls = operator_calls(self._nodes)
        self.reasons = self._find_unsupported(calls)
        """Why each operator that stays in PyTorch does."""
        self._ours = set(calls) - self.reasons.keys()
        if any(map(depends_on_data, calls)) and (self.reasons or self._returns_sizes_from_data()):
            for node in filter(depends_on_data, calls):
                self.reasons.setdefault(node, "PyTorch needs the size that it finds")
            checks = {node for node in calls if node.target is aten._assert_scalar.default}
            self._ours -= self.reasons.keys() | checks
        self._theirs = set(calls) - self._ours

        self.pieces: list[Piece] = []
        self._graph = fx.Graph()
        self._arguments = self._graph.placeholder("arguments")
        self._places = {node: place for place, node in enumerate(module.graph.find_nodes(op="placeholder"))}
        self._made: dict[Node, Node] = {}
        self._symbols: dict[Any, Node] = {}
        self._constants: dict[Node, torch.Tensor] = {}

    def build(self) -> fx.GraphModule:
        """The graph, with calls of pieces in the place of graphkiln's operators. It takes one sequence."""
        for node in self._module.graph.find_nodes(op="get_attr"):
            self._copy(node)
            if isinstance(value_of(node), torch.Tensor):
                self._constants[node] = operator.attrgetter(str(node.target))(self._module)
        levels = self._levels()
        theirs = [node for node in self._nodes if _producer(node) in self._theirs]
        for _, group in itertools.groupby(theirs, levels.get):
            nodes = list(group)
            self._add_piece([self._base(x) for node in nodes for x in node.all_input_nodes], last=False)
            for node in nodes:
                self._copy(node)
        aliases = self._aliases()
        self._add_piece([self._base(x) if x in aliases else x for x in self._results], last=True)
        self._copy(self._module.graph.output_node())
        return fx.GraphModule(self._module, self._graph)

    def _find_unsupported(self, calls: list[Node]) -> dict[Node, str]:
        reasons = Description(guarded=True).add_calls(calls)
        for node in calls:
            for tensor in _tensors_in([node, *node.all_input_nodes]):
                if tensor.device != self._device and not tensor.is_cpu:
                    reasons.setdefault(node, f"it is on {tensor.device}")
            if node.kwargs.get("pin_memory"):
                reasons.setdefault(node, "it pins memory")
            if operator_name(node.target) in _RANDOM:
                reasons.setdefault(node, "it draws from PyTorch's generator")
        return reasons

    def _is_ours(self, node: Node) -> bool:
        return _producer(node) in self._ours

    def _base(self, node: Node) -> Node:
        while self._is_ours(node) and _is_view(node):
            node = node.all_input_nodes[0]
        return node

    def _aliases(self) -> set[Node]:
        """The results that share memory with an input, with what PyTorch makes, or with each other."""
        uses = Counter(map(self._base, self._results))
        return {x for x in self._results if uses[self._base(x)] > 1 or not self._is_ours(self._base(x))}

    def _returns_sizes_from_data(self) -> bool:
        given = set().union(*(_free_symbols(node) for node in self._nodes if node.op == "placeholder"))
        numbers = [x for x in self._results if not isinstance(value_of(x), torch.Tensor)]
        views = [x for x in self._aliases() if _is_view(x)]
        return any(_free_symbols(node) - given for node in numbers + views)

    def _levels(self) -> dict[Node, int]:
        """Odd for graphkiln and even for PyTorch, whose operators keep their order for their side effects."""
        levels: dict[Node, int] = {}
        latest = 0
        for node in self._nodes:
            level = max((levels[x] for x in node.all_input_nodes), default=0)
            if self._is_ours(node):
                level |= 1
            elif node in self._theirs:
                level = latest = max(latest, level + level % 2)
            levels[node] = level
        return levels

    def _members(self, wanted: list[Node], last: bool) -> set[Node]:
        """What a piece has to compute. The last one also takes the checks, and what finds sizes."""
        pending = list(wanted)
        if last:
            pending += [
                node for node in self._ours if not isinstance(value_of(node), torch.Tensor | tuple | list)
            ]
            pending += filter(depends_on_data, self._ours)
        members: set[Node] = set()
        while pending:
            node = pending.pop()
            if self._is_ours(node) and node not in members and node not in self._made:
                members.add(node)
                pending += node.all_input_nodes
                pending += [user for user in node.users if is_part(user)]
        return members

    def _add_piece(self, wanted: list[Node], last: bool) -> None:
        members = self._members(wanted, last)
        if not members:
            return
        nodes = [node for node in self._nodes if node in members]
        if not last:
            is_outside = lambda user: user not in members and not is_arithmetic(user)  # noqa: E731
            wanted = [self._base(node) for node in nodes if any(map(is_outside, node.users))]
        outputs = [node for node in dict.fromkeys(wanted) if node in members]
        piece = Piece(
            operator_calls(nodes), outputs, self._static, self._constants, self._device, self._options
        )

        self.pieces.append(piece)

        def run_piece(*arguments: Any) -> Any:
            return piece(*arguments)

        weights, tensors = self._fetch_all(piece.weights), self._fetch_all(piece.tensors)
        results = self._graph.call_function(
            run_piece, (weights, tensors, tuple(map(self._symbol, piece.symbols)))
        )
        for place, node in enumerate(outputs):
            self._made[node] = self._graph.call_function(operator.getitem, (results, place))

    def _copy(self, node: Node) -> Node:
        self._made[node] = self._graph.node_copy(node, self._fetch)
        return self._made[node]

    def _fetch_all(self, nodes: list[Node]) -> Any:
        """Hundreds of weights are picked far sooner at once than as a variable each."""
        if len(nodes) < 2 or not all(node in self._places for node in nodes):
            return tuple(map(self._fetch, nodes))
        getter = operator.itemgetter(*(self._places[node] for node in nodes))

        def pick(arguments: Any) -> Any:
            return getter(arguments)

        return self._graph.call_function(pick, (self._arguments,))

    def _fetch(self, node: Node) -> Node:
        """Inputs, views and sizes are made when they are first needed."""
        if node in self._made:
            return self._made[node]
        if node in self._places:
            return self._graph.call_function(operator.getitem, (self._arguments, self._places[node]))
        if not is_size_query(node):
            return self._copy(node)
        size = expression(value_of(node))
        symbols = list(size.free_symbols)
        return self._graph.call_function(evaluator(size, symbols), tuple(map(self._symbol, symbols)))

    def _symbol(self, symbol: Any) -> Node:
        if symbol not in self._symbols:
            self._symbols[symbol] = self._read_symbol(symbol)
        return self._symbols[symbol]

    def _read_symbol(self, symbol: Any) -> Node:
        for node in (*self._places, *self._made):
            value = value_of(node)
            if isinstance(value, torch.SymBool) and expression(value).free_symbols == {symbol}:
                return self._graph.call_function(int, (self._fetch(node),))
            if isinstance(value, SYMBOLIC) and expression(value) == symbol:
                return self._fetch(node)
            for axis, size in enumerate(value.shape if isinstance(value, torch.Tensor) else ()):
                if expression(size) == symbol:
                    return self._graph.call_method("size", (self._fetch(node), axis))
        raise UnsupportedError(f"no input gives the value of the size {symbol}")
