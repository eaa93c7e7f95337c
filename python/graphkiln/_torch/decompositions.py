"""Which operators PyTorch takes apart before graphkiln sees them: all but those that are lowered whole."""

from __future__ import annotations

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch._decomp import get_decompositions
from torch._export.utils import _is_preservable_cia_op, _special_op_to_preserve_cia
from torch.export.exported_program import _override_composite_implicit_decomp

from .describe import aten, lowered_operators, operator_name
from .formulas import FORMULAS

# Core ATen keeps these, or lacks them, and PyTorch knows how to write them in simpler operators.
_ALSO_DECOMPOSED = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional as_strided_copy dist
    narrow_copy native_dropout permute_copy tril_indices triu_indices unbind_copy.int view_copy
""".split()  # noqa: SIM905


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


def keeping_composites() -> AbstractContextManager[None]:
    """Within it, tracing keeps operators such as attention, which the dispatcher would take apart."""
    composites = [op for op in map(_operator, lowered_operators()) if op and _is_preservable_cia_op(op)]
    context: AbstractContextManager[None] = _override_composite_implicit_decomp(
        dict.fromkeys(composites, _special_op_to_preserve_cia)
    )
    return context
