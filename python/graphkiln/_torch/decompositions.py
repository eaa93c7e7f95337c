"""Which operators PyTorch takes apart before graphkiln sees them: all but those that are lowered whole."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._decomp import get_decompositions, meta_table
from torch._export.utils import _is_preservable_cia_op, _special_op_to_preserve_cia
from torch._subclasses import fake_impls
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.utils._pytree import tree_leaves

from .describe import aten, lowered_operators, operator_name
from .formulas import FORMULAS

# Core ATen keeps these, or lacks them, and PyTorch knows how to write them in simpler operators.
_ALSO_DECOMPOSED = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional as_strided_copy dist
    narrow_copy native_dropout permute_copy tril_indices triu_indices unbind_copy.int view_copy
""".split()  # noqa: SIM905
_RECURRENT = (aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input)


def _operator(name: str) -> Any:
    """None for one outside ATen."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet, None), overload or "default", None)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = dict(torch.export.default_decompositions().items())
    table |= get_decompositions([op for op in map(_operator, _ALSO_DECOMPOSED) if op])
    table |= {_operator(name): formula for name, formula in FORMULAS.items()}
    return {op: function for op, function in table.items() if operator_name(op) not in lowered_operators()}


def let_dynamo_trace_fast_paths() -> None:
    """PyTorch has no shape rules for these, so Dynamo would end the graph there and run them unseen."""
    for name in ("_native_multi_head_attention", "_transformer_encoder_layer_fwd", "_thnn_fused_gru_cell"):
        if not torch._C._dispatch_has_kernel_for_dispatch_key(f"aten::{name}", "Meta"):
            torch.library.register_fake(f"aten::{name}", FORMULAS[name])


def _recurrent_results(mode: Any, op: Any, *arguments: Any, **named: Any) -> tuple[Tensor, ...]:
    given = dict(zip((parameter.name for parameter in op._schema.arguments), arguments, strict=False)) | named
    x, states = given["input"], tree_leaves(given["hx"])
    steps, batch = (x.shape[1], x.shape[0]) if given["batch_first"] else x.shape[:2]
    with mode:
        y = x.new_empty(steps, batch, states[0].shape[2] * (2 if given["bidirectional"] else 1))
        return y.transpose(0, 1) if given["batch_first"] else y, *(h.new_empty(h.shape) for h in states)


@contextmanager
def shaping_recurrent_layers() -> Iterator[None]:
    """PyTorch finds their shapes by unrolling them, and gives an LSTM's last states an axis too many."""
    layers = [op for op in _RECURRENT if not fake_impls._is_op_registered_to_fake_rule(op)]
    fake_impls.register_op_impl(layers)(_recurrent_results)
    try:
        # Only for an operator in this table does a fake tensor look past the decomposition.
        with mock.patch.dict(meta_table, dict.fromkeys(layers, _recurrent_results)):
            yield
    finally:
        for op in layers:
            fake_impls._deregister_op_impl(op)


@contextmanager
def keeping_composites() -> Iterator[None]:
    """Within it, tracing keeps operators such as attention, which the dispatcher would take apart."""
    composites = [op for op in map(_operator, lowered_operators()) if op and _is_preservable_cia_op(op)]
    kept = dict.fromkeys(composites, _special_op_to_preserve_cia)
    with shaping_recurrent_layers(), _override_composite_implicit_decomp(kept):
        yield
