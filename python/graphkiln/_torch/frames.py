"""Seeing a call's tensors before Dynamo has checked the model, through a guard that always holds."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from torch import Tensor, fx, nn
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.source import (
    DictGetItemSource,
    GetItemSource,
    LocalSource,
    ShapeEnvSource,
    get_local_source_name,
)
from torch._dynamo.symbolic_convert import InstructionTranslator
from torch._guards import Source

# Nothing is known yet of what a frame holds, so only types that run none of the user's code are touched.
_CONTAINERS = (dict, tuple, list)
_TENSORS = (Tensor, nn.Parameter)

Path = tuple[str | int, ...]
Observer = Callable[[Hashable, list[Tensor]], None]


def tracing_of(module: fx.GraphModule) -> OutputGraph | None:
    """Dynamo's state, if it is compiling just this graph."""
    try:
        tracing = InstructionTranslator.current_tx().output
    except AttributeError:  # The backend was called, but not by Dynamo.
        return None
    return tracing if tracing.graph is module.graph else None


def argument_path(source: Source | None) -> Path | None:
    """The name of a local variable, and the keys that lead from it to a value."""
    if isinstance(source, LocalSource):
        return (source.local_name,)
    if isinstance(source, GetItemSource | DictGetItemSource) and type(source.index) in (int, str):
        base = argument_path(source.base)
        return base and (*base, source.index)
    return None


def _tensors_at(variables: dict[str, Any], paths: Sequence[Path]) -> list[Tensor] | None:
    tensors = []
    for path in paths:
        value: Any = variables
        for key in path:
            if type(value) not in _CONTAINERS:
                return None
            try:
                value = value[key]
            except (LookupError, TypeError):
                return None
        if type(value) not in _TENSORS or value.is_nested:
            return None
        tensors.append(value)
    return tensors


def observe_calls(module: fx.GraphModule, places: Sequence[int], observer: Observer) -> None:
    """Has `observer` told which modules a call is for, and what the graph's inputs at `places` would be.

    The call may yet fail a guard, and so never reach this graph. Nothing is told if an input is not simply
    an argument of the traced function, or an item of one.
    """
    tracing = tracing_of(module)
    # A part of a graph may follow others that write to its inputs, and a package pickles its guards.
    if tracing is None or tracing.package is not None:
        return
    sources = [argument.source for argument in tracing.graphargs]
    paths = [path for place in places if (path := argument_path(sources[place]))]
    if len(paths) < len(places):
        return
    roots = {get_local_source_name(source) for source in sources if source is not None}
    owners = [name for name in roots if name and isinstance(tracing.local_scope.get(name), nn.Module)]

    def guard(variables: dict[str, Any]) -> bool:
        if (tensors := _tensors_at(variables, paths)) is not None:
            observer(tuple(map(id, map(variables.get, owners))), tensors)
        return True

    def install(builder: Any, _: object) -> None:
        builder.guard_manager.root.add_lambda_guard(guard, ["graphkiln's head start"], None)

    # This source sorts it after the guards on global state, and the root's come before those on any value.
    tracing.guards.add(ShapeEnvSource().make_guard(install))
