"""ATen operators written in simpler ones, where PyTorch has no such form. NotImplemented keeps one."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import functional

FORMULAS: dict[str, Callable[..., Any]] = {}
"""By the operator's name."""

_Function = TypeVar("_Function", bound=Callable[..., Any])
_KEY_PADDING_MASK = 1  # As `mask_type` numbers it.


def _formula(name: str) -> Callable[[_Function], _Function]:
    def register(function: _Function) -> _Function:
        FORMULAS[name] = function
        return function

    return register


@_formula("_native_multi_head_attention")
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


@_formula("_transformer_encoder_layer_fwd")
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


def _biased(gates: Tensor, bias: Tensor | None) -> Tensor:
    return gates if bias is None else gates + bias


@_formula("_thnn_fused_lstm_cell")
def _lstm_cell(
    x: Tensor, h: Tensor, cell: Tensor, input_bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """nn.LSTMCell on a GPU, after its products. The last result is only for the backward pass."""
    written, kept, new, shown = (_biased(x, input_bias) + _biased(h, hidden_bias)).chunk(4, 1)
    cell = kept.sigmoid() * cell + written.sigmoid() * new.tanh()
    return shown.sigmoid() * cell.tanh(), cell, torch.zeros_like(x)


@_formula("_thnn_fused_gru_cell")
def _gru_cell(
    x: Tensor, h: Tensor, state: Tensor, input_bias: Tensor | None = None, hidden_bias: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Likewise nn.GRUCell."""
    x_reset, x_kept, x_new = _biased(x, input_bias).chunk(3, 1)
    h_reset, h_kept, h_new = _biased(h, hidden_bias).chunk(3, 1)
    new = (x_new + (x_reset + h_reset).sigmoid() * h_new).tanh()
    return new + (x_kept + h_kept).sigmoid() * (state - new), state.new_zeros(
        state.shape[0], 5 * state.shape[1]
    )


@_formula("_cdist_forward")
def _distances(x: Tensor, y: Tensor, p: float, compute_mode: int | None) -> Tensor:
    distances: Tensor = torch.linalg.vector_norm(x.unsqueeze(-2) - y.unsqueeze(-3), p, -1)
    return distances


@_formula("_trilinear")
def _trilinear(x: Tensor, y: Tensor, z: Tensor, *axes: list[int], **_: int) -> Tensor:
    """Of nn.Bilinear. The lists are the axes that each operand lacks, and then those that are summed."""
    every = range(x.dim() + len(axes[0]))
    x_has, y_has, z_has, kept = ([axis for axis in every if axis not in some] for some in axes[:4])
    return torch.einsum(x, x_has, y, y_has, z, z_has, kept)


@_formula("rrelu_with_noise_functional")
def _randomized_relu(
    x: Tensor, noise: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, *_: object
) -> Any:
    return NotImplemented if training else (functional.leaky_relu(x, (lower + upper) / 2), noise.clone())


@_formula("_pdist_forward")
def _pair_distances(x: Tensor, p: float = 2) -> Tensor:
    rows, columns = torch.triu_indices(x.shape[0], x.shape[0], 1, device=x.device)
    distances: Tensor = torch.linalg.vector_norm(x[rows] - x[columns], p, -1)
    return distances


@_formula("addbmm")
def _summed_products(x: Tensor, left: Tensor, right: Tensor, *, beta: Any = 1, alpha: Any = 1) -> Tensor:
    return torch.addmm(x, left.transpose(0, 1).flatten(1), right.flatten(0, 1), beta=beta, alpha=alpha)


@_formula("fmax")
def _larger_number(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x >= y) | y.isnan(), x, y)


@_formula("fmin")
def _smaller_number(x: Tensor, y: Tensor) -> Tensor:
    return torch.where((x <= y) | y.isnan(), x, y)


@_formula("hypot")
def _hypotenuse(x: Tensor, y: Tensor) -> Tensor:
    """The squares could overflow, so it squares a ratio."""
    long, short = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    length = long * (1 + torch.where(long == 0, 0, short / long) ** 2).sqrt()
    return torch.where(x.isinf() | y.isinf(), math.inf, length)


@_formula("signbit")
def _has_sign(x: Tensor) -> Tensor:
    if not x.is_floating_point():
        return x < 0
    return x.view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[x.element_size()]) < 0


@_formula("copysign.Tensor")
def _with_sign(x: Tensor, y: Tensor | float) -> Any:
    if not isinstance(y, Tensor) or not x.is_floating_point() or x.dtype != y.dtype:
        return NotImplemented
    return torch.where(_has_sign(y), -x.abs(), x.abs())


@_formula("round.decimals")
def _rounded(x: Tensor, *, decimals: int) -> Tensor:
    wide, scale = x.to(torch.promote_types(x.dtype, torch.float32)), 10.0 ** abs(decimals)
    return ((wide * scale).round() / scale if decimals >= 0 else (wide / scale).round() * scale).to(x.dtype)


@_formula("histc")
def _histogram(x: Tensor, bins: int = 100, low: float = 0, high: float = 0) -> Any:
    """Mixtures of experts count their tokens with it."""
    if low == high:
        return NotImplemented
    x = x.flatten()
    is_counted = (x >= low) & (x <= high)
    places = (x - low) * bins / (high - low) if x.is_floating_point() else (x - low) * bins // (high - low)
    places = torch.where(is_counted, places, 0).long().clamp(max=bins - 1)
    return places.new_zeros(bins).scatter_add(0, places, is_counted.long()).to(x.dtype)


@_formula("index_reduce")
def _reduced_rows(
    x: Tensor, axis: int, index: Tensor, source: Tensor, reduction: str, *, include_self: bool = True
) -> Any:
    if x.dim() == 0:
        return NotImplemented
    places = index.long().reshape(-1, *[1] * (x.dim() - 1 - axis % x.dim())).expand(source.shape)
    return x.scatter_reduce(axis, places, source, reduction, include_self=include_self)


@_formula("index_fill.int_Scalar")
@_formula("index_fill.int_Tensor")
def _filled_rows(x: Tensor, axis: int, index: Tensor, value: Any) -> Tensor:
    """PyTorch's own form writes in place unless `x` is contiguous, which a functional graph may not."""
    if x.dim() == 0:
        return _filled_rows(x[None], 0, index, value)[0].clone()
    fill = value.to(x) if isinstance(value, Tensor) else x.new_full((), value)
    filled: Tensor = torch.ops.aten.index_put(x, [None] * (axis % x.dim()) + [index.flatten()], fill)
    return filled


@_formula("linspace")
@_formula("linspace.Tensor_Tensor")
@_formula("linspace.Tensor_Scalar")
@_formula("linspace.Scalar_Tensor")
def _evenly_spaced(start: Any, end: Any, steps: int, *, dtype: torch.dtype | None = None, **rest: Any) -> Any:
    """For integers, PyTorch's kernels truncate the ends first, and step in fp64, or on a GPU in fp32."""
    if dtype is None or dtype.is_floating_point or dtype.is_complex or steps < 2:
        return torch._refs.linspace(start, end, steps, dtype=dtype, **rest)
    places = torch.arange(steps, device=rest.get("device"))
    real = torch.float64 if places.is_cpu else torch.float32
    first, last = ((places.new_zeros((), dtype=torch.float64) + x).trunc().to(real) for x in (start, end))
    step = (last - first) / (steps - 1)
    values = torch.where(places < steps // 2, first + step * places, last - step * (steps - 1 - places))
    return values.to(dtype)


def _cosine_window(length: int, periodic: bool, terms: tuple[float, ...], options: dict[str, Any]) -> Tensor:
    dtype, device = options.get("dtype") or torch.get_default_dtype(), options.get("device")
    if length == 1:
        return torch.ones(1, dtype=dtype, device=device)
    angles = (
        torch.arange(length, dtype=torch.float64, device=device) * 2 * math.pi / (length - (not periodic))
    )
    return torch.stack([term * (k * angles).cos() for k, term in enumerate(terms)]).sum(0).to(dtype)


@_formula("hann_window")
@_formula("hann_window.periodic")
def _hann_window(length: int, periodic: bool = True, **options: Any) -> Tensor:
    return _cosine_window(length, periodic, (0.5, -0.5), options)


@_formula("hamming_window")
@_formula("hamming_window.periodic")
@_formula("hamming_window.periodic_alpha")
@_formula("hamming_window.periodic_alpha_beta")
def _hamming_window(
    length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    return _cosine_window(length, periodic, (alpha, -beta), options)


@_formula("blackman_window")
@_formula("blackman_window.periodic")
def _blackman_window(length: int, periodic: bool = True, **options: Any) -> Tensor:
    return _cosine_window(length, periodic, (0.42, -0.5, 0.08), options)


@_formula("angle")
def _angle(x: Tensor) -> Any:
    return torch.atan2(x.imag, x.real) if x.is_complex() else NotImplemented
