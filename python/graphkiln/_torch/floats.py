"""Keeping a model's Python floats constant, which `dynamic=True` would make inputs of its graph.

With its epsilon or scale as an input, a norm is not recognised, and on a GPU each costs a launch of its own.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torch import fx
from torch._dynamo import config, pgo
from torch._dynamo.exc import TensorifyScalarRestartAnalysis
from torch._dynamo.output_graph import OutputGraph
from torch._dynamo.symbolic_convert import TensorifyState

from .frames import argument_path, tracing_of


def _steady_floats(tracing: OutputGraph) -> Iterator[str]:
    """The symbols of those that are no arguments, and that Dynamo has only ever seen with one value."""
    seen = pgo.get_code_state()[pgo.CodeId.make(tracing.root_tx.f_code)].automatic_dynamic
    for node in tracing.graph.find_nodes(op="placeholder"):
        given, value = node.meta.get("grapharg"), node.meta.get("example_value")
        if given is None or not given.pass_arg_as_tensor or argument_path(given.source):
            continue
        record, number = seen.get(given.source.name), getattr(value, "item_memo", None)
        if record and isinstance(record.scalar, float) and number is not None:
            yield str(number.node._expr)


@contextmanager
def settling_floats(module: fx.GraphModule) -> Iterator[None]:
    """Around a compile. If the graph takes steady floats, Dynamo traces again, and guards their values."""
    tracing = tracing_of(module)
    if tracing is None or not config.automatic_dynamic_shapes:  # Without it, changes are not recorded.
        yield
        return
    if names := [name for name in _steady_floats(tracing) if not TensorifyState.should_specialize(name)]:
        for name in names:
            TensorifyState.specialize(name)
        raise TensorifyScalarRestartAnalysis
    yield
    TensorifyState.clear()  # Or the floats of those names would be constant in all later graphs.
