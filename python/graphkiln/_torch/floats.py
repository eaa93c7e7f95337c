"""Keeping a model's Python floats constant, which `dynamic=True` would make inputs of its graph.

With its epsilon or scale as an input, a norm is not recognised, and on a GPU each costs a launch of its own.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from torch import SymFloat, fx
from torch._dynamo import config, pgo
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.symbolic_convert import TensorifyState

from .._errors import CompileWarning
from .frames import argument_path, tracing_of


class _Float(NamedTuple):
    source: str
    symbol: str
    has_changed: bool


def _held_floats(tracing: OutputGraph) -> Iterator[_Float]:
    """Those that the graph takes, but for the traced function's own arguments."""
    seen = pgo.get_code_state()[pgo.CodeId.make(tracing.root_tx.f_code)].automatic_dynamic
    for node in tracing.graph.find_nodes(op="placeholder"):
        given, value = node.meta.get("grapharg"), node.meta.get("example_value")
        if given is None or not given.pass_arg_as_tensor or argument_path(given.source):
            continue
        record, number = seen.get(given.source.name), getattr(value, "item_memo", None)
        if record and isinstance(number, SymFloat):
            yield _Float(given.source.name, str(number.node._expr), not isinstance(record.scalar, float))


@contextmanager
def settling_floats(module: fx.GraphModule) -> Iterator[None]:
    """Around a compile. If the graph takes floats that never changed, Dynamo traces again, to guard them."""
    tracing = tracing_of(module)
    if tracing is None or not config.automatic_dynamic_shapes:  # Without it, changes are not recorded.
        yield
        return
    floats = list(_held_floats(tracing))
    if names := [
        x.symbol for x in floats if not (x.has_changed or TensorifyState.should_specialize(x.symbol))
    ]:
        for name in names:
            TensorifyState.specialize(name)
        raise TensorifyScalarRestartAnalysis
    yield
    TensorifyState.clear()  # Or the floats of those names would be constant in all later graphs.
    if changed := [x.source for x in floats if x.has_changed]:
        warnings.warn(
            f"{len(changed)} floats of the model, such as {changed[0]}, differ from an earlier compile's, so "
            "each call reads them as inputs, which is slower. Set torch._dynamo.config.specialize_float to "
            "compile for each value",
            CompileWarning,
            stacklevel=2,
        )
