"""Which operators PyTorch takes apart before graphkiln sees them: all but those that are lowered whole."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._export.utils import _is_preservable_cia_op, _special_op_to_preserve_cia
from torch.export.exported_program import _override_composite_implicit_decomp
from torch.nn import functional

from .describe import aten, lowered_operators, operator_name

# Core ATen keeps these, or lacks them, and PyTorch knows how to write them in simpler operators.
_ALSO_DECOMPOSED = """
    _batch_norm_no_update _batch_norm_with_update _batch_norm_with_update_functional _pdist_forward copysign
    fmax fmin hypot native_dropout round.decimals signbit
""".split()  # noqa: SIM905
_KEY_PADDING_MASK = 1  # As `mask_type` numbers it.


def _native_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    width: int,
    heads: int,
    in_weight: Tensor,
    in_bias: Tensor,
    out_weight: Tensor,
    out_bias: Tensor,
    mask: Tensor | None = None,
    need_weights: bool = True,
    average_attn_weights: bool = True,
    mask_type: int | None = None,
) -> tuple[Tensor, Tensor]:
    """The fast path of nn.MultiheadAttention, which hides a position wherever the mask is not zero."""
    q, k, v = (
        functional.linear(x, weight, bias).unflatten(-1, (heads, width // heads)).transpose(1, 2)
        for x, weight, bias in zip((query, key, value), in_weight.chunk(3), in_bias.chunk(3), strict=True)
    )
    scores = q @ k.transpose(2, 3) / math.sqrt(width // heads)
    if mask is not None:
        hidden = mask[:, None, None] if mask_type == _KEY_PADDING_MASK else mask
        scores = scores.masked_fill(hidden.bool(), -math.inf)
    weights = scores.softmax(-1)
    result = functional.linear((weights @ v).transpose(1, 2).flatten(2), out_weight, out_bias)
    if not need_weights:
        return result, result.new_empty(0)
    return result, weights.mean(1) if average_attn_weights else weights


def _encoder_layer(x: Tensor, width: int, heads: int, *rest: Any, **masks: Any) -> Tensor:
    """The fast path of nn.TransformerEncoderLayer."""
    projections, (uses_gelu, norm_first, epsilon), norms, hidden = (
        rest[:4],
        rest[4:7],
        rest[7:11],
        rest[11:15],
    )
    masks |= dict(zip(("mask", "mask_type"), rest[15:], strict=False), need_weights=False)

    def attend(x: Tensor) -> Tensor:
        return _native_attention(x, x, x, width, heads, *projections, **masks)[0]

    def feed_forward(x: Tensor) -> Tensor:
        x = functional.linear(x, *hidden[:2])
        return functional.linear(functional.gelu(x) if uses_gelu else x.relu(), *hidden[2:])

    for block, (gain, bias) in ((attend, norms[:2]), (feed_forward, norms[2:])):
        if norm_first:
            x = x + block(functional.layer_norm(x, (width,), gain, bias, epsilon))
        else:
            x = functional.layer_norm(x + block(x), (width,), gain, bias, epsilon)
    return x


def _distances(x: Tensor, y: Tensor, p: float, compute_mode: int | None) -> Tensor:
    distances: Tensor = torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)
    return distances


def _trilinear(x: Tensor, y: Tensor, z: Tensor, *axes: list[int], **_: int) -> Tensor:
    """Of nn.Bilinear. The lists are the axes that each operand lacks, and then those that are summed."""
    every = range(x.dim() + len(axes[0]))
    x_has, y_has, z_has, kept = ([axis for axis in every if axis not in some] for some in axes[:4])
    return torch.einsum(x, x_has, y, y_has, z, z_has, kept)


def _randomized_relu(
    x: Tensor, noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *_: object
) -> Any:
    return NotImplemented if training else (functional.leaky_relu(x, (lower + upper) / 2), noise.clone())


def _operator(name: str) -> Any:
    """None for one outside ATen."""
    packet, _, overload = name.partition(".")
    return getattr(getattr(aten, packet, None), overload or "default", None)


@functools.cache
def decompositions() -> dict[Any, Callable[..., Any]]:
    table: dict[Any, Callable[..., Any]] = dict(torch.export.default_decompositions().items())
    table |= get_decompositions([op for op in map(_operator, _ALSO_DECOMPOSED) if op])
    table[aten._native_multi_head_attention.default] = _native_attention
    table[aten._transformer_encoder_layer_fwd.default] = _encoder_layer
    table[aten._cdist_forward.default] = _distances
    table[aten._trilinear.default] = _trilinear
    table[aten.rrelu_with_noise_functional.default] = _randomized_relu
    return {op: function for op, function in table.items() if operator_name(op) not in lowered_operators()}


def let_dynamo_trace_fast_paths() -> None:
    """PyTorch has no shape rules for these, so Dynamo would end the graph there and run them unseen."""
    for name, function in (
        ("aten::_native_multi_head_attention", _native_attention),
        ("aten::_transformer_encoder_layer_fwd", _encoder_layer),
    ):
        if not torch._C._dispatch_has_kernel_for_dispatch_key(name, "Meta"):
            torch.library.register_fake(name, function)


def keeping_composites() -> AbstractContextManager[None]:
    """Within it, tracing keeps operators such as attention, which the dispatcher would take apart."""
    composites = [op for op in map(_operator, lowered_operators()) if op and _is_preservable_cia_op(op)]
    context: AbstractContextManager[None] = _override_composite_implicit_decomp(
        dict.fromkeys(composites, _special_op_to_preserve_cia)
    )
    return context
